"""A batch of episodes as flat tensors: the input of a method's update."""

import torch
from torch import Tensor

from pgviz.records import Batch


class Episodes:
    """A batch of episodes collected by the current policy.

    Episodes differ in length, so their steps are concatenated. Episodes of 2 and 3 steps give
    tensors of 5 entries, with `steps.t` [0 1 0 1 2], `steps.episode` [0 0 1 1 1] and
    `last_steps` [1 4].
    """

    reference_log_probs: Tensor
    """ln π_ref(a|s) at each step, where π_ref is the run's initial policy. Set only if `settings.kl` > 0."""

    def __init__(self, batch: Batch) -> None:
        # Per-step tensors, with a first dimension of size steps.
        self.observations = torch.from_numpy(batch.observations)
        self.actions = torch.from_numpy(batch.actions)
        self.rewards = torch.from_numpy(batch.rewards)

        self.count: int = batch.steps.lengths.shape[-1]  # N, the number of episodes
        self.steps = batch.steps  # each step's episode and time index, as numpy arrays
        self._batch = batch

    @property
    def lengths(self) -> Tensor:
        """The episode length, repeated at each step, shape (steps,)."""
        return torch.from_numpy(self.steps.repeat_per_step(self.steps.lengths.ravel()))

    # Per-episode tensors, with a first dimension of size N.

    @property
    def last_steps(self) -> Tensor:
        """The index of each episode's last step."""
        return torch.from_numpy(self.steps.ends - 1)

    @property
    def final_observations(self) -> Tensor:
        """The observation after each episode's last step."""
        return torch.from_numpy(self._batch.final_observations)

    @property
    def terminated(self) -> Tensor:
        """Whether each episode reached a terminal state. False means truncated."""
        return torch.from_numpy(self._batch.terminated)

    def minibatches(self, count: int) -> list[slice]:
        """Return `count` strided slices of the steps. Each slice samples all episodes evenly, unshuffled."""
        count = min(count, len(self.actions))
        return [slice(start, None, count) for start in range(count)]
