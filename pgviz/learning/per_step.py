"""REINFORCE with one optimizer step per time step (Sutton and Barto, sections 13.3 and 13.4).

Each ∇ ln π is evaluated at a θ that earlier steps have already changed. That θ did not generate
the episode, so a large learning rate can diverge.
"""

import torch
from torch import Tensor

from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.returns import Baseline, rescaled


def update_after_each_step(method: Method, episodes: Episodes, returns: Tensor) -> Log:
    """Apply θ ← θ + (α / N) w_t ∇ ln π(a_t | s_t) for each step t in order.

    Args:
        method: The source of the settings, policy, optimizer, baseline and critic.
        episodes: A batch of N episodes.
        returns: The return credited to each step, shape (steps,).

    Returns:
        The returns, baselines and weights w_t of the update.
    """
    settings, optimizer = method.settings, method.optimizer
    baselines = compute_per_step_baselines(method.baseline, episodes, returns)
    weights = rescaled(returns - baselines, episodes, settings)

    for t, weight in enumerate(weights):
        distribution = method.policy(episodes.observations[t : t + 1])
        objective = weight * distribution.log_prob(episodes.actions[t : t + 1]).double()
        if settings.entropy:
            objective += settings.entropy * distribution.entropy()
        loss = -objective / episodes.count
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    if settings.baseline == "value":
        method.critic.fit(episodes, returns)
    return Log(returns, baselines, weights)


def compute_per_step_baselines(baseline: Baseline, episodes: Episodes, returns: Tensor) -> Tensor:
    """Return each step's baseline. A running mean is updated after every step of `returns`."""
    if baseline.settings.baseline != "running":
        return baseline(episodes, returns)
    means, rate, baselines = baseline.running_mean.tolist(), baseline.settings.baseline_rate, []
    for run, step_return in zip(episodes.steps.run.tolist(), returns.tolist(), strict=True):
        baselines.append(means[run])
        means[run] += rate * (step_return - means[run])
    return torch.tensor(baselines, dtype=torch.float64)
