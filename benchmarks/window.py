"""Time to the first frame and to a tour card, idle CPU use, and headless frame time."""

import subprocess
import sys
import time
from itertools import chain, repeat
from statistics import median

import gymnasium as gym
import psutil

from benchmarks.actions import has_first_result, measure_key_latency, open_paused_window
from benchmarks.harness import (
    PGVIZ_COMMAND,
    SEEDS,
    print_row,
    run_pgviz,
    start_real_display,
    start_virtual_display,
    time_command,
)
from pgviz.app.app import App
from pgviz.app.loop import TimedKeys


def measure_idle_cpu(env: dict[str, str]) -> float:
    """Return the fraction of one core that all of pgviz's processes use while paused."""
    command = [*PGVIZ_COMMAND, "--keys", "4:space", "--seconds", "17"]
    with psutil.Popen(command, env=env, stdout=subprocess.DEVNULL) as app:
        time.sleep(7)
        processes = [app, *app.children(recursive=True)]
        start_cpu_seconds = sum(sum(process.cpu_times()[:2]) for process in processes)
        time.sleep(8)
        return (sum(sum(process.cpu_times()[:2]) for process in processes) - start_cpu_seconds) / 8


def measure_window() -> None:
    with start_virtual_display("1920x1080") as env:
        startup_seconds = median(
            run_pgviz("--seconds", 0, "--size", "1920x1080", env=env)["first_frame_seconds"]
            for _ in SEEDS
        )
        import_seconds = median(time_command([sys.executable, "-c", "import torch"]) for _ in SEEDS)
        ratio = startup_seconds / import_seconds
        measured = f"{ratio:.2f} of `import torch` ({startup_seconds:.2f} s)"
        print_row("First frame", measured, "0.6", startup_seconds <= 0.6 * import_seconds)
        idle_fraction = measure_idle_cpu(env)
        measured = f"{idle_fraction:.1%} of a core"
        print_row("Paused, with no input", measured, "5%", idle_fraction < 0.05)


def measure_gymnasium() -> None:
    """Measure headless frame time in each classic-control and toy-text environment, across three methods."""
    packages = "gymnasium.envs.classic_control", "gymnasium.envs.toy_text"
    p99_by_env = {}
    for spec in gym.registry.values():
        if str(spec.entry_point).startswith(packages):
            flags = "--env", spec.id, "--size", "1920x1080", "--seconds", 9, "--keys", "3:a 6:a"
            report = run_pgviz("--headless", *flags)
            assert report["status"] in ("ok", "collapsed"), (
                f"{spec.id}: expected status 'ok' or 'collapsed', got {report['status']!r}"
            )
            p99_by_env[spec.id] = report["frame_ms"]["p99"]
    slowest = max(p99_by_env, key=lambda name: p99_by_env[name])
    measured = f"median {median(p99_by_env.values()):.1f} ms, worst {p99_by_env[slowest]:.1f} ms ({slowest})"
    label = f"Frame p99, headless, over Gymnasium's {len(p99_by_env)} environments"
    print_row(label, measured, "12 ms", p99_by_env[slowest] <= 12)


def is_card_ready(app: App) -> bool:
    return app.tour.is_asking or has_first_result(app)


def measure_tour() -> None:
    """Measure the time from PageDown until each card's run is on screen, at one second per card."""
    with start_real_display("1920x1080") as workers:
        pilot, seconds = open_paused_window(workers), {}
        for key in chain(["t"], repeat("pagedown")):
            elapsed = measure_key_latency(is_card_ready, pilot, key)
            if not pilot.app.tour.is_asking:
                seconds[pilot.app.tour.index + 1] = elapsed
            if len(seconds) == len(pilot.app.tour.cards):
                break
            pilot.loop.run(TimedKeys(""), 1)
        pilot.close()
    slowest = max(seconds, key=lambda card: seconds[card])
    measured = f"median {median(seconds.values()):.2f} s, slowest {seconds[slowest]:.2f} s (card {slowest})"
    print_row("Time to a tour card's first result", measured, "1 s", seconds[slowest] <= 1)
