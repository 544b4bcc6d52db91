"""The details of one update, which the panels display."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pgviz.records.batch import Array, is_close
from pgviz.records.observations import Subsampling
from pgviz.settings import Settings

DETERMINISTIC_PROBABILITY = 0.995
"""The action probability above which a policy is classified as deterministic."""
Pick = Literal["typical", "best", "worst"]
Activation = Literal["tanh", "relu"]


def select_median_best_and_worst[Ranked](ranked: Sequence[Ranked]) -> dict[Pick, Ranked]:
    """Return the median, best and worst of `ranked`, which is sorted by ascending score."""
    return {"typical": ranked[len(ranked) // 2], "best": ranked[-1], "worst": ranked[0]}


@dataclass(frozen=True, eq=False)
class Estimate:
    """One batch's estimate of ∇J, with the per-step returns, baselines and weights."""

    gradient: Array
    optimizer_steps: int
    returns: Array
    baselines: Array
    weights: Array
    td_errors: Array | None = None
    ratios: Array | None = None
    """PPO's probability ratios at the time of each loss computation, shape (epochs, steps)."""


@dataclass(frozen=True, eq=False)
class Rollout:
    """The actions of episodes collected in parallel, and the seed of the first episode and the
    global RNGs.
    """

    seed: int
    actions: tuple[Array, ...]


@dataclass(frozen=True, eq=False)
class ReplayOrigin:
    """The data needed to replay a script's episode.

    Scripts rarely seed resets, and may update mid-episode.
    """

    seed: int | None
    rng_state: dict[str, Any]
    """The state of the environment's random generator before the reset."""
    actions: Array
    """The actions that the environment received, from the start of the episode."""
    skipped_step_count: int = 0
    """The number of `actions` that precede the displayed steps."""


@dataclass(frozen=True, eq=False)
class Episode:
    """One episode, with the quantities that the update used at each step."""

    observations: Array
    actions: Array
    rewards: Array
    """The environment's rewards. The returns, baselines and weights also include any reward shift."""
    returns: Array
    baselines: Array
    weights: Array
    policy_before: Array
    """π(·|s) at collection time: shape (steps, actions), or (steps, dimensions, 2) for μ and σ.

    For a multi-discrete action, the shape is (steps, components, max choices).
    """
    policy_after: Array
    """π(·|s) after the whole update, in the shape of `policy_before`."""
    probability: Array
    """The probability of each chosen action, or its density if actions are continuous."""
    probability_after: Array
    td_errors: Array | None
    ratios: Array | None
    """PPO's probability ratios, shape (epochs + 1, steps). The last row is after the update."""
    final_observation: Array
    terminated: bool
    seed: int
    masks: Array | None = None
    """The action masks, if any: shape (steps, logits), true where the action was allowed."""
    rollout: Rollout | None = None
    """The rollout that contains this episode, if the environment's frames are rendered by replay."""
    origin: ReplayOrigin | None = None
    """The replay data of an audited script's episode. None for other episodes."""
    expected_weights: Array | None = None
    """The weights recomputed from `rewards` for an audited script's episode. May differ from `weights`."""
    attributions: Array | None = None
    """The result of `compute_attributions`, summed over channels, for `Update.picks` only.

    Each step has a row with the flattened `ImageLayout.block_shape` of each of `World.images`.
    """
    subsampling: Subsampling | None = None
    """How `observations` and `final_observation` were shrunk, if the images were too large."""

    def __len__(self) -> int:
        return len(self.actions)

    def get_observation(self, step: int) -> Array:
        """Return the observation at `step`, up to `len(self)`, at its size before any `subsampling`."""
        row = self.observations[step] if step < len(self) else self.final_observation
        return row[self.subsampling.column_map].astype(np.float32) if self.subsampling else row

    def matches_observation(self, step: int, observation: ArrayLike) -> bool:
        """Return whether `observation` equals the one at `step` in every recorded element."""
        columns = self.subsampling.columns if self.subsampling else slice(None)
        return is_close(
            np.ravel(observation)[columns], np.ravel(self.get_observation(step))[columns]
        )

    @cached_property
    def score(self) -> float:
        return float(self.rewards.sum())

    @cached_property
    def probability_changes(self) -> Array:
        """The change in each chosen action's probability over the whole update."""
        return self.probability_after - self.probability

    @cached_property
    def is_rescaled(self) -> bool:
        """Whether `weights` differs from `returns` − `baselines`."""
        differences, tolerance = self.returns - self.baselines, 1e-6 * np.abs(self.returns).max()
        return not np.allclose(self.weights, differences, rtol=0, atol=tolerance)

    @cached_property
    def max_abs_weight(self) -> float:
        expected = self.weights if self.expected_weights is None else self.expected_weights
        return float(np.abs([self.weights, expected]).max())

    @cached_property
    def trajectory(self) -> Array:
        """The observations, including the one after the last action."""
        return np.concatenate([self.observations, [self.final_observation]])


