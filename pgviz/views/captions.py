"""Caption text for the stage panel, generated from the recorded values of an `Update`."""

import math

import numpy as np

from pgviz.records import Update
from pgviz.ui.canvas import TextSpan
from pgviz.ui.number_format import format_count, format_rounded_number, format_signed_number
from pgviz.ui.theme import Theme
from pgviz.views.contributions import compute_contributions
from pgviz.views.scene import CaptionStyle, Playhead, WorldView

SMALL_PUSH_FRACTION = 1 / 3
"""The fraction of the episode's largest term of Δθ below which a caption calls a term small."""


def describe_action(theme: Theme, view: WorldView, playhead: Playhead) -> list[TextSpan]:
    """Return the text spans that name `playhead.action` and the step's outcome.

    Return an empty list if `playhead.is_fast`, to prevent flicker.
    """
    if playhead.is_fast:
        return []
    action_span = (
        view.format_action(playhead.action),
        view.get_action_colour(theme, playhead.action),
    )
    return [
        ("Chose ", theme.text),
        action_span,
        (f"{view.describe_step_outcome(playhead)}.", theme.text),
    ]


def describe_step_effect(theme: Theme, view: WorldView, playhead: Playhead) -> list[TextSpan]:
    """Return one sentence, without numbers, that explains the sign of the weight at `playhead.step`."""
    if not (weight := playhead.episode.weights[playhead.step]):
        return _describe_zero_weight(theme, playhead)
    verb = _get_weight_verb(weight)
    verb_phrase = f"would {verb}" if playhead.update.settings.hold else f"{verb}s"
    return [
        (f"{_explain_weight_sign(playhead)}, so this step ", theme.text),
        _make_effect_span(theme, view, playhead, verb_phrase),
    ]


def describe_step_push(theme: Theme, view: WorldView, playhead: Playhead) -> list[TextSpan]:
    """Return one sentence on the direction and relative size of the current step's term of Δθ."""
    episode, step = playhead.episode, playhead.step
    step_terms = compute_contributions(playhead.update, episode).step_terms
    if playhead.is_fast and step_terms.any():
        return _describe_push_ratio(theme, view, float(episode.policy_before[0, 1]))
    if not (weight := episode.weights[step]):
        return _describe_zero_weight(theme, playhead)
    if not step_terms[step]:
        return [("This action was certain, so it pushes neither way.", theme.text)]
    relative_size = abs(step_terms[step]) / np.abs(step_terms).max()
    direction = int(step_terms[step] > 0)
    return [
        (_explain_weight_sign(playhead), theme.text),
        (" ▲" if weight > 0 else " ▼", theme.get_sign_colour(weight)),
        (f", so a {'small ' * bool(relative_size < SMALL_PUSH_FRACTION)}", theme.text),
        (f"push to the {view.world.actions[direction]}", theme.actions[direction]),
        (" is added.", theme.text),
    ]


def _describe_push_ratio(theme: Theme, view: WorldView, p: float) -> list[TextSpan]:
    """Return a sentence that compares the actions' |∇ ln π|, which are `p` and 1 − `p`."""
    rare_probability, rare_action = min((1 - p, 0), (p, 1))
    if not 0 < rare_probability < 0.4:
        text = "Each step pushes left or right. Opposite pushes cancel, and the rest is added up."
        return [(text, theme.text)]
    ratio = (1 - rare_probability) / rare_probability
    ratio_text = format_rounded_number(round(ratio, 1 if ratio < 3 else 0))
    return [
        ("Each step pushes left or right. Choosing ", theme.text),
        (view.world.actions[rare_action], theme.actions[rare_action]),
        (f" is rarer, so for the same weight it pushes {ratio_text} times as hard.", theme.text),
    ]


def _describe_push_total(theme: Theme, view: WorldView, playhead: Playhead) -> list[TextSpan]:
    terms = compute_contributions(playhead.update, playhead.episode)
    if not terms.total:
        return [("The pushes add up to nothing, so the policy stays as it is.", theme.text)]
    direction, batch_size = int(terms.total > 0), len(playhead.update.lengths)
    name = view.world.actions[direction]
    sources = [f"all {batch_size:,} episodes"] * (batch_size > 1)
    sources += ["entropy"] * (playhead.update.settings.entropy > 0)
    prefix = f"With {' and '.join(sources)}, the" if sources else "The"
    return [
        (f"{prefix} pushes ", theme.text),
        (f"to the {name}", theme.actions[direction]),
        (f" win, so {name} gets likelier.", theme.text),
    ]


