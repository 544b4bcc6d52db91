"""Accuracy of `pgviz audit`, and the time and memory overhead of tracing a script."""

import sys
import tempfile
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pool
from pathlib import Path
from statistics import median

import psutil
import torch

from benchmarks.harness import PGVIZ_COMMAND, ROOT, print_row, start_virtual_display, time_command
from tests.support.fault_injection import (
    CORRECT_VARIANTS,
    FAULTS,
    SCRIPT_DIRECTORY,
    audit_with_experiments,
    read_script_source,
)

EXAMPLE = ROOT / "docs/examples/my_reinforce.py"
UPDATE_COUNTS = {"per_episode": 120, "vector_ppo": 300}
"""For each script, the update count that takes about 10 seconds."""
# The audit redirects the script's files, so the time goes to stdout.
PRINT_ELAPSED_SOURCE = "print(time.perf_counter() - start_time, flush=True)"


def audit_case(style: str, edits: Sequence[str], seed: int) -> tuple[int, list[str]]:
    """Return the exit status, and the codes of the faults and warnings."""
    warnings.simplefilter("ignore")
    source = read_script_source(style, *edits)
    verdict = audit_with_experiments(source, seed, 40, rerun_seed=seed)
    return verdict.status, [finding.code for finding in verdict.faults + verdict.warnings]


def measure_accuracy() -> None:
    seeds = range(1000, 1020)
    correct_scripts = [*([style] for style in FAULTS), *CORRECT_VARIANTS.values()]
    correct_cases = [(style, edits, seed) for style, *edits in correct_scripts for seed in seeds]
    codes, faulty_cases = zip(
        *(
            (code, (style, edits, seed))
            for style in FAULTS
            for code, *edits in FAULTS[style]
            for seed in seeds[:2]
        ),
        strict=True,
    )
    with Pool(initializer=torch.set_num_threads, initargs=(1,)) as pool:
        results = zip(correct_cases, pool.starmap(audit_case, correct_cases, 1), strict=True)
        label = (
            f"{len(correct_scripts)} correct scripts, on {len(seeds)} seeds: no fault or warning"
        )
        _print_misses(
            label, [result for result in results if result[1] != (0, [])], len(correct_cases)
        )
        results = zip(codes, faulty_cases, pool.starmap(audit_case, faulty_cases, 1), strict=True)
        misses = [(code, case, found) for code, case, (_, found) in results if found[:1] != [code]]
        _print_misses("Injected faults, on 2 seeds: reported first", misses, len(codes))


def _print_misses(label: str, misses: Sequence[object], case_count: int) -> None:
    measured = f"{case_count - len(misses)} of {case_count}{f': {misses}' * bool(misses)}"
    print_row(label, measured, "all", not misses)


def measure_cost() -> None:
    scripts = [
        [EXAMPLE],
        *([SCRIPT_DIRECTORY / f"{style}.py", "--", "1000", "9999"] for style in FAULTS),
    ]
    ratios = [
        time_command([*PGVIZ_COMMAND, "audit", *map(str, arguments)], allowed_statuses=(0, 1))
        / time_command([sys.executable, "-c", "import torch"])
        for arguments in scripts
    ]
    print_row(
        f"An audit of each of {len(scripts)} scripts, relative to `import torch`",
        f"{min(ratios):.1f}× to {max(ratios):.1f}×, median {median(ratios):.1f}×",
        "3×",
        max(ratios) <= 3,
    )
    _measure_cost_by_rollout_size()


def _measure_cost_by_rollout_size() -> None:
    """Audit the PPO script with longer rollouts, in minibatches of the same size."""
    with tempfile.TemporaryDirectory() as directory:
        script = Path(directory, "script.py")
        for scale in (1, 10, 100):
            edits = "= 24, 4", f"= {24 * scale}, 4", ".chunk(2)", f".chunk({2 * scale})"
            script.write_text(read_script_source("vector_ppo", *edits), encoding="utf-8")
            seconds = time_command([*PGVIZ_COMMAND, "audit", str(script), "--", "1000", "9999"])
            print_row(f"An audit of PPO with rollouts of {96 * scale:,} steps", f"{seconds:.1f} s")


def measure_overhead() -> None:
    with start_virtual_display("1920x1080") as env, tempfile.TemporaryDirectory() as directory:
        for style, update_count in UPDATE_COUNTS.items():
            _measure_script_overhead(style, update_count, Path(directory), env)


def _measure_script_overhead(
    style: str, update_count: int, directory: Path, env: dict[str, str]
) -> None:
    """Compare traced with untraced training time for script `style`, excluding imports."""
    timing_path, script = directory / "seconds", directory / "script.py"
    source = read_script_source(
        style,
        "\nfor _ in range(",
        "\nimport time; start_time = time.perf_counter()\nfor _ in range(",
    )
    script.write_text(source + PRINT_ELAPSED_SOURCE, encoding="utf-8")
    arguments = "1000", str(update_count)
    commands = {
        "untraced": [sys.executable, str(script), *arguments],
        "audit": [*PGVIZ_COMMAND, "audit", str(script), "--updates", "999999", "--", *arguments],
        "watch": [*PGVIZ_COMMAND, "watch", str(script), "--speed", "turbo", "--", *arguments],
    }
    samples = {name: [] for name in commands}
    for _ in range(3):  # interleaved, because CPU speed drifts
        for name, command in commands.items():
            samples[name].append(_measure_time_and_memory(command, timing_path, env))
    untraced_seconds = median(seconds for seconds, _ in samples["untraced"])
    for name in ("audit", "watch"):
        ratio = median(seconds for seconds, _ in samples[name]) / untraced_seconds
        growth_megabytes = median(megabytes for _, megabytes in samples[name])
        measured = f"{ratio:.2f}× of {untraced_seconds:.0f} s, {growth_megabytes:+.0f} MB in its second half"
        print_row(f"`{name}` on {style}.py, unpaced", measured, "1.5×", ratio <= 1.5)


def _measure_time_and_memory(
    command: list[str], timing_path: Path, env: dict[str, str]
) -> tuple[float, float]:
    """Run `command`, and return (training seconds, RSS growth in MB over the second half)."""
    with timing_path.open("w") as output:
        process, rss_samples = psutil.Popen(command, env=env, stdout=output), []
    while not timing_path.read_text():
        with suppress(psutil.Error):  # a process has exited
            processes = process, *process.children(recursive=True)
            rss_samples.append(sum(member.memory_info().rss for member in processes))
        time.sleep(0.25)
    process.terminate()
    process.wait()
    growth_bytes = rss_samples[-2] - rss_samples[len(rss_samples) // 2]
    return float(timing_path.read_text().split()[0]), growth_bytes / 1e6
