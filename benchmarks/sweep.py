"""Wall time of `pgviz sweep` and of the equivalent shell loop, from launch."""

from itertools import product
from statistics import median

from benchmarks.harness import print_row, run_pgviz
from pgviz.workers.pool import count_usable_cores

LEARNING_RATES, BATCH_SIZES = (0.001, 0.003, 0.01), (8, 32)
COMMON_FLAGS = "--env", "cartpole", "--runs", 5, "--updates", 30, "--seed", 1000
REPEAT_COUNT, MAX_TIME_RATIO = 3, 0.5


def time_sweep_and_loop() -> tuple[float, float, bool]:
    """Return the sweep's seconds, the loop's seconds, and whether their runs are identical.

    The loop calls `train --runs`, so it starts one process per combination instead of one per run.
    """
    loop_reports = [
        run_pgviz("train", *COMMON_FLAGS, "--lr", lr, "--batch", batch)
        for lr, batch in product(LEARNING_RATES, BATCH_SIZES)
    ]
    lr_values, batch_values = (
        ",".join(map(str, values)) for values in (LEARNING_RATES, BATCH_SIZES)
    )
    sweep_report = run_pgviz(
        "sweep", *COMMON_FLAGS, "--vary", f"lr={lr_values}", "--vary", f"batch={batch_values}"
    )
    sweep_runs = [report["runs"] for report in sweep_report["sweep"]]
    loop_runs = [report["runs"] for report in loop_reports]
    loop_seconds = sum(report["wall_seconds"] for report in loop_reports)
    return sweep_report["wall_seconds"], loop_seconds, sweep_runs == loop_runs


def measure_sweep() -> None:
    samples = [time_sweep_and_loop() for _ in range(REPEAT_COUNT)]
    sweep_times, loop_times, matches = zip(*samples, strict=True)
    sweep_seconds, loop_seconds = median(sweep_times), median(loop_times)
    print_row(
        f"A sweep of 6 CartPole combinations, 5 runs each, on {count_usable_cores()} cores, and a shell loop",
        f"{sweep_seconds:.1f} s and {loop_seconds:.1f} s: {sweep_seconds / loop_seconds:.2f} of the time",
        f"{MAX_TIME_RATIO} of the time",
        sweep_seconds <= MAX_TIME_RATIO * loop_seconds,
    )
    measured = "yes" if all(matches) else "no"
    print_row("The sweep and the loop give identical runs", measured, "yes", all(matches))
