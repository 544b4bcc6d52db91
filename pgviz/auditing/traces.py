"""Picklable records of a script's updates, sent from the tracer to the pgviz process."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pgviz.auditing.findings import Finding
from pgviz.plugins.user_errors import SourceLocation
from pgviz.records import Array, EnvInfo, ReplayOrigin

EventKind = Literal[
    # The update as a whole.
    "loss",
    "plus-sign",
    "minus-sign",
    "step",
    # The policy.
    "double-softmax",
    "softmax-across-steps",
    "squashed-logits",
    "logit-as-log-prob",
    "dropout",
    "action-has-gradient",
    # The loss.
    "broadcast",
    "critic-broadcast",
    "baseline-trains-critic",
    "baseline-has-gradient",
    "reused-steps",
    "unmatched",
    # PPO's probability ratio.
    "ratio-clamp",
    "first-ratio-not-one",
    "ratio-moved",
    "product-clamp",
    # The path from the gradient to the parameters.
    "stale",
    "cleared",
    "never-stepped",
    "no-backward",
    "cut-graph",
    "other-parameters",
    "missing-parameters",
    "critic-has-gradient",
    "critic-moved",
]


@dataclass(frozen=True)
class TraceEvent:
    """A condition detected in the script, with a source location and measured values."""

    location: SourceLocation | None
    numbers: tuple[float, ...] = ()


TraceEvents = dict[EventKind, TraceEvent]


@dataclass(frozen=True)
class EnvDescription:
    """A description of the script's environment."""

    name: str
    """The Gymnasium id, or the class name if the environment is not registered."""
    action_count: int
    """The number of discrete actions, or 0 if actions are continuous."""
    bounds: tuple[tuple[float, float], ...]
    info: EnvInfo
    source: str
    """The `--env` value that creates the environment, or "" if there is no such value."""
    arguments: str
    """The environment constructor's keyword arguments, as JSON."""

    @property
    def is_traceable(self) -> bool:
        return bool(self.action_count or self.bounds)


@dataclass(frozen=True, eq=False)
class Rollout:
    """The environment steps before an update, ordered by sub-environment and then by time."""

    numbers: Array
    """Each step's index among all steps of the run, which identifies the step in a rerun."""
    env_index: Array
    episode: Array
    t: Array
    actions: Array
    rewards: Array
    """The rewards that the script received, after all environment wrappers."""
    terminated: Array
    truncated: Array
    is_autoreset: Array
    """True for a vector environment's autoreset step, which ignores the action and has reward 0."""
    states: Array
    """A hash of the network's input at each step."""
    next_states: Array
    unprocessed_states: Array
    """A hash of the observation that the script received. Equal to `states` if it is the input."""
    observations: Array
    next_observations: Array
    raw_rewards: Array
    """The rewards of the unwrapped environment. Both observation arrays are also unwrapped."""
    origins: dict[int, ReplayOrigin]
    """The data needed to replay each episode, by episode number."""
    policy_before: Array
    """π(·|s), or (μ, σ) for each action dimension. NaN where no policy was detected."""
    policy_after: Array
    sampled_actions: Array
    """The output of the script's sampler. NaN where no sampler call was detected."""
    sampling_probabilities: Array
    """The probabilities passed to the sampler."""
    can_depend_on_policy: Array
    """Whether any network output could have influenced the action."""

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def is_done(self) -> Array:
        return self.terminated | self.truncated


@dataclass(frozen=True, eq=False)
class ScoredSteps:
    """The terms of the policy loss, with one row per evaluation of a step's action."""

    step: Array
    """The step's index in the `Rollout`."""
    optimizer_step: Array
    """The number of earlier optimizer steps in this update."""
    actions: Array
    weights: Array
    """The weight w of each row, where the gradient of the loss is −w ∇ ln π(a|s)."""
    confidence: Array
    """A least-squares weight, below 1 where π(a|s) is so near 1 that w has a large rounding error."""
    entropy_weights: Array
    """The contribution to w of an entropy bonus with coefficient 1."""
    residual: Array
    """The magnitude of the gradient that neither w nor an entropy bonus explains."""
    policy: Array
    probability: Array
    """The probability or density of the action."""


@dataclass(frozen=True, eq=False)
class ValuePredictions:
    """The outputs of a candidate critic (any single-output network) for a set of states."""

    states: Array
    values: Array
    optimizer_step: Array


@dataclass(frozen=True, eq=False)
class UpdateTrace:
    """One update of a script: a rollout and all the optimizer steps before the next rollout."""

    number: int
    env_description: EnvDescription
    rollout: Rollout
    scored_steps: ScoredSteps
    critics: tuple[ValuePredictions, ...]
    optimizer: str
    """The optimizer's class name, or "" if the script updates the parameters manually."""
    lr: float | None
    has_policy_changed: bool
    events: TraceEvents
    input_magnitude: float
    """The mean magnitude of the largest feature that a network's first layer received, or 0."""

    @property
    def has_scored_steps(self) -> bool:
        return len(self.scored_steps.step) > 0


@dataclass(frozen=True)
class UpdateStats:
    """Statistics that are recorded for every update, traced or not."""

    scores: tuple[float, ...]
    """The scores of the episodes that ended since the previous update."""
    step_count: int


@dataclass(frozen=True)
class ExperimentResults:
    """The outcome of rerunning a script with interventions."""

    findings: tuple[Finding, ...] = ()
    properties: dict[str, Any] = field(default_factory=dict)
    """The measured properties of the update, keyed as in the report's `recovered` object."""
    checks: tuple[str, ...] = ()
    """The names of the invariants that were checked."""
    problem: str = ""
    """The reason that the weights' response to rewards could not be measured, or ""."""


@dataclass(frozen=True)
class Termination:
    """The reason that the script will produce no more updates."""

    kind: Literal["finished", "stopped", "abandoned", "failed"]
    message: str = ""
    step_count: int = 0
    events: TraceEvents = field(default_factory=dict)
    """Diagnostic events, if the script made no update."""
    experiments: ExperimentResults | None = None
    adaptations: dict[str, str] = field(default_factory=dict)
    """The loader's notes on how the script was adapted to run, by note code."""


def compute_action_probabilities(policy: Array, actions: Array) -> Array:
    """Return the probability or density of each of `actions` under its row of `policy`."""
    if policy.ndim == 2:
        return policy[np.arange(len(actions)), actions]
    mean, std = policy[..., 0], policy[..., 1]
    return (np.exp(-(((actions - mean) / std) ** 2) / 2) / (std * np.sqrt(2 * np.pi))).prod(axis=1)


def merge_events(traces: Sequence[UpdateTrace]) -> TraceEvents:
    """Return the earliest event of each kind in `traces`."""
    return {kind: event for trace in reversed(traces) for kind, event in trace.events.items()}


def get_loss_location(events: TraceEvents) -> SourceLocation | None:
    return events["loss"].location if "loss" in events else None
