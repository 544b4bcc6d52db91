"""Actor-critic with generalized advantage estimation (Schulman and others, 2016).

The loss is REINFORCE's. Only the weight differs: a critic V estimates the remaining return.

    δ_t = r_t + γ V(s_{t+1}) − V(s_t)        w_t = Σ_k (γλ)^k δ_{t+k}

λ = 0 bootstraps from the critic after one step. λ = 1 is the Monte Carlo return minus V(s_t).
"""

from collections.abc import Callable

import torch
from torch import Tensor

from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.returns import discounted_sums, rescaled
from pgviz.settings import Settings


@torch.no_grad()  # the weights are constants in the policy loss
def advantages(episodes: Episodes, critic: Callable[[Tensor], Tensor], settings: Settings) -> Log:
    """Return a `Log` of the λ-returns, the values of `critic`, the advantages and the TD errors."""
    values = critic(episodes.observations)
    # Bootstrap from the final observation only if the episode was truncated, not terminated.
    final_values = critic(episodes.final_observations).masked_fill(episodes.terminated, 0)
    next_values = values.roll(-1)
    next_values[episodes.last_steps] = final_values

    td_errors = episodes.rewards + settings.gamma * next_values - values
    advantage = discounted_sums(td_errors, episodes, settings.gamma * settings.gae_lambda)
    lambda_returns = values + advantage
    return Log(lambda_returns, values, rescaled(advantage, episodes, settings), td_errors)


class ActorCritic(Method):
    def update(self, episodes: Episodes) -> Log:
        """Update the policy from N `episodes`. Each tensor has one entry per step of each episode."""
        settings, policy, optimizer = self.settings, self.policy, self.optimizer
        log = advantages(episodes, self.critic, settings)

        distribution = policy(episodes.observations)
        log_probs = distribution.log_prob(episodes.actions)
        loss = -(log.weights * log_probs).sum() / episodes.count
        if settings.entropy > 0:
            loss -= settings.entropy * distribution.entropy().sum() / episodes.count

        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        self.critic.fit(episodes, log.returns)
        return log

    # Metadata for the GUI and the command line. A custom method can keep these values.
    title = "actor-critic"
    about = "Weights come from a learned critic's TD errors: less noise, and some bias."
    reads = ("gamma", "gae_lambda", "normalize", "gamma_t", "entropy")
    has_critic = True
    has_closed_form = True
    biases = ("bootstrapping", "normalizing", "discounting", "entropy")
    defaults = {"network": {"normalize": "batch"}}  # the scale of TD errors varies
    formulas = {
        "<step_in_words>.": "<step>",
        "The estimate: each step pushes its own action's log-probability, as hard as its weight.": (
            r"\hat{g} = <sum> w_t\, \nabla \ln \pi(a_t \mid s_t) <entropy_gradient>"
        ),
        "The weight: this step's advantage over what the critic expected.": "w_t = <rescaled_advantage>",
        "The advantage sums the TD errors to come, each faded by γλ.": "<advantage>",
        "The loss that torch descends: cross-entropy, with the sampled action as the label.": (
            r"L = -<sum> w_t\, \ln \pi(a_t \mid s_t) <entropy_bonus>"
        ),
    }
