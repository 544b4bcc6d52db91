"""The decomposition of a one-parameter update's Δθ into one term per step, called a push on screen."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pgviz.records import Array, Episode, Update
from pgviz.worlds.demonstrations import is_imitation


@dataclass(frozen=True, eq=False)
class Contributions:
    """The terms of Δθ. A positive term raises the probability of action 1."""

    update: Update
    episode: Episode
    step_terms: Array
    """α w_t ∇ ln π(a_t) / N for each step of `episode`, where N is the batch size."""
    remainder: float
    """The sum of the terms of the batch's other episodes and of the entropy bonus."""

    @property
    def has_remainder(self) -> bool:
        return len(self.update.lengths) > 1 or self.update.settings.entropy > 0

    @cached_property
    def total(self) -> float:
        """The update's Δθ, unless learning is held."""
        return float(self.step_terms.sum()) + self.remainder

    @cached_property
    def cumulative_magnitudes(self) -> Array:
        """The running sums of |`step_terms`|, shape (2 actions, 2 directions, steps + 1).

        Direction 0 sums the negative terms, and direction 1 the positive terms.
        """
        sums = np.zeros((2, 2, len(self.episode) + 1))
        directions = (self.step_terms > 0).astype(int)
        steps = np.arange(len(self.episode))
        sums[self.episode.actions, directions, steps + 1] = np.abs(self.step_terms)
        return sums.cumsum(axis=-1)

    @cached_property
    def max_magnitude(self) -> float:
        """The largest magnitude of any partial sum, which sets the panel's scale."""
        return max(
            float(self.cumulative_magnitudes.max()),
            float(np.abs(self.step_terms.cumsum()).max()),
            abs(self.remainder),
            abs(self.total),
        )

    def interpolate_magnitudes(self, position: float) -> Array:
        """Return `cumulative_magnitudes` at `position`, a fractional step count."""
        step = min(int(position), len(self.episode) - 1)
        before, after = np.moveaxis(self.cumulative_magnitudes[..., step : step + 2], -1, 0)
        return before + (after - before) * min(position - step, 1)


def is_sum_of_step_terms(update: Update) -> bool:
    """Return whether `update` is one SGD step along Σ w_t ∇ ln π, so that its terms are additive."""
    settings, method = update.settings, update.settings.method_info
    return (
        method.is_built_in
        and settings.optimizer == "sgd"
        and settings.update != "per-step"
        and update.clipping is None
        and not (
            method.has_natural_gradient
            or method.has_group_baseline
            or settings.policy
            or is_imitation(update)
        )
    )


@lru_cache(maxsize=2)
def compute_contributions(update: Update, episode: Episode) -> Contributions:
    """Return the terms of `episode`, for a one-parameter `update` with `is_sum_of_step_terms`."""
    lr = update.settings.lr
    log_prob_gradients = episode.actions - episode.policy_before[:, 1]
    step_terms = lr * episode.weights * log_prob_gradients / len(update.lengths)
    # A large batch is only partly recorded, so the remainder is derived from the gradient.
    remainder = float(lr * update.gradient[0] - step_terms.sum())
    is_rounding_error = abs(remainder) <= 1e-9 * np.abs(step_terms).sum()
    return Contributions(update, episode, step_terms, 0.0 if is_rounding_error else remainder)
