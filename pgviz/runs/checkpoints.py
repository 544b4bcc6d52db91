"""Sparse checkpoints of a run's training state, from which intermediate updates are recomputed."""

from bisect import bisect_right
from dataclasses import dataclass, replace

from pgviz.records import TrainState

MIN_CHECKPOINTS, MAX_CHECKPOINTS = 4, 4096
MAX_BYTES = 12_000_000
HARD_LIMIT_BYTES = 200_000_000
"""The memory limit that overrides `MIN_CHECKPOINTS` for a very large network."""
STATE_OVERHEAD_BYTES = 2200
"""The Python object overhead of one `TrainState`, in bytes. It exceeds the array size of a
one-parameter policy.
"""


@dataclass(frozen=True)
class Checkpoints:
    """Training states at equal intervals of training time, so that seek latency is independent of
    the environment.
    """

    states: tuple[TrainState, ...] = ()
    spacing_seconds: float = 0.05
    """The training time between checkpoints, doubled by each pass of `prune`."""
    seconds_since_last: float = 0.0

    def add_state_if_due(self, state: TrainState, seconds: float) -> Checkpoints:
        """Return a copy that includes `state` if a checkpoint is due. `seconds` is the training
        time since the previous call.
        """
        if self.seconds_since_last + seconds < self.spacing_seconds:
            return replace(self, seconds_since_last=self.seconds_since_last + seconds)
        return Checkpoints((*self.states, state), self.spacing_seconds).prune(MAX_BYTES)

    def prune(self, max_bytes: int, min_spacing: float = 0) -> Checkpoints:
        """Return a copy with every other state dropped, repeatedly, to fit `max_bytes` and `min_spacing`.

        The last two states are retained, so that the run's final update can be recomputed.
        """
        states, spacing = self.states, self.spacing_seconds
        while len(states) > MIN_CHECKPOINTS and (
            len(states) > min(MAX_CHECKPOINTS, max_bytes // estimate_state_bytes(states[0]))
            or spacing < min_spacing
        ):
            states, spacing = states[1:-2:2] + states[-2:], 2 * spacing
        if states:
            max_count = HARD_LIMIT_BYTES // estimate_state_bytes(states[0])
            states = states[max(len(states) - max_count, 0) :]
        return Checkpoints(states, spacing, self.seconds_since_last)

    def truncate(self, update_count: int) -> Checkpoints:
        """Return a copy with only the states from the first `update_count` updates."""
        state_count = bisect_right(self.states, update_count, key=lambda state: state.update_count)
        return Checkpoints(self.states[:state_count], self.spacing_seconds)


def estimate_state_bytes(state: TrainState) -> int:
    return STATE_OVERHEAD_BYTES + sum(array.nbytes for array in state.arrays)
