"""Compare this checkout with an earlier commit: `BEFORE=<commit> make bench ARGS=before_after`.

Both checkouts are driven only through `main.py` and `pgviz.__main__.main`, so their internals
may differ. Runs are interleaved. `PARTS` selects from `solves`, `frames`, `training`, `commands` and
`worlds`. The last solves the Gymnasium environments, which requires Box2D and MuJoCo.
"""

import compileall
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.commands import COMMANDS
from benchmarks.frames import FRAME_MS, FRAME_SEEDS, SIZES, list_selected_screens, measure_frame_p99
from benchmarks.gymnasium_envs import GOALS, HELD_OUT_GOALS, MAX_UPDATES
from benchmarks.harness import (
    ROOT,
    SEEDS,
    print_row,
    start_virtual_display,
    time_command,
    write_largest_corpus,
)
from benchmarks.peers import print_speedup
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.worlds import WORLD_NAMES
from pgviz.worlds.defaults import get_default_settings

SERVER_SOURCE = """
import contextlib, json, os, sys, time
from pgviz.__main__ import main
for line in sys.stdin:
    sys.argv[1:] = json.loads(line)
    start_time = time.perf_counter()
    with open(os.devnull, "w") as sink, contextlib.redirect_stdout(sink):
        try:
            main()
        except SystemExit as system_exit:
            if system_exit.code not in (0, 1):
                raise
    print(time.perf_counter() - start_time, flush=True)
"""
SOLVE_FLAGS = {  # label: (flags, the goal for the speedup, or 0)
    "The pendulum": ("--env pendulum", 3),
    "CartPole": ("--env cartpole", 0),
    "CartPole with PPO": ("--env cartpole --method ppo", 0),
    "CartPole with `--preset fast`": ("--preset fast", 0),
}
TRAINING_FLAGS = {
    "CartPole, 40 updates": "--env cartpole --updates 40",
    "CartPole, `--batch 256`": "--env cartpole --updates 15 --batch 256",
    "Acrobot-v1, PPO": "--env Acrobot-v1 --method ppo --updates 2",
    "400 corridor runs": "--runs 400 --updates 1000 --start-p 0.05 --lr 0.000244 --baseline none",
}
Runner = Callable[[list[str]], float]
"""A function that runs command-line arguments on one checkout and returns a measurement."""


