"""The step strip and the card of the selected step in a `MarksLevel`."""

from pgviz.app.screens.challenges.marks import captions
from pgviz.app.screens.challenges.marks.scene import Controls, EpisodeScene
from pgviz.app.screens.challenges.widgets import draw_fitted_paragraph
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, LARGE, RIGHT, Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.ui.number_format import format_fixed_number, format_percent
from pgviz.ui.theme import Colour
from pgviz.worlds.lake import DIRECTIONS, LAKE

STRIP_HEIGHT, STEP_CARD_WIDTH = 152, 258
ROW_LABEL_WIDTH = 96
MARK_LABELS = {1: "Do it more", -1: "Do it less"}


def get_step_boxes(strip_box: Box, episode: EpisodeScene) -> list[Box]:
    area = widgets.get_card_body(strip_box).trim_edges(left=ROW_LABEL_WIDTH, top=2)
    return area.split_columns([1] * episode.puzzle.lake.max_steps, 2)[: len(episode.trajectory)]


@cache_region
def draw_step_strip(
    canvas: Canvas,
    box: Box,
    episode: EpisodeScene,
    selected_step: int,
    visible_step_count: int,
    controls: Controls,
) -> None:
    theme, columns = canvas.theme, get_step_boxes(box, episode)
    widgets.draw_card(canvas, box)
    _draw_strip_header(canvas, box, episode, visible_step_count == len(columns), controls)
    labels = (
        ("its move", "You", "REINFORCE")
        if episode.is_review
        else ("do it more", "its move", "do it less")
    )
    row_heights = (2, 3, 3) if episode.is_review else (1, 1, 1)
    for label, row in zip(labels, columns[0].trim_margin(4).split_rows(row_heights), strict=True):
        colour = theme.muted if label == "its move" else theme.text
        canvas.draw_text(label, (box.x + widgets.PADDING, row.centre[1]), colour, 15)
    for step, column in enumerate(columns[:visible_step_count]):
        if step == selected_step:
            canvas.draw_outlined_rect(column, theme.goal, theme.panel, 8, 2)
        canvas.add_hotspot(column, controls.bind_step_selection(step))
        rows = column.trim_margin(4).split_rows(row_heights)
        if episode.is_review:
            _draw_move(canvas, rows[0], episode, step)
            _draw_weight(canvas, rows[1], episode.marks[step], decimal_count=0)
            _draw_weight(canvas, rows[2], episode.trajectory.compute_returns()[step], 2)
            continue
        _draw_move(canvas, rows[1], episode, step)
        for mark, row in ((1, rows[0]), (-1, rows[2])):
            colour = _draw_mark_button(canvas, row, mark, episode.marks[step] == mark)
            _draw_mark(canvas, row.centre, mark, 16, colour)
            canvas.add_hotspot(row, controls.bind_mark_toggle(step, mark))


def _draw_strip_header(
    canvas: Canvas, box: Box, episode: EpisodeScene, has_ended: bool, controls: Controls
) -> None:
    theme, y = canvas.theme, widgets.get_title_y(box)
    if episode.is_review:
        widgets.draw_title(canvas, box, "Episode")
        for index in range(len(episode.history.marks)):
            tab = Box(box.x + widgets.PADDING + ROW_LABEL_WIDTH + 34 * index, y - 12, 30, 24)
            fill, colour = (
                (theme.text, theme.panel) if index == episode.index else (theme.raised, theme.text)
            )
            canvas.draw_rounded_rect(tab, fill, 6)
            canvas.draw_text(str(index + 1), tab.centre, colour, 15, CENTRE, bold=True)
            canvas.add_hotspot(tab, controls.bind_episode_selection(index))
        if canvas.has_hints:
            widgets.draw_keycap(canvas, "↑ ↓", (tab.right + 10, y))
    else:
        title = widgets.draw_title(canvas, box, f"Episode {episode.index + 1}")
        ending = f"the robot {captions.describe_ending(episode.trajectory)}" * has_ended
        canvas.draw_text(ending, (title.right + 12, y), theme.muted, 15)
    if episode.history.marks and canvas.has_hints:
        label = canvas.draw_text(
            "undo update", (box.right - widgets.PADDING, y), theme.muted, 15, RIGHT
        )
        keycap = widgets.draw_keycap(canvas, controls.undo.labels[0], (label.x - 6, y), RIGHT)
        canvas.add_hotspot(keycap._replace(width=label.right - keycap.x), controls.undo)


def _draw_move(canvas: Canvas, box: Box, episode: EpisodeScene, step: int) -> None:
    trajectory, (x, y) = episode.trajectory, box.centre
    if trajectory.has_slipped(step):
        canvas.draw_text("slip", (box.right, y), canvas.theme.muted, align=RIGHT)
        x = box.x + 10
    _draw_direction(canvas, (x, y), trajectory.actions[step], canvas.theme.text)


def _draw_direction(canvas: Canvas, centre: Point, action: int, colour: Colour) -> None:
    offset = 9 * DIRECTIONS[action]
    canvas.draw_arrow(tuple(centre - offset), tuple(centre + offset), colour, 3.2)


