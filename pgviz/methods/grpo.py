"""Group relative policy optimization (Shao and others, 2024).

PPO's clipped objective, with no critic: each episode of a group is compared with the group's mean.

    w = (R − mean) / (std + 1e-8)     L = −(1/N) Σ_episodes (1/T) Σ_t [ min(ρ w, clip(ρ) w) − β k_t ]

ρ = π / π_old, as in PPO. In the first epoch it is 1, so the clip affects only later epochs.
The KL penalty is a term of the loss, and not part of the reward: k = q − 1 − ln q with q = π_ref / π.
For actions sampled from π, E[q] = 1, so E[k] = KL(π ‖ π_ref). k is never negative.
Dr. GRPO (Liu and others, 2025) drops both divisions, by std and by the length T, because each adds bias.
"""

import torch

from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.returns import total_returns
from pgviz.methods.ppo import clipped_objective


class GRPO(Method):
    def update(self, episodes: Episodes) -> Log:
        """Update the policy from a group of N `episodes`. All steps of an episode share one weight."""
        settings, policy, optimizer = self.settings, self.policy, self.optimizer
        returns = total_returns(episodes, settings.gamma)  # the episode's return R, at every step
        group_returns = returns[episodes.last_steps]  # R for each episode, shape (N,)

        # The mean of equal returns can have a rounding error, which the division would amplify.
        mean = (
            group_returns.mean() if group_returns.min() < group_returns.max() else group_returns[0]
        )
        weights = returns - mean
        if settings.divide_by_std and episodes.count > 1:
            weights = weights / (group_returns.std() + 1e-8)
        lengths = episodes.lengths if settings.divide_by_length else 1  # T, at every step

        with torch.no_grad():
            old_log_probs = policy(episodes.observations).log_prob(episodes.actions)
        epoch_ratios = []
        for _ in range(settings.epochs):
            log_probs = policy(episodes.observations).log_prob(episodes.actions)
            ratios = (log_probs - old_log_probs).exp()
            objective = clipped_objective(ratios, weights, settings.epsilon)
            if settings.kl > 0:
                log_q = episodes.reference_log_probs - log_probs
                objective = objective - settings.kl * (log_q.exp() - 1 - log_q)
            loss = -(objective / lengths).sum() / episodes.count

            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            epoch_ratios.append(ratios.detach())

        logged_ratios = torch.stack(epoch_ratios) if settings.epochs > 1 else None
        return Log(returns, mean.expand(len(returns)), weights, ratios=logged_ratios)

    # Metadata for the GUI and the command line. A custom method can keep these values.
    title = "GRPO"
    about = (
        "Each episode is compared with its group, with no critic. The KL penalty is in the loss."
    )
    reads = ("gamma", "epochs", "clip", "divide_by_std", "divide_by_length")
    has_kl_in_loss = True
    has_group_baseline = True
    biases = ("group",)
    defaults = {
        "any": {"batch": 16, "epochs": 1, "minibatches": 1, "credit": "total"},
        "corridor": {"lr": 2},
        "bandit": {"lr": 0.2},
        # Without a shared initial state, that state would dominate the weights.
        "pendulum": {"shared_start": True, "gamma": 1, "epochs": 10, "lr": 0.001},
        "words": {"batch": 256, "kl": 0.7},
    }
    formulas = {
        "<step_in_words>, for <epochs_in_words>.": "<step>",
        "The weight: the episode's return against its group's, at each step.": "w_t = <group_weight>",
        "The ratio to the policy that played, and the reference's ratio.": (
            r"\rho_t = \pi\, /\, \pi_\mathrm{old}, \qquad q_t = \pi_\mathrm{ref}\, /\, \pi"
        ),
        "The loss that torch descends.": r"L = -<group_sum> [\,<clipped_objective> <kl_in_loss>\,]",
    }
