"""Helpers that run pgviz in a subprocess or a real window, and print results as table rows."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pygame

from pgviz.app.loop import configure_low_latency
from pgviz.app.window import start_display
from pgviz.app.workers import Workers
from pgviz.settings.corpus import MAX_CORPUS_BYTES, MAX_VOCABULARY_SIZE
from pgviz.worlds.preferences import SENTIMENT_SCORES

ROOT = Path(__file__).parent.parent
PGVIZ_COMMAND = [sys.executable, str(ROOT / "main.py")]
SEEDS = range(1000, 1000 + int(os.environ.get("SEEDS", 7)))
"""Held-out seeds: the default hyperparameters were tuned on seeds below 1,000."""


def run_pgviz(
    *arguments: object,
    env: dict[str, str] | None = None,
    python: str = sys.executable,
    checkout: Path = ROOT,
) -> dict[str, Any]:
    """Run pgviz with `arguments` and return the report, with the total time as `wall_seconds`."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "report.json"
        command = [python, *map(str, (checkout / "main.py", *arguments, "--report", path))]
        seconds = time_command(command, env, allowed_statuses=(0, 1))
        return {**json.loads(path.read_text()), "wall_seconds": seconds}


def time_command(
    command: list[str], env: dict[str, str] | None = None, allowed_statuses: tuple[int, ...] = (0,)
) -> float:
    """Return the wall seconds of `command`. Raise unless the exit status is in `allowed_statuses`."""
    start_time = time.perf_counter()
    result = subprocess.run(command, env=env, capture_output=True, text=True, cwd=ROOT)
    if result.returncode not in allowed_statuses:
        raise RuntimeError(
            f"{command} exited with status {result.returncode}, "
            f"expected one of {allowed_statuses}:\n{result.stderr}"
        )
    return time.perf_counter() - start_time


@contextmanager
def start_virtual_display(size: str) -> Iterator[dict[str, str]]:
    """Start Xvfb at `size` (WxH) and yield an environment mapping with `DISPLAY` set."""
    command = f"Xvfb -displayfd 1 -screen 0 {size}x24 -nolisten tcp -noreset".split()
    with (
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        ) as server,
        tempfile.TemporaryDirectory() as state_directory,
    ):
        assert server.stdout
        Path(state_directory, "pgviz").mkdir()
        # Skip the introduction, which hides most panels on the first run.
        Path(state_directory, "pgviz", "introduced").touch()
        try:
            yield {
                **os.environ,
                "XDG_STATE_HOME": state_directory,
                "DISPLAY": f":{server.stdout.readline().strip()}",
            }
        finally:
            server.terminate()


@contextmanager
def start_real_display(size: str) -> Iterator[Workers]:
    """Initialize pygame on an Xvfb display of `size`, as `pgviz` does, and yield the `Workers`."""
    with start_virtual_display(size) as env, closing(Workers(beside_window=True)) as workers:
        os.environ.update(env)
        start_display(headless=False)
        configure_low_latency()
        yield workers
        pygame.display.quit()


def write_largest_corpus(path: Path) -> None:
    """Write a corpus with the maximum vocabulary size and the maximum file size to `path`."""
    filler_words = (f"word{n}" for n in range(MAX_VOCABULARY_SIZE))
    words = [*SENTIMENT_SCORES, *filler_words][:MAX_VOCABULARY_SIZE]
    rng = random.Random(0)
    lines = (
        " ".join(rng.choices(words, k=rng.randint(3, 8))) for _ in range(MAX_CORPUS_BYTES // 20)
    )
    path.write_text("\n".join(lines)[:MAX_CORPUS_BYTES].rpartition("\n")[0], newline="")


def print_row(label: str, measured: str, goal: str = "", is_met: bool = True) -> None:
    """Print a Markdown table row. `is_met` is ignored if `goal` is empty."""
    verdict = "met" if is_met else "MISSED"
    print(f"| {label} | {measured} | {goal} | {verdict if goal else ''} |", flush=True)
