"""The traces and counters of one run of a script."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from pgviz.auditing.traces import ExperimentResults, Termination, UpdateStats, UpdateTrace

MIN_UPDATES, MIN_STEPS = 6, 300
LARGE_STEP_COUNT = 3_000
"""The step count at which `has_enough_data` requires two updates instead of `MIN_UPDATES`."""
MAX_STEPS, MAX_UPDATES = 12_000, 400
"""The step and update counts at which `has_enough_data` is true even without rewards."""
MAX_LATER_TRACES = 16
TREND_EPISODE_COUNT = 100
"""The maximum number of episodes in each end of the score's trend."""


@dataclass(frozen=True)
class Evidence:
    """Everything that a verdict is computed from."""

    initial_traces: Sequence[UpdateTrace] = ()
    """The traces of the first consecutive updates."""
    later_traces: Sequence[UpdateTrace] = ()
    scores: Sequence[float] = ()
    termination: Termination | None = None
    experiments: ExperimentResults = field(default_factory=ExperimentResults)


class TraceLog:
    """The traces that are kept for the verdict, and totals over all updates."""

    def __init__(self) -> None:
        self.initial_traces: list[UpdateTrace] = []
        """Traces of the first consecutive updates, collected until `has_enough_data`."""
        self.later_traces: deque[UpdateTrace] = deque(maxlen=MAX_LATER_TRACES)
        self.has_enough_data = False
        self.update_count = self.step_count = self.episode_count = 0
        self.termination: Termination | None = None
        self.experiments = ExperimentResults()
        """The experiments' results, unless `termination` carries them."""
        self._first_scores: list[float] = []
        self._last_scores: deque[float] = deque(maxlen=2 * TREND_EPISODE_COUNT)
        self._next_trace_update = 0

    def add_update(self, stats: UpdateStats, trace: UpdateTrace | None) -> None:
        self.update_count += 1
        self.step_count += stats.step_count
        self.episode_count += len(stats.scores)
        first_count = TREND_EPISODE_COUNT - len(self._first_scores)
        self._first_scores += stats.scores[:first_count]
        self._last_scores += stats.scores[first_count:]
        if trace is None:
            return
        self._next_trace_update = 4 * self.update_count
        if self.has_enough_data:
            self.later_traces.append(trace)
        else:
            self.initial_traces.append(trace)
            self.has_enough_data = _has_enough_data(self.initial_traces)

    @property
    def has_script_finished(self) -> bool:
        """Whether the script ran to its end without an error."""
        return bool(self.termination and self.termination.kind == "finished")

    @property
    def should_trace_next_update(self) -> bool:
        """Whether to trace the next update. The interval grows geometrically to limit the overhead."""
        return not self.has_enough_data or self.update_count + 1 >= self._next_trace_update

    def copy_evidence(self) -> Evidence:
        return Evidence(
            list(self.initial_traces),
            list(self.later_traces),
            [*self._first_scores, *self._last_scores],
            self.termination,
            (self.termination and self.termination.experiments) or self.experiments,
        )


def _has_enough_data(traces: Sequence[UpdateTrace]) -> bool:
    """Return whether `traces` contain enough rewards and finished episodes to distinguish the faults."""
    step_count = sum(len(trace.rollout) for trace in traces)
    if len(traces) >= MAX_UPDATES or (step_count >= MAX_STEPS and len(traces) > 1):
        return True
    if len(traces) >= MIN_UPDATES and not any(trace.has_scored_steps for trace in traces):
        return True
    rewarded_rollouts = [trace.rollout for trace in traces if trace.rollout.rewards.any()]
    episode_count = sum(int(rollout.is_done.sum()) for rollout in rewarded_rollouts)
    step_count = sum(map(len, rewarded_rollouts))
    required_update_count = 2 if step_count >= LARGE_STEP_COUNT else MIN_UPDATES
    return (
        len(rewarded_rollouts) >= required_update_count
        and step_count >= MIN_STEPS
        and episode_count >= 2
    )
