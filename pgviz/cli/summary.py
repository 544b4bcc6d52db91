"""Print the results of a run, an evaluation or a sample of gradient estimates."""

from collections.abc import Sequence
from typing import Any

from pgviz.analysis.diagnosis import diagnose_run
from pgviz.analysis.estimator import Estimator
from pgviz.analysis.report import find_first_divergence, get_overall_status
from pgviz.api.execution import format_headline
from pgviz.runs.run import Run, describe_divergence
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError, format_error
from pgviz.utils.terminal import print_stderr, print_stdout
lazy from pgviz.training.evaluation import Evaluation

STATUS_MESSAGES = {
    "collapsed": "The policy collapsed to nearly deterministic actions. Try a smaller --lr.",
    "non-finite": "The weights became NaN or infinite, so training stopped at the last finite update.",
}
INFLATED_SCORE_MESSAGE = (
    "The score reaches the goal only because the step limit (--max-steps) differs from the "
    "environment's default, so the run does not count as solved."
)


def print_run_summary(members: Sequence[Run]) -> int:
    """Print the outcome of the runs in `members` with any warnings, and return the exit status."""
    failure = next((member.failure for member in members if member.failure), None)
    if isinstance(failure, BadInputError) and not members[0].latest_update:
        print_stderr(str(failure))  # the environment could not be created
        return 2
    print_stdout(format_headline(members))

    if any(member.history.is_inflated_by_time_limit for member in members):
        print_stderr(INFLATED_SCORE_MESSAGE)
    is_solved = all(member.history.is_solved for member in members)
    if not is_solved and (reason := _explain_unreachable_goal(members[0])):
        print_stderr(reason)
    if diagnosis := diagnose_run(members[0]) if len(members) == 1 and not failure else None:
        print_stderr(str(diagnosis))
    if (update := find_first_divergence(members)) is not None:
        print_stderr(describe_divergence(update))
    status = get_overall_status(members)
    if status != "ok" and not (status == "collapsed" and diagnosis and diagnosis.code != "fell"):
        print_stderr(format_error(failure) if failure else STATUS_MESSAGES[status])
    return int(status in ("non-finite", "failed"))


def _explain_unreachable_goal(run: Run) -> str:
    """Return the reason that the optimal policy for `run.settings` may not reach the goal, or an
    empty string.
    """
    shift = run.settings.reward_shift
    if not run.world.is_goal_reachable(run.settings):
        return "The holes block every path to the goal."
    if run.world.is_safe_shift(shift):
        return ""
    return (
        f"--reward-shift {shift:g} favours {'long' if shift > 0 else 'short'} episodes, so the "
        "policy that maximizes the shifted return may not score well."
    )


def print_evaluation(evaluation: Evaluation, report: dict[str, Any]) -> None:
    scores, std, update_count = evaluation.scores, report["spread"], report["updates"]
    episodes_text = format_count(len(scores), "greedy episode" if report["greedy"] else "episode")
    opponent_text = ", against itself" if report["settings"]["opponent"] == "self" else ""
    print_stdout(
        f"{evaluation.world.title}, {episodes_text} of the {_describe_policy(update_count)}{opponent_text}. "
        "This trains nothing."
    )
    rows = {"mean score": f"{report['mean']:.5g}"}
    if std is not None:
        rows["mean score"] += f" ± {std / len(scores) ** 0.5:.2g}"
        rows["std"] = f"{std:.5g}, from {scores.min():.5g} to {scores.max():.5g}"
    step_limit_text = format_count(evaluation.step_limit, "step")
    rows["truncated"] = f"{evaluation.truncated_count:,} at the limit of {step_limit_text}"
    for label, text in rows.items():
        print_stdout(f"  {label:12}{text}")


def _describe_policy(update_count: int) -> str:
    if not update_count:
        return "starting policy"
    return f"policy after {format_count(update_count, 'update')}"


def print_estimates(estimator: Estimator) -> None:
    print_stdout(
        f"{estimator.world.title}, {estimator.values.count:,} estimates at the "
        f"{_describe_policy(estimator.update_count)}"
    )
    for label, text in (
        _format_diagnostic_rows(estimator) | _format_estimator_rows(estimator)
    ).items():
        print_stdout(f"  {label:20}{text}")
    if description := estimator.describe_reference():
        print_stdout(description)


def _format_diagnostic_rows(estimator: Estimator) -> dict[str, str]:
    diagnostics, state = estimator.diagnostics, estimator.policy_snapshot.state
    assert diagnostics
    rows = {"policy entropy": f"{diagnostics.entropy:.4g} nats"}
    if diagnostics.critic_error is not None:
        target = "the true values" if estimator.world.make_mdp else "sampled returns"
        rows["critic error"] = f"{diagnostics.critic_error:.4g} RMS, from {target}"
        if not (state and state.critic.network.adam_steps):
            rows["critic error"] += "; the critic is untrained"
    return rows


def _format_estimator_rows(estimator: Estimator) -> dict[str, str]:
    exact, stats = estimator.exact, estimator.values
    if exact:
        rows = {
            "p": f"{estimator.policy_snapshot.p:.4g}",
            "J": f"{exact.value:.5g}",
            "true dJ/dθ": f"{exact.gradient:.5g}",
            "baseline": "the other episodes" if exact.b is None else f"b = {exact.b:.5g}",
            "best constant b": f"{exact.moments.optimal_baseline:.5g}, for plain returns to go",
        }
    else:
        source = f"from {estimator.reference_episode_count:,} episodes"
        source = "exact" if estimator.has_exact_reference else source
        rows = {
            "reference": f"length {estimator.true_gradient:.5g}, {source}",
            "mean cosine": f"{estimator.cosines.mean:.3f}; the rest is of projections on the reference",
        }
    if solution := estimator.solution:
        del rows["reference"]
        exact_rows = {"gradient norm": f"{solution.gradient_norm:.5g}, exact; the reference"}
        if estimator.relative_bias is not None:
            is_normalized = estimator.policy_snapshot.settings.normalize != "none"
            suffix = " without normalizing" * is_normalized
            exact_rows["relative bias"] = f"{round(estimator.relative_bias, 9):.5g}, exact{suffix}"
        rows = exact_rows | rows
    exact_mean, exact_std = (exact.mean, exact.std) if exact else (None, None)
    rows["mean"] = (
        f"{stats.mean:.5g} ± {stats.standard_error:.2g}{_format_exact_suffix(exact_mean)}"
    )
    rows["std"] = f"{stats.std:.5g}{_format_exact_suffix(exact_std)}"
    if estimator.is_stationary:
        positive_fraction = stats.positive_count / stats.count
        negative_fraction = stats.negative_count / stats.count
        rows["signs"] = f"{positive_fraction:.1%} positive, {negative_fraction:.1%} negative"
    else:
        rows["wrong sign"] = f"{estimator.wrong_sign_fraction:.1%}"
    if bias_description := estimator.describe_measured_bias():
        rows["bias"] = bias_description
    is_built_in = estimator.policy_snapshot.settings.method_info.is_built_in
    if is_built_in and (causes := estimator.list_bias_causes()):
        rows["biased by"] = ", ".join(causes)
    return rows


def _format_exact_suffix(exact_value: float | None) -> str:
    return " sampled" if exact_value is None else f" sampled, {exact_value:.5g} exact"
