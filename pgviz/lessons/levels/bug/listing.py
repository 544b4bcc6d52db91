"""A program's lines, each with a comment and candidate replacements, and their text format.

loss = -(weights * log_probs).sum()  # the comment shown beside the line
| loss = (weights * log_probs).sum()
| loss = -log_probs.sum()
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from pgviz.utils.errors import BadInputError

MAX_LINE_COUNT, MAX_LINE_LENGTH, MAX_COMMENT_LENGTH, MAX_CANDIDATE_COUNT = 16, 66, 36, 4
CANDIDATE_PREFIX = "|"


class Edit(NamedTuple):
    """The replacement of a line by one of its candidates."""

    line_index: int
    candidate_index: int


@dataclass(frozen=True)
class Line:
    indent: int
    code: str
    comment: str
    candidates: tuple[str, ...] = ()


@dataclass(frozen=True)
class Listing:
    lines: tuple[Line, ...]

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `text` without executing it. Raise `BadInputError` if any edit is not valid Python."""
        lines: list[Line] = []
        for row in filter(str.strip, textwrap.dedent(text.expandtabs(4)).splitlines()):
            code, *comment = re.split(r"(?:^|\s+)#\s*", row.strip(), maxsplit=1)
            if lines and code.startswith(CANDIDATE_PREFIX):
                candidates = *lines[-1].candidates, code.removeprefix(CANDIDATE_PREFIX).strip()
                lines[-1] = replace(lines[-1], candidates=candidates)
            else:
                lines.append(Line(len(row) - len(row.lstrip()), code, "".join(comment)))
        listing = cls(tuple(lines))
        listing._validate()
        return listing

    @property
    def source(self) -> str:
        return "\n".join(" " * line.indent + line.code for line in self.lines)

    def iter_edits(self) -> Iterator[Edit]:
        for line_index, line in enumerate(self.lines):
            yield from (Edit(line_index, index) for index in range(len(line.candidates)))

    def get_candidate(self, edit: Edit) -> str:
        return self.lines[edit.line_index].candidates[edit.candidate_index]

    def apply_edit(self, edit: Edit) -> Self:
        """Swap a line with its candidate. Applying the same `edit` again restores the line."""
        lines, line = list(self.lines), self.lines[edit.line_index]
        candidates = list(line.candidates)
        code, candidates[edit.candidate_index] = candidates[edit.candidate_index], line.code
        lines[edit.line_index] = replace(line, code=code, candidates=tuple(candidates))
        return replace(self, lines=tuple(lines))

    def shuffle_candidates(self, rng: np.random.Generator) -> Self:
        def shuffle_line(line: Line) -> Line:
            order = rng.permutation(len(line.candidates))
            return replace(line, candidates=tuple(line.candidates[index] for index in order))

        return replace(self, lines=tuple(map(shuffle_line, self.lines)))

    def _validate(self) -> None:
        if len(self.lines) > MAX_LINE_COUNT:
            raise BadInputError(f"Expected at most {MAX_LINE_COUNT} lines, got {len(self.lines)}.")
        if not any(line.candidates for line in self.lines):
            raise BadInputError(f'Expected a candidate line that starts with "{CANDIDATE_PREFIX}".')
        for number, line in enumerate(self.lines, 1):
            longest_code = max(line.code, *line.candidates, "", key=len)
            for description, count, limit in (
                ("characters of code", line.indent + len(longest_code), MAX_LINE_LENGTH),
                ("characters of comment", len(line.comment), MAX_COMMENT_LENGTH),
                ("candidates", len(line.candidates), MAX_CANDIDATE_COUNT),
            ):
                if count > limit:
                    raise BadInputError(
                        f"Line {number} has {count} {description}; the maximum is {limit}."
                    )
        for listing in (self, *map(self.apply_edit, self.iter_edits())):
            try:
                ast.parse(listing.source)
            except SyntaxError as error:
                raise BadInputError(
                    f"Syntax error in line {error.lineno}, {(error.text or '').strip()!r}: {error.msg}."
                ) from None
