"""Latency of key actions in a real window, at 1× and 10× the default workload."""

import tempfile
import time
from collections.abc import Callable
from contextlib import chdir

from benchmarks.harness import print_row, start_real_display
from pgviz.app.app import App
from pgviz.app.loop import TimedKeys, post_key
from pgviz.app.screens.lab.screen import LabScreen
from pgviz.app.workers import Workers
from pgviz.worlds import WORLD_NAMES
from pgviz.worlds.defaults import get_default_settings
from tests.support.pilot import Pilot


def has_first_result(app: App) -> bool:
    """Return whether the screen shows its first update or gradient estimate."""
    if isinstance(app.screen, LabScreen) and app.screen.run_group:
        return app.screen.run_group.run_group.update_count > 0
    if isinstance(app.screen, LabScreen):
        return app.screen.sampler.estimator.values.count > 0
    return all(playback.update for playback in app.screen.playbacks)


def is_seek_finished(app: App) -> bool:
    return not app.session.pending_seek


def is_write_finished(app: App) -> bool:
    return not app.files.pending_tasks


def measure_key_latency(condition: Callable[[App], bool], pilot: Pilot, keys: str) -> float:
    """Press `keys` and return the seconds until `condition` is true."""
    start_time = time.perf_counter()
    for key in keys.split():
        post_key(key)
    pilot.loop.run(TimedKeys(""), 1 / 60)
    while not condition(pilot.app):
        assert not pilot.app.failure, pilot.app.failure
        pilot.loop.run(TimedKeys(""), 1 / 60)
    return time.perf_counter() - start_time


def open_paused_window(
    workers: Workers, size: tuple[int, int] = (1920, 1080), **overrides: object
) -> Pilot:
    pilot = Pilot(workers, "turbo", paused=True, size=size, lockstep=False, seed=1000, **overrides)
    pilot.app.warm_up_job.result()
    return pilot


def measure_screen_opening(workers: Workers, keys: str, env: str, batch_scale: int) -> str:
    """Press `keys`, and format the first result's latency and the slowest frame of the next 3 s."""
    batch_size = batch_scale * get_default_settings(env).batch
    pilot = open_paused_window(workers, env=env, batch=batch_size)
    seconds = measure_key_latency(has_first_result, pilot, keys)
    del pilot.loop.work_seconds[:]
    pilot.loop.run(TimedKeys(""), 3)
    pilot.app.screen.job_slot.cancel()
    pilot.close()
    # Wait for the last job, which would otherwise delay the next case.
    workers.trainer.submit(int).result()
    return f"{seconds:.2f} s, slowest frame {1000 * max(pilot.loop.work_seconds):.0f} ms"


def measure_seek_and_save(workers: Workers, env: str, update_count: int) -> dict[str, str]:
    pilot = open_paused_window(workers, env=env)
    pilot.app.session.set_update_limit(update_count)
    measure_key_latency(lambda app: app.run.update_count == update_count, pilot, "space")
    seek_seconds = [measure_key_latency(is_seek_finished, pilot, "ctrl+left") for _ in range(7)]
    timings = {
        "slowest of 7 seeks": max(seek_seconds),
        "save": measure_key_latency(is_write_finished, pilot, "ctrl+s"),
    }
    pilot.close()
    return {name: f"{seconds:.2f} s" for name, seconds in timings.items()}


def measure_exports(workers: Workers, size: tuple[int, int]) -> dict[str, str]:
    pilot = open_paused_window(workers, size, env="cartpole")
    measure_key_latency(has_first_result, pilot, "u")
    measure_key_latency(is_write_finished, pilot, "ctrl+e")  # loads matplotlib
    keys = {"PNG": "ctrl+p", "PDF": "ctrl+e", "SVG": "shift+e"}
    timings = {
        file_format: f"{measure_key_latency(is_write_finished, pilot, key):.2f} s"
        for file_format, key in keys.items()
    }
    pilot.close()
    return timings


def measure_actions() -> None:
    screens = [("main", "space", env) for env in WORLD_NAMES]
    screens += [("lab", "v", env) for env in WORLD_NAMES]
    screens += [("run group", "v s", env) for env in ("corridor", "cartpole")]
    screens += [("race", "x", env) for env in ("corridor", "cartpole")]
    with (
        start_real_display("3840x2160") as workers,
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
    ):
        for screen, keys, env in screens:
            results = (measure_screen_opening(workers, keys, env, scale) for scale in (1, 10))
            print_row(f"{env}, {screen}: default batch; ten times that", "; ".join(results))
        for env, update_count in (("corridor", 2000), ("cartpole", 40)):
            short_run, long_run = (
                measure_seek_and_save(workers, env, count)
                for count in (update_count, 10 * update_count)
            )
            for name in short_run:
                label = f"{env}, {name}: {update_count:,} updates; ten times that"
                print_row(label, f"{short_run[name]}; {long_run[name]}")
        hd_timings = measure_exports(workers, (1280, 720))
        uhd_timings = measure_exports(workers, (3840, 2160))
        for file_format in hd_timings:
            measured = f"{hd_timings[file_format]}; {uhd_timings[file_format]}"
            print_row(f"{file_format} at 720p; at 4K", measured)
