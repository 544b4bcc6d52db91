"""`World`, an environment's defaults and metadata, and `StepLimit`, its current and default step limits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from pgviz.records import (
    Activation,
    Array,
    Batch,
    EnvInfo,
    ImageLayout,
    ObservationComponent,
    TrainState,
)
from pgviz.settings import Settings
from pgviz.settings.declarations import MethodInfo
from pgviz.settings.fields import BUILT_IN_METHODS
from pgviz.worlds.one_parameter import ExactObjective, TabularDynamics
from pgviz.worlds.tabular_mdp import TabularMdp

UNBOUNDED_SHIFT_RANGE = (-math.inf, math.inf)
"""The `safe_shift_range` for fixed-length episodes, where a reward shift changes all returns equally."""


@dataclass(frozen=True, eq=False)
class World:
    """An environment with its default settings, display metadata and any exact solutions."""

    name: str
    title: str
    gym_id: str
    actions: tuple[str, ...]
    goal: float
    """The mean score at which the environment is considered solved."""
    collapse_threshold: float
    """The score below which a nearly deterministic policy is classified as collapsed."""
    defaults: Mapping[str, Any]
    updates_per_second: float
    """The update rate at normal speed, chosen so that learning takes 30 to 60 seconds."""
    stage_speed: float = 1.0
    """The stage panel's playback speed multiplier. Below 1 for a world that displays text."""
    bounds: tuple[tuple[float, float], ...] = ()
    """The (low, high) bounds of each dimension of a continuous action."""
    choice_counts: tuple[int, ...] = ()
    """The number of choices for each component of a multi-component action, named by `actions`."""
    choice_starts: tuple[int, ...] = ()
    """The start value of each component of a multi-component action."""
    observation_components: tuple[ObservationComponent, ...] = ()
    """The labelled observation components of an environment that is not built in."""
    omitted_components: tuple[str, ...] = ()
    """The names of the non-numeric observation parts, which the policy does not receive."""
    observation_images: tuple[ImageLayout, ...] = ()
    """The images and boards in an observation of an environment that is not built in."""
    get_env_kwargs: Callable[[Settings], Mapping[str, Any]] | None = None
    """A function from settings to keyword arguments for `gymnasium.make`."""
    derive_defaults: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    """A function from the user's unvalidated settings to the defaults that depend on them."""
    is_vectorized: bool = False
    """Whether the environment is registered with a `vector_entry_point`."""
    is_built_in: bool = True
    policy_kind: Literal["one-parameter", "network"] = "network"
    """The policy type. "one-parameter" is p = σ(θ) in every state, and requires `rules`."""
    rules: TabularDynamics | None = None
    """The transition and reward tables of a one-parameter world."""
    hidden_sizes: tuple[int, ...] = ()
    """The widths of the policy network's hidden layers."""
    activation: Activation = "tanh"
    """The activation function of the hidden layers."""
    image_shape: tuple[int, int] | None = None
    """The (height, width) of a built-in world's observation, if that is an image."""
    state_grid: Array | None = None
    """The states at which the world's panel evaluates the policy."""
    observation_names: tuple[str, ...] = ()
    """A short name for each element of an observation."""
    safe_shift_range: tuple[float, float] = (0, 0)
    """The open interval of reward shifts for which reaching the goal still has the highest return."""
    is_goal_reachable: Callable[[Settings], bool] = lambda _: True
    """A predicate for whether the goal is reachable under the settings."""
    make_mdp: Callable[[Settings], TabularMdp] | None = None
    """A function that returns the environment's tables, from which any network is solved exactly."""
    make_initial_logits: Callable[[Settings], Array] | None = None
    """A function that returns the initial logits of a tabular policy that is not uniform."""
    compute_exact_values: Callable[[Settings, TrainState | None], dict[str, float]] | None = None
    """A function that returns a tabular policy's exact metrics. A None state is the initial policy."""
    compute_exact_gradient: Callable[[Settings, TrainState | None], Array] | None = None
    """A function that returns a tabular policy's exact gradient. A None state is the initial policy."""
    compute_goal: Callable[[Settings], float] | None = None
    """A function that returns the default goal, if that depends on `Trait.FIXED` settings."""
    has_simplex: bool = False
    """Whether the policy is one softmax over three arms, with the objective `SimplexObjective`."""

    @property
    def is_one_parameter(self) -> bool:
        return self.policy_kind == "one-parameter"

    @property
    def images(self) -> tuple[ImageLayout, ...]:
        """The images in an observation. If there are any, episodes record attributions."""
        return (ImageLayout(*self.image_shape),) if self.image_shape else self.observation_images

    @property
    def kinds(self) -> tuple[str, ...]:
        """The keys of `Method.defaults` and the setting scopes that apply to this world, most
        general first.
        """
        return "any", self.policy_kind, *["gymnasium"] * (not self.is_built_in), self.name

    def get_rules(self) -> TabularDynamics:
        assert self.rules, f"World.rules is required, got None for world {self.name!r}"
        return self.rules

    @property
    def default_method(self) -> str:
        """The name of the default method."""
        return self.defaults.get("method", BUILT_IN_METHODS[0])

    @property
    def env_info(self) -> EnvInfo:
        return EnvInfo(
            self.goal,
            self.actions,
            self.bounds,
            self.choice_counts,
            self.choice_starts,
            self.observation_components,
            self.omitted_components,
            self.observation_images,
        )

    def get_defaults(self, method: MethodInfo) -> dict[str, Any]:
        """Return the default settings for `method`. More specific entries override general ones."""
        defaults = {
            **self.defaults,
            **{name: hyperparameter.default for name, hyperparameter in method.knobs.items()},
        }
        for kind in self.kinds:
            defaults |= method.defaults.get(kind, {})
        return defaults

    def with_env_info(self, env_info: EnvInfo | None) -> World:
        """Return this world with the metadata in `env_info`. A built-in world is returned unchanged."""
        if env_info is None or self.is_built_in or env_info == self.env_info:
            return self
        threshold = env_info.goal if env_info.goal < math.inf else -math.inf
        return replace(
            self,
            goal=env_info.goal,
            collapse_threshold=threshold,
            actions=env_info.actions,
            bounds=env_info.bounds,
            choice_counts=env_info.choice_counts,
            choice_starts=env_info.choice_starts,
            observation_components=env_info.observation_components,
            omitted_components=env_info.omitted_components,
            observation_images=env_info.observation_images,
        )

    def resolve_goal(self, settings: Settings) -> float | None:
        """Return the goal that `settings` set or imply, or None if `goal` applies."""
        if settings.goal is None and self.compute_goal:
            return self.compute_goal(settings)
        return settings.goal

    def can_vectorize_runs(self, settings: Settings) -> bool:
        """Return whether several runs with `settings` can be trained in one `TrainState`."""
        method = settings.method_info
        has_simplex_closed_form = (
            method.is_built_in
            and (method.has_exact_std or method.has_natural_gradient)
            and not (settings.is_critic_used or settings.kl or settings.min_steps)
            and settings.update == "summed"
        )
        return self.is_one_parameter or (self.has_simplex and has_simplex_closed_form)

    def with_goal(self, goal: float | None) -> World:
        """Return this world with `goal` as its goal, or unchanged if `goal` is None."""
        return self if goal is None else _replace_goal(self, goal)

    def make_objective(self, settings: Settings) -> ExactObjective:
        return ExactObjective(
            self.get_rules(), settings.gamma, settings.effective_max_steps, settings.reward_shift
        )

    def is_success_optimal(self, settings: Settings) -> bool:
        """Return whether reaching the goal is known to maximize the return under `settings`."""
        return self.is_safe_shift(settings.reward_shift) and self.is_goal_reachable(settings)

    def is_safe_shift(self, shift: float) -> bool:
        return shift == 0 or self.safe_shift_range[0] < shift < self.safe_shift_range[1]


