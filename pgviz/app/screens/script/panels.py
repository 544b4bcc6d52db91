"""Panels for the audit's verdict and findings, and the caption under the stage panel."""

from collections import Counter
from dataclasses import dataclass

from pgviz.auditing.description import describe_checks
from pgviz.auditing.findings import Finding
from pgviz.auditing.verdict import Verdict
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, LARGE, RIGHT, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count, format_rounded_number
from pgviz.ui.text_layout import truncate_to_width, wrap_text
from pgviz.views.scene import Notice, Playhead, WorldView

VERDICT_BAR_HEIGHT = 84
DETAIL_FONT_SIZE = 15
MAX_LINE_WIDTH = 760
WAITING_MESSAGE = "Waiting for the script's first update…"


@dataclass(frozen=True)
class AuditSummary:
    """The audit's verdict, formatted for display."""

    verdict: Verdict
    has_verdict: bool
    idle_status: str
    """A one-word reason that no updates are arriving, such as "Paused", or ""."""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.verdict.findings if self.has_verdict else ()

    @property
    def headline(self) -> Notice:
        verdict = self.verdict
        if not self.has_verdict:
            idle_text = f"{self.idle_status}: the verdict needs a few more updates"
            return Notice(
                idle_text if self.idle_status else "Reading the script's updates…", "muted"
            )
        if verdict.has_failed:
            return Notice("The script failed", "error")
        if verdict.faults:
            return Notice(_format_finding_title(verdict.faults[0]), "error")
        if verdict.warnings:
            return Notice(_format_finding_title(verdict.warnings[0]))
        return Notice("Unexplained") if verdict.problem else Notice("No fault", "goal")

    @property
    def update_description(self) -> str:
        text = self.verdict.description
        return text and _format_sentence(text if self.verdict.fit else f"closest formula: {text}")

    @property
    def health_description(self) -> str:
        health = self.verdict.health
        return _format_sentence(health.describe_measurements()) if health else ""

    @property
    def details(self) -> tuple[str, str]:
        """The primary and secondary detail text under the headline."""
        verdict = self.verdict
        if self.has_verdict and verdict.has_failed:
            return verdict.problem, "Fix the script, save, and press R."
        if self.has_verdict and (findings := verdict.faults or verdict.warnings):
            return findings[0].evidence, findings[0].fix
        if self.has_verdict and verdict.problem:
            return verdict.problem, ""
        if not verdict.fit and verdict.experiments.checks:
            return describe_checks(verdict.experiments.checks), self.health_description
        return self.update_description, verdict.formula

    @property
    def remaining_findings_text(self) -> str:
        """The counts of findings that the headline omits, such as "1 more fault and 2 notes"."""
        severities = [finding.severity for finding in self.findings]
        is_headline = severities[:1] in (["fault"], ["warning"]) and not self.verdict.has_failed
        counts = Counter(severities[is_headline:])
        return " and ".join(
            format_count(count, f"{'more ' * (is_headline and name == severities[0])}{name}")
            for name, count in counts.items()
        )


def _format_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def _format_finding_title(finding: Finding) -> str:
    # Omit the file's name, but keep a notebook's cell.
    location = ", " + str(finding.location).partition(", ")[2] if finding.location else ""
    return f"{finding.severity.capitalize()}: {finding.code}{location}"


@cache_region
def draw_verdict_bar(canvas: Canvas, box: Box, summary: AuditSummary) -> None:
    """Draw `summary.headline` and `summary.details` in `box`, replacing the hyperparameter controls."""
    theme, headline = canvas.theme, summary.headline
    colour = getattr(theme, headline.tone)
    canvas.draw_rect(box, theme.background)
    if headline.tone == "error":
        canvas.draw_outlined_rect(box.trim_margin(1), colour, theme.panel, 10, 2)
    else:
        canvas.draw_rounded_rect(box, theme.panel, 10)
    content_box = box.trim_edges(left=widgets.PADDING, right=widgets.PADDING)
    headline_y, primary_y, secondary_y = (box.y + y for y in (19, 44, 66))
    headline_box = canvas.draw_text(
        headline.text, (content_box.x, headline_y), colour, 20, bold=True
    )
    x = headline_box.right + 16
    hint = (
        canvas.filter_hint(f"Press I for {summary.remaining_findings_text}")
        if summary.remaining_findings_text
        else ""
    )
    canvas.draw_text(
        truncate_to_width(canvas, hint, content_box.right - x, BODY),
        (content_box.right, headline_y),
        theme.muted,
        BODY,
        RIGHT,
    )
    primary_text, secondary_text = (text.replace("`", "") for text in summary.details)
    lines = wrap_text(canvas, primary_text, content_box.width, BODY, max_lines=2)
    if secondary_text and len(lines) == 2:
        lines = wrap_text(
            canvas,
            f"{primary_text} {secondary_text}",
            content_box.width,
            DETAIL_FONT_SIZE,
            max_lines=2,
        )
        secondary_text = ""
    for line, y in zip(lines, (primary_y, secondary_y), strict=False):
        canvas.draw_text(
            line, (content_box.x, y), theme.text, BODY if len(lines) == 1 else DETAIL_FONT_SIZE
        )
    canvas.draw_text(
        truncate_to_width(canvas, secondary_text, content_box.width, BODY),
        (content_box.x, secondary_y),
        theme.muted,
        BODY,
    )


