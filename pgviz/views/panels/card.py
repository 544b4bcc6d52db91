"""A lesson card's title, chapter progress and text, drawn instead of the header.

Font sizes are fitted in unmagnified units, so the on-screen text size is independent of panel
magnification.
"""

from dataclasses import dataclass
from functools import lru_cache

from pgviz.lessons.lesson import Chapter
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import DESIGN_SIZE, RIGHT, SMALL, Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.rich_text import (
    Paragraph,
    RichText,
    draw_rich_paragraph,
    fit_heading,
    fit_paragraph_to_heights,
)
from pgviz.ui.theme import load_theme
from pgviz.views.card_content import CardContent
from pgviz.views.panels.equations import Band, fit_band
from pgviz.views.panels.header import AUTOSAVE_WARNING, Shortcuts, draw_shortcut_row
from pgviz.views.scene import Tone

MAGNIFICATIONS = (1.5, 1.375, 1.25, 1.125, 1)
TITLE_SIZES = (30, 27, 24, 21, 18, 16, 14)
MAX_LINES_BY_SIZE: dict[float, int] = {25: 3, 22: 3, 20: 3, 18: 4, 16: 4, 14: 4}
TITLE_HEIGHT, TITLE_TEXT_HEIGHT = 52, 41
MARGIN = 6
SHORTCUTS_WIDTH = 385
TEXT_WIDTH = DESIGN_SIZE[0] - 32
"""The width available to card text in the narrowest window, in layout units."""
WIDTH_SAFETY_FACTOR = 0.96
"""The fraction of the available width used when fitting text.

Font sizes round to whole pixels, so in a small window a line can exceed the measured width.
"""
MAX_BAND_HEIGHT, MAX_DASHBOARD_BAND_HEIGHT = 150, 100
MIN_BODY_HEIGHT = 500
"""The height that panels require at the maximum magnification for their number."""


@dataclass(frozen=True)
class CardLayout:
    """The fitted parts of a card. Fields are in unmagnified units."""

    magnification: float
    title: Paragraph
    question: Paragraph
    text: Paragraph
    band: Band

    @property
    def text_height(self) -> float:
        """The larger of the `question` and `text` heights, in magnified units, so both have the
        same layout.
        """
        max_height = max(self.question.height, self.text.height)
        return (max_height + 10 if max_height else 0) / self.magnification

    @property
    def height(self) -> float:
        return TITLE_HEIGHT / self.magnification + self.text_height


def format_progress(chapter: Chapter, index: int) -> str:
    return f"{chapter.name}  {chapter.card_indices.index(index) + 1} / {len(chapter.card_indices)}".strip()


@lru_cache(maxsize=16)
def compute_card_layout(
    content: CardContent, chapter: Chapter, max_magnification: float
) -> CardLayout:
    """Lay out `content` at the largest magnification, up to `max_magnification`, that fits."""
    if content.card.is_plain:  # the text is drawn in the window body
        empty = Paragraph((), TITLE_SIZES[0])
        return CardLayout(max_magnification, empty, empty, empty, Band())
    canvas = Canvas(make_opaque_surface((1, 1)), load_theme(), scale=4)
    width = WIDTH_SAFETY_FACTOR * TEXT_WIDTH
    question, text = (
        fit_card_text(
            canvas,
            source,
            width,
            {size: size * source.line_spacing * count for size, count in MAX_LINES_BY_SIZE.items()},
        )
        for source in (content.question, content.text)
    )
    is_dashboard = not content.card.focus and content.card.spec.screen != "race"
    max_band_height = MAX_DASHBOARD_BAND_HEIGHT if is_dashboard else MAX_BAND_HEIGHT
    band = fit_band(content.equations, width, max_band_height)
    if band.columns:
        body_height = DESIGN_SIZE[1] - TITLE_HEIGHT - text.height - band.height - 10
        max_magnification = max(1, max_magnification * min(1, body_height / MIN_BODY_HEIGHT))
    progress_width = canvas.measure_text(format_progress(chapter, chapter.card_indices[-1]))
    heading = content.get_heading(bool(content.question.text))
    for magnification in (value for value in MAGNIFICATIONS if value <= max_magnification):
        reserved_width = magnification * (SHORTCUTS_WIDTH + progress_width + 16)
        title_box = Box(
            0, 0, WIDTH_SAFETY_FACTOR * (TEXT_WIDTH - reserved_width), TITLE_TEXT_HEIGHT
        )
        title = fit_heading(canvas, heading, title_box, TITLE_SIZES)
        if min(title.size, question.size, text.size) >= SMALL * magnification:
            break
    return CardLayout(magnification, title, question, text, band)


def fit_card_text(
    canvas: Canvas, text: RichText, width: float, max_height_by_size: dict[float, float]
) -> Paragraph:
    """Fit `text` to `width`. On overflow at every font size, join the lines and retry."""
    if (paragraph := fit_paragraph_to_heights(canvas, text, width, max_height_by_size)).is_complete:
        return paragraph
    joined_text = "  ·  ".join(filter(None, map(str.strip, text.text.splitlines())))
    return fit_paragraph_to_heights(
        canvas, text._replace(text=joined_text), width, max_height_by_size
    )


@cache_region
def draw_title_row(
    canvas: Canvas,
    box: Box,
    heading: RichText,
    tone: Tone,
    max_size: float,
    chapter: Chapter,
    index: int,
    shortcuts: Shortcuts,
    has_autosave_error: bool,
) -> None:
    theme, row = canvas.theme, box.trim_edges(MARGIN, 7, MARGIN)
    canvas.draw_rect(box, theme.background)
    gap = 3 if len(chapter.card_indices) < 40 else 0
    segments = box._replace(height=3).split_columns([1] * len(chapter.card_indices), gap)
    for card_index, segment in zip(chapter.card_indices, segments, strict=True):
        canvas.draw_rect(segment, theme.muted if card_index <= index else theme.grid)
    y, right = row.centre[1], draw_shortcut_row(canvas, row, shortcuts) - 4
    right = canvas.draw_text(
        format_progress(chapter, index), (right, y), theme.muted, align=RIGHT
    ).x
    if has_autosave_error:
        right = canvas.draw_text(AUTOSAVE_WARNING, (right - 14, y), theme.error, align=RIGHT).x
    area = row._replace(width=right - 12 - row.x)
    sizes = [max_size, *(size for size in TITLE_SIZES if size < max_size)]
    title = fit_heading(canvas, heading, area, sizes)
    draw_rich_paragraph(canvas, title, area, getattr(theme, tone), bold=True)


@cache_region
def draw_card_text(canvas: Canvas, box: Box, text: RichText, tone: Tone, max_size: float) -> None:
    """Draw `text` at the largest font size, up to `max_size`, that fits in `box`."""
    canvas.draw_rect(box, canvas.theme.background)
    area = box.trim_edges(MARGIN, 0, MARGIN, widgets.GAP / 2)
    sizes = [max_size, *(size for size in MAX_LINES_BY_SIZE if size < max_size)]
    paragraph = fit_card_text(canvas, text, area.width, dict.fromkeys(sizes, area.height))
    draw_rich_paragraph(canvas, paragraph, area, getattr(canvas.theme, tone))
