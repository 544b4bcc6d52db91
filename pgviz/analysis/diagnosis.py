"""Diagnose a run that is not learning: the symptom, the first affected update, and a remedy."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pgviz.records import (
    DETERMINISTIC_PROBABILITY,
    Array,
    FixedPolicyScore,
    ReferenceScores,
    Update,
)
from pgviz.runs.changes import POLICY_OVERRIDES
from pgviz.runs.history import EPISODES_TO_SOLVE
from pgviz.runs.run import Run
from pgviz.settings import Trait, select_settings

PLATEAU_UPDATES, CONSTANT_SCORE_UPDATES = 40, 5
"""The minimum updates before reporting a plateau, and before reporting a constant score."""
MAX_POINTS = 200
CHANGE_THRESHOLD, COMPARISON_THRESHOLD = 5, 2
"""Significance thresholds in standard errors: for a change in score, and for beating a fixed policy."""
MAX_CLIPPED_FRACTION = 0.9
MIN_FAILED_FRACTION = 0.35
"""The minimum fraction of episodes at or below the random policy's mean score to report a stall, in
an environment without a goal.
"""
MIN_STEPS_FOR_CRITIC = 10
"""The episode length below which a critic removes little variance."""

DiagnosisCode = Literal[
    "fell",
    "cut-off",
    "no-reward",
    "clipped-actions",
    "no-better-than-random",
    "no-better-than-constant",
    "stopped-exploring",
    "stalled",
]


@dataclass(frozen=True)
class Diagnosis:
    code: DiagnosisCode
    first_update: int
    """The first update that shows the symptom."""
    symptom: str
    advice: str

    def __str__(self) -> str:
        return f"{self.symptom} {self.advice}"


@dataclass(frozen=True)
class Plateau:
    first_update: int
    score: float
    standard_error: float

    def is_significantly_above(self, other: FixedPolicyScore) -> bool:
        margin = COMPARISON_THRESHOLD * math.hypot(self.standard_error, other.standard_error)
        return self.score - other.mean > margin + 1e-6 * abs(other.mean)


def diagnose_run(run: Run) -> Diagnosis | None:
    """Diagnose `run` from the updates since the last task change. A built-in world is checked only
    for a drop in score.
    """
    analysis = _analyze_curve(run)
    return _explain_plateau(run, analysis) if isinstance(analysis, Plateau) else analysis


def should_measure_reference_scores(run: Run) -> bool:
    """Return whether `run` is on a plateau and lacks `reference_scores`. Measuring the scores costs
    as many steps as several updates.
    """
    is_measurable = not (run.world.is_built_in or run.failure or _get_reference_scores(run))
    return is_measurable and isinstance(_analyze_curve(run), Plateau)


def _get_reference_scores(run: Run) -> ReferenceScores | None:
    scores = run.reference_scores
    return scores if scores and scores.max_steps == run.settings.max_steps else None


def _analyze_curve(run: Run) -> Diagnosis | Plateau | None:
    settings, latest_update, history = run.settings, run.latest_update, run.history
    if (
        run.run_count > 1
        or not latest_update
        or settings.hold
        or not run.world.is_success_optimal(settings)
    ):
        return None
    changes = run.get_changes_before(run.update_count)
    resetting_names = (*select_settings(Trait.TASK | Trait.REWARD_SHAPING), *POLICY_OVERRIDES)
    resetting_names += ("imitate_until",)  # a weak teacher lowers the score
    if run.world.has_simplex:  # these move the optimum, so a lower score is not a failure
        resetting_names += "entropy", "kl"
    first_update = max(
        (change.update for change in changes if change.setting in resetting_names), default=0
    )
    updates = np.unique(np.linspace(first_update, run.update_count - 1, MAX_POINTS).astype(int))
    scores = history.compute_returns(updates)[:, 0]
    can_stall = not (run.world.is_built_in or history.is_solved)
    if (
        can_stall
        and np.ptp(scores) == 0
        and (diagnosis := _explain_constant_score(run, latest_update, first_update))
    ):
        return diagnosis
    if run.update_count - first_update < 10 or history.episode_count < 2 * EPISODES_TO_SOLVE:
        return None

    # Start at the first full window that excludes the updates before `first_update`.
    window_length = math.ceil(history.episodes_to_solve * run.update_count / history.episode_count)
    updates = updates[updates >= first_update + window_length - 1]
    if len(updates) < 4:
        return None
    means = history.compute_moving_averages(updates, history.episodes_to_solve)[:, 0]
    if run.world.has_simplex:  # on a plateau, one rare payout would look like a peak
        means = history.probs[updates, 0] @ run.settings.payouts
    standard_error = _estimate_std(scores) / math.sqrt(window_length)
    threshold, best_index = CHANGE_THRESHOLD * standard_error, int(means.argmax())
    gain, drop = means[best_index] - min(scores[0], means[0]), means[best_index] - means[-1]
    if gain > threshold and drop > max(threshold, gain / 2):
        return Diagnosis(
            "fell",
            int(updates[best_index]),
            f"The score fell from {means[best_index]:.4g} at update {updates[best_index]:,} "
            f"to {means[-1]:.4g}.",
            "Rewind to that update, and lower the learning rate (--lr).",
        )
    if not can_stall or run.update_count - first_update < PLATEAU_UPDATES:
        return None

    _, earlier_means, _, later_means = np.array_split(means, 4)
    goal_distance = run.world.goal - earlier_means.mean() if run.world.goal < math.inf else 0
    if later_means.mean() - earlier_means.mean() > max(standard_error, goal_distance / 20):
        return None
    outlier_indices = np.flatnonzero(
        np.abs(means - later_means.mean())[: len(means) // 2] > threshold + 1e-9
    )
    plateau_start = int(updates[outlier_indices[-1] + 1]) if outlier_indices.size else first_update
    window_count = max((run.update_count - first_update) / 4 / window_length, 1)
    return Plateau(
        plateau_start, float(later_means.mean()), standard_error / math.sqrt(window_count)
    )


def _estimate_std(scores: Array) -> float:
    """Estimate the standard deviation of the detrended `scores` from successive differences."""
    return float(np.abs(np.diff(scores)).mean()) * math.sqrt(math.pi) / 2


def _explain_constant_score(run: Run, latest_update: Update, first_update: int) -> Diagnosis | None:
    max_length = int(latest_update.lengths.max())
    has_enough_updates = run.update_count - first_update >= CONSTANT_SCORE_UPDATES
    is_all_truncated = not any(episode.terminated for episode in latest_update.episodes)
    is_at_limit = (
        latest_update.lengths.min() == max_length
        and is_all_truncated
        and latest_update.step_limit == max_length
    )
    if is_at_limit and (has_enough_updates or max_length == run.settings.effective_max_steps):
        return Diagnosis(
            "cut-off",
            first_update,
            f"Every episode since update {first_update:,} was truncated at the limit of "
            f"{max_length:,} steps, with a score of {latest_update.episodes[0].score:.4g}.",
            f"--max-steps raises the limit. {_suggest_ppo(run, latest_update)}".strip(),
        )
    if has_enough_updates and _compute_clipped_fraction(run, latest_update) > MAX_CLIPPED_FRACTION:
        return _explain_plateau(run, Plateau(first_update, latest_update.episodes[0].score, 0))
    if has_enough_updates and not any(episode.rewards.any() for episode in latest_update.episodes):
        limit_advice = " or a higher --max-steps" * (latest_update.step_limit == max_length)
        episode_count = int(run.history.get_rows(first_update).episode_counts.sum())
        return Diagnosis(
            "no-reward",
            first_update,
            f"No reward yet in {episode_count:,} episodes since update {first_update:,}, "
            "so there is no learning signal.",
            f"More episodes (--batch){limit_advice} may find a rare reward. "
            "Otherwise, reward partial progress.",
        )
    return None


def _explain_plateau(run: Run, plateau: Plateau) -> Diagnosis | None:
    """Return the diagnosis of `plateau`, or None if the environment has no goal and `plateau.score`
    may be optimal.
    """
    assert run.latest_update
    reference_scores, has_goal = _get_reference_scores(run), run.world.goal < math.inf
    random, constant = (
        (reference_scores.random, reference_scores.constant) if reference_scores else (None, None)
    )
    plateau_text = (
        f"Since update {plateau.first_update:,} the score has been near {plateau.score:.4g}"
    )
    is_deterministic = (
        not run.world.bounds
        and _compute_mean_max_probability(run.latest_update) > DETERMINISTIC_PROBABILITY
    )
    advice = _choose_advice(run, run.latest_update, reference_scores, is_deterministic)
    failed_fraction = _compute_failed_fraction(run.latest_update, plateau, random)
    clipped_fraction = _compute_clipped_fraction(run, run.latest_update)
    code: DiagnosisCode
    if clipped_fraction > MAX_CLIPPED_FRACTION:
        code = "clipped-actions"
        symptom = (
            f"{plateau_text}, and {clipped_fraction:.0%} of the actions are clipped to a bound."
        )
        advice = "Clipped actions cannot explore. Bound the policy's mean, for example with tanh."
    elif random and not plateau.is_significantly_above(random):
        code = "no-better-than-random"
        symptom = f"{plateau_text}, no better than random ({random.mean:.4g})."
    elif (
        reference_scores
        and constant
        and not plateau.is_significantly_above(constant)
        # Exclude the case in which the constant action may be optimal.
        and (
            has_goal
            or reference_scores.is_constant_beaten
            or not _is_near_constant_score(plateau, constant, random)
        )
    ):
        code = "no-better-than-constant"
        symptom = (
            f"{plateau_text}, no better than the constant action {constant.action} "
            f"({constant.mean:.4g})."
        )
    elif not has_goal and failed_fraction < MIN_FAILED_FRACTION:
        return None
    elif is_deterministic:
        code = "stopped-exploring"
        symptom = f"{plateau_text}, and the policy has stopped exploring."
    elif not has_goal:
        code = "stalled"
        symptom = (
            f"{plateau_text}, and {failed_fraction:.0%} of episodes are no better than random."
        )
    else:
        comparison = f" Random actions score {random.mean:.4g}." if random else ""
        code = "stalled"
        symptom = f"{plateau_text}, stalled short of {run.world.goal:.4g}.{comparison}"
    return Diagnosis(code, plateau.first_update, symptom, advice)


def _is_near_constant_score(
    plateau: Plateau, constant: FixedPolicyScore, random: FixedPolicyScore | None
) -> bool:
    """Return whether `plateau.score` is just below `constant.mean`, as for a stochastic policy that
    has learned the constant action.
    """
    return random is not None and constant.mean - plateau.score < (constant.mean - random.mean) / 10


def _compute_failed_fraction(
    latest_update: Update, plateau: Plateau, random: FixedPolicyScore | None
) -> float:
    """Return the fraction of episodes that score at most `random.mean`, or 0 if `plateau.score` is
    within `random.std` of `random.mean`.
    """
    if random is None or plateau.score - random.mean < random.std:
        return 0.0
    return float(np.mean([episode.score <= random.mean for episode in latest_update.episodes]))


def _compute_mean_max_probability(latest_update: Update) -> float:
    """Return the mean probability of the most probable action in the typical episode."""
    return float(latest_update.picks["typical"].policy_before.max(axis=-1).mean())


def _compute_clipped_fraction(run: Run, latest_update: Update) -> float:
    if not run.world.bounds:
        return 0.0
    actions = np.concatenate([episode.actions for episode in latest_update.episodes])
    low, high = np.transpose(run.world.bounds)
    return float(((actions < low) | (actions > high)).mean())


def _choose_advice(
    run: Run,
    latest_update: Update,
    reference_scores: ReferenceScores | None,
    is_deterministic: bool,
) -> str:
    if reference_scores and (frame_count := reference_scores.helpful_frame_stack):
        return f"The policy requires earlier observations: try --frame-stack {frame_count}."
    if is_deterministic and run.settings.is_effective("entropy"):
        return "Restart with an entropy bonus (--entropy 0.05) to maintain exploration."
    if is_deterministic:
        return "Restart with a lower learning rate (--lr) to prolong exploration."
    suggestion = (
        _suggest_ppo(run, latest_update)
        or "Try more episodes (--batch), or another learning rate (--lr)."
    )
    return f"Check that the observation includes the state that determines the reward. {suggestion}"


def _suggest_ppo(run: Run, latest_update: Update) -> str:
    can_help = (
        not run.settings.method_info.has_critic
        and latest_update.lengths.mean() >= MIN_STEPS_FOR_CRITIC
    )
    return "PPO often learns where this method cannot (--method ppo)." * bool(can_help)