@cache_region
def draw_empty_stage_panel(
    canvas: Canvas, box: Box, summary: AuditSummary, notice: Notice | None
) -> None:
    """Draw the status or startup error from `summary`, until the script creates an environment."""
    theme, width = canvas.theme, min(widgets.get_card_body(box).width, MAX_LINE_WIDTH)
    widgets.draw_card(canvas, box)
    headline = summary.headline if summary.has_verdict else Notice(WAITING_MESSAGE, "muted")
    paragraphs = [*zip(summary.details, (theme.text, theme.muted), strict=True)]
    if notice:
        paragraphs.append((notice.text, getattr(theme, notice.tone)))
    lines = [
        (line, colour)
        for text, colour in paragraphs
        for line in wrap_text(canvas, text.replace("`", ""), width, BODY, max_lines=4)
    ]
    (x, centre_y), line_height = box.centre, 26
    top = centre_y - line_height * (len(lines) + 1) / 2
    canvas.draw_text(
        headline.text, (x, top), getattr(theme, headline.tone), LARGE, CENTRE, bold=True
    )
    for index, (line, colour) in enumerate(lines):
        canvas.draw_text(line, (x, top + line_height * (index + 1.5)), colour, BODY, CENTRE)


@cache_region
def draw_findings_panel(canvas: Canvas, box: Box, summary: AuditSummary) -> None:
    """Draw as many findings as fit in `box`. The full list is printed to the terminal on exit."""
    theme, content_box = canvas.theme, widgets.get_card_body(box)
    widgets.draw_card(canvas, box, "What the audit finds")
    paragraphs = (
        [(summary.update_description, theme.text, False)] if summary.update_description else []
    )
    verdict = summary.verdict
    if not (summary.has_verdict and (verdict.faults or verdict.warnings)) or verdict.has_failed:
        headline = summary.headline
        paragraphs.append((headline.text, getattr(theme, headline.tone), True))
        if summary.has_verdict:
            paragraphs.append((verdict.problem.replace("`", ""), theme.text, False))
    sections = [
        (_format_finding_title(finding), finding.message, finding.severity == "fault")
        for finding in summary.findings
    ]
    if summary.health_description:  # before the notes, which may not fit
        index = sum(finding.severity != "note" for finding in summary.findings)
        sections.insert(index, ("Learning", summary.health_description, False))
    for title, text, is_fault in sections:
        paragraphs += [
            (title, theme.error if is_fault else theme.text, True),
            (text.replace("`", ""), theme.muted, False),
        ]
    y, line_height = content_box.y + 10, 18
    for text, colour, is_title in paragraphs:
        y += 6 * (is_title and y > content_box.y + 10)
        max_line_count = int((content_box.bottom - y) / line_height + 0.7)
        if max_line_count <= is_title:
            return
        for line in wrap_text(canvas, text, content_box.width, 14, max_line_count):
            canvas.draw_text(line, (content_box.x, y), colour, 14, bold=is_title)
            y += line_height


def format_narration(view: WorldView, playhead: Playhead | None, summary: AuditSummary) -> str:
    """Return a caption comparing `weights` and `expected_weights` at `playhead.step`."""
    if playhead is None:
        return "The script made no update to display." if summary.has_verdict else WAITING_MESSAGE
    episode, step = playhead.episode, playhead.step
    if playhead.end_progress:
        end_reason = view.describe_termination(episode) if episode.terminated else "Stopped"
        update_text = (
            "The script's update lands."
            if episode.probability_changes.any()
            else "The policy does not move."
        )
        steps_text = format_count(len(episode), "step")
        score_text = format_rounded_number(episode.score)
        return f"{end_reason} after {steps_text}: score {score_text}.\n{update_text}"
    action_text = "" if playhead.is_fast else f"Chose {view.format_action(playhead.action)}. "
    weight = episode.weights[step]
    weight_text = (
        f"the script asks for {_format_weight_direction(weight)} of this action"
        if weight
        else "the script gives it no weight"
    )
    expected_weight = 0 if episode.expected_weights is None else episode.expected_weights[step]
    if abs(expected_weight) <= 1e-6 * episode.max_abs_weight:
        return action_text + _format_sentence(weight_text)
    direction = _format_weight_direction(expected_weight)
    conjunction = "and" if expected_weight * weight > 0 else "but"
    return f"{action_text}Its return calls for {direction}, {conjunction} {weight_text}."


def _format_weight_direction(weight: float) -> str:
    return "more ▲" if weight > 0 else "less ▼"
