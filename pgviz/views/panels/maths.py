"""The panel of the update rule's typeset formulas."""

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.scene import FormulaLines, Scene

FORMULA_SIZE = 24


def draw_formula_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    _draw_formula_region(canvas, box, scene.formulas)


@cache_region
def _draw_formula_region(canvas: Canvas, box: Box, lines: FormulaLines) -> None:
    """Draw the caption and typeset image of each formula in `lines`."""
    theme = canvas.theme
    widgets.draw_card(canvas, box, "The update, as the knobs now set it")
    heights = [5 if r"\sum" in formula.tex else 3.4 for formula, _ in lines]
    for (formula, image), row in zip(
        lines, widgets.get_card_body(box).split_rows(heights), strict=True
    ):
        caption_box, formula_box = row.split_top(28)
        canvas.draw_rect(caption_box._replace(height=1), theme.grid)
        canvas.draw_text(formula.caption, (caption_box.x, caption_box.y + 17), theme.muted, 15)
        if image:
            height = image.alpha.shape[0] / canvas.scale
            canvas.draw_alpha_mask(
                image.alpha, (formula_box.x + 28, formula_box.centre[1] - height / 2), theme.text
            )
        else:
            canvas.draw_text(
                "typesetting…", (formula_box.x + 28, formula_box.centre[1]), theme.muted
            )
