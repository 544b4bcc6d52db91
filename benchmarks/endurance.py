"""Soak, monkey, fuzz and fault-injection tests. Optional, because the total time is about an hour."""

import faulthandler
import json
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing, redirect_stdout
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import (
    PGVIZ_COMMAND,
    ROOT,
    print_row,
    run_pgviz,
    start_real_display,
    start_virtual_display,
)
from pgviz.app.loop import TimedKeys
from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.app.screens.run.screen import RunScreen
from pgviz.app.window import start_display
from pgviz.app.workers import Workers
from pgviz.lessons.levels.loader import read_level_file
from pgviz.runs.checkpoints import estimate_state_bytes
from pgviz.runs.history import Column
from pgviz.runs.run_tree import RunTree
from pgviz.worlds import WORLD_NAMES
from tests.support.monkey import send_random_input
from tests.support.pilot import Pilot

KEY_CYCLE = "a c m m v s escape x up escape home space d shift+r w tab"
LEVEL_SECONDS, LEVEL_KEYS = 6, "1:up 2:return 3:return 5.4:escape 5.6:escape 5.8:escape"


class CalibratingKeys(TimedKeys):
    """A `TimedKeys` subclass that benchmarks a fixed workload each frame, to measure CPU speed drift."""

    def __init__(self, script: str) -> None:
        super().__init__(script)
        self.seconds: list[float] = []

    def post_due_keys(self, elapsed_seconds: float) -> None:
        start_time = time.perf_counter()
        for stop in range(12):
            np.linspace(0, stop, 20).round().tolist()
        self.seconds.append(time.perf_counter() - start_time)
        super().post_due_keys(elapsed_seconds)


