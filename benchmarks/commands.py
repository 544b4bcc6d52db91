"""Wall time of commands, from launch, at 1× and 10× a typical workload."""

import tempfile
import time
from itertools import pairwise, product
from pathlib import Path
from statistics import median

from benchmarks.harness import (
    PGVIZ_COMMAND,
    print_row,
    run_pgviz,
    time_command,
    write_largest_corpus,
)
from pgviz.runs import loading
from pgviz.runs.run import Run
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.training.trainer import run_training_job
from pgviz.worlds import WORLD_NAMES
from pgviz.worlds.defaults import get_default_settings

COMMANDS = {  # label: (command template, typical size, goal in seconds at that size, or 0)
    "corridor updates": ("train --updates {n}", 1000, 0),
    "corridor runs": ("train --runs {n}", 100, 0),
    "corridor estimates": ("gradient --samples {n}", 400_000, 5),
    "words updates": ("train --env words --updates {n}", 300, 0),
    "words updates, at the largest corpus": (
        "train --env words --corpus {directory}/corpus.txt --updates {n}",
        30,
        0,
    ),
    "seconds of headless words": ("--headless --env words --seconds {n}", 5, 0),
    "CartPole estimates": ("gradient --env cartpole --samples {n}", 200, 0),
    "runs of Figure 13.1": ("figure 13.1 --out {directory}/a.png --runs {n}", 100, 60),
    "runs of Figure 13.2": ("figure 13.2 --out {directory}/a.png --runs {n}", 100, 60),
    "seconds headless": ("--headless --seconds {n}", 10, 0),
    "seconds of headless CartPole": ("--headless --env cartpole --seconds {n}", 5, 0),
    "seconds of the headless lab": ("--headless --keys 0:v --seconds {n}", 5, 0),
    "seconds recorded": ("--headless --seconds {n} --record {directory}/a.mp4", 3, 0),
}


def measure_slowest_seek(path: Path) -> float:
    """Return the maximum seconds to seek to the end of each of the ten widest checkpoint gaps."""
    run = loading.load_run_trees(path)[0].run
    checkpoint_updates = [0, *(state.update_count for state in run.checkpoints.states)]
    gaps = sorted(pairwise(checkpoint_updates), key=lambda gap: gap[1] - gap[0])
    seconds = []
    for _, target in gaps[-10:]:
        start_time, rewound_run = time.perf_counter(), run.copy_at_checkpoint(target)
        job = rewound_run.make_job(target - rewound_run.update_count)
        rewound_run.apply_progress(run_training_job(job))
        assert (rewound_run.update_count, rewound_run.divergence_update) == (target, None)
        seconds.append(time.perf_counter() - start_time)
    return max(seconds)


def measure_update_ms(env: str, method: str, batch_scale: int) -> float:
    """Return the median milliseconds of 7 updates, with the default batch scaled by `batch_scale`."""
    settings = get_default_settings(env, method)
    run = Run(settings.replace_values({"seed": 1000, "batch": batch_scale * settings.batch}))
    seconds = []
    for _ in range(7):
        run.apply_progress(progress := run_training_job(run.make_job(1)))
        seconds.append(progress.elapsed_seconds)
    return 1000 * median(seconds)


def measure_commands() -> None:
    for env, method in product(WORLD_NAMES, BUILT_IN_METHODS):
        base_time, scaled_time = (measure_update_ms(env, method, scale) for scale in (1, 10))
        label = f"An update of {env} by {method}, and with ten times the batch"
        print_row(label, f"{base_time:,.1f} ms and {scaled_time:,.1f} ms")
    with tempfile.TemporaryDirectory() as directory:
        write_largest_corpus(Path(directory, "corpus.txt"))
        print_row("`--help`", f"{time_command([*PGVIZ_COMMAND, '--help']):.2f} s")
        for name, (template, size, goal) in COMMANDS.items():
            base_time, scaled_time = (
                time_command([*PGVIZ_COMMAND, *template.format(n=n, directory=directory).split()])
                for n in (size, 10 * size)
            )
            label = f"{size:,} {name}, and ten times that"
            measured = f"{base_time:.1f} s and {scaled_time:.1f} s"
            print_row(label, measured, f"{goal} s" if goal else "", base_time <= goal)
        for env, update_count in (("corridor", 10_000), ("cartpole", 1000)):
            path = Path(directory, "run.pgviz")
            run_pgviz("train", "--env", env, "--updates", update_count, "--save", path)
            seek_seconds, megabytes = measure_slowest_seek(path), path.stat().st_size / 1e6
            measured = f"{seek_seconds:.2f} s, {megabytes:.1f} MB"
            label = f"Slowest seek, and file size: {env}, {update_count:,} updates"
            print_row(label, measured, "0.5 s, 20 MB", seek_seconds <= 0.5 and megabytes < 20)