@lru_cache(maxsize=32)  # worlds compare by identity
def _replace_goal(world: World, goal: float) -> World:
    return replace(
        world,
        goal=goal,
        collapse_threshold=min(world.collapse_threshold, goal) if world.is_built_in else goal,
    )


@dataclass(frozen=True)
class StepLimit:
    """The step limit in use, and the default limit for which `World.goal` is defined."""

    current: int
    default: float
    """The environment's registered step limit, or infinity if none is registered."""

    def compute_excess_score(self, batch: Batch, goal: float) -> Array:
        """Return, for each run, the part of the total score of `batch` due to `current` ≠ `default`.

        The excess is the reward after step `default`. The excess is infinite if an episode was
        truncated early while further negative rewards were possible, because their sum is
        unknown.
        """
        steps, shape = batch.steps, batch.steps.lengths.shape
        if self.current == self.default:
            return np.zeros(len(steps.lengths))
        if self.current > self.default:
            excess_rewards = np.add.reduceat(
                batch.rewards * (steps.t >= self.default), steps.starts
            )
            return excess_rewards.clip(min=0).reshape(shape).sum(axis=1)
        is_truncated = ~batch.terminated & (steps.lengths.ravel() == self.current)
        can_lose_reward = (goal <= 0) | (np.minimum.reduceat(batch.rewards, steps.starts) < 0)
        return np.where((is_truncated & can_lose_reward).reshape(shape).any(axis=1), np.inf, 0)
