"""The panels and the layouts of the race screen."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import Plot, round_range
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_percent, format_rounded_number
from pgviz.ui.text_layout import find_largest_size, truncate_to_width
from pgviz.ui.theme import Colour
from pgviz.ui.widgets import GAP
from pgviz.views import simplex_chart
from pgviz.views.curve_chart import (
    compute_range_with_goal,
    compute_smoothed_returns,
    draw_goal_line,
)
from pgviz.views.layout import Layout, Placement, Regions
from pgviz.views.panels.stage import (
    StageState,
    draw_framed_static_layer,
    draw_stage_foreground,
    split_stage_and_caption,
)
from pgviz.views.scene import Playhead, RunSnapshot, SetProbs
from pgviz.views.worlds import get_world_view
from pgviz.worlds.simplex import SimplexObjective

TITLE_FONT_SIZES = 20, 17
SINGLE_SAMPLE_CAVEAT = "One race is one sample: another seed may pick another winner."


@dataclass(frozen=True)
class RaceSide:
    run: RunSnapshot
    playhead: Playhead | None
    title: str

    def make_stage_state(self, clock: float) -> StageState:
        return StageState(get_world_view(self.run.world, self.run.settings), self.playhead, clock)


@dataclass(frozen=True)
class RaceScene:
    initial_run: RunSnapshot
    a: RaceSide
    b: RaceSide
    clock: float
    is_aligned_by_steps: bool


def draw_stage_a_panel(canvas: Canvas, box: Box, scene: RaceScene) -> None:
    stage = scene.a.make_stage_state(scene.clock)
    _draw_race_side(canvas, box, stage, "A", scene.a.title, canvas.theme.compared[0])


def draw_stage_b_panel(canvas: Canvas, box: Box, scene: RaceScene) -> None:
    stage = scene.b.make_stage_state(scene.clock)
    _draw_race_side(canvas, box, stage, "B", scene.b.title, canvas.theme.compared[1])


@cache_region
def _draw_race_side(
    canvas: Canvas, box: Box, stage: StageState, letter: str, title: str, colour: Colour
) -> None:
    floor, caption_box = split_stage_and_caption(box)
    draw_framed_static_layer(canvas, box, floor, stage.view)
    draw_stage_foreground(canvas, floor, stage)
    annotation = stage.view.format_score_note(stage.playhead.update) if stage.playhead else ""
    _draw_side_title(canvas, caption_box, letter, title, annotation, colour)


def _draw_side_title(
    canvas: Canvas, caption_box: Box, letter: str, title: str, annotation: str, colour: Colour
) -> None:
    x, y = caption_box.x + 34, caption_box.centre[1]
    canvas.draw_circle((x, y), 19, colour)
    canvas.draw_text(letter, (x, y), canvas.theme.panel, 24, CENTRE, bold=True)
    if annotation:
        canvas.draw_text(annotation, (x + 32, y + 14), canvas.theme.text, 15)
        y -= 10
    available_width = (caption_box.width - 80) / 1.07
    truncate_title = partial(truncate_to_width, canvas, title, available_width)
    font_size = find_largest_size(TITLE_FONT_SIZES, lambda size: truncate_title(size) == title)
    canvas.draw_text(truncate_title(font_size), (x + 32, y), colour, font_size, bold=True)


def draw_trails_panel(canvas: Canvas, box: Box, scene: RaceScene) -> None:
    _draw_trails(canvas, box, scene.a.run, scene.b.run)


@cache_region
def _draw_trails(canvas: Canvas, box: Box, a: RunSnapshot, b: RunSnapshot) -> None:
    """Draw both trails over B's objective, with the gradient field only if A has the same one."""
    theme, plot = canvas.theme, simplex_chart.make_simplex_plot(box)
    objective = SimplexObjective.from_settings(b.settings)
    objective_a = SimplexObjective.from_settings(a.settings)
    simplex_chart.draw_simplex_card(canvas, box, objective, objective == objective_a)
    canvas.add_hotspot(box, SetProbs(plot))
    simplex_chart.draw_side_legend(canvas, box, [])
    for run, colour, width in zip((a, b), theme.compared, (6, 2.5), strict=False):
        simplex_chart.draw_trail(canvas, plot, run, run.update_count, colour, width)
    simplex_chart.draw_optimum(canvas, plot, objective)
    for run, colour, tag in zip((a, b), theme.compared, "AB", strict=False):
        assert run.probs
        simplex_chart.draw_tag(canvas, plot, point := plot.map_points(run.probs), tag, colour)
        simplex_chart.draw_marker(canvas, point, colour)
    if not np.array_equal(objective.optimal_probs, objective_a.optimal_probs):
        simplex_chart.draw_footer(canvas, plot, "contours and optimum are B's", theme.muted)


def draw_titles_panel(canvas: Canvas, box: Box, scene: RaceScene) -> None:
    _draw_titles(canvas, box, (scene.a.run, scene.b.run), (scene.a.title, scene.b.title))


