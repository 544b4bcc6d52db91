"""Returns, baselines and weight normalization.

Inputs and outputs are tensors of shape (steps,), with the episodes concatenated. The arithmetic
uses numpy, which is faster on small arrays, so no gradient flows through it. `steps.run` is 0 at
every step, except in `training/closed_form.py`, which puts several independent runs in one
batch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from pgviz.learning.episodes import Episodes
from pgviz.records import Array, Steps
from pgviz.settings import Settings


def returns_to_go(episodes: Episodes, gamma: float) -> Tensor:
    """Compute the discounted return from each step to the end of its episode.

        G_t = r_t + γ r_{t+1} + γ² r_{t+2} + … = r_t + γ G_{t+1}

    Args:
        episodes: The batch that supplies the rewards r_t.
        gamma: The discount factor γ, in [0, 1].

    Returns:
        G_t, shape (steps,). Rewards [1, 1, 1] with γ = 0.5 give [1.75, 1.5, 1].
    """
    return discounted_sums(episodes.rewards, episodes, gamma)


def total_returns(episodes: Episodes, gamma: float) -> Tensor:
    """Compute each episode's discounted return G_0, repeated at all of its steps.

    Args:
        episodes: The batch that supplies the rewards.
        gamma: The discount factor γ, in [0, 1].

    Returns:
        G_0, shape (steps,). Rewards [1, 1, 1] with γ = 0.5 give [1.75, 1.75, 1.75].
    """
    returns, steps = returns_to_go(episodes, gamma).numpy(), episodes.steps
    return torch.from_numpy(returns[steps.starts][steps.episode])


def discounted_sums(values: Tensor, episodes: Episodes, discount: float) -> Tensor:
    """Compute y_t = x_t + discount · y_{t+1} within each episode, with y = 0 after its last step.

    Up to rounding, this is the following backward loop, applied to each episode:

        following_sum = 0
        for t in reversed(range(length)):
            following_sum = values[t] + discount * following_sum
            sums[t] = following_sum

    Args:
        values: The terms x_t, such as rewards or TD errors, shape (steps,).
        episodes: The batch that defines the episode boundaries.
        discount: γ for returns, or γλ for generalized advantage estimation.

    Returns:
        y_t in float64, shape (steps,).
    """
    return torch.from_numpy(
        _scan_discounted_sums(np.asarray(values.numpy(), float), episodes.steps, discount)
    )


def _scan_discounted_sums(values: Array, steps: Steps, discount: float) -> Array:
    """Compute the recurrence of `discounted_sums` for all episodes, with no loop over steps."""
    if discount == 1:  # y_t = cumsum[last step] − cumsum[t − 1]
        cumulative_sums = values.cumsum()
        sums = steps.repeat_per_step(cumulative_sums[steps.ends - 1])
        sums -= cumulative_sums
        sums += values
        return sums
    # Invariant: sums[t] covers the `horizon` terms from t. Adding discount ** horizon times
    # sums[t + horizon] doubles that, so 1,000 steps take 10 passes (a Hillis-Steele scan).
    sums, horizon, max_length = values.copy(), 1, steps.lengths.max()
    while horizon < max_length:
        is_same_episode = steps.t[horizon:] >= horizon
        sums[:-horizon] += discount**horizon * sums[horizon:] * is_same_episode
        horizon *= 2
    return sums


@dataclass
class Baseline:
    """The baseline b that is subtracted from each return.

    b does not depend on the step's action, so it changes the variance of the gradient estimate
    but not its mean.
    """

    settings: Settings
    running_mean: Array
    """The exponential moving average of the returns in earlier updates."""
    critic: Callable[[Tensor], Tensor]

    def __call__(self, episodes: Episodes, returns: Tensor) -> Tensor:
        """Compute the baseline that `settings.baseline` selects.

        Args:
            episodes: The batch of episodes.
            returns: The return credited to each step, shape (steps,).

        Returns:
            b_t, shape (steps,).
        """
        g, steps = returns.numpy(), episodes.steps
        match self.settings.baseline:
            case "none":
                return torch.from_numpy(np.zeros(len(g)))
            case "constant":
                b = np.full_like(g, self.settings.baseline_value)
            case "running":
                b = self.running_mean[steps.run]
            case "batch" if self.settings.credit == "total":
                b = _compute_leave_one_out_episode_means(g, steps)
            case "batch":
                b = _compute_leave_one_out_step_means(g, steps)
            case "value":
                with torch.no_grad():
                    b = self.critic(episodes.observations).numpy()
        return torch.from_numpy(_remove_rounding_error(b, g))


def rescaled(weights: Tensor, episodes: Episodes, settings: Settings) -> Tensor:
    """Apply the optional normalization w ← (w − mean) / (std + 1e-8), then the optional factor γᵗ.

    Args:
        weights: Returns minus baselines, or advantages, shape (steps,).
        episodes: The batch that defines the episode boundaries.
        settings: `normalize` selects statistics per "episode", per "batch" or "none".
            `gamma_t` enables the factor γᵗ.

    Returns:
        The weights w_t of ∇ ln π(a_t | s_t), shape (steps,).
    """
    steps = episodes.steps
    if settings.normalize != "none":
        w, group = weights.numpy(), steps.episode if settings.normalize == "episode" else steps.run
        mean, std = compute_mean_and_std(w, group)
        weights = torch.from_numpy(
            (w - _remove_rounding_error(mean[group], w)) / (std[group] + 1e-8)
        )
    if settings.gamma_t:
        weights = weights * torch.from_numpy(settings.gamma**steps.t)
    return weights


def update_running_mean(initial_mean: Array, returns: Array, rate: float, steps: Steps) -> Array:
    """Return `initial_mean` after applying b ← b + `rate` (G − b) for each G in `returns`, per run.

    In the unrolled recurrence, a return followed by k more steps has weight rate (1 − rate)^k.
    """
    run_starts, step_counts = steps.runs
    remaining_step_counts = (run_starts + step_counts - 1).repeat(step_counts)
    remaining_step_counts -= np.arange(len(returns))
    decay_powers = _compute_powers(1 - rate, 1 << int(step_counts.max()).bit_length())
    weighted_returns = decay_powers.take(remaining_step_counts)
    weighted_returns *= returns
    weighted_sums = np.add.reduceat(weighted_returns, run_starts)
    return decay_powers[step_counts] * initial_mean + rate * weighted_sums


@lru_cache(maxsize=16)
def _compute_powers(base: float, count: int) -> Array:
    return base ** np.arange(count)


def compute_mean_and_std(values: Array, group: Array) -> tuple[Array, Array]:
    """Return the mean and sample standard deviation of `values` by `group`. A group of size 1 has std 0."""
    counts = np.bincount(group)
    mean = np.bincount(group, values) / counts
    squares = np.bincount(group, (values - mean[group]) ** 2)
    return mean, np.sqrt(squares / np.maximum(counts - 1, 1))


def _compute_leave_one_out_episode_means(returns: Array, steps: Steps) -> Array:
    """Return, at each step, the leave-one-out mean of G_0 over the run's other episodes."""
    episode_returns = returns[steps.starts].reshape(steps.lengths.shape)
    other_sums = episode_returns.sum(axis=1, keepdims=True) - episode_returns
    return steps.repeat_per_step(other_sums / (steps.lengths.shape[1] - 1))


def _compute_leave_one_out_step_means(returns: Array, steps: Steps) -> Array:
    """Return the leave-one-out mean of `returns` at each time index t. A finished episode contributes 0."""
    time_bins = steps.run * steps.lengths.max() + steps.t
    other_sums = np.bincount(time_bins, returns)[time_bins] - returns
    return other_sums / (steps.lengths.shape[1] - 1)


def _remove_rounding_error(means: Array, values: Array) -> Array:
    """Return `means`, with each entry within rounding error of `values` replaced by the `values` entry.

    The floating-point mean of equal numbers can be inexact, and Adam would normalize that error
    to a full-size step.
    """
    differences = values - means
    np.abs(differences, out=differences)
    max_magnitude = max(values.max(), -values.min())
    if differences.min() > 1e-11 * max_magnitude:  # fast path for the common case
        return means
    return np.where(differences <= 1e-11 * np.abs(values), values, means)
