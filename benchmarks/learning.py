"""Success rates of the default hyperparameters on held-out seeds."""

from itertools import product
from statistics import median
from typing import Any

from benchmarks.harness import SEEDS, print_row
from pgviz.lessons.presets import load_presets
from pgviz.records import Job
from pgviz.runs.run import Run
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.training.trainer import run_training_job
from pgviz.worlds import WORLD_NAMES
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.words import compute_exact_values

CASES: dict[str, dict[str, Any]] = {
    "CartPole, REINFORCE": {"env": "cartpole"},
    "CartPole, actor-critic": {"env": "cartpole", "method": "actor-critic"},
    "CartPole, PPO": {"env": "cartpole", "method": "ppo"},
    "CartPole, `--preset fast`": dict(load_presets()["fast"].settings),
    "Lake, REINFORCE": {"env": "lake"},
    "Pendulum, PPO": {"env": "pendulum"},
}


def train_until_solved(overrides: dict[str, Any], max_updates: int = 300) -> Run:
    run = Run(make_settings(overrides))
    while run.update_count < max_updates and run.can_continue and not run.history.is_solved:
        run.apply_progress(run_training_job(run.make_job(1)))
    return run


def evaluate_words_training(overrides: dict[str, Any], update_count: int) -> dict[str, Any]:
    """Train for `update_count` updates, and return `compute_exact_values` of the final policy."""
    settings = make_settings(overrides)
    progress = run_training_job(Job(settings, update_count=update_count))
    return compute_exact_values(settings, progress.state)


def measure_learning() -> None:
    near_optimum_count = 0
    for seed in range(1000, 1100):
        run = Run(make_settings({"seed": seed}))
        run.apply_progress(run_training_job(run.make_job(400)))
        near_optimum_count += abs(run.history.p[-1, 0] - 0.586) < 0.1
    print_row(
        "Corridor: p within 0.1 of the best after 400 updates",
        f"{near_optimum_count} of 100 seeds",
        "80",
        near_optimum_count >= 80,
    )

    for name, overrides in CASES.items():
        runs = [train_until_solved({**overrides, "seed": seed}) for seed in range(1000, 1020)]
        solved_count = sum(run.history.is_solved for run in runs)
        median_updates = median(run.update_count for run in runs)
        median_seconds = median(run.train_seconds for run in runs)
        measured = f"{solved_count} of 20 seeds, median {median_updates:.0f} updates, {median_seconds:.1f} s"
        print_row(f"{name}: solved within 300 updates", measured, "19", solved_count >= 19)
    measure_words()


def measure_methods() -> None:
    """Measure each method in each built-in world, with default hyperparameters."""
    for env, method in product(WORLD_NAMES, BUILT_IN_METHODS):
        cases = [{"env": env, "method": method, "seed": seed} for seed in SEEDS]
        if env == "words":
            values = [evaluate_words_training(case, update_count=600) for case in cases]
            min_objective_ratio = min(
                exact["objective"] / exact["best_objective"] for exact in values
            )
            min_gain = min(exact["judge"] - exact["reference_judge"] for exact in values)
            measured = f"at worst {min_objective_ratio:.0%} of the best J, and {min_gain:+.2f} from the judge"
        else:
            runs = [train_until_solved(case, max_updates=600) for case in cases]
            solved_count = sum(run.history.is_solved for run in runs)
            median_updates = median(run.update_count for run in runs)
            measured = (
                f"{solved_count} of {len(runs)} seeds solved, median {median_updates:.0f} updates"
            )
        print_row(f"{env} by {method}, within 600 updates", measured)


def measure_words() -> None:
    for name, overrides, expected_sign in (
        ("rises with the KL penalty", {}, 1),
        ("falls without the KL penalty", {"kl": 0}, -1),
    ):
        gains = []
        for seed in range(1000, 1020):
            case = {"env": "words", "seed": seed, **overrides}
            exact = evaluate_words_training(case, update_count=300)
            gains.append(exact["judge"] - exact["reference_judge"])
        match_count = sum(expected_sign * gain > 0 for gain in gains)
        measured = f"{match_count} of 20 seeds, by a median of {median(gains):+.2f}"
        label = f"Words, after 300 updates: the judge's score {name}"
        print_row(label, measured, "18", match_count >= 18)
