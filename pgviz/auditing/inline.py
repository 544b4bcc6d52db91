"""The context manager behind `with pgviz.audit() as result:`, for notebooks and tests."""

from typing import Any

from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.report import build_report, format_summary
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.tracer.script_tracer import ScriptTracer
from pgviz.auditing.traces import ExperimentResults, Termination, UpdateStats, UpdateTrace
from pgviz.auditing.verdict import Verdict


class Audit:
    """An audit of the training code in a `with` block. `repr` gives the summary after the block ends.

    The audited code is never stopped or altered.
    """

    def __init__(self) -> None:
        self._trace_log, self._verdict = TraceLog(), Verdict(problem="The audit has not ended.")
        self.report: dict[str, Any] = build_report(self._verdict, self._trace_log)
        """The report that `pgviz audit --report` would write."""

    def __enter__(self) -> Audit:
        self._trace_log = TraceLog()
        self._trace_log.experiments = ExperimentResults(
            problem="a `with` block cannot be rerun. `pgviz audit` runs them on a script or notebook"
        )
        self._tracer = ScriptTracer(self).__enter__()
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        trace_log = self._trace_log
        try:
            trace_log.termination = self._tracer.finish_tracing(error)
        finally:
            self._tracer.__exit__()
        self._verdict = compute_verdict(trace_log.copy_evidence())
        self.report = build_report(self._verdict, trace_log)

    @property
    def status(self) -> int:
        """The exit status: 0 if the update is explained and has no fault, 1 for a fault, otherwise 2."""
        return self._verdict.status

    @property
    def findings(self) -> list[dict[str, Any]]:
        return self.report["findings"]

    @property
    def faults(self) -> list[str]:
        """The fault codes, with the likeliest root cause first."""
        return [fault.code for fault in self._verdict.faults]

    @property
    def recovered(self) -> dict[str, Any] | None:
        return self.report["recovered"]

    def __repr__(self) -> str:
        return format_summary(self._verdict, self._trace_log)

    # The `TraceListener` protocol.

    def should_trace_next_update(self) -> bool:
        return self._trace_log.should_trace_next_update

    def on_update(self, stats: UpdateStats, trace: UpdateTrace | None) -> None:
        self._trace_log.add_update(stats, trace)

    def on_trace_abandoned(self, termination: Termination) -> None:
        """Ignore `termination`: the `with` block continues, and may still make an update."""
