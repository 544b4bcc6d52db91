"""The layout of a lesson card on A4 pages. Lengths are in points."""

from pgviz.ui.canvas import RIGHT, Canvas, make_opaque_surface
from pgviz.ui.geometry import Box
from pgviz.ui.rich_text import RichText, draw_rich_paragraph, wrap_paragraph
from pgviz.ui.theme import Colour, load_theme
from pgviz.ui.vector import Drawing, Page, VectorCanvas
from pgviz.views.card_content import CardContent
from pgviz.views.panels.equations import draw_equations, measure_equations_height
from pgviz.views.panels.image import draw_card_image

PAGE_BOX = Box(0, 0, 595, 842)
CONTENT_BOX = PAGE_BOX.trim_edges(42, 72, 42, 56)
"""The area inside the margins. It also fits on US Letter paper."""
TITLE_SIZE, TEXT_SIZE, NOTES_SIZE, LABEL_SIZE, EQUATION_SIZE = 21, 12.5, 10.5, 9.5, 18
BLOCK_GAP, MAX_IMAGE_HEIGHT, MAX_EQUATIONS_HEIGHT = 14, 340, 200


class _PageWriter:
    """A cursor that allocates space from top to bottom, and starts a page when one is full."""

    def __init__(self, chapter_name: str, card_number: str) -> None:
        self._chapter_name, self._card_number = chapter_name, card_number
        self.theme = load_theme("light")
        self.pages: list[Page] = []
        self._start_page()

    def _start_page(self) -> None:
        self.canvas = canvas = VectorCanvas(
            Canvas(make_opaque_surface((1, 1)), self.theme, 4), PAGE_BOX
        )
        label = self._card_number + (", continued" if self.pages else "")
        self.pages.append([(Drawing(canvas.commands, PAGE_BOX), PAGE_BOX)])
        self._free_box = box = CONTENT_BOX
        canvas.draw_text(self._chapter_name, (box.x, box.y - 26), self.theme.muted, LABEL_SIZE)
        canvas.draw_text(label, (box.right, box.y - 26), self.theme.muted, LABEL_SIZE, RIGHT)
        canvas.draw_rect(Box(box.x, box.y - 15, box.width, 0.7), self.theme.grid)

    def allocate_box(self, height: float, gap: float = BLOCK_GAP) -> Box:
        if height > self._free_box.height:
            self._start_page()
        box, remainder = self._free_box.split_top(height)
        self._free_box = remainder.trim_edges(top=gap)
        return box

    def write_text(
        self,
        text: RichText,
        size: float,
        colour: Colour,
        bold: bool = False,
        gap: float = BLOCK_GAP,
    ) -> None:
        """Write all of `text`. A blank line separates paragraphs."""
        width = (0.93 if bold else 0.99) * CONTENT_BOX.width
        for source in filter(str.strip, text.text.replace("\t", " ").split("\n\n")):
            paragraph = wrap_paragraph(self.canvas, text.replace_text(source), width, size)
            for line in paragraph.lines:
                row = paragraph._replace(lines=(line,))
                box = self.allocate_box(row.height, gap=0)
                draw_rich_paragraph(self.canvas, row, box, colour, bold=bold)
            self._free_box = self._free_box.trim_edges(top=gap)


def layout_card_pages(
    content: CardContent, picture: Drawing | None, chapter_name: str, card_number: str
) -> list[Page]:
    """Return the page of a card, followed by further pages if its notes overflow."""
    writer = _PageWriter(chapter_name, card_number)
    theme = writer.theme
    writer.write_text(
        content.get_heading(is_asking=False), TITLE_SIZE, theme.text, bold=True, gap=8
    )
    if content.question.text:
        question = content.question._replace(text=f"Predict: {content.question.text}")
        writer.write_text(question, TEXT_SIZE, theme.goal, gap=8)
    writer.write_text(content.text, TEXT_SIZE, theme.text)
    if content.equations:
        height = EQUATION_SIZE * measure_equations_height(content.equations)
        box = writer.allocate_box(min(1.15 * height, MAX_EQUATIONS_HEIGHT))
        draw_equations(writer.canvas, box, content.equations, EQUATION_SIZE)
    if picture:
        box = writer.allocate_box(CONTENT_BOX.width * picture.box.height / picture.box.width)
        writer.pages[-1].append((picture, box))
    elif content.image:
        box = writer.allocate_box(
            min(CONTENT_BOX.width / content.image.aspect_ratio, MAX_IMAGE_HEIGHT)
        )
        draw_card_image(writer.canvas, box, content.image)
    if content.notes.text.strip():
        writer.write_text(RichText("Notes"), NOTES_SIZE, theme.muted, bold=True, gap=3)
        writer.write_text(content.notes, NOTES_SIZE, theme.text, gap=7)
    return writer.pages
