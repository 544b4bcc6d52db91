"""The stage of an `AimLevel`: the robot's pulls, and a table of their payouts, baselines and weights."""

from dataclasses import dataclass
from typing import NamedTuple

from pgviz.app.screens.challenges.aim.captions import format_arm, format_weight
from pgviz.lessons.levels.aim.rounds import Baseline, Pull
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_number, format_rounded_number
from pgviz.views import effects
from pgviz.views.panels.stage import draw_framed_static_layer
from pgviz.views.slot_machine import draw_player
from pgviz.views.worlds.bandit3 import Bandit3View

PAYOUT_PROGRESS = 0.8
"""The fraction of a pull's animation after which its coins fall."""
TABLE_HEADER_HEIGHT = 26
FONT_SIZES = {1: 32, 2: 24, 3: 21, 4: 17}
"""The font size of the table's rows, for each batch size."""
BASELINE_HEADINGS: dict[Baseline, str] = {
    "random": "baseline",
    "batch": "baseline: others’ mean",
    "none": "no baseline",
}


class PullState(NamedTuple):
    """A `PullPlayhead` whose `end_progress` is 0, so that the robot stays at the machine."""

    action: int
    progress: float
    end_progress: float = 0


@dataclass(frozen=True)
class StageScene:
    view: Bandit3View
    pulls: tuple[Pull, ...]
    baseline: Baseline
    position: float
    """The number of `pulls` that have been animated, with the fraction of the current one."""
    previous_arm: int
    """The arm at which the robot stands before the first of `pulls`."""
    celebration_seconds: float | None
    is_weight_hidden: bool


def count_rewarded_pulls(position: float) -> int:
    return int(position + 1 - PAYOUT_PROGRESS)


@cache_region
def draw_stage_panel(canvas: Canvas, box: Box, scene: StageScene) -> None:
    draw_framed_static_layer(canvas, box, box, scene.view)
    arms = [scene.previous_arm, *(pull.arm for pull in scene.pulls)]
    index = min(int(scene.position), len(scene.pulls) - 1)
    playhead = PullState(arms[index + 1], scene.position - index)
    machines = scene.view.make_machines(box)
    for machine in machines:
        machine.draw_moving_parts(canvas, playhead)
    if scene.is_weight_hidden or scene.pulls[index].weight <= 0:  # stop before the robot smiles
        playhead = playhead._replace(progress=min(playhead.progress, PAYOUT_PROGRESS))
    draw_player(canvas, machines, machines[arms[index]].robot_x, playhead, 0)
    _draw_pull_table(canvas, box.trim_margin(10), scene)
    if scene.celebration_seconds is not None:
        effects.draw_confetti(canvas, box, scene.celebration_seconds)


def _draw_pull_table(canvas: Canvas, box: Box, scene: StageScene) -> None:
    """Draw the row "arm, payout − baseline = weight" for each pull that has paid out."""
    theme, size = canvas.theme, FONT_SIZES[len(scene.pulls)]
    table = box._replace(height=TABLE_HEADER_HEIGHT + len(scene.pulls) * 1.35 * size + 8)
    canvas.draw_rounded_rect(table, theme.background, 12)
    header, body = table.trim_edges(10, 3, 10, 5).split_top(TABLE_HEADER_HEIGHT)
    xs = [column.centre[0] for column in header.split_columns([5, 4, 1, 6, 1, 5])]
    headings = "pulled", "payout", "", BASELINE_HEADINGS[scene.baseline], "", "weight"
    for x, heading in zip(xs, headings, strict=True):
        canvas.draw_text(heading, (x, header.centre[1]), theme.muted, 16, CENTRE)
    rows = body.split_rows([1] * len(scene.pulls))
    for index, (pull, row) in enumerate(zip(scene.pulls, rows, strict=True)):
        cells = [
            (format_arm(pull.arm), theme.actions[pull.arm]),
            (format_number(pull.payout), theme.goal),
            ("−", theme.muted),
            (format_rounded_number(pull.baseline), theme.baseline),
            ("=", theme.muted),
            (format_weight(pull.weight), theme.get_sign_colour(pull.weight)),
        ]
        if scene.is_weight_hidden:
            cells[-1] = "?", theme.text
        rewarded_count = count_rewarded_pulls(scene.position)
        if rewarded_count < len(scene.pulls):  # a batch's baselines depend on all its payouts
            cells = cells[: 2 if index < rewarded_count else index <= scene.position]
        for x, (text, colour) in zip(xs, cells, strict=False):
            canvas.draw_text(text, (x, row.centre[1]), colour, size, CENTRE, bold=True)
