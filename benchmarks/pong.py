"""Learning in Pong: steps and time to solve against Stable-Baselines3, self-play, memory and file size."""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median

from benchmarks.harness import PGVIZ_COMMAND, print_row, run_pgviz
from benchmarks.peers import print_speedup, run_peer_script

SEEDS = range(1000, 1010)
MAX_UPDATES, SELF_PLAY_UPDATES = 300, 60
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000)
"""


def measure_win_rate(*flags: object) -> float:
    """Return the fraction of 2,000 points that `pgviz evaluate` wins with `flags`."""
    return mean(score > 0 for score in run_pgviz("evaluate", "--episodes", 2000, *flags)["scores"])


def measure_peak_megabytes(*command: str) -> float:
    return float(subprocess.check_output([sys.executable, "-c", PEAK_MEMORY_SCRIPT, *command]))


def measure_pong() -> None:
    rate = measure_win_rate("--env", "pong")
    print_row("Pong: points won by a random policy", f"{rate:.0%}", "25%", rate <= 0.25)
    _measure_solving()
    with tempfile.TemporaryDirectory() as directory:
        _measure_self_play(Path(directory, "a.pgviz"))
        _measure_footprint(Path(directory, "b.pgviz"))


def _measure_solving() -> None:
    """Alternate between pgviz and the peer, because CPU speed drifts."""
    reports, peer_results = [], []
    for seed in SEEDS:
        flags = "--env", "pong", "--until-solved", "--updates", MAX_UPDATES, "--seed", seed
        reports.append(run_pgviz("train", *flags))
        peer_results.append(run_peer_script("sb3_pong", seed))
    solved_count = sum(report["runs"][0]["solved"] for report in reports)
    print_row("Pong: seeds solved", f"{solved_count} of {len(SEEDS)}", "9", solved_count >= 9)
    updates, steps, seconds = (
        median(report[key] for report in reports) for key in ("updates", "steps", "train_seconds")
    )
    peer_seconds, peer_steps = map(median, zip(*peer_results, strict=True))
    measured = f"{steps:,.0f} in {updates:g} updates, against PPO's {peer_steps:,.0f}"
    print_row("Pong: median steps to solve", measured, "4,000,000", steps <= 4e6)
    print_speedup("Pong", seconds, "Stable-Baselines3's tuned PPO", peer_seconds, goal=10)


def _measure_self_play(path: Path) -> None:
    rates = []
    for seed in SEEDS:
        flags = "--env", "pong", "--opponent", "self", "--updates", SELF_PLAY_UPDATES
        run_pgviz("train", *flags, "--seed", seed, "--save", path)
        rates.append(measure_win_rate("--open", path))
    label = f"Pong: points won against the script after {SELF_PLAY_UPDATES} updates of self-play"
    measured = f"median {median(rates):.0%}, from {min(rates):.0%} to {max(rates):.0%}"
    print_row(label, measured, "70%", median(rates) >= 0.7)


def _measure_footprint(path: Path) -> None:
    command = *PGVIZ_COMMAND, "train", "--env", "pong", "--updates", "300", "--save", str(path)
    megabytes = measure_peak_megabytes(*command)
    megabytes -= measure_peak_megabytes(sys.executable, "-c", "import torch")
    label = "Pong, 300 updates: peak memory beyond torch's"
    print_row(label, f"{megabytes:.0f} MB", "1,000 MB", megabytes < 1000)
    megabytes = path.stat().st_size / 1e6
    print_row("Pong, 300 updates: saved run", f"{megabytes:.1f} MB", "20 MB", megabytes < 20)
