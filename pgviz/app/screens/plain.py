"""The screen for a lesson card without a run: text, with optional equations, image or chapter buttons."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pgviz.app import keys
from pgviz.app.playback import Speed
from pgviz.app.screen import AppContext, Screen
from pgviz.lessons.lesson import Chapter
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, Key, bind_keys
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count
from pgviz.ui.rich_text import Paragraph, RichText, draw_rich_paragraph, fit_heading, wrap_paragraph
from pgviz.ui.text_layout import truncate_to_width
from pgviz.utils.errors import BadInputError
from pgviz.views.card_content import CardContent
from pgviz.views.panels.card import fit_card_text
from pgviz.views.panels.equations import draw_equations
from pgviz.views.panels.header import Shortcuts
from pgviz.views.panels.image import draw_card_image
from pgviz.views.scene import Notice

EQUATION_SIZE = 34
SIDE_MARGIN, TITLE_HEIGHT, NOTICE_HEIGHT = 50, 72, 44
MIN_TEXT_WIDTH = 500
MAX_SIDE_IMAGE_ASPECT_RATIO = 1.7
"""An image with a larger width-to-height ratio is drawn below the text, instead of beside it."""
MIN_IMAGE_HEIGHT, IMAGE_MATHS_LINE_HEIGHT = 200, 60
MATHS_LINE_HEIGHT, MAX_MATHS_HEIGHT = 88, 290
BUTTON_WIDTH, BUTTON_HEIGHT, BUTTON_COLUMN_COUNT = 300, 64, 3
MAX_CHAPTERS = 9
"""The maximum number of chapter buttons, one for each of the keys 1 to 9."""

ChapterButtons = tuple[tuple[Chapter, Binding], ...]


class PlainLayout(NamedTuple):
    title: Paragraph
    text: Paragraph
    title_box: Box
    text_box: Box
    equations_box: Box
    buttons_box: Box
    image_box: Box


class PlainScreen(Screen):
    """A screen that displays a card's text. `app.run` is hidden, so no binding modifies the run."""

    def __init__(
        self,
        app: AppContext,
        show_card: Callable[..., None],
        get_content: Callable[[], CardContent],
    ) -> None:
        super().__init__(app)
        self._get_content = get_content
        assert app.tour
        self._tour = tour = app.tour
        chapters = tour.chapters if tour.card.spec.screen == "chapters" else ()
        other_chapters = [
            chapter for chapter in chapters if chapter.name and chapter != tour.chapter
        ]
        self._chapter_buttons: ChapterButtons = tuple(
            (chapter, _bind_chapter(str(number), chapter, show_card))
            for number, chapter in enumerate(other_chapters[:MAX_CHAPTERS], 1)
        )
        self._bindings = (
            *(binding for _, binding in self._chapter_buttons),
            keys.SAVE,
            *keys.WINDOW_KEYS,
        )

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return self._bindings

    @property
    def knob_names(self) -> Sequence[str]:
        return ()

    def get_shortcuts(self) -> Shortcuts:
        return ()

    def get_status(self) -> Notice:
        return Notice("")

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        raise BadInputError(
            f"Cannot change {', '.join(values) or 'settings'}: the current card has no run."
        )

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        """Do nothing: the screen is static."""

    @property
    def should_draw_notices(self) -> bool:
        return not self.app.appearance.is_covered

    def draw(self, canvas: Canvas, body: Box) -> None:
        is_asking, notice = self._tour.is_asking, self.format_notice(canvas)
        buttons = () if is_asking else self._chapter_buttons
        _draw_card(canvas, body, self._get_content(), is_asking, buttons, notice)

    def compute_layout(self, canvas: Canvas, body: Box, is_asking: bool) -> PlainLayout:
        buttons = () if is_asking else self._chapter_buttons
        return _compute_layout(canvas, body, self._get_content(), is_asking, buttons)


def _bind_chapter(digit: str, chapter: Chapter, show_card: Callable[..., None]) -> Binding:
    key = Key(digit, symbol=digit)
    return bind_keys(key, chapter.name, show_card, index=chapter.card_indices[0])


