"""Read runs from a `.pgviz` file, which may be corrupt or untrusted."""

import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np

from pgviz.records import ARM_COUNT, Array, TensorLayout, TrainState, UpdateMetrics
from pgviz.runs import changes
from pgviz.runs.changes import drop_stale_settings
from pgviz.runs.checkpoints import Checkpoints
from pgviz.runs.file_format import (
    DOCUMENT_NAME,
    FORMAT_VERSION,
    Document,
    StoredRun,
    deserialize_rows,
    deserialize_states,
)
from pgviz.runs.run import MAX_UPDATES, Run, estimate_viewing_seconds
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Trait, select_settings
from pgviz.settings.declarations import load_named_methods
from pgviz.settings.model import fill_missing_saved_settings
from pgviz.utils.errors import BadInputError
from pgviz.utils.terminal import print_note
from pgviz.worlds import GYMNASIUM_UPDATES_PER_SECOND, WORLDS
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.world import World

MAX_UNPACKED_BYTES = 1_000_000_000
"""The maximum uncompressed size of a compressed archive. pgviz writes uncompressed archives, which
have no limit.
"""
INFINITY_ALLOWED_SUFFIXES = ("surplus.npy", "mean_square.npy")


FOREIGN_FORMATS = {
    "_stable_baselines3_version": "a Stable-Baselines3 model",
    "policy.pth": "a Stable-Baselines3 model",
    "data.pkl": "a PyTorch checkpoint",
}
"""Descriptions of other zip-based formats, keyed by an identifying member name."""


def load_run_trees(path: Path, trusted_names: Sequence[str] | None = ()) -> list[RunTree]:
    """Return the run trees in `path`, importing only the code in `trusted_names`.

    `trusted_names=None` trusts all code, and is used for the user's own autosave. A run whose
    code is untrusted or missing is added to the first tree's `unopened_runs`. Raise
    `BadInputError` if the first run cannot be loaded and no other run uses one of `trusted_names`.
    """
    with _open_archive(path) as (archive, document):
        trees_by_world: dict[str, RunTree] = {}
        errors: dict[StoredRun, BadInputError] = {}
        groups = _read_runs(archive, document)
        for group in groups:
            if runs := _restore_runs(group, trusted_names, errors):
                run_tree = trees_by_world.setdefault(runs[0].world.name, RunTree(runs[0], runs[1:]))
                if run_tree.run is not runs[0]:
                    run_tree.inactive_branches += [
                        run for run in (*runs[1:], runs[0]) if run.has_progress
                    ]
        run_trees = list(trees_by_world.values())
        if (error := errors.get(groups[0][0])) and not _has_trusted_run(run_trees, trusted_names):
            raise error
        for error in errors.values():
            print_note(f"A run in {path.name} cannot be loaded, and is preserved on save. {error}")
        unopened_groups = (
            [_clear_original_index(run) for run in group if run in errors] for group in groups
        )
        run_trees[0].unopened_runs = [*filter(None, unopened_groups)]
        return run_trees


def _has_trusted_run(run_trees: Sequence[RunTree], trusted_names: Sequence[str] | None) -> bool:
    initial_settings = [run.initial_settings for run_tree in run_trees for run in run_tree.runs]
    names = {
        getattr(settings, setting)
        for settings in initial_settings
        for setting in select_settings(Trait.IMPORTS_CODE)
    }
    return bool(names) if trusted_names is None else not names.isdisjoint(trusted_names)


def _clear_original_index(run: StoredRun) -> StoredRun:
    """Return `run` with `metadata.retraces` set to None, because filtering the run list invalidates
    that index.
    """
    return replace(run, metadata=run.metadata.model_copy(update={"retraces": None}))


def estimate_replay_seconds(path: Path) -> float:
    """Return the seconds needed to replay the runs in `path` at normal speed, without loading their
    environments.
    """
    with _open_archive(path) as (archive, document):
        seconds = 0.0
        for tree_index, runs in enumerate(document.timelines):
            for index, saved_run in enumerate(runs):
                update_count = len(_read_array(archive, f"{tree_index}/{index}/episodes.npy"))
                built_in_world = WORLDS.get(saved_run.settings["env"])
                updates_per_second = (
                    built_in_world.updates_per_second
                    if built_in_world
                    else GYMNASIUM_UPDATES_PER_SECOND
                )
                seconds += estimate_viewing_seconds(
                    update_count, saved_run.train_seconds, updates_per_second
                )
        return seconds


