"""Proximal policy optimization (Schulman and others, 2017).

Actor-critic's weights, used for several epochs. After one optimizer step, the policy differs from the
one that collected the batch, so each term has the ratio ρ = π_new(a|s) / π_old(a|s). The objective is

    min(ρ w, clip(ρ, 1 − ε, 1 + ε) w)

A step's gradient is zero once ρ > 1 + ε with w > 0, or ρ < 1 − ε with w < 0.
"""

import torch
from torch import Tensor

from pgviz.learning.method import Episodes, Log, Method
from pgviz.methods.actor_critic import advantages


def clipped_objective(ratios: Tensor, weights: Tensor, epsilon: float) -> Tensor:
    """Return min(ρ w, clip(ρ, 1 − ε, 1 + ε) w) at each step, for `ratios` ρ and `weights` w."""
    return torch.minimum(ratios * weights, ratios.clamp(1 - epsilon, 1 + epsilon) * weights)


class PPO(Method):
    def update(self, episodes: Episodes) -> Log:
        """Update the policy from N `episodes`. Each tensor has one entry per step of each episode."""
        settings, policy, optimizer = self.settings, self.policy, self.optimizer
        log = advantages(episodes, self.critic, settings)
        with torch.no_grad():
            old_log_probs = policy(episodes.observations).log_prob(episodes.actions)

        minibatches = episodes.minibatches(settings.minibatches)
        log.ratios = torch.ones(settings.epochs, len(episodes.actions))
        for epoch in range(settings.epochs):
            for steps in minibatches:
                distribution = policy(episodes.observations[steps])
                log_probs = distribution.log_prob(episodes.actions[steps])
                ratios = (log_probs - old_log_probs[steps]).exp()
                objective = clipped_objective(ratios, log.weights[steps], settings.epsilon).sum()
                if settings.entropy > 0:
                    objective += settings.entropy * distribution.entropy().sum()
                # Scale the minibatch's sum up to an estimate for the whole batch.
                loss = objective * (-len(minibatches) / episodes.count)

                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                log.ratios[epoch, steps] = ratios.detach()

        self.critic.fit(episodes, log.returns)
        return log

    # Metadata for the GUI and the command line. A custom method can keep these values.
    title = "PPO"
    about = "Actor-critic's weights, used for several epochs, with a clip on how far each probability moves."
    reads = ("gamma", "gae_lambda", "epochs", "clip", "normalize", "gamma_t", "entropy")
    has_critic = True
    has_closed_form = True
    biases = ("bootstrapping", "normalizing", "discounting", "entropy")
    defaults = {
        "network": {"normalize": "batch", "lr": 0.003},
        "gymnasium": {
            "lr": 0.002,
            "gamma": 0.995,
            "epochs": 4,
            "entropy": 0.01,
            "batch": 8,
            "min_steps": 2000,
            "max_kl": 0.1,
            "std_lr_scale": 1,
        },
        "cartpole": {"lr": 0.02, "gamma": 0.995, "gae_lambda": 1, "epochs": 4, "minibatches": 2},
        "lake": {"lr": 0.01},
    }
    formulas = {
        "<step_in_words> on each minibatch, for <epochs_in_words>.": "<step>",
        "The ratio: how far this step's probability has moved since the episode was played.": (
            r"\rho_t = \pi(a_t \mid s_t)\, /\, \pi_\mathrm{old}(a_t \mid s_t), \quad \hat{g} = -\nabla L"
        ),
        "The weight: this step's advantage over what the critic expected.": "w_t = <rescaled_advantage>",
        "The advantage sums the TD errors to come, each faded by γλ.": "<advantage>",
        "The loss that torch descends.": "L = -<sum> <clipped_objective> <entropy_bonus>",
    }