def _explain_weight_sign(playhead: Playhead) -> str:
    """Return a clause with the reason for the sign of the nonzero weight at `playhead.step`."""
    episode, settings = playhead.episode, playhead.update.settings
    weight = episode.weights[playhead.step]
    side = "above" if weight > 0 else "below"
    if settings.method_info.has_group_baseline:
        reason = f"The episode's return is {side} the group's mean"
    elif episode.is_rescaled and (
        settings.normalize != "none" or not settings.method_info.is_built_in
    ):
        weight_phrase = (
            "Its weight" if settings.normalize == "none" else "Once normalized, its weight"
        )
        reason = f"{weight_phrase} is {side} zero"
    elif episode.td_errors is not None:
        reason = f"The outlook from here is {side} the critic's estimate"
    else:
        subject = "The return from here" if settings.credit == "to-go" else "The episode's return"
        reason = f"{subject} is {side} {'the baseline' if _has_baseline(playhead) else 'zero'}"
    return reason


def describe_step_numerically(
    theme: Theme, view: WorldView, playhead: Playhead
) -> list[list[TextSpan]]:
    """Return two caption lines for `playhead.step`: the advantage, then the weight and the
    probability change.
    """
    action_spans = describe_action(theme, view, playhead)
    comparison_spans = _describe_advantage(theme, playhead)
    return [
        [*action_spans, (" " * bool(action_spans), theme.text), *comparison_spans],
        _describe_weight_and_change(theme, view, playhead),
    ]


def describe_episode_end(
    theme: Theme, view: WorldView, playhead: Playhead, end_reason: str, style: CaptionStyle
) -> list[list[TextSpan]]:
    """Return the caption lines for the end of the episode. The "plain" `style` has only the score."""
    update, episode = playhead.update, playhead.episode
    steps = format_count(len(episode), "step")
    summary = f"{end_reason} after {steps}: score {format_rounded_number(episode.score)}"
    if style == "plain":
        return [[(f"{summary}.", theme.text)]]
    summary_line = [(f"{summary}{_format_kl_penalty(playhead)}.", theme.text)]
    if style == "pushes" and not (update.settings.hold or update.all_weights_zero):
        return [summary_line, _describe_push_total(theme, view, playhead)]
    if playhead.is_human:
        explanation = "The agent would have learned from these steps. From you, it only imitates."
    elif update.settings.hold:
        explanation = "Learning is held, so the policy stays as it is."
    elif update.all_weights_zero:
        explanation = explain_zero_weights(update)
    elif episode.ratios is not None:
        title = update.settings.method_info.title
        passes = format_count(len(episode.ratios) - 1, "time")
        explanation = f"{title} goes over the batch {passes}, and the update lands."
    elif not update.settings.method_info.is_built_in:
        explanation = "Your method turns these weights into an update, and it lands."
    elif len(update.lengths) > 1:
        explanation = f"All {len(update.lengths):,} episodes are averaged, and the update lands."
    else:
        explanation = "Every ▲ and ▼ is added up, and the update lands."
    return [summary_line, [(explanation, theme.text)]]


def _format_kl_penalty(playhead: Playhead) -> str:
    """Return ", KL penalty X" if the penalty is the only difference between score and return, else ""."""
    settings, episode = playhead.update.settings, playhead.episode
    is_in_reward = settings.kl and not settings.method_info.has_kl_in_loss
    if not (is_in_reward and settings.method_info.is_built_in) or episode.td_errors is not None:
        return ""
    penalty = round(float(episode.returns[0]) - episode.score, 2)
    is_only_difference = settings.gamma == 1 and not settings.reward_shift
    return f", KL penalty {format_signed_number(penalty)}" if penalty and is_only_difference else ""


def explain_zero_weights(update: Update) -> str:
    """Return a sentence stating why every weight in `update` is 0, and the cause of any change in θ."""
    settings = update.settings
    if settings.method_info.has_group_baseline:
        reason = "the whole group has the same reward, so none is better"
    elif settings.normalize == "episode" and update.lengths.max() == 1:
        reason = "a single step is its own mean"
    elif not settings.method_info.is_built_in:
        reason = "so your method's log says"
    elif update.episodes[0].td_errors is not None:
        reason = "the critic's errors are all alike"
    elif settings.normalize != "none" and settings.credit == "total":
        reason = "normalizing takes away the return they share"
    elif settings.baseline == "batch":
        reason = "all the episodes have the same returns"
    elif settings.normalize != "none":
        reason = "normalizing equal numbers leaves nothing"
    else:
        reason = "each return equals the baseline"
    if np.array_equal(update.theta_before, update.theta_after):
        return f"Every weight is 0: {reason}. Nothing is learned."
    if not settings.method_info.is_built_in:
        change_cause = "θ moved all the same"
    elif settings.kl and settings.method_info.has_kl_in_loss:
        change_cause = "The KL penalty moves θ"
    else:
        change_cause = "Only entropy moves θ" if settings.entropy else "Adam coasts on its momentum"
    return f"Every weight is 0: {reason}. {change_cause}."


