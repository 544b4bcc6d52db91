"""The measures of three-armed bandit runs that lesson claims can refer to."""

from pgviz.records import Array
from pgviz.runs.run import Run
from pgviz.worlds.simplex import SimplexObjective, compute_exact_trail


def compute_simplex_metrics(run: Run, probs: Array) -> dict[str, float | None]:
    """Return the measures of `probs`, shape (updates, runs, arms), averaged over runs.

    `run` supplies the settings and the initial policy. Return {} if `probs` is empty.
    """
    if not len(probs):
        return {}
    objective = SimplexObjective.from_settings(run.settings)
    exact_trail = compute_exact_trail(objective, run.start_probs, run.settings.lr)
    highest_probs = probs.max(axis=0).clip(min=run.start_probs)
    return {
        **{f"arm {arm}": prob for arm, prob in enumerate(probs[-1].mean(axis=0), 1)},
        **{f"best arm {arm}": prob for arm, prob in enumerate(objective.optimal_probs, 1)},
        "highest arm 2": highest_probs[:, 1].mean(),
        "exact updates": None if exact_trail is None else len(exact_trail) - 1,
    }
