"""The state that the experiments on one script share."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np

from pgviz.auditing.experiments.responses import ControlRun, Response
from pgviz.auditing.findings import FIXES, Finding
from pgviz.auditing.traces import TraceEvents, UpdateTrace, get_loss_location
from pgviz.records import Array

REWARD_SHIFT = 0.5
PROBE_OFFSETS = (4, 2, 3)
"""The step indices within episodes at which rewards and values are shifted, in turn."""
type Probe = tuple[Array, int]
"""The rows of an episode, and the index of the step at which an input is shifted."""


class AuditState:
    """The control run of one script, and what the experiments have found so far."""

    def __init__(
        self, control: ControlRun, events: TraceEvents, rerun: Callable[..., list[UpdateTrace]]
    ) -> None:
        """`rerun` takes the fields of an `Intervention` as keywords, and returns the traces."""
        self.control, self.events, self.rerun = control, events, rerun
        self.findings: list[Finding] = []
        self.properties: dict[str, Any] = {}
        self.checks: list[str] = []
        self.is_online = np.bincount(control.update).max() == 1
        """Whether the script updates after every step."""
        self.sign = 1
        """−1 if the script's loss has the wrong sign, which reverses every response."""
        self.decay: float | None = None
        """The response of a step to the next step's reward, relative to its own: γλ, or NaN."""

    def report_fault(self, code: str, evidence: str, fix: str = "") -> None:
        location = get_loss_location(self.events)
        self.findings.append(Finding(code, location, evidence, fix or FIXES[code]))

    def choose_probes(self) -> list[Probe]:
        """Return a probe in every second episode. The other episodes serve as a reference."""
        control, probes = self.control, []
        for rows, offset in zip(control.episode_rows[::2], cycle(PROBE_OFFSETS)):
            # Leave later steps of the same update, which reveal any normalization.
            first_update_length = np.count_nonzero(control.update[rows] == control.update[rows[0]])
            max_offset = first_update_length - 3 if first_update_length > 3 else offset
            offset = int(min(offset, len(rows) // 3, max_offset))
            if control.is_readable[rows[: offset + 2]].all():
                probes.append((rows[control.is_readable[rows]], offset))
        return probes

    def format_step(self, row: int) -> str:
        return f"step {self.control.t[row] + 1:,}"

    def shift_rewards(self, rows: list[int], may_respond: Array) -> Response:
        """Rerun with the rewards at `rows` shifted, and return the response per unit of reward."""
        control = self.control
        # A shift towards 0 survives clipping to [−1, 1].
        shift = -REWARD_SHIFT if control.rewards.mean() > 0 else REWARD_SHIFT
        traces = self.rerun(reward_steps=set(control.numbers[rows].tolist()), reward_shift=shift)
        return control.measure_response(traces, shift, may_respond)