@contextmanager
def start_warm_runner(checkout: Path) -> Iterator[Runner]:
    """Yield a `Runner` that times commands in one persistent process, to amortize imports."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", SERVER_SOURCE], cwd=checkout, **pipes) as server:

        def time_arguments(arguments: list[str]) -> float:
            print(json.dumps(arguments), file=server.stdin, flush=True)
            return float(server.stdout.readline())

        yield time_arguments


def print_comparison(label: str, runners: list[Runner], line: str, repeat_count: int) -> None:
    """Print the ratio of the minimum seconds of two `runners`, which run the arguments in `line`."""
    samples = [[runner(line.split()) for runner in runners] for _ in range(repeat_count)]
    before, after = map(min, zip(*samples, strict=True))
    measured = f"{after / before:.2f}× ({before:.3g} to {after:.3g} s)"
    print_row(label, measured, "1.1×", after <= 1.1 * before)


def compare_checkouts() -> None:
    parts = os.environ.get("PARTS", "solves frames").split()
    with tempfile.TemporaryDirectory() as directory_name:
        directory, commit = Path(directory_name), os.environ["BEFORE"]
        subprocess.run(["git", "clone", "-q", ROOT, directory / "before"], check=True)
        subprocess.run(["git", "checkout", "-q", commit], cwd=directory / "before", check=True)
        for checkout in (directory / "before", ROOT):  # so that neither side pays for compiling
            compileall.compile_dir(checkout / "pgviz", quiet=1)
        write_largest_corpus(directory / "corpus.txt")
        for part in parts:
            PARTS[part]([directory / "before", ROOT], directory)


@contextmanager
def start_training_timers(checkouts: list[Path], directory: Path) -> Iterator[list[Runner]]:
    """Yield a `Runner` for each of `checkouts` that returns the training seconds of `train`."""

    def time_training(runner: Runner, arguments: list[str]) -> float:
        runner(["train", "--seed", "1000", *arguments, "--report", str(directory / "a.json")])
        return json.loads((directory / "a.json").read_text())["train_seconds"]

    with start_warm_runner(checkouts[0]) as before, start_warm_runner(checkouts[1]) as after:
        yield [partial(time_training, before), partial(time_training, after)]


def _compare_solves(checkouts: list[Path], directory: Path) -> None:
    """Compare the median over `SEEDS` of the training seconds until solved."""
    with start_training_timers(checkouts, directory) as runners:
        for label, (flags, goal) in SOLVE_FLAGS.items():
            samples = [
                [runner([*flags.split(), "--until-solved", f"--seed={seed}"]) for runner in runners]
                for seed in SEEDS
            ]
            before, after = np.median(samples, axis=0).tolist()
            print_speedup(f"{label} solved", after, "the earlier commit", before, goal)


def _compare_training(checkouts: list[Path], directory: Path) -> None:
    with start_training_timers(checkouts, directory) as runners:
        for env, method, batch_scale in product(WORLD_NAMES, BUILT_IN_METHODS, (1, 10)):
            batch = batch_scale * get_default_settings(env).batch
            update_count = {"pendulum": 1, "cartpole": 4, "lake": 5}.get(env, 40)
            line = f"--env {env} --method {method} --batch {batch} --updates {update_count}"
            label = f"{env} by {method}, batch {batch}"
            print_comparison(label, runners, line, repeat_count=2 if batch == 160 else 5)
        for label, line in TRAINING_FLAGS.items():
            print_comparison(label, runners, line, repeat_count=3)


def _compare_commands(checkouts: list[Path], directory: Path) -> None:
    def make_launch_timer(checkout: Path) -> Runner:
        command = sys.executable, str(checkout / "main.py")
        return lambda arguments: time_command([*command, *arguments])

    runners = [make_launch_timer(checkout) for checkout in checkouts]
    print_comparison("`--help`", runners, "--help", repeat_count=5)
    for name, (template, size, _) in COMMANDS.items():
        line = template.format(n=size, directory=directory)
        print_comparison(f"{size:,} {name}", runners, line, repeat_count=2)


def _compare_frames(checkouts: list[Path], directory: Path) -> None:
    """Compare the p99 frame time of each screen. The earlier commit may lack a screen."""
    for size in SIZES:
        with start_virtual_display(size) as env:
            for name in list_selected_screens():
                measure_p99 = partial(measure_frame_p99, name, size, env, directory)
                samples: dict[Path, list[float]] = {checkout: [] for checkout in checkouts}
                for seed, checkout in product(FRAME_SEEDS, checkouts):
                    with suppress(*[RuntimeError] * (checkout != ROOT)):
                        samples[checkout].append(measure_p99(seed, checkout))
                before, after = (median(values or [math.inf]) for values in samples.values())
                measured, goal = f"{after:.1f} ms", f"{FRAME_MS:.1f} ms"
                if before < math.inf:
                    measured, goal = (
                        f"{after / before:.2f}× ({before:.1f} to {measured})",
                        f"0.6× and {goal}",
                    )
                is_met = after <= min(0.6 * before, FRAME_MS)
                print_row(f"Frame p99 at {size}: {name}", measured, goal, is_met)


def _compare_envs(checkouts: list[Path], directory: Path) -> None:
    """Compare the median steps and seconds that PPO's defaults take to reach each goal."""
    path = directory / "a.json"
    with start_warm_runner(checkouts[0]) as before, start_warm_runner(checkouts[1]) as after:
        for env, goal in (GOALS | HELD_OUT_GOALS).items():
            if env not in os.environ.get("WORLDS", env).split():
                continue
            results: dict[Runner, list[tuple[float, float]]] = {before: [], after: []}
            for seed, runner in product(SEEDS, results):
                flags = f"--env {env} --method ppo --goal {goal} --seed {seed}"
                flags += f" --updates {MAX_UPDATES}"
                runner(["train", *flags.split(), "--until-solved", "--report", str(path)])
                report = json.loads(path.read_text())
                results[runner].append((report["steps"], report["train_seconds"]))
            before_samples, after_samples = map(np.array, results.values())
            before_medians = np.median(before_samples, axis=0)
            step_ratio, time_ratio = np.median(after_samples, axis=0) / before_medians
            ranges = " to ".join(
                f"{samples[:, 0].min():,.0f}–{samples[:, 0].max():,.0f}"
                for samples in (before_samples, after_samples)
            )
            print_row(
                f"{env} to {goal:g}",
                f"{step_ratio:.2f}× the steps ({ranges}), {time_ratio:.2f}× the seconds",
            )


PARTS = {
    "solves": _compare_solves,
    "training": _compare_training,
    "commands": _compare_commands,
    "frames": _compare_frames,
    "worlds": _compare_envs,
}
