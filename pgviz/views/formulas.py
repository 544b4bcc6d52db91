"""A method's TeX formulas, with each `<term>` placeholder expanded from the current settings."""

import re
from dataclasses import dataclass

from pgviz.settings import Settings
from pgviz.ui.number_format import format_count


@dataclass(frozen=True)
class Formula:
    caption: str
    tex: str


IMITATION_FORMULAS = {
    "Imitation is supervised learning. Each update takes <epochs> steps by Adam.": "<step>",
    "The estimate: each of the teacher's T steps pushes its own action's log-probability.": (
        r"\hat{g} = \dfrac{1}{T} \sum_t\, w_t\, \nabla \ln \pi(a_t \mid s_t)"
    ),
    "The weight is the same for good moves and bad ones.": "w_t = 1",
    "The loss that torch descends: cross-entropy, with the teacher's action as the label.": (
        r"L = -\dfrac{1}{T} \sum_t\, \ln \pi(a_t \mid s_t)"
    ),
}


def build_formulas(settings: Settings, is_imitation: bool = False) -> tuple[Formula, ...]:
    """Return the formulas of the method in `settings`, or of imitation if `is_imitation`.

    Unknown placeholders are left unexpanded.
    """
    values = {name: getattr(settings, name) for name in Settings.get_field_names()}
    terms = {
        name: f"{value:g}" if isinstance(value, float) else str(value)
        for name, value in values.items()
    }
    terms |= _build_step_terms(settings) | _build_objective_terms(settings)
    terms |= _build_weight_terms(settings) | _build_group_terms(settings)

    def expand_terms(text: str) -> str:
        return re.sub(r"<(\w+)>", lambda match: terms.get(match[1], match[0]), text).strip()

    templates = settings.method_info.formulas or {
        "This method declares no formulas. Its step:": "<step>"
    }
    templates = IMITATION_FORMULAS if is_imitation else templates
    return tuple(
        Formula(expand_terms(caption), expand_terms(tex)) for caption, tex in templates.items()
    )


def _build_step_terms(settings: Settings) -> dict[str, str]:
    """Return the placeholder values for the optimizer step, keyed by placeholder name."""
    description, direction = "Plain gradient ascent", r"\hat{g}"
    if settings.optimizer == "adam":
        description, direction = "A step by Adam", r"\mathrm{Adam}(\hat{g})"
    step = rf"\theta \leftarrow \theta + \alpha\, {direction}, \quad \alpha = {settings.lr:g}"
    if is_trpo_step := not settings.is_effective("lr"):
        description = "TRPO's step: as long as the KL limit δ allows"
        step = r"\theta \leftarrow \theta + \sqrt{2\delta\, /\, \hat{g}^\mathrm{T} F \hat{g}}\ \ \hat{g}"
    if settings.hold:
        description, step = "Learning is held", r"\theta \leftarrow \theta"
    elif settings.update == "per-step":
        description += ", after every step and with the score taken at the newest θ"
    if settings.max_kl != "off" and not settings.hold:
        step += r", \quad \mathrm{cut\ back\ to\ KL} \leq " + r"\delta = " * is_trpo_step
        step += f"{settings.max_kl:g}"
    return {
        "step": step,
        "step_in_words": description,
        "epochs_in_words": format_count(settings.epochs, "epoch"),
    }


def _build_objective_terms(settings: Settings) -> dict[str, str]:
    """Return the placeholder values for the objective, keyed by placeholder name.

    With an entropy bonus, the "sum" value has an opening bracket and the entropy values have the
    closing bracket.
    """
    episode_count = "N" if settings.min_steps else settings.batch
    mean = rf"\dfrac{{1}}{{{episode_count}}} \ " if episode_count != 1 else ""
    summation = r"\sum_\mathrm{episodes}\ \sum_t\," if episode_count != 1 else r"\sum_t\,"
    if settings.update == "per-step":  # a per-step update has no sum over steps
        summation = ""
    elif settings.is_effective("epochs") and settings.minibatches > 1:
        minibatch_count = "M" if settings.minibatch_steps > 1 else settings.minibatches
        mean = rf"\dfrac{{{minibatch_count}}}{{{episode_count}}} \ "
        summation = r"\sum_{t \in \mathrm{minibatch}}\,"
    clip_range = f"{1 - settings.epsilon:g}, {1 + settings.epsilon:g}"
    clipped = rf"\min(\rho_t w_t,\ \mathrm{{clip}}(\rho_t, {clip_range})\, w_t)"
    has_bonus = settings.entropy and settings.is_effective("entropy")
    entropy = r"H(\pi(\cdot \mid s_t))\,]"
    return {
        "sum": mean + summation + (r" [\," if has_bonus else ""),
        "entropy_bonus": rf"+ {settings.entropy:g}\, {entropy}" if has_bonus else "",
        "entropy_gradient": rf"+ {settings.entropy:g}\, \nabla {entropy}" if has_bonus else "",
        "clipped_objective": r"\rho_t w_t" if settings.clip == "off" else clipped,
    }