@contextmanager
def _open_archive(path: Path) -> Iterator[tuple[zipfile.ZipFile, Document]]:
    """Yield the zip archive at `path` and its `Document`. Convert any exception, including one from
    the `with` block, to `BadInputError`.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive, _read_document(archive, path.stat().st_size)
        return
    except BadInputError as error:
        reason = str(error)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        reason = f"{error.strerror}."
    except MemoryError:
        reason = "The file is larger than the available memory."
    except Exception:  # zipfile and numpy raise many exception types for a corrupt file
        reason = "The file is truncated, corrupt, or not a run saved by pgviz."
    raise BadInputError(f"Cannot open {path}. {reason}")


def _read_document(archive: zipfile.ZipFile, file_size: int) -> Document:
    unpacked_size = sum(member.file_size for member in archive.infolist())
    if unpacked_size > max(file_size, MAX_UNPACKED_BYTES):
        raise BadInputError(
            f"Uncompressed size is {unpacked_size:,} bytes; "
            f"the maximum for a compressed archive is {MAX_UNPACKED_BYTES // 10**6:,} MB."
        )
    members = {name.rpartition("/")[2] for name in archive.namelist()}
    if kind := next((kind for name, kind in FOREIGN_FORMATS.items() if name in members), ""):
        raise BadInputError(
            f"--open requires a .pgviz file, got {kind}. "
            "To analyze the training script, run `pgviz audit SCRIPT.py`."
        )
    document = json.loads(archive.read(DOCUMENT_NAME))
    if (version := document["version"]) not in range(1, FORMAT_VERSION + 1):
        raise BadInputError(
            f"Expected format version 1 to {FORMAT_VERSION}, got {version!r:.20}. "
            "The file requires a newer pgviz."
        )
    return Document.model_validate(document)


def _make_format_1_defaults(arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return a zero-filled `surplus` array for each run in `arrays`, because format 1 does not
    store `surplus`.
    """
    return {
        name.replace("total_scores", "surplus"): np.zeros(array.shape, np.float32)
        for name, array in arrays.items()
        if name.endswith("total_scores")
    }


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    buffer = BytesIO(archive.read(name))  # a full read verifies the checksum
    array = np.load(buffer, allow_pickle=False)
    is_valid = array >= 0 if name.endswith(INFINITY_ALLOWED_SUFFIXES) else np.isfinite(array)
    if name.endswith("metrics.npy"):
        is_valid = ~np.isinf(array)
    if array.dtype.kind not in "if" or not is_valid.all():
        raise ValueError(
            f"array {name} must contain integers or floats in the valid range, got dtype {array.dtype}"
        )
    return array


def _select_directory(arrays: Mapping[str, Array], directory: str) -> dict[str, Array]:
    entries = ((name.rpartition("/"), array) for name, array in arrays.items())
    return {name: array for (parent, _, name), array in entries if parent == directory}


def _read_runs(archive: zipfile.ZipFile, document: Document) -> list[list[StoredRun]]:
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    arrays = {name.removesuffix(".npy"): _read_array(archive, name) for name in names}
    if document.version == 1:
        arrays |= _make_format_1_defaults(arrays)
    layouts = [TensorLayout(tuple(layout.items())) for layout in document.layouts]
    groups = []
    for tree_index, saved_runs in enumerate(document.timelines):
        table = deserialize_states(_select_directory(arrays, str(tree_index)), layouts)
        group = []
        for run_index, saved_run in enumerate(saved_runs):
            run_arrays = _select_directory(arrays, f"{tree_index}/{run_index}")
            states = tuple(table[row] for row in saved_run.checkpoints)
            group.append(
                StoredRun(saved_run, deserialize_rows(run_arrays, saved_run.metrics), states)
            )
        groups.append(group)
    return groups


def _restore_runs(
    group: list[StoredRun],
    trusted_names: Sequence[str] | None,
    errors: dict[StoredRun, BadInputError],
) -> list[Run]:
    """Return the loadable runs in `group`, and record each other run's exception in `errors`."""
    runs: dict[StoredRun, Run] = {}
    for stored_run in group:
        try:
            runs[stored_run] = _restore_run(stored_run, trusted_names)
        except BadInputError as error:
            errors[stored_run] = error
    for stored_run, run in runs.items():
        index = stored_run.metadata.retraces
        run.original_run = None if index is None else runs.get(group[index])
    return list(runs.values())


