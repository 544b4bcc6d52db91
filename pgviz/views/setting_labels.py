"""Labels, descriptions and warnings for hyperparameters, used by the window and the terminal."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pgviz.lessons.levels.knobs.level import HyperparameterValues, KnobLevel
from pgviz.settings import Settings, Trait, select_settings
from pgviz.settings.corpus import count_votes
from pgviz.settings.declarations import get_known_methods
from pgviz.settings.demonstrations import SCRIPT, parse_demonstrations
from pgviz.settings.fields import DEFAULT_HOLES
from pgviz.settings.model import KNOBS
from pgviz.ui.number_format import format_count, format_number
from pgviz.worlds import find_world

_DISPLAY_NAMES = {
    "sgd": "SGD",
    "adam": "Adam",
    "to-go": "to go",
    "value": "V(s)",
}


def format_setting_value(value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if value is None:
        return "default"
    if value in (methods := get_known_methods()):
        return methods[value].title
    return _DISPLAY_NAMES.get(value, value) if isinstance(value, str) else format_number(value)


_CHANGE_FORMATTERS: Mapping[str, Callable[[Any], str]] = {
    "hold": lambda is_held: "held" if is_held else "released",
    "method": format_setting_value,
    "votes": lambda votes: format_count(count_votes(votes), "vote"),
    "demonstrations": lambda text: (
        "scripted teacher"
        if text == SCRIPT
        else format_count(len(parse_demonstrations(text)), "demonstration")
    ),
    "imitate_until": lambda update: "imitation" if update else "no imitation",
    "word_scores": lambda _: "word scores",
    "holes": lambda holes: (
        "default holes" if holes == DEFAULT_HOLES else format_count(len(holes), "hole")
    ),
    "probs": lambda probs: "π " + ", ".join(f"{prob:.2g}" for prob in probs),
    "reward_shift": lambda shift: f"rewards {'+' * (shift >= 0)}{format_number(shift)}",
}
"""Label formatters, keyed by setting name, that override the default "name value" format."""


def format_setting_change(name: str, value: Any) -> str:
    """Return a short learning-curve label for a change of setting `name` to `value`."""
    if name in _CHANGE_FORMATTERS:
        return _CHANGE_FORMATTERS[name](value)
    knob = KNOBS.get(name)
    label = (knob.symbol or knob.label) if knob else name.replace("_", "-")
    return f"{label} {format_setting_value(value)}"


def describe_setting(name: str, settings: Settings) -> str:
    """Return a one-line description of the current value of setting `name` in `settings`."""
    if name == "method":
        return settings.method_info.about or "Your own method."
    if name not in Settings.model_fields:
        return KNOBS[name].about
    field_description = Settings.model_fields[name].description or ""
    return KNOBS[name].meanings.get(getattr(settings, name), field_description)


class _WarningRule(NamedTuple):
    setting_names: tuple[str, ...]
    condition: Callable[[Settings], bool]
    template: str
    """The warning, as a `str.format` template that may refer to `settings`."""


def _is_baseline_cancelled(settings: Settings) -> bool:
    return settings.baseline in ("constant", "running") and settings.normalize != "none"


def _is_total_credit_cancelled(settings: Settings) -> bool:
    is_single_episode_batch = settings.normalize == "batch" and settings.batch == 1
    is_normalized_per_episode = settings.normalize == "episode" or is_single_episode_batch
    return settings.credit == "total" and is_normalized_per_episode and not settings.is_critic_used


def _has_unsafe_shift(settings: Settings) -> bool:
    return not find_world(settings.env).is_safe_shift(settings.reward_shift)


def _count_optimizer_steps(settings: Settings) -> int:
    return settings.epochs * settings.minibatches


_WARNING_RULES = (
    _WarningRule(
        ("baseline", "baseline_value", "baseline_rate"),
        _is_baseline_cancelled,
        "No effect: normalize = {settings.normalize} cancels this baseline.",
    ),
    _WarningRule(
        ("credit", "normalize"),
        _is_total_credit_cancelled,
        "Credit = total with normalize = {settings.normalize} makes every weight 0.",
    ),
    _WarningRule(
        ("batch",),
        lambda settings: settings.min_steps > 0,
        "A batch is extended to min-steps = {settings.min_steps:,} steps.",
    ),
    _WarningRule(
        ("baseline",),
        lambda settings: settings.batch == 1,
        "The batch baseline needs 2+ episodes; batch = 1.",
    ),
    _WarningRule(
        ("gamma", "gamma_t", "credit"),
        lambda settings: settings.effective_max_steps == 1,
        "No effect when episode length = 1.",
    ),
    _WarningRule(
        ("reward_shift",),
        lambda settings: settings.reward_shift > 0 and _has_unsafe_shift(settings),
        "Reward shift {settings.reward_shift:+g} favours long episodes.",
    ),
    _WarningRule(
        ("reward_shift",),
        lambda settings: settings.reward_shift < 0 and _has_unsafe_shift(settings),
        "Reward shift {settings.reward_shift:+g} favours short episodes.",
    ),
    _WarningRule(
        ("clip",),
        lambda settings: _count_optimizer_steps(settings) == 1,
        "No effect when epochs × minibatches = 1.",
    ),
    _WarningRule(("gamma_t",), lambda settings: settings.gamma == 1, "No effect while γ = 1."),
    _WarningRule(
        ("lr", "optimizer", "entropy"),
        lambda settings: settings.hold,
        "No effect while learning is held.",
    ),
    _WarningRule(
        ("optimizer",),
        lambda settings: settings.is_effective("epochs") and _count_optimizer_steps(settings) > 1,
        "An update takes several optimizer steps.",
    ),
)
"""The warnings about interactions between settings. The first rule that matches is used."""


def get_setting_warning(name: str, settings: Settings, is_frozen: bool, has_hints: bool) -> str:
    """Return a warning if setting `name` has no effect or an unexpected effect, otherwise "".

    `is_frozen` is True when gradient estimates are sampled from a frozen policy. `has_hints`
    enables key hints.
    """
    if is_frozen and name in select_settings(Trait.UPDATE_STEP) and settings.update == "summed":
        hint = " Press S to compare many runs." * has_hints
        return f"Estimates do not depend on {KNOBS[name].label}.{hint}"
    for rule in _WARNING_RULES:
        if name in rule.setting_names and rule.condition(settings):
            return rule.template.format(settings=settings)
    return ""


def list_setting_differences(settings: Settings, other: Settings) -> list[str]:
    """Return a label for each effective setting whose value differs between `settings` and `other`.

    A knob that only the method of `settings` declares is omitted, since the method's label covers it.
    """
    mutable_names = (
        name for name in Settings.get_field_names() if name not in select_settings(Trait.FIXED)
    )
    names = "method", *filter(settings.is_effective, mutable_names)
    own_knobs = settings.method_info.knobs.keys() - other.method_info.knobs.keys()
    values = {name: getattr(settings, name) for name in names if name not in own_knobs}
    return [
        format_setting_change(name, value)
        for name, value in values.items()
        if value != getattr(other, name)
    ]


def format_level_settings(level: KnobLevel, values: HyperparameterValues) -> str:
    """Format the hyperparameter `values` of `level`, omitting any that the other settings disable."""
    settings, _ = level.apply_hyperparameter_values(values)

    def format_label(name: str, value: Any) -> str:
        if name == "p":
            return f"{level.world.actions[1]} {value:.0%}"
        return format_setting_change(name, value)

    return ", ".join(
        format_label(name, value) for name, value in values.items() if settings.is_effective(name)
    )
