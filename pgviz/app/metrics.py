"""The metrics of a run that a lesson's claims can refer to."""

import numpy as np

from pgviz.analysis.simplex_metrics import compute_simplex_metrics
from pgviz.runs.run import Run
from pgviz.worlds.demonstrations import LOSS_KEY, compute_teacher_score
from pgviz.worlds.one_parameter import find_optimal_p

Metrics = dict[str, float | None]
"""A mapping from metric name to value, used to evaluate a lesson's claims."""


def compute_run_metrics(run: Run) -> Metrics:
    if not (update := run.latest_update):
        return {}
    weights = np.concatenate([episode.weights for episode in update.episodes])
    probability_changes = np.concatenate(
        [episode.probability_changes for episode in update.episodes]
    )
    compute_exact_values = run.world.compute_exact_values
    exact_values = compute_exact_values(run.settings, run.state) if compute_exact_values else {}
    optimum = (
        find_optimal_p(run.world.make_objective(run.settings))
        if run.world.is_one_parameter
        else exact_values.get("best_objective")
    )
    losses = run.history.metrics.get(LOSS_KEY, np.zeros(0))
    losses = losses[~np.isnan(losses)]
    return {
        "p": run.p,
        "best": optimum,
        **{name: exact_values.get(name) for name in ("reward", "objective", "judge")},
        "distance": exact_values.get("kl"),
        "starting judge": exact_values.get("reference_judge"),
        "score": run.history.recent_scores[0],
        "goal": run.world.goal,
        "solved": run.history.is_solved,
        "collapsed": run.status == "collapsed",
        "lowest weight": weights.min(),
        "disagreement": np.mean(weights * probability_changes < 0),
        "kl": update.clipping.kl[-1] if update.clipping else None,
        "clipped fraction": update.clipping.clip_fraction[-1] if update.clipping else None,
        "loss": losses[-1] if losses.size else None,
        "starting loss": losses[0] if losses.size else None,
        "teacher": compute_teacher_score(run.settings),
        **compute_simplex_metrics(run, run.history.probs),
    }
