"""The effect of a minute of scripted demonstrations on Pong, on held-out seeds."""

from statistics import mean, median

import numpy as np

from benchmarks.harness import print_row
from benchmarks.learning import train_until_solved
from pgviz.records import Job, TrainState
from pgviz.settings import Settings
from pgviz.training.agent_factory import get_agent_with_batch_size
from pgviz.training.trainer import run_training_job
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.demonstrations import get_imitation_values, replay_demonstrations

SEEDS = range(1000, 1010)
EVALUATION_POINT_COUNT = 500


def measure_win_rate(settings: Settings, state: TrainState | None) -> float:
    """Return the fraction of points that `state` wins. The initial policy, None, is uniformly random."""
    agent = get_agent_with_batch_size(EVALUATION_POINT_COUNT, settings)
    theta = (state or agent.make_initial_state(settings)).policy.theta
    scores = agent.collect_batch(theta, np.random.default_rng(settings.seed)).scores
    return float((scores > 0).mean())


def measure_imitation() -> None:
    cases = [{"env": "pong", "seed": seed} for seed in SEEDS]
    teaching = {"demonstrations": "script", **get_imitation_values(make_settings(cases[0]), 0)}
    teacher_wins, clone_rates, random_rates = [], [], []
    for case in cases:
        settings = make_settings(case | teaching)
        clone = run_training_job(Job(settings, update_count=settings.imitate_until)).state
        teacher_wins += [batch.scores.item() > 0 for batch in replay_demonstrations(settings)]
        clone_rates.append(measure_win_rate(settings, clone))
        random_rates.append(measure_win_rate(settings, None))
    better_count = int(np.greater(clone_rates, random_rates).sum())
    print_row(
        "Pong: the clone wins more points than a random policy",
        f"{better_count} of {len(cases)} seeds: {mean(clone_rates):.0%} against "
        f"{mean(random_rates):.0%}, and the teacher {np.mean(teacher_wins):.0%}",
        "9",
        better_count >= 9,
    )

    # An imitation update counts as an update, and its steps are those of all the demonstrations.
    taught_runs = [train_until_solved(case | teaching) for case in cases]
    plain_runs = [train_until_solved(case) for case in cases]
    for name, unit in (("update_count", "updates"), ("step_count", "steps")):
        taught, plain = ([getattr(run, name) for run in runs] for runs in (taught_runs, plain_runs))
        print_row(
            f"Pong: median {unit} to solve with demonstrations, including imitation",
            f"{median(taught):,.0f}, and fewer than without on {np.less(taught, plain).sum()} seeds",
            f"under {median(plain):,.0f}",
            median(taught) < median(plain) and all(run.history.is_solved for run in taught_runs),
        )
