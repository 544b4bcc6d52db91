"""Format an audit as a JSON report, and as text for a terminal or a notebook."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from pgviz.analysis.report import get_step_columns
from pgviz.auditing.description import describe_checks, get_recovered_settings
from pgviz.auditing.episodes import build_episodes
from pgviz.auditing.scratch import FileChanges
from pgviz.auditing.trace_log import TraceLog
from pgviz.auditing.verdict import Verdict
from pgviz.plugins.user_errors import format_location
from pgviz.ui.number_format import format_count

MAX_LISTED_PATHS = 5


def build_report(verdict: Verdict, trace_log: TraceLog) -> dict[str, Any]:
    prefix = "" if verdict.fit else "closest: "
    return {
        "status": "failed"
        if verdict.has_failed
        else ("ok", "fault", "unexplained")[verdict.status],
        "problem": verdict.problem or None,
        "description": prefix + verdict.description if verdict.description else None,
        "formula": verdict.formula or None,
        "misfit": verdict.misfit or None,
        "recovered": get_recovered_settings(verdict.fit) if verdict.fit else None,
        "checks": list(verdict.experiments.checks),
        "skipped_checks": list(verdict.skipped_checks),
        "health": asdict(verdict.health) if verdict.health else None,
        "findings": [
            {
                "code": finding.code,
                "severity": finding.severity,
                "file": finding.location.file if finding.location else None,
                "line": finding.location.line if finding.location else None,
                "message": finding.message,
            }
            for finding in verdict.findings
        ],
        "updates": trace_log.update_count,
        "episodes": trace_log.episode_count,
        "steps": trace_log.step_count,
        "episode": _build_episode_report(verdict, trace_log),
    }


def _build_episode_report(verdict: Verdict, trace_log: TraceLog) -> dict[str, Any] | None:
    """Return the longest episode of the last update that scored any step."""
    traces = reversed([*trace_log.initial_traces, *trace_log.later_traces])
    if not (trace := next((trace for trace in traces if trace.has_scored_steps), None)):
        return None
    episode = max(build_episodes(trace, verdict.fit), key=len)
    return {"update": trace.number, "terminated": episode.terminated} | {
        name: np.nan_to_num(column).tolist() for name, column in get_step_columns(episode).items()
    }


def format_summary(verdict: Verdict, trace_log: TraceLog) -> str:
    lines = []
    if verdict.description:
        label = "The update" if verdict.fit else "The closest formula"
        lines += [f"{label}: {verdict.description}.", f"  {verdict.formula}"]
        lines += [f"  {verdict.misfit}"] * bool(verdict.misfit)
    for finding in verdict.findings:
        location_suffix = format_location(finding.location)
        label = {"fault": "FAULT", "warning": "WARNING", "note": "Note"}[finding.severity]
        lines.append(f"{label} {finding.code}{location_suffix}: {finding.evidence}")
        lines += [f"  {finding.fix}"] * bool(finding.fix)
    if verdict.health:
        updates = format_count(trace_log.update_count, "update")
        lines.append(f"Over {updates}: {verdict.health.describe_measurements()}.")
    if verdict.skipped_checks and not verdict.has_failed:
        lines.append(
            f"Checks left out: {', '.join(verdict.skipped_checks)}, because {verdict.experiments.problem}."
        )
    if verdict.has_failed or not trace_log.initial_traces:
        lines.append(verdict.problem)
    elif verdict.problem and not verdict.faults:
        lines.append(f"The update is unexplained. {verdict.problem}")
    elif not verdict.faults:
        lines.append(_describe_pass(verdict, trace_log))
    return "\n".join(filter(None, lines))


def _describe_pass(verdict: Verdict, trace_log: TraceLog) -> str:
    trace_count = len(trace_log.initial_traces) + len(trace_log.later_traces)
    sentences = [f"No fault in the {format_count(trace_count, 'update')} traced."]
    if checks := verdict.experiments.checks:
        sentences.append(describe_checks(checks))
    if verdict.fit:
        error = max(verdict.fit.max_error, 1e-16)
        sentences.append(f"The formula matches the weights with a relative error of {error:.0e}.")
    return " ".join(sentences)


def describe_file_changes(changes: FileChanges) -> str:
    written, deleted = _format_paths(changes.written), _format_paths(changes.deleted)
    if changes.output_directory:
        deletion_note = f" The script would have deleted {deleted}." if deleted else ""
        return f"The script's files are in {changes.output_directory}: {written}.{deletion_note}"
    actions = [written and f"written {written}", deleted and f"deleted {deleted}"]
    return (
        f"Your files are unchanged. The script would have {', and '.join(filter(None, actions))}."
    )


def _format_paths(paths: Sequence[str]) -> str:
    omitted_count = len(paths) - MAX_LISTED_PATHS
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(paths[:MAX_LISTED_PATHS]) + suffix