def _compute_layout(
    canvas: Canvas, box: Box, content: CardContent, is_asking: bool, buttons: ChapterButtons
) -> PlainLayout:
    heading, has_image = content.get_heading(is_asking), bool(content.card.image_path)
    title_height = TITLE_HEIGHT if heading.text else 0
    area = (
        box.trim_edges(24, 4, 24, 16)
        if has_image
        else box.trim_edges(SIDE_MARGIN, 0, SIDE_MARGIN, 28)
    )
    title_box, column = area.split_top(title_height)
    title = fit_heading(canvas, heading, area._replace(height=TITLE_HEIGHT), (38, 32, 26, 20, 16))
    side_box = None
    if content.image and content.image.aspect_ratio < MAX_SIDE_IMAGE_ASPECT_RATIO:
        image_width = min(0.58 * column.width, content.image.aspect_ratio * column.height)
        column, side_box = column.split_columns([column.width - image_width, image_width], 24)
    line_count = 0 if is_asking else len(content.equations)
    buttons_height = math.ceil(len(buttons) / BUTTON_COLUMN_COUNT) * (BUTTON_HEIGHT + widgets.GAP)
    equations_height = (
        min(line_count, 2.5) * IMAGE_MATHS_LINE_HEIGHT
        if has_image
        else min(line_count * MATHS_LINE_HEIGHT, max(MAX_MATHS_HEIGHT - buttons_height, 60))
    )
    min_image_height = MIN_IMAGE_HEIGHT if has_image and not side_box else 0
    max_text_height = column.height - equations_height - buttons_height - min_image_height - 18
    source = content.question if is_asking else content.text
    max_heights = dict.fromkeys((24.0, 22, 20, 18, 16, 14), max_text_height)
    text = fit_card_text(canvas, source, column.width, max_heights)
    text = _balance_lines(canvas, source, text, column.width)
    heights = text.height + 18, equations_height, buttons_height
    if not min_image_height:  # centre vertically
        column = column.trim_edges(top=(column.height - sum(heights)) / 2)
    if not has_image:
        title_box = title_box._replace(y=column.y - title_height)
    text_column, remainder = column.split_top(sum(heights))
    text_box, equations_box, buttons_box = text_column.split_rows(heights)
    return PlainLayout(
        title,
        text,
        title_box,
        text_box,
        equations_box,
        buttons_box,
        side_box or remainder.trim_edges(top=widgets.GAP),
    )


def _balance_lines(canvas: Canvas, text: RichText, paragraph: Paragraph, width: float) -> Paragraph:
    """Rewrap `text` as narrowly as possible without adding a line to `paragraph`."""
    width -= paragraph.size
    while paragraph.is_complete and (width := width - 20) > MIN_TEXT_WIDTH:
        narrower = wrap_paragraph(canvas, text, width, paragraph.size, len(paragraph.lines))
        if not narrower.is_complete:
            break
        paragraph = narrower
    return paragraph


@cache_region
def _draw_card(
    canvas: Canvas,
    box: Box,
    content: CardContent,
    is_asking: bool,
    buttons: ChapterButtons,
    notice: Notice | None,
) -> None:
    theme, layout = canvas.theme, _compute_layout(canvas, box, content, is_asking, buttons)
    widgets.draw_card(canvas, box)
    title_colour = theme.goal if is_asking else theme.text
    draw_rich_paragraph(canvas, layout.title, layout.title_box, title_colour, CENTRE, bold=True)
    draw_rich_paragraph(
        canvas, layout.text, layout.text_box.trim_edges(bottom=14), theme.text, CENTRE
    )
    if not is_asking:
        draw_equations(canvas, layout.equations_box, content.equations, EQUATION_SIZE)
    _draw_buttons(canvas, layout.buttons_box, buttons)
    if content.image:
        draw_card_image(canvas, layout.image_box, content.image)
    if notice:
        footer = box.split_bottom(NOTICE_HEIGHT)[1].trim_edges(left=20, right=20)
        if content.image:
            canvas.draw_rect(footer, theme.panel)
        widgets.draw_paragraph(canvas, notice.text, footer, getattr(theme, notice.tone), 15, CENTRE)


def _draw_buttons(canvas: Canvas, box: Box, buttons: ChapterButtons) -> None:
    theme, column_count = canvas.theme, 2 if len(buttons) == 4 else BUTTON_COLUMN_COUNT
    for index, (chapter, binding) in enumerate(buttons):
        row, column = divmod(index, column_count)
        row_button_count = min(column_count, len(buttons) - row * column_count)
        x = box.centre[0] + (column - (row_button_count - 1) / 2) * (BUTTON_WIDTH + widgets.GAP)
        y = box.y + (row + 0.5) * (BUTTON_HEIGHT + widgets.GAP)
        button = Box.from_centre((x, y), BUTTON_WIDTH, BUTTON_HEIGHT)
        canvas.draw_outlined_rect(button, theme.muted, theme.panel, 10)
        canvas.add_hotspot(button, binding)
        if canvas.has_hints:
            widgets.draw_keycap(canvas, binding.labels[0], (button.x + 14, y))
        name = truncate_to_width(canvas, chapter.name, BUTTON_WIDTH - 64, 20)
        canvas.draw_text(name, (button.x + 52, y - 10), theme.text, 20)
        canvas.draw_text(
            format_count(len(chapter.card_indices), "card"),
            (button.x + 52, y + 14),
            theme.muted,
            15,
        )