@dataclass(frozen=True, eq=False)
class PolicyGrid:
    """The outputs of the policy and any critic on the world's grid of states."""

    before: Array
    after: Array
    values: Array | None


@dataclass(frozen=True, eq=False)
class Clipping:
    """PPO's statistics over the whole batch, with one entry per row of `Episode.ratios`."""

    kl: Array
    """KL(π_old ‖ π_new), estimated as the mean of ρ − 1 − ln ρ."""
    clip_fraction: Array
    ratios: Array
    """The ratios of a sample of the batch's steps, shape (epochs + 1, steps)."""
    weights: Array
    """The weights of the same steps."""

    @staticmethod
    def is_clipped(ratios: Array, weights: Array, epsilon: float) -> Array:
        """Return a mask of the steps whose gradient is zero because their entry in `ratios` is clipped."""
        return ((weights > 0) & (ratios > 1 + epsilon)) | ((weights < 0) & (ratios < 1 - epsilon))


@dataclass(frozen=True, eq=False)
class Architecture:
    """The structure of a built-in network. With θ, it is enough to run the network without torch."""

    sizes: tuple[int, ...]
    """The sizes of the input, each hidden layer and the output."""
    has_embedding: bool
    """Whether the observation is an index that selects a row of the first layer."""
    input_scaling: tuple[Array, Array] | None
    """The shift and scale in (observation − shift) / scale."""
    action_scaling: tuple[Array, Array] | None
    """The centre and half range of the action space. None unless the policy is Gaussian."""
    activation: Activation = "tanh"


@dataclass(frozen=True, eq=False)
class ArmTotals:
    """The number of pulls of each arm in a batch, and the sum of their weights."""

    counts: Array
    weights: Array


@dataclass(frozen=True, eq=False)
class Update:
    """The record of one update of one run, for display in the panels."""

    number: int
    settings: Settings
    episodes: tuple[Episode, ...]
    """The recorded episodes in batch order. For a large batch, only the leading episodes and `picks`."""
    picks: dict[Pick, Episode]
    lengths: Array
    """The length of every episode in the batch."""
    all_weights_zero: bool
    theta_before: Array
    theta_after: Array
    gradient: Array
    """The estimate of ∇J passed to the optimizer's first step."""
    optimizer_steps: int
    is_normal: bool
    """Whether continuous actions are Gaussian, so that μ and σ fully describe their distribution."""
    grid: PolicyGrid | None
    clipping: Clipping | None
    architecture: Architecture | None
    """The structure of a built-in network. None for a one-parameter, convolutional or user's policy."""
    step_limit: int | None = None
    """The step limit at which episodes were truncated. None for an audited script's episodes."""
    mean_return: float = 0.0
    """The mean of G_0 over the whole batch, including episodes omitted from `episodes`."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The batch mean of each numeric value in the final `info`."""
    arm_totals: ArmTotals | None = None
    """The totals of the whole batch if `World.has_simplex`, including episodes omitted from `episodes`."""
    is_traceable: bool = True
    """False if `NumpyNetwork` cannot rerun the policy: it has convolutions, or images were subsampled."""
