"""Identify why the mean estimate differs from the gradient of the discounted return.

Only active causes are listed: a setting that is biased in general may be
unbiased in this environment, or at this policy.
"""

from dataclasses import dataclass, replace

import numpy as np

from pgviz.records import PolicySnapshot
from pgviz.worlds.one_parameter import compute_mean_length
from pgviz.worlds.world import World

MIN_DETECTABLE_EFFECT = 1e-3
"""The minimum relative effect size that sampling can detect."""


@dataclass(frozen=True)
class EpisodeTraits:
    """The properties of a fixed policy's episodes that determine which biases apply."""

    is_stochastic: bool
    is_uniform: bool
    """Whether the policy has maximum entropy, where the entropy gradient is zero."""
    has_later_steps: bool
    has_delayed_effects: bool
    """Whether an action affects the rewards of later steps."""
    is_sometimes_truncated: bool


def find_bias_causes(
    snapshot: PolicySnapshot, world: World, estimate_scale: float, truncation_probability: float = 0
) -> list[str]:
    """Return a description of each active cause of bias.

    `estimate_scale` is the typical magnitude of one estimate. `truncation_probability` is a
    network's probability of reaching the step limit, if known.
    """
    settings = snapshot.settings
    state = snapshot.state
    traits = _compute_episode_traits(snapshot, world, truncation_probability)
    is_per_step = settings.update == "per-step"
    is_total_credit = settings.is_effective("credit") and settings.credit == "total"
    is_discounted = traits.has_delayed_effects and (
        0 < settings.gamma < 1 if world.is_one_parameter else settings.gamma < 1
    )
    is_critic_trained = bool(state and state.critic.network.adam_steps)
    has_policy_changed = snapshot.state is not None or snapshot.p != settings.start_p
    has_several_steps = traits.has_later_steps or settings.batch > 1
    has_theta_drift = has_several_steps and settings.lr * estimate_scale > MIN_DETECTABLE_EFFECT
    causes_by_bias = {
        "bootstrapping": {
            "bootstrapping": settings.gamma > 0
            and settings.gae_lambda < 1
            and traits.has_delayed_effects,
            "the critic's value past the step limit": settings.gamma > 0
            and is_critic_trained
            and traits.is_sometimes_truncated,
        },
        "normalizing": {
            "normalizing within each episode": settings.normalize == "episode",
            "normalizing by the batch's own std": settings.normalize == "batch",
        },
        "discounting": {
            "discounting without γᵗ": is_discounted
            and not is_total_credit
            and not settings.gamma_t,
            "γᵗ on a whole return": is_discounted and is_total_credit and settings.gamma_t,
        },
        "entropy": {"the entropy bonus": settings.entropy > 0 and not traits.is_uniform},
        "group": {
            "each episode being part of its own baseline": True,
            "dividing by the group's std": settings.divide_by_std,
            "dividing by length": settings.divide_by_length and traits.has_later_steps,
            "the KL penalty being in the loss": settings.kl > 0 and has_policy_changed,
        },
        "per-step": {
            "the running baseline moving within an episode": (
                is_per_step and settings.baseline == "running" and traits.has_delayed_effects
            ),
            "moving θ between steps": is_per_step and has_theta_drift,
        },
    }
    if world.make_mdp:  # the reference is the mean for returns to go, with or without γᵗ
        causes_by_bias["discounting"] = {
            "discounting a whole return": is_discounted and is_total_credit
        }
    # A name that is not a key of `causes_by_bias` is a custom description, which always applies.
    candidates = [causes_by_bias.get(bias, {bias: True}) for bias in settings.method_info.biases]
    if world.compute_exact_gradient:  # J includes the KL penalty, but no discount or reward shift
        if not world.has_simplex:  # neither affects the gradient of a one-step episode
            candidates.append(
                {"the discount": settings.gamma < 1, "the reward shift": settings.reward_shift != 0}
            )
    elif not settings.method_info.has_kl_in_loss:
        candidates.append({"the KL penalty": settings.kl > 0 and has_policy_changed})
    return [
        cause
        for causes in candidates
        for cause, is_active in causes.items()
        if is_active and traits.is_stochastic
    ]


def _compute_episode_traits(
    snapshot: PolicySnapshot, world: World, truncation_probability: float
) -> EpisodeTraits:
    if snapshot.p is None:
        # A new network is uniform over discrete actions. The other properties are assumed.
        is_uniform = not (
            snapshot.state or world.bounds or snapshot.settings.policy or world.make_initial_logits
        )
        is_multi_step = snapshot.settings.effective_max_steps > 1
        is_truncated = truncation_probability > MIN_DETECTABLE_EFFECT
        return EpisodeTraits(True, is_uniform, is_multi_step, is_multi_step, is_truncated)
    objective = world.make_objective(snapshot.settings)
    mean_length = compute_mean_length(objective, snapshot.p)
    extended_objective = replace(objective, step_limit=objective.step_limit + 1)
    truncation_probability = compute_mean_length(extended_objective, snapshot.p) - mean_length
    probabilities = np.linspace(0, 1, 11)
    total_rewards = replace(objective, gamma=1).compute_value(probabilities)
    later_rewards = total_rewards - replace(objective, step_limit=1).compute_value(probabilities)
    return EpisodeTraits(
        is_stochastic=0 < snapshot.p < 1,
        is_uniform=snapshot.p == 0.5,
        has_later_steps=mean_length > 1 + 1e-9,
        has_delayed_effects=bool(np.ptp(later_rewards) > 1e-9),
        is_sometimes_truncated=MIN_DETECTABLE_EFFECT
        < truncation_probability
        < 1 - MIN_DETECTABLE_EFFECT,
    )