def _has_baseline(playhead: Playhead) -> bool:
    return playhead.update.settings.baseline != "none" or bool(playhead.episode.baselines.any())


def _get_weight_verb(weight: float) -> str:
    return "encourage" if weight > 0 else "discourage"


def _make_effect_span(theme: Theme, view: WorldView, playhead: Playhead, verb: str) -> TextSpan:
    """Return a text span such as "encourages left ▲", coloured by the sign of the step weight."""
    name, weight = view.format_action(playhead.action), playhead.episode.weights[playhead.step]
    if playhead.is_fast or view.world.bounds or len(name) > 14:
        name = "its action" if playhead.is_fast else "that action"
    return f"{verb} {name} {'▲' if weight > 0 else '▼'}", theme.get_sign_colour(weight)


def _describe_zero_weight(theme: Theme, playhead: Playhead) -> list[TextSpan]:
    if playhead.update.all_weights_zero:
        return [(explain_zero_weights(playhead.update), theme.text)]
    return [("This step's weight is 0, so it teaches nothing.", theme.text)]


def _describe_advantage(theme: Theme, playhead: Playhead) -> list[TextSpan]:
    """Return the text spans that compare the return and the baseline at `playhead.step`."""
    episode, step, settings = playhead.episode, playhead.step, playhead.update.settings
    return_name = "return" if settings.gamma == 1 else "discounted return"
    subject = (
        f"The {return_name} from here"
        if settings.credit == "to-go"
        else f"The episode's {return_name}"
    )
    if episode.td_errors is not None:
        subject = "The λ-return from here"
    step_return, baseline = float(episode.returns[step]), float(episode.baselines[step])
    advantage = (
        0.0 if math.isclose(step_return, baseline, rel_tol=1e-11) else step_return - baseline
    )
    side = "above" if advantage > 0 else "below"
    relation = f"is {format_rounded_number(abs(advantage))} {side}" if advantage else "equals"
    if episode.td_errors is not None:
        comparison = f"{relation} V(s)" + ", still untrained" * (not episode.baselines.any())
    elif not _has_baseline(playhead):
        comparison = f"is {side} zero, with no baseline" if advantage else "has no baseline"
    else:
        comparison = f"{relation} the baseline"
    return [
        (f"{subject}, {format_rounded_number(step_return)}, ", theme.muted),
        (f"{comparison}.", theme.get_sign_colour(advantage)),
    ]


def _describe_weight_and_change(
    theme: Theme, view: WorldView, playhead: Playhead
) -> list[TextSpan]:
    """Return the text spans for the weight and the action probability change at `playhead.step`."""
    episode, step, settings = playhead.episode, playhead.step, playhead.update.settings
    weight = episode.weights[step]
    if weight == 0:
        return _describe_zero_weight(theme, playhead)

    prefix = "So this step"
    if episode.is_rescaled:
        is_only_normalized = settings.normalize != "none" and not (
            settings.gamma_t and settings.gamma < 1
        )
        phrase = "Normalized to" if is_only_normalized else "With a final weight of"
        prefix = f"{phrase} {format_signed_number(weight)}, it"
    spans = [
        (f"{prefix} ", theme.muted),
        _make_effect_span(theme, view, playhead, f"{_get_weight_verb(weight)}s"),
    ]
    probability_change = episode.probability_changes[step]
    if settings.hold:
        reason = "nothing is trained here" if playhead.is_human else "learning is held"
        return [*spans, (f" but {reason}.", theme.muted)]
    if playhead.is_fast:
        return spans
    if probability_change == 0:
        return [*spans, (" but its probability did not move.", theme.muted)]
    conjunction = "and" if (probability_change > 0) == (weight > 0) else "but"
    change_text = "raised it ▲" if probability_change > 0 else "lowered it ▼"
    return [
        *spans,
        (f" {conjunction} the whole update ", theme.muted),
        (change_text, theme.get_sign_colour(probability_change)),
    ]
