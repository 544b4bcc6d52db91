"""Write runs to a `.pgviz` file."""

import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from pgviz.records import Array, TrainState
from pgviz.runs.changes import serialize_changes
from pgviz.runs.file_format import (
    DOCUMENT_NAME,
    FORMAT_VERSION,
    Document,
    SavedEnvInfo,
    SavedRun,
    StoredRun,
    serialize_rows,
    serialize_states,
)
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Settings
from pgviz.utils.files import open_atomically

type Snapshot = Sequence[Sequence[Run | StoredRun]]
"""The run trees, each an active run followed by its inactive branches."""


def create_snapshot(run_trees: Sequence[RunTree]) -> Snapshot:
    """Return a copy of `run_trees` that further training does not modify. Arrays are shared, so a
    call fits within one frame.
    """
    tree_copies = []
    for run_tree in run_trees:
        run_copies = {run: run.clone() for run in run_tree.runs}
        for run_copy in run_copies.values():
            run_copy.original_run = (
                run_copies.get(run_copy.original_run) if run_copy.original_run else None
            )
        tree_copies.append(list(run_copies.values()))
    return [*tree_copies, *(runs for run_tree in run_trees for runs in run_tree.unopened_runs)]


def save_snapshot(run_trees: Snapshot, path: Path) -> None:
    groups = [
        [_store_run(run, group) if isinstance(run, Run) else run for run in group]
        for runs in run_trees
        for group in _group_by_network_size(runs)
    ]
    # Branches share their early checkpoints, so each state is stored once.
    tables = [[*dict.fromkeys(state for run in runs for state in run.states)] for runs in groups]
    layouts = [
        *dict.fromkeys(
            state.policy_layout for table in tables for state in table if state.policy_layout
        )
    ]
    document = Document(
        version=FORMAT_VERSION,
        timelines=[*map(_set_checkpoint_indices, groups, tables, strict=True)],
        layouts=[dict(layout.tensors) for layout in layouts],
    )
    with open_atomically(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(DOCUMENT_NAME, json.dumps(document.model_dump()))
        for tree_index, (runs, table) in enumerate(zip(groups, tables, strict=True)):
            _write_arrays(archive, f"{tree_index}", serialize_states(table, layouts))
            for index, run in enumerate(runs):
                _write_arrays(archive, f"{tree_index}/{index}", serialize_rows(run.rows))


def _group_by_network_size(runs: Sequence[Run | StoredRun]) -> list[list[Run | StoredRun]]:
    """Group `runs` by the sizes of their state arrays, because the runs in a group share one state table."""
    states = {run: _get_states(run) for run in runs}
    sizes = {
        run: tuple(array.size for array in run_states[-1].arrays)
        for run, run_states in states.items()
        if run_states
    }
    default_sizes = next(iter(sizes.values()), ())
    groups: dict[tuple[int, ...], list[Run | StoredRun]] = {}
    for run in runs:
        groups.setdefault(sizes.get(run, default_sizes), []).append(run)
    return list(groups.values())


def _write_arrays(archive: zipfile.ZipFile, directory: str, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        with archive.open(f"{directory}/{name}.npy", "w", force_zip64=True) as member:
            np.save(member, array, allow_pickle=False)


def _get_states(run: Run | StoredRun) -> tuple[TrainState, ...]:
    if isinstance(run, StoredRun):
        return run.states
    earlier_states = (state for state in run.checkpoints.states if state is not run.state)
    return (*earlier_states, run.state) if run.state else tuple(earlier_states)


def _set_checkpoint_indices(
    runs: Sequence[StoredRun], table: Sequence[TrainState]
) -> list[SavedRun]:
    indices = {state: index for index, state in enumerate(table)}
    return [
        run.metadata.model_copy(update={"checkpoints": [indices[state] for state in run.states]})
        for run in runs
    ]


def _store_run(run: Run, group: Sequence[Run | StoredRun]) -> StoredRun:
    world, rows = run.world, run.history.get_rows()
    has_env_info = world.actions and not world.is_built_in
    metadata = SavedRun(
        settings=run.initial_settings.model_dump(include=set(Settings.model_fields)),
        method_settings=run.initial_settings.model_extra or {},
        changes=serialize_changes(run.initial_settings, run.changes),
        facts=SavedEnvInfo.from_env_info(world.env_info) if has_env_info else None,
        metrics=list(rows.metrics),
        checkpoints=[],
        spacing=run.checkpoints.spacing_seconds,
        train_seconds=run.train_seconds,
        collapsed=bool(run.collapsed[0]),
        non_finite=run.is_non_finite,
        retraces=group.index(run.original_run) if run.original_run in group else None,
        differs_from=run.divergence_update,
    )
    return StoredRun(metadata, rows, _get_states(run))
