"""The schema of a `.pgviz` file: one JSON document and plain arrays. See docs/file-format.md.

This module declares every serialized key, so renaming a field elsewhere cannot change the format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field

from pgviz.envs.metrics import MAX_METRICS
from pgviz.records import (
    Array,
    CriticState,
    EnvInfo,
    ImageLayout,
    ObservationComponent,
    Parameters,
    TensorLayout,
    TrainState,
    UpdateMetrics,
)
from pgviz.runs.changes import SavedChange
from pgviz.runs.checkpoints import MAX_CHECKPOINTS

FORMAT_VERSION = 7
MAX_LIST_LENGTH = 10_000
"""The maximum length of each list in `Document`."""
DOCUMENT_NAME = "pgviz.json"
NO_LAYOUT = -1


class SavedObservationField(BaseModel):
    """The schema of `ObservationComponent`."""

    name: str
    start: int
    size: int = 1
    kind: Literal["number", "one-hot", "mean"] = "number"
    lowest: int = 0


class SavedEnvInfo(BaseModel):
    """The schema of `EnvInfo`."""

    goal: float = Field(gt=-np.inf)
    actions: tuple[str, ...] = Field(min_length=1)
    bounds: tuple[tuple[float, float], ...]
    choices: tuple[int, ...] = ()
    first_choices: tuple[int, ...] = ()
    readings: tuple[SavedObservationField, ...] = ()
    left_out: tuple[str, ...] = ()
    images: tuple[ImageLayout, ...] = ()

    @classmethod
    def from_env_info(cls, info: EnvInfo) -> Self:
        components = (
            SavedObservationField(
                name=field.name,
                start=field.start,
                size=field.size,
                kind=field.kind,
                lowest=field.offset,
            )
            for field in info.observation_components
        )
        return cls(
            goal=info.goal,
            actions=info.actions,
            bounds=info.bounds,
            choices=info.choice_counts,
            first_choices=info.choice_starts,
            readings=tuple(components),
            left_out=info.omitted_components,
            images=info.observation_images,
        )

    def to_env_info(self) -> EnvInfo:
        components = tuple(
            ObservationComponent(field.name, field.start, field.size, field.kind, field.lowest)
            for field in self.readings
        )
        action_fields = self.actions, self.bounds, self.choices, self.first_choices
        return EnvInfo(self.goal, *action_fields, components, self.left_out, self.images)


class SavedRun(BaseModel):
    settings: dict[str, Any]
    method_settings: dict[str, Any] = {}
    """The hyperparameters that a custom method declares. Formats before 6 store these values in
    `settings`.
    """
    changes: list[SavedChange]
    facts: SavedEnvInfo | None
    """The environment's metadata. None for a built-in world, or before the environment is created."""
    metrics: list[str] = Field([], max_length=MAX_METRICS)
    """The column names of the run's `metrics` array."""
    checkpoints: list[int] = Field(max_length=MAX_CHECKPOINTS + 1)
    """Row indices into the run tree's state table. The last index is that of the current state."""
    spacing: float = Field(gt=0, allow_inf_nan=False)
    """The checkpoint spacing in seconds."""
    train_seconds: float = Field(ge=0, le=1e10, allow_inf_nan=False)
    collapsed: bool
    non_finite: bool
    retraces: int | None = Field(ge=0)
    """The index of `Run.original_run` in the same run tree, if any."""
    differs_from: int | None
    """The value of `Run.divergence_update`."""


class Document(BaseModel):
    version: int
    timelines: list[Annotated[list[SavedRun], Field(min_length=1, max_length=MAX_LIST_LENGTH)]] = (
        Field(min_length=1, max_length=MAX_LIST_LENGTH)
    )
    """The run trees, each an active run followed by its inactive branches. Index 0 is the tree that
    was on screen.
    """
    layouts: list[dict[str, tuple[int, ...]]] = []
    """The names and shapes of each custom network's tensors, in the order of θ."""


@dataclass(frozen=True, eq=False)
class StoredRun:
    """The serialized data of one run. Unlike `Run`, it requires no environment or user code."""

    metadata: SavedRun
    rows: UpdateMetrics
    states: tuple[TrainState, ...]


def serialize_rows(rows: UpdateMetrics) -> dict[str, Array]:
    metrics = {"metrics": np.column_stack([*rows.metrics.values()])} if rows.metrics else {}
    return {
        "total_scores": rows.total_scores,
        "p": rows.p,
        "episodes": rows.episode_counts,
        "steps": rows.step_counts,
        "surplus": rows.surplus,
        **metrics,
        **({"probs": rows.probs} if len(rows.probs) else {}),
    }


def deserialize_rows(arrays: Mapping[str, Array], metric_names: Sequence[str]) -> UpdateMetrics:
    metrics = dict(zip(metric_names, arrays["metrics"].T, strict=True)) if metric_names else {}
    scores, surplus = arrays["total_scores"], arrays["surplus"]
    rows = UpdateMetrics(scores, arrays["p"], arrays["episodes"], arrays["steps"], surplus, metrics)
    return replace(rows, probs=arrays.get("probs", rows.probs))


def serialize_states(
    states: Sequence[TrainState], layouts: Sequence[TensorLayout]
) -> dict[str, Array]:
    """Serialize `states` as a dict of column arrays, with one row for each `TrainState`."""
    rows = [
        {
            "updates": state.update_count,
            "steps_played": state.step_count,
            "running_baseline": state.running_baseline,
            "centre": state.critic.centre,
            "scale": state.critic.scale,
            "policy_layout": (
                layouts.index(state.policy_layout) if state.policy_layout else NO_LAYOUT
            ),
            **_serialize_parameters(state.policy, "policy"),
            **_serialize_parameters(state.critic.network, "critic"),
        }
        for state in states
    ]
    return {name: np.array([row[name] for row in rows]) for name in next(iter(rows), ())}


def deserialize_states(
    columns: Mapping[str, Array], layouts: Sequence[TensorLayout]
) -> list[TrainState]:
    states = []
    for values in zip(*columns.values(), strict=True):
        row = dict(zip(columns, values, strict=True))
        layout_index = int(row.get("policy_layout", NO_LAYOUT))
        states.append(
            TrainState(
                int(row["updates"]),
                _deserialize_parameters(row, "policy"),
                CriticState(_deserialize_parameters(row, "critic"), row["centre"], row["scale"]),
                row["running_baseline"],
                int(row["steps_played"]),
                None if layout_index == NO_LAYOUT else layouts[layout_index],
            )
        )
    return states


def _serialize_parameters(parameters: Parameters, prefix: str) -> dict[str, Any]:
    return {
        f"{prefix}_theta": parameters.theta,
        f"{prefix}_mean_gradient": parameters.mean_gradient,
        f"{prefix}_mean_square": parameters.mean_square,
        f"{prefix}_adam_steps": parameters.adam_steps,
    }


def _deserialize_parameters(row: Mapping[str, Any], prefix: str) -> Parameters:
    arrays = (row[f"{prefix}_{key}"] for key in ("theta", "mean_gradient", "mean_square"))
    theta, mean_gradient, mean_square = arrays
    return Parameters(theta, mean_gradient, mean_square, int(row[f"{prefix}_adam_steps"]))