@cache_region
def _draw_titles(
    canvas: Canvas, box: Box, runs: tuple[RunSnapshot, ...], titles: tuple[str, ...]
) -> None:
    widgets.draw_card(canvas, box)
    for index, row in enumerate(box.trim_edges(top=4, bottom=4).split_rows([1, 1])):
        run = runs[index]
        assert run.probs
        solved_at, arm = run.history.solved_at[0], int(np.argmax(run.probs))
        note = f"{format_percent(run.probs[arm])} on {run.world.actions[arm]}"
        note += f"  ·  solved at update {solved_at:,}" if solved_at >= 0 else "  ·  not solved"
        _draw_side_title(
            canvas, row, "AB"[index], titles[index], note, canvas.theme.compared[index]
        )


def draw_curves_panel(canvas: Canvas, box: Box, scene: RaceScene) -> None:
    _draw_curves(
        canvas, box, scene.initial_run, scene.a.run, scene.b.run, scene.is_aligned_by_steps
    )


@cache_region
def _draw_curves(
    canvas: Canvas,
    box: Box,
    initial_run: RunSnapshot,
    a: RunSnapshot,
    b: RunSnapshot,
    is_aligned_by_steps: bool,
) -> None:
    theme, unit = canvas.theme, "step" if is_aligned_by_steps else "update"
    widgets.draw_card(canvas, box, f"Score by {unit}")
    first_update, lines = max(initial_run.update_count - 1, 0), []
    for run in (a, b):
        update_indices, means = compute_smoothed_returns(run, first_update=first_update)
        if is_aligned_by_steps:
            lines.append((run.history.cumulative_steps[update_indices + 1], means))
        else:
            lines.append((update_indices, means))
    xs, ys = (np.concatenate(column) for column in zip(*lines, strict=True))
    origin = int(initial_run.history.cumulative_steps[-1]) if is_aligned_by_steps else first_update
    goal = a.world.goal
    chart, footer = widgets.get_card_body(box).split_bottom(22)
    x_range = origin, origin + round_range(0, max(xs.max(initial=0) - origin, 20))[1]
    plot = Plot(chart.trim_edges(54, 8, 26, 24), x_range, compute_range_with_goal(goal, ys))
    plot.draw_y_axis(canvas)
    plot.draw_x_ticks(canvas, max_count=7)
    legend_entries: list[widgets.LegendEntry] = []
    line_ends = []
    # A's line is thicker than B's, so that both are visible where they overlap.
    styles = ("A", theme.compared[0], 6), ("B", theme.compared[1], 2.5)
    for (name, colour, width), (x_values, means) in zip(styles, lines, strict=True):
        legend_entries.append(
            ("line", colour, f"{name}  {format_rounded_number(means[-1]) if len(means) else ''}")
        )
        canvas.draw_polyline(points := plot.map_points(x_values, means), colour, width)
        if len(points) and np.ptp(points[:, 0]) > 120:
            line_ends.append((points[-1, 1], name, points[-1, 0], colour))
    label_y = plot.box.y - 18
    # Label each line's end, without overlapping labels.
    for y, name, x, colour in sorted(line_ends):
        label_y = max(min(y, plot.box.bottom - 22 * (label_y < plot.box.y)), label_y + 24)
        widgets.draw_line_tag(canvas, name, (x + 14, label_y), colour)
    widgets.draw_legend(
        canvas, box, [*legend_entries, *draw_goal_line(canvas, plot, goal)], min_label_width=70
    )
    footer_text = SINGLE_SAMPLE_CAVEAT + canvas.filter_hint(" Press S to run each many times.")
    if canvas.measure_text(footer_text, 15) > footer.width:
        footer_text = SINGLE_SAMPLE_CAVEAT
    canvas.draw_text(footer_text, footer.centre, theme.muted, 15, CENTRE)


def compute_regions(body: Box) -> Regions:
    top, bottom = body.split_rows([62, 38], GAP)
    left, right = top.split_columns([1, 1], GAP)
    return {"a": left, "b": right, "curves": bottom}


def _compute_simplex_regions(body: Box) -> Regions:
    left, right = body.split_columns([1, 1], GAP)
    titles, curves = right.split_top(124)
    return {"hill": left, "titles": titles, "curves": curves.trim_edges(top=GAP)}


SIMPLEX_LAYOUT: Layout[RaceScene] = Layout(
    compute_regions=lambda body, _: _compute_simplex_regions(body),
    placements=(
        Placement(draw_trails_panel, "hill"),
        Placement(draw_titles_panel, "titles"),
        Placement(draw_curves_panel, "curves"),
    ),
)
LAYOUT: Layout[RaceScene] = Layout(
    compute_regions=lambda body, _: compute_regions(body),
    placements=(
        Placement(draw_stage_a_panel, "a"),
        Placement(draw_stage_b_panel, "b"),
        Placement(draw_curves_panel, "curves"),
    ),
)