def _draw_mark(canvas: Canvas, centre: Point, sign: float, size: float, colour: Colour) -> None:
    height = size * (0.85 if sign > 0 else -0.85)
    canvas.draw_triangle((centre[0], centre[1] + height / 2), size, height, colour)


def _draw_mark_button(canvas: Canvas, box: Box, mark: int, is_active: bool) -> Colour:
    """Draw the button's background, and return the colour of its content."""
    theme, colour = canvas.theme, canvas.theme.get_sign_colour(mark)
    canvas.draw_rounded_rect(box, colour if is_active else theme.raised, 7)
    return theme.panel if is_active else colour


def _draw_weight(canvas: Canvas, box: Box, weight: float, decimal_count: int) -> None:
    (x, y), colour = box.centre, canvas.theme.get_sign_colour(weight)
    if not weight:
        canvas.draw_text("0", box.centre, colour, align=CENTRE)
        return
    _draw_mark(canvas, (x, y - 8), weight, 15, colour)
    text = format_fixed_number(weight, decimal_count, "+").replace("0.", ".").replace(".00", "")
    canvas.draw_text(text, (x, y + 8), colour, align=CENTRE)


@cache_region
def draw_step_card(
    canvas: Canvas, box: Box, episode: EpisodeScene, step: int, controls: Controls
) -> None:
    """Draw the selected step, the effect of the marks in its cell, and the buttons that mark it."""
    theme, trajectory = canvas.theme, episode.trajectory
    widgets.draw_card(canvas, box, f"Step {step + 1}")
    heading, remainder = widgets.get_card_body(box).split_top(62)
    text = f"It chose to go {LAKE.actions[trajectory.actions[step]]}"
    canvas.draw_text(text, (heading.x, heading.y + 16), theme.goal, LARGE, bold=True)
    outcome = captions.describe_step_outcome(trajectory, step)
    draw_fitted_paragraph(canvas, outcome, heading.trim_edges(top=31, bottom=9), theme.text, BODY)
    bars, footer = remainder.split_bottom(116)
    _draw_probability_bars(canvas, bars._replace(height=min(bars.height, 190)), episode, step)
    if episode.is_review:
        text = captions.describe_reinforce_marks(trajectory, episode.marks)
        canvas.draw_rounded_rect(footer.trim_edges(-6, 6, -6), theme.raised, 8)
        draw_fitted_paragraph(canvas, text, footer.trim_edges(4, 10, 2, 4), theme.text, 18)
        return
    rows = footer.trim_edges(top=10, bottom=6).split_rows([1, 1], 6)
    for row, mark, binding in zip(
        rows, (1, -1), (controls.mark_up, controls.mark_down), strict=True
    ):
        _draw_labelled_mark_button(canvas, row, mark, episode.marks[step] == mark, binding)


def _draw_labelled_mark_button(
    canvas: Canvas, box: Box, mark: int, is_active: bool, binding: Binding
) -> None:
    colour, y = _draw_mark_button(canvas, box, mark, is_active), box.centre[1]
    _draw_mark(canvas, (box.x + 26, y), mark, 22, colour)
    text_colour = colour if is_active else canvas.theme.text
    canvas.draw_text(MARK_LABELS[mark], (box.x + 50, y), text_colour, 20, bold=True)
    if canvas.has_hints:
        keycap = Box.from_centre((box.right - 26, y), 28, 26)
        canvas.draw_outlined_rect(keycap, canvas.theme.muted, canvas.theme.panel, 6)
        canvas.draw_text(
            binding.labels[0], keycap.centre, canvas.theme.text, align=CENTRE, bold=True
        )
    canvas.add_hotspot(box, binding)


def _draw_probability_bars(canvas: Canvas, box: Box, episode: EpisodeScene, step: int) -> None:
    theme, state = canvas.theme, episode.trajectory.states[step]
    title, *rows = box.split_rows([1] * (1 + len(LAKE.actions)))
    canvas.draw_text("Its chances in this cell", (title.x, title.centre[1]), theme.muted, 15)
    for action, row in enumerate(rows):
        before, after = episode.probs_before[state, action], episode.probs_after[state, action]
        labels = format_percent(before, 0), format_percent(after, 0)
        change = after - before if labels[0] != labels[1] else 0
        y, colour = row.centre[1], theme.get_sign_colour(change)
        is_chosen = action == episode.trajectory.actions[step]
        _draw_direction(canvas, (row.x + 10, y), action, theme.goal if is_chosen else theme.muted)
        track = Box(row.x + 28, y - 6, row.width - 132, 12)
        canvas.draw_rect(track, theme.background)
        canvas.draw_rect(track._replace(width=track.width * after), colour)
        if change:
            canvas.draw_rect(Box(track.x + track.width * before - 1, y - 9, 2, 18), theme.text)
        spans = [(f"{labels[0]} → " * bool(change), theme.muted), (labels[1], colour)]
        canvas.draw_spans(spans, (row.right, y), 15, RIGHT)