def _restore_run(stored_run: StoredRun, trusted_names: Sequence[str] | None) -> Run:
    saved_run, rows, states = stored_run.metadata, stored_run.rows, stored_run.states
    values = changes.check_settings_trusted(
        fill_missing_saved_settings(saved_run.method_settings | saved_run.settings), trusted_names
    )
    saved_changes = changes.check_changes_trusted(
        [change.to_change() for change in saved_run.changes], trusted_names
    )
    # Each method's hyperparameters must be declared before their values are parsed.
    method_names = [change.value for change in saved_changes if change.setting == "method"]
    load_named_methods([values.get("method"), *method_names])
    values, saved_changes = drop_stale_settings(values, saved_changes)
    run = Run(make_settings(values), saved_changes)
    if not _is_valid_run(rows, states, run.world):
        raise ValueError(
            f"invalid dtype, shape or value in the arrays of a {run.world.name} run with {len(rows)} updates"
        )
    run.world = run.world.with_env_info(saved_run.facts.to_env_info() if saved_run.facts else None)
    run.history.goal = run.world.goal
    run.settings = run.get_settings_at(len(rows))
    run.extend_history(rows)
    run.checkpoints = Checkpoints(states, saved_run.spacing)
    run.state = next(reversed(states), None)
    run.train_seconds = saved_run.train_seconds
    run.collapsed[0] = saved_run.collapsed
    run.is_non_finite = saved_run.non_finite
    run.divergence_update, run.initial_changes = saved_run.differs_from, ()
    return run


def _is_valid_run(rows: UpdateMetrics, states: tuple[TrainState, ...], world: World) -> bool:
    is_one_parameter = world.is_one_parameter
    probs_shape = len(rows) * world.has_simplex, 1, ARM_COUNT
    update_count, checkpoint_updates = len(rows), [0, *(state.update_count for state in states)]
    return bool(
        _has_dtype_and_shape(np.float64, (update_count, 1), rows.total_scores)
        and _has_dtype_and_shape(np.float32, (update_count, 1), rows.surplus)
        and _has_dtype_and_shape(np.float64, (update_count if is_one_parameter else 0, 1), rows.p)
        and _has_dtype_and_shape(np.float64, (update_count,), *rows.metrics.values())
        and _has_dtype_and_shape(np.int64, (update_count,), rows.episode_counts, rows.step_counts)
        and _has_dtype_and_shape(np.float64, probs_shape, rows.probs)
        and np.all((rows.p >= 0) & (rows.p <= 1))
        and np.all(rows.probs >= 0)
        and np.allclose(rows.probs.sum(axis=-1), 1)
        and np.all((rows.episode_counts > 0) & (rows.step_counts >= 0))
        and checkpoint_updates == sorted(checkpoint_updates)
        and checkpoint_updates[-1] == update_count <= MAX_UPDATES
        and all(_is_valid_state(state, is_one_parameter) for state in states)
    )


def _is_valid_state(state: TrainState, is_one_parameter: bool) -> bool:
    """Return whether the dtypes, shapes and counters of `state` are consistent. The trainer
    validates `state` against the environment.
    """
    policy, critic, layout = state.policy, state.critic, state.policy_layout
    dtype, size = (np.float64, 1) if is_one_parameter else (np.float32, policy.theta.size)
    return (
        _has_dtype_and_shape(dtype, (size,), *policy.arrays)
        and _has_dtype_and_shape(np.float32, (critic.network.theta.size,), *critic.network.arrays)
        and _has_dtype_and_shape(
            np.float64, (1,), critic.centre, critic.scale, state.running_baseline
        )
        and min(state.step_count, policy.adam_steps, critic.network.adam_steps) >= 0
        and (not layout or sum(math.prod(shape) for _, shape in layout.tensors) == size)
        and min(size, critic.network.theta.size) > 0
    )


def _has_dtype_and_shape(dtype: type, shape: tuple[int, ...], *arrays: Array) -> bool:
    return all((array.dtype, array.shape) == (np.dtype(dtype), shape) for array in arrays)