def _build_weight_terms(settings: Settings) -> dict[str, str]:
    """Return the placeholder values for the return, baseline, advantage and weight."""
    return_symbol = "G_t" if settings.credit == "to-go" else "G_0"
    baseline_term = {"none": "", "value": " - V(s_t)", "batch": " - b_t"}.get(
        settings.baseline, " - b"
    )
    baselines = {
        "none": "b = 0",
        "constant": f"b = {settings.baseline_value:g}",
        "running": rf"b \leftarrow b + {settings.baseline_rate:g}\,({return_symbol} - b)",
        "batch": rf"b_t = \text{{the other episodes' mean }} {return_symbol}",
        "value": rf"V(s_t) \approx \mathrm{{E}}[{return_symbol} \mid s_t]",
    }
    discount = "" if settings.gamma == 1 else rf"{settings.gamma:g}\,"
    gae_decay = f"{settings.gamma * settings.gae_lambda:.4g}"
    shift = settings.reward_shift
    reward = f"r_t {'-' if shift < 0 else '+'} {abs(shift):g}" if shift else "r_t"
    if settings.kl:
        reward += rf" - {settings.kl:g}\, \ln (\pi / \pi_\mathrm{{ref}})"
    td_error = rf"\delta_t = {reward} + {settings.gamma:g}\, V(s_{{t+1}}) - V(s_t)"
    return {
        "weight": _format_rescaled_weight(
            return_symbol + baseline_term, settings, is_difference=bool(baseline_term)
        ),
        "weight_in_words": _describe_weight(settings),
        "return": rf"G_t = {reward} + {discount} G_{{t+1}}",
        "b": baselines[settings.baseline],
        "rescaled_advantage": _format_rescaled_weight("A_t", settings),
        "advantage": rf"A_t = \delta_t + {gae_decay}\, A_{{t+1}}, \qquad {td_error}",
    }


def _build_group_terms(settings: Settings) -> dict[str, str]:
    """Return the placeholder values for a method with a group baseline, such as GRPO."""
    episode_count = "N" if settings.min_steps else settings.batch
    length_factor = r"\dfrac{1}{T}" if settings.divide_by_length else ""
    advantage = r"G_0 - \mathrm{mean}"
    normalized_advantage = rf"({advantage})\, /\, (\mathrm{{sd}} + \epsilon)"
    return {
        "group_weight": normalized_advantage if settings.divide_by_std else advantage,
        "group_sum": rf"\dfrac{{1}}{{{episode_count}}} \sum_\mathrm{{episodes}} {length_factor} \sum_t\,",
        "kl_in_loss": rf"- {settings.kl:g}\, (q_t - 1 - \ln q_t)" if settings.kl else "",
    }


def _format_rescaled_weight(weight: str, settings: Settings, is_difference: bool = False) -> str:
    """Return the TeX expression `weight` with normalization and the γ^t factor applied.

    If `is_difference`, `weight` is parenthesized before multiplication by γ^t.
    """
    if settings.normalize != "none":
        subscript = rf"_\mathrm{{{settings.normalize}}}"
        weight = (
            rf"({weight} - \mathrm{{mean}}{subscript})\, /\, (\mathrm{{sd}}{subscript} + \epsilon)"
        )
    elif settings.gamma_t and is_difference:
        weight = f"({weight})"
    return rf"\gamma^t\, {weight}" if settings.gamma_t else weight


def _describe_weight(settings: Settings) -> str:
    parts = ["the return to go" if settings.credit == "to-go" else "the whole episode's return"]
    if settings.baseline != "none":
        parts.append("minus the baseline")
    if settings.normalize != "none":
        parts.append(f"normalized over the {settings.normalize}")
    if settings.gamma_t:
        parts.append("discounted by the step's index")
    return ", ".join(parts)
