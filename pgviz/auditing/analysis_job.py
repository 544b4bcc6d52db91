"""The job that computes a watched script's verdict and playback. It can take seconds, so a worker runs it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.episodes import build_update
from pgviz.auditing.trace_log import Evidence
from pgviz.auditing.traces import UpdateTrace
from pgviz.auditing.verdict import Verdict
from pgviz.records import Update


@dataclass(frozen=True)
class AnalysisJob:
    """The arguments of `run_analysis_job`."""

    verdict: Verdict | None
    """The verdict to reuse, or None to compute a new one."""
    evidence: Evidence
    playback_traces: Sequence[UpdateTrace]
    """The traces of consecutive updates to convert for playback."""


def run_analysis_job(job: AnalysisJob) -> tuple[Verdict, Update | None]:
    verdict = job.verdict or compute_verdict(job.evidence)
    return verdict, build_update(job.playback_traces, verdict.fit) if job.playback_traces else None
