"""Comparisons with rejax and Stable-Baselines3, each in a virtual environment that `make bench` creates."""

import os
import random
import subprocess
import time
from math import exp
from statistics import median, quantiles
from subprocess import PIPE

from benchmarks.harness import ROOT, SEEDS, print_row, run_pgviz
from pgviz.lessons.presets import apply_preset
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.training.evaluation import evaluate_policy
from pgviz.training.trainer import run_training_job
from pgviz.worlds.defaults import make_settings

PEER_PYTHON = str(ROOT / ".venv-peers/bin/python")
REJAX_PYTHON = str(ROOT / ".venv-rejax/bin/python")
REJAX_SEEDS, LAUNCH_COUNT = range(1000, 1041), 5
"""The times to solve vary tenfold between seeds, so the median needs more seeds than `SEEDS`."""


def start_peer_script(
    script: str, *arguments: object, python: str = PEER_PYTHON
) -> subprocess.Popen[str]:
    """Start `script` from `peer_scripts/` with `python`, with pipes for stdin and stdout."""
    # Remove the thread limits, so that the peer can use every core.
    env = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    command = [python, "-m", f"benchmarks.peer_scripts.{script}", *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, env=env, stdin=PIPE, stdout=PIPE, text=True)


def run_peer_script(script: str, *arguments: object, python: str = PEER_PYTHON) -> list[float]:
    """Run `script` to its end, and return the numbers on stdout."""
    with start_peer_script(script, *arguments, python=python) as process:
        output, _ = process.communicate()
    assert process.returncode == 0, f"{script} exited with status {process.returncode}"
    return [float(token) for token in output.split()]


def print_speedup(
    label: str, pgviz_seconds: float, peer_name: str, peer_seconds: float, goal: float = 0
) -> None:
    speedup = peer_seconds / pgviz_seconds
    measured = f"{speedup:.1f}× ({pgviz_seconds:.3g} s against {peer_seconds:.3g} s)"
    goal_text = f"{goal:g}×" if goal else ""
    print_row(f"{label}, against {peer_name}", measured, goal_text, speedup >= goal)


def measure_solve_time(*flags: object) -> tuple[float, float]:
    """Return the median training seconds and the median wall seconds until solved."""
    reports = [run_pgviz("train", "--until-solved", "--seed", seed, *flags) for seed in SEEDS]
    assert all(report["runs"][0]["solved"] for report in reports)
    train_seconds = median(report["train_seconds"] for report in reports)
    wall_seconds = median(report["wall_seconds"] for report in reports)
    return train_seconds, wall_seconds


def time_plain_corridor(seed: int, run_count: int) -> float:
    """Return the seconds that plain Python takes for `run_count` corridor runs of 1,000 episodes."""
    sample_uniform, start_time = random.Random(seed).random, time.perf_counter()
    for _ in range(run_count):
        theta = -2.944  # p = 0.05
        for _ in range(1000):
            p, cell, actions = 1 / (1 + exp(-theta)), 0, []
            while cell < 3 and len(actions) < 1000:
                is_right = sample_uniform() < p
                actions.append(is_right)
                cell = max(0, cell + (1 if is_right != (cell == 1) else -1))
            theta += 2**-12 * sum(
                (t - len(actions)) * (is_right - p) for t, is_right in enumerate(actions)
            )
    return time.perf_counter() - start_time


def measure_peers() -> None:
    measure_rejax()
    measure_run_group()
    _compare_with_sb3(measure_solve_time("--preset", "fast")[0])


def count_required_updates(settings: Settings) -> int:
    """Return the first update count at which the policy scores the goal, on rejax's 128 episodes."""
    run = Run(settings)
    while not run.state or (
        evaluate_policy(run.policy_snapshot, 128, greedy=False).scores.mean() < run.world.goal
    ):
        run.apply_progress(run_training_job(run.make_job(1)))
    return run.update_count


def time_training(settings: Settings, update_count: int) -> float:
    """Return the minimum of three timings, as for rejax."""
    job = Run(settings).make_job(update_count)
    return min(run_training_job(job).elapsed_seconds for _ in range(3))


def measure_rejax() -> None:
    """Time each trainer until its policy scores 475 on CartPole, with evaluation left out.

    Runs are interleaved, because CPU speed drifts.
    """
    train_seconds, launch_seconds = [], []
    with start_peer_script("rejax_solve", python=REJAX_PYTHON) as rejax:
        for seed in REJAX_SEEDS:
            settings = make_settings(apply_preset("fast", {"seed": seed}))
            update_count = count_required_updates(settings)
            print(seed, file=rejax.stdin, flush=True)
            iteration_count, seconds = rejax.stdout.readline().split()
            train_seconds.append((time_training(settings, update_count), float(seconds)))
            if len(launch_seconds) < LAUNCH_COUNT:
                launch_seconds.append(_time_launches(seed, update_count, int(iteration_count)))
    labels = "CartPole solved, `--preset fast`", "The same from launch"
    for label, timings, goal in zip(labels, (train_seconds, launch_seconds), (2, 3), strict=True):
        pgviz_median, rejax_median = map(median, zip(*timings, strict=True))
        print_speedup(label, pgviz_median, "rejax", rejax_median, goal)
    for name, seconds in zip(("pgviz", "rejax"), zip(*train_seconds, strict=True), strict=True):
        low, *_, high = quantiles(seconds, n=10)
        print_row(f"The 10th and 90th percentiles of {name}", f"{low:.3f} s and {high:.3f} s")


def _time_launches(seed: int, update_count: int, iteration_count: int) -> tuple[float, float]:
    report = run_pgviz("train", "--preset", "fast", "--seed", seed, "--updates", update_count)
    start_time = time.perf_counter()
    run_peer_script("rejax_solve", "cold", seed, iteration_count, python=REJAX_PYTHON)
    return report["wall_seconds"], time.perf_counter() - start_time


def measure_run_group() -> None:
    flags = f"--runs 400 --updates 1000 --start-p 0.05 --lr {2**-12} --baseline none".split()
    pgviz_seconds, peer_seconds = [], []
    for seed in SEEDS:  # interleaved, because CPU speed drifts
        pgviz_seconds.append(run_pgviz("train", *flags, "--seed", seed)["train_seconds"])
        peer_seconds.append(time_plain_corridor(seed, 400))
    label = "400 corridor runs of 1,000 episodes"
    print_speedup(label, median(pgviz_seconds), "plain Python", median(peer_seconds), goal=8)


def _compare_with_sb3(fast_preset_seconds: float) -> None:
    cartpole_seconds, pendulum_seconds = (
        median(run_peer_script("sb3_solve", gym_id, seed)[0] for seed in SEEDS)
        for gym_id in ("CartPole-v1", "Pendulum-v1")
    )
    label = "CartPole solved, `--preset fast`"
    print_speedup(label, fast_preset_seconds, "Stable-Baselines3", cartpole_seconds, goal=50)
    for name, peer_seconds, goal in (
        ("CartPole", cartpole_seconds, 10),
        ("Pendulum", pendulum_seconds, 3),
    ):
        pgviz_seconds, _ = measure_solve_time("--env", name, "--method", "ppo")
        label = f"{name} solved by PPO"
        print_speedup(label, pgviz_seconds, "Stable-Baselines3", peer_seconds, goal)
    relative_errors = run_peer_script("sb3_agreement")
    for name, relative_error in zip(("Advantages", "Clipped loss"), relative_errors, strict=True):
        measured = f"relative error {relative_error:.0e}"
        print_row(f"{name}, against Stable-Baselines3's", measured, "1e-05", relative_error < 1e-5)