def run_soak_test(minute_count: int = 30) -> None:
    """Measure memory and frame time for `minute_count` minutes at turbo speed in a real window.

    Each cycle replays `KEY_CYCLE`, switches to the next world and plays a challenge level. All
    six-minute spans visit the same worlds and levels, and so are comparable.
    """
    keys, world_count = KEY_CYCLE.split(), len(WORLD_NAMES)
    cycle_seconds = 360 / world_count - LEVEL_SECONDS
    key_script = " ".join(
        f"{cycle_seconds * index / len(keys)}:{key}" for index, key in enumerate(keys)
    )
    with start_real_display("1920x1080") as workers, tempfile.TemporaryDirectory() as directory:
        pilot = Pilot(workers, "turbo", size=(1920, 1080), lockstep=False)
        pilot.app.files.start_autosave(Path(directory))
        megabytes, retained_megabytes, frame_times, calibration_seconds = [], [], [], []
        for cycle in range(minute_count // 6 * world_count):
            pilot.loop.run(timed_keys := CalibratingKeys(key_script), cycle_seconds)
            open_challenges(pilot.app, level=cycle % world_count + 1)
            pilot.loop.run(TimedKeys(LEVEL_KEYS), LEVEL_SECONDS)
            assert not pilot.app.failure
            assert isinstance(pilot.app.screen, RunScreen)
            children = (
                worker.process for worker in (workers.trainer, workers.renderer, workers.scorer)
            )
            processes = (
                psutil.Process(),
                *(psutil.Process(child.pid) for child in children if child),
            )
            megabytes.append([process.memory_info().rss // 10**6 for process in processes])
            retained_megabytes.append(_get_retained_megabytes(pilot.app.files.run_trees))
            frame_times.append(1000 * np.array(pilot.loop.work_seconds))
            calibration_seconds.append(np.median(timed_keys.seconds))
            del pilot.loop.work_seconds[:]
        pilot.close()
    print_row(
        "Megabytes after each cycle: window, trainer, renderer and scorer",
        " ".join(map(str, megabytes)),
    )
    spans = slice(world_count, 2 * world_count), slice(-world_count, None)
    early, late = (np.median(list(map(sum, megabytes[span]))) for span in spans)
    label = f"Memory in minutes 6 to 12, and the last 6 of {minute_count}"
    print_row(label, f"{early:.0f} MB and {late:.0f} MB", "within 5%", late < 1.05 * early)
    retained_columns = np.transpose(retained_megabytes)
    for name, column in zip(("curves", "checkpoints"), retained_columns, strict=True):
        early, late = (np.median(column[span]) for span in spans)
        label = f"Of that, the {name} of runs and inactive branches"
        print_row(label, f"{early:.0f} MB and {late:.0f} MB")
    drift = np.mean(calibration_seconds[spans[1]]) / np.mean(calibration_seconds[spans[0]])
    print_row("A fixed workload between frames, late against early", f"{drift:.2f}×")
    for name, percentile in (("Median", 50), ("p99", 99)):
        early, late = (
            np.percentile(np.concatenate(frame_times[span]), percentile) for span in spans
        )
        ratio = late / early / drift
        measured = f"{early:.1f} ms and {late:.1f} ms: {ratio:.2f}× without the drift"
        print_row(f"{name} frame in the same minutes", measured, "1.2×", late < 1.2 * early * drift)


def _get_retained_megabytes(run_trees: list[RunTree]) -> tuple[float, float]:
    """Return the megabytes held by the histories and by the checkpoints of all runs."""
    runs = [run for tree in run_trees for run in (tree.run, *tree.inactive_branches)]
    columns = [
        value for run in runs for value in vars(run.history).values() if type(value) is Column
    ]
    states = {state for run in runs for state in run.checkpoints.states}
    history_bytes = sum(column.values.nbytes for column in columns)
    checkpoint_bytes = sum(map(estimate_state_bytes, states))
    return history_bytes / 1e6, checkpoint_bytes / 1e6


def fuzz_files(file_count: int = 6000) -> None:
    command = [sys.executable, "-m", "tests.support.file_fuzzer", "100000", str(file_count)]
    outcomes = json.loads(subprocess.check_output(command, cwd=ROOT).splitlines()[-1])
    opened_count, rejected_count = outcomes["opened"], outcomes["refused"]
    measured = f"{opened_count:,} opened and {rejected_count:,} were rejected with an error message"
    print_row(
        f"{file_count:,} corrupted runs, reports, settings, lessons, levels and submissions",
        measured,
    )


def run_monkey_test(event_count: int = 100_000) -> None:
    start_display(headless=True)
    level_count = len(read_level_file().levels)
    with (
        tempfile.TemporaryDirectory() as directory,
        chdir(directory),
        redirect_stdout(None),
        closing(Workers()) as workers,
    ):
        for seed in range(event_count // 2000):
            faulthandler.dump_traceback_later(300, exit=True)  # exit on a hang
            pilot = Pilot(workers, lockstep=seed % 2 == 0, seed=seed)
            # Random input alone seldom reaches a level or one of the later worlds.
            pilot.app.sessions.select_world(WORLD_NAMES[seed % len(WORLD_NAMES)])
            send_random_input(pilot, 1500, seed)
            for level in range(seed, seed + 5):
                open_challenges(pilot.app, level=level % level_count + 1)
                send_random_input(pilot, 100, level)
            pilot.close()
        faulthandler.cancel_dump_traceback_later()
    print_row(f"{event_count:,} random keys, clicks and resizes", "no exception and no hang")


def inject_process_faults() -> None:
    with start_virtual_display("1280x720") as env, tempfile.TemporaryDirectory() as directory:
        expected = run_pgviz("train", "--updates", 30_000)["runs"]

        def start_app(name: str, **extra_env: str) -> psutil.Popen:
            flags = "--speed", "turbo", "--updates", "30000", "--report", f"{directory}/{name}"
            command = [*PGVIZ_COMMAND, *flags]
            return psutil.Popen(command, env=env | extra_env, stdout=subprocess.DEVNULL)

        def check_results(name: str, app: psutil.Popen) -> None:
            path = Path(directory, name)
            is_identical = app.wait() == 0 and json.loads(path.read_text())["runs"] == expected
            measured = "identical results" if is_identical else "different results"
            print_row(name, measured, "identical", is_identical)

        app, rng = start_app(name := "20 kills of the trainer"), random.Random(0)
        for _ in range(20):
            time.sleep(rng.uniform(0.5, 2.8))
            _find_trainer_process(app).kill()
        check_results(name, app)

        # Two instances share a state directory, and a different process is suspended in each.
        names = (
            "The window suspended for a minute, beside a second instance",
            "The trainer suspended for a minute",
        )
        apps = [start_app(name) for name in names]
        time.sleep(8)
        suspended_processes = apps[0], _find_trainer_process(apps[1])
        for signal_number, seconds in ((signal.SIGSTOP, 60), (signal.SIGCONT, 0)):
            for process in suspended_processes:
                process.send_signal(signal_number)
            time.sleep(seconds)
        for name, app in zip(names, apps, strict=True):
            check_results(name, app)
        # /proc is not writable, even for root.
        name = "A read-only home directory"
        check_results(name, start_app(name, HOME="/proc", XDG_STATE_HOME="/proc/state"))


def _find_trainer_process(app: psutil.Process) -> psutil.Process:
    return next(child for child in app.children() if "--multiprocessing-fork" in child.cmdline())


def check_tour_seeds(seed_count: int = 10) -> None:
    pass_count = 0
    for seed in range(1000, 1000 + seed_count):
        command = [*PGVIZ_COMMAND, "tour", "--check", "--seed", str(seed)]
        result = subprocess.run(command, capture_output=True, text=True)
        pass_count += result.returncode == 0
        lines = result.stdout.splitlines(keepends=True)
        print(*(line for line in lines if "FALSE" in line), end="")
    measured = f"on {pass_count} of {seed_count} seeds"
    print_row("Every claim of the tour holds", measured, "most", pass_count > seed_count / 2)
