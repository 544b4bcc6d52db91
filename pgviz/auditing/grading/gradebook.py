"""Store grades, and write them as a CSV table, a JSON report and feedback files."""

import json
import os
import pickle
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pgviz.auditing.diagnosis import compute_verdict
from pgviz.auditing.grading.rubric import RESERVED_COLUMNS, Mark, Requirement, Scorecard
from pgviz.auditing.grading.submissions import Submission
from pgviz.auditing.report import build_report, format_summary
from pgviz.auditing.trace_log import TraceLog
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import (
    escape_unprintable,
    format_csv_cell,
    open_atomically,
    open_csv_writer,
    write_atomically,
)

FEEDBACK_HEADER = "pgviz feedback for "
MAX_FILE_NAME_BYTES = 200


@dataclass(frozen=True)
class Grade:
    """The result of one submission."""

    submission: Submission
    exit_status: int
    marks: list[Mark]
    summary: str
    report: dict[str, Any]
    output_tail: str
    """The end of the script's output if the script failed, otherwise empty."""

    @classmethod
    def from_audit(
        cls, submission: Submission, trace_log: TraceLog, scorecard: Scorecard, output_tail: str
    ) -> Self:
        verdict, traces = compute_verdict(trace_log.copy_evidence()), trace_log.initial_traces
        return cls(
            submission,
            verdict.status,
            scorecard.compute_marks(verdict, traces[0].env_description.name if traces else ""),
            format_summary(verdict, trace_log),
            build_report(verdict, trace_log),
            output_tail if verdict.has_failed else "",
        )

    @property
    def points(self) -> float:
        return round(sum(mark.points for mark in self.marks), 6)


class Gradebook:
    """The finished grades, in the order of `submissions`. They stay on disk, so memory use is constant."""

    def __init__(
        self, submissions: Sequence[Submission], requirements: Sequence[Requirement]
    ) -> None:
        self._submissions, self._requirements = submissions, requirements
        self._max_points = round(sum(requirement.points for requirement in requirements), 6)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (see `close`)
        self._offsets: dict[Submission, int] = {}

    def __len__(self) -> int:
        return len(self._offsets)

    def __iter__(self) -> Iterator[Grade]:
        for submission in filter(self._offsets.__contains__, self._submissions):
            self._file.seek(self._offsets[submission])
            yield pickle.load(self._file)

    def add_grade(self, grade: Grade) -> None:
        self._offsets[grade.submission] = self._file.seek(0, os.SEEK_END)
        pickle.dump(grade, self._file)

    def close(self) -> None:
        self._file.close()

    def format_grade(self, grade: Grade, is_detailed: bool) -> str:
        """Return the status and points, and if `is_detailed`, each requirement and the findings."""
        total = f", {grade.points:g} of {self._max_points:g} points" if grade.marks else ""
        lines = [f"{grade.submission.label}: {grade.report['status']}{total}"]
        if is_detailed:
            lines += [
                f"  {mark.points:g}/{requirement.points:g} {requirement.title}: {mark.reason}"
                for requirement, mark in zip(self._requirements, grade.marks, strict=True)
            ]
            lines += [grade.summary, ""]
        return escape_unprintable("\n".join(lines))

    def write_csv(self, path: Path) -> None:
        titles = [requirement.title for requirement in self._requirements]
        # Without a byte order mark, Excel decodes the file in the locale's encoding.
        with open_csv_writer(path, "utf-8-sig") as writer:
            writer.writerow(map(format_csv_cell, [*RESERVED_COLUMNS, *titles]))
            for grade in self:
                report = grade.report
                row = [
                    grade.submission.student,
                    grade.submission.label,
                    report["status"],
                    *((grade.points, self._max_points) if titles else (None, None)),
                    " ".join(finding["code"] for finding in report["findings"]),
                    report["problem"],
                    report["description"],
                    report["steps"],
                    *(mark.points for mark in grade.marks),
                ]
                writer.writerow(map(format_csv_cell, row))

    def write_report(self, path: Path) -> None:
        with open_atomically(path) as file:
            file.write(b'{"submissions": [')
            for index, grade in enumerate(self):
                entry = json.dumps(self._build_entry(grade), allow_nan=False)
                file.write(f"{',' if index else ''}\n{entry}".encode())
            file.write(b"\n]}\n")

    def write_feedback(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        paths = assign_feedback_paths(self._submissions, directory)
        for grade in self:
            text = FEEDBACK_HEADER + self.format_grade(grade, is_detailed=True)
            if grade.output_tail:
                text += f"\nThe end of the output:\n{escape_unprintable(grade.output_tail)}\n"
            write_atomically(paths[grade.submission], text.encode())

    def _build_entry(self, grade: Grade) -> dict[str, Any]:
        report = {"path": grade.submission.label, "student": grade.submission.student}
        requirements = [
            {
                "name": requirement.title,
                "met": mark.is_met,
                "points": mark.points,
                "reason": mark.reason,
            }
            for requirement, mark in zip(self._requirements, grade.marks, strict=True)
        ]
        points = {"points": grade.points, "max_points": self._max_points}
        rubric_report = points | {"requirements": requirements} if requirements else {}
        return report | grade.report | rubric_report


def assign_feedback_paths(
    submissions: Sequence[Submission], directory: Path
) -> dict[Submission, Path]:
    """Return a distinct file in `directory` for each submission.

    Raise `BadInputError` if one exists and is not earlier feedback, since it may be an input.
    """
    paths, used_names = {}, set()
    for submission in submissions:
        student = submission.student
        script_name = submission.path.name if student.endswith("/") else ""
        stem = re.sub(r"[^\w.-]+", "_", student + script_name * (not submission.problem))
        stem = stem.encode()[-MAX_FILE_NAME_BYTES:].decode(errors="ignore").strip("._-")
        name, number = f"{stem}.txt", 1
        while name.casefold() in used_names:
            name = f"{stem}-{(number := number + 1)}.txt"
        used_names.add(name.casefold())
        paths[submission] = path = directory / name
        if path.exists() and not _is_feedback_file(path):
            raise BadInputError(
                f"--feedback would overwrite {path}, which pgviz did not write. "
                "Choose another directory."
            )
    return paths


def _is_feedback_file(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(FEEDBACK_HEADER.encode())
