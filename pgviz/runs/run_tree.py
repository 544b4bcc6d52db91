"""The active run of one environment, and the inactive branches left by rewinding or restarting."""

from collections.abc import Iterable

from pgviz.runs.checkpoints import Checkpoints
from pgviz.runs.file_format import StoredRun
from pgviz.runs.run import Run

MAX_INACTIVE_BYTES = 1_000_000_000
"""The memory budget shared by a tree's inactive branches."""
MIN_BRANCH_BYTES = 5_000_000
"""The minimum size that a branch counts towards `MAX_INACTIVE_BYTES`. Bounds the branch count, and
so the frame time.
"""
OLD_CHECKPOINT_BYTES, OLD_CHECKPOINT_SPACING = 6_000_000, 0.2
"""The shared checkpoint budget of older branches, and their minimum checkpoint spacing in seconds."""


class RunTree:
    def __init__(self, run: Run, inactive_branches: Iterable[Run] = ()) -> None:
        self.run = run
        self.inactive_branches = list(inactive_branches)
        """The inactive branches, with the most recently active last."""
        self.unopened_runs: list[list[StoredRun]] = []
        """Loaded runs whose code is untrusted or missing, retained to be saved unmodified."""
        self.eviction_messages: list[str] = []
        """The pending notifications about evicted branches."""

    @property
    def full_run(self) -> Run:
        """The run that the active run is recomputing, if any, and otherwise the active run."""
        return self.run.original_run or self.run

    @property
    def runs(self) -> list[Run]:
        return [self.run, *self.inactive_branches]

    @property
    def has_progress(self) -> bool:
        return any(run.has_progress for run in self.runs) or bool(self.unopened_runs)

    def clone(self) -> RunTree:
        """Return a tree of the same runs, whose active run and branches can be replaced independently."""
        tree_copy = RunTree(self.run, self.inactive_branches)
        tree_copy.unopened_runs = self.unopened_runs
        return tree_copy

    def set_active_run(self, run: Run) -> None:
        """Make `run` the active run, and store the previous active run as an inactive branch."""
        previous_run, self.run = self.run, run
        self.store_branches(previous_run)

    def store_branches(self, *runs: Run) -> None:
        """Store `runs` as inactive branches, skipping any that is a prefix of another run."""
        self.remove_prefix_branches()
        for run in runs:
            if self._is_distinct(run):
                self._remove_prefixes(run)
                self.inactive_branches.append(run)
        self._prune_old_checkpoints()
        self._evict_excess_branches()

    def cycle_branch(self) -> bool:
        """Activate the most recent inactive branch, or return False if none exists. Repeated calls
        cycle through `inactive_branches`.
        """
        if not self.inactive_branches:
            return False
        previous_run, self.run = self.run, self.inactive_branches.pop()
        if self._is_distinct(previous_run):
            self.inactive_branches.insert(0, previous_run)
        self.store_branches()
        return True

    def remove_prefix_branches(self) -> None:
        """Remove each inactive branch that is a prefix of the active run."""
        self._remove_prefixes(self.run)

    def _is_distinct(self, run: Run) -> bool:
        """Return whether `run` has progress that no run in this tree contains."""
        return run.has_progress and not any(_is_prefix(run, other) for other in self.runs)

    def _remove_prefixes(self, run: Run) -> None:
        self.inactive_branches = [
            branch for branch in self.inactive_branches if not _is_prefix(branch, run)
        ]

    def _prune_old_checkpoints(self) -> None:
        """Prune the checkpoints of older branches to `OLD_CHECKPOINT_BYTES`, retaining each
        branch's `history`.
        """
        old_branches = [
            branch for branch in self.inactive_branches[:-1] if branch is not self.run.original_run
        ]
        total_seconds = sum(branch.cost_seconds for branch in old_branches) or 1
        for branch in old_branches:
            byte_budget = int(OLD_CHECKPOINT_BYTES * branch.cost_seconds / total_seconds)
            branch.checkpoints = branch.checkpoints.prune(byte_budget, OLD_CHECKPOINT_SPACING)
            if branch.world.is_built_in:  # other environments may be nondeterministic
                branch.latest_update = None

    def _evict_excess_branches(self) -> None:
        """Reduce memory usage to `MAX_INACTIVE_BYTES`. Drop checkpoints first, then branches, in
        ascending order of `cost_seconds`.
        """
        candidates = (
            branch for branch in self.inactive_branches if branch is not self.run.original_run
        )
        cheapest_first = sorted(candidates, key=lambda branch: branch.cost_seconds)
        excess_bytes = sum(map(_get_accounted_bytes, cheapest_first)) - MAX_INACTIVE_BYTES
        for branch in cheapest_first:
            if (
                excess_bytes > 0
                and (previous_bytes := _get_accounted_bytes(branch)) > MIN_BRANCH_BYTES
            ):
                branch.checkpoints = Checkpoints(spacing_seconds=branch.checkpoints.spacing_seconds)
                excess_bytes -= previous_bytes - _get_accounted_bytes(branch)
        for branch in cheapest_first[:-1]:
            if excess_bytes > 0:
                excess_bytes -= _get_accounted_bytes(branch)
                self.inactive_branches.remove(branch)
                self.eviction_messages.append(
                    f"Inactive runs of {branch.world.title} exceed the memory limit. The run with "
                    f"the least training time was deleted: seed {branch.initial_settings.seed}, "
                    f"up to update {max(branch.update_count - 1, 0):,}."
                )


def _get_accounted_bytes(branch: Run) -> int:
    return max(branch.nbytes, MIN_BRANCH_BYTES)


def _get_policy_size(run: Run) -> int:
    return run.state.policy.theta.size if run.state else 0


def _is_prefix(run: Run, other: Run) -> bool:
    """Return whether `run` is a prefix of `other`, in its settings, changes and results."""
    length = run.update_count
    if not length and run.settings == other.initial_settings:  # a restart retains the run's input
        return True
    return (
        length <= other.update_count
        and (run.initial_settings, run.divergence_update)
        == (other.initial_settings, other.divergence_update)
        # The policy's source file may have been edited.
        and _get_policy_size(run) in (0, _get_policy_size(other))
        and run.get_changes_before(length) == other.get_changes_before(length)
        # `length + 1` includes the changes pending for the next update.
        and {*run.get_changes_before(length + 1)} <= {*other.changes}
        # Compare the last row first for an early exit: `_is_prefix` is called every frame.
        and all(
            run.history.get_rows(start).is_close_to(other.history.get_rows(start, length))
            for start in (max(length - 1, 0), 0)
        )
    )
