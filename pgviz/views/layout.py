"""Layouts that divide the window into named regions and assign a panel to each region.

A panel is a function of a canvas, a box and an immutable scene. Each panel calls a cached
drawing function, and the cache skips the call while the arguments are unchanged.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, Self

from pgviz.lessons.lesson import Card
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.ui.widgets import GAP
from pgviz.views.landscape import get_landscape_sprite
from pgviz.views.panels import knobs
from pgviz.views.panels.caption import get_caption_height
from pgviz.views.panels.header import split_stage_header
from pgviz.views.scene import WorldView

STEP_PANELS = {"returns", "signs", "strip"}
"""The names of the panels whose x-axis is the step index."""
WIDE_PANELS = {*STEP_PANELS, "stage", "histogram", "formula", "curves"}
"""The names of the panels that require about twice the standard panel width."""
COLUMN_HEIGHT = 562
"""The nominal height of a dashboard column, in layout units."""

Regions = Mapping[str, Box]


@dataclass(frozen=True)
class Placement[AnyScene]:
    """The assignment of a panel to a named region."""

    panel: Callable[[Canvas, Box, AnyScene], None]
    region_name: str
    condition: Callable[[AnyScene], object] | None = None
    """A predicate on the scene that enables `panel`, or None if `panel` is always enabled."""


@dataclass(frozen=True)
class Layout[AnyScene]:
    compute_regions: Callable[[Box, AnyScene], Regions]
    """A function that divides the window's body into named regions."""
    placements: tuple[Placement[AnyScene], ...]
    """The placements in drawing order. The zoom order is the same."""

    def exclude_regions(self, region_names: Collection[str]) -> Self:
        """Return a copy without the placements in `region_names`."""
        return replace(
            self,
            placements=tuple(
                placement
                for placement in self.placements
                if placement.region_name not in region_names
            ),
        )

    def draw(self, canvas: Canvas, body: Box, scene: AnyScene, focus: Sequence[str] = ()) -> None:
        """Draw the enabled panels in `body`. If `focus` names any enabled region, draw only the
        `focus` regions.
        """
        placements = [
            placement
            for placement in self.placements
            if placement.condition is None or placement.condition(scene)
        ]
        names = tuple(
            name for name in focus if any(placement.region_name == name for placement in placements)
        )
        regions = layout_focused_panels(body, names) if names else self.compute_regions(body, scene)
        # Draw region `names[0]` first, because drawing order determines zoom order.
        placements.sort(key=lambda placement: (placement.region_name,) != names[:1])
        for placement in placements:
            if placement.region_name in regions:
                placement.panel(canvas, regions[placement.region_name], scene)


class WindowAreas(NamedTuple):
    header: Box
    body: Box
    knobs: Box

    def exclude_knob_bar(self) -> WindowAreas:
        """Return a copy in which `body` extends over the `knobs` area and `knobs` has zero height."""
        body = self.body._replace(height=self.knobs.bottom - self.body.y)
        return WindowAreas(self.header, body, self.knobs._replace(height=0))


@lru_cache(maxsize=4)
def compute_dashboard_areas(window: Box) -> WindowAreas:
    """Divide `window` into header, body and knob bar for the instruments view."""
    header, remainder = window.trim_edges(10, 0, 10, GAP).split_top(46)
    body, knob_bar = remainder.split_bottom(80)
    return WindowAreas(header, body.trim_edges(bottom=GAP), knob_bar)


@lru_cache(maxsize=4)
def compute_stage_areas(window: Box, has_landscape: bool) -> WindowAreas:
    """Divide `window` into header, body and knob bar for the stage view.

    If `has_landscape`, the body extends to the edges of `window` and behind the header.
    """
    remainder, knob_bar = window.trim_edges(10, 0, 10, GAP).split_bottom(knobs.DIALS_HEIGHT)
    if has_landscape:
        return WindowAreas(
            window._replace(height=76), window._replace(height=knob_bar.y - GAP), knob_bar
        )
    header, body = remainder.split_top(46)
    return WindowAreas(header, body.trim_edges(bottom=GAP), knob_bar)


@lru_cache(maxsize=8)
def compute_stage_regions(
    body: Box,
    objective_fraction: float = 0,
    inset_size: Point = (0, 0),
    has_gallery: bool = False,
    strip_fraction: float = 0.69,
) -> Regions:
    """Divide `body` for the stage view: the full-width landscape above, and the main panels below.

    `objective_fraction` of the width is reserved for the objective's plot. If it is 0,
    `inset_size` is the size of the world's panel. If `has_gallery`, a panel of that size is opposite it.
    The step returns panel gets `strip_fraction` of the width below the landscape.
    """
    panels_height = 196 + 0.25 * (body.height - 646)
    remainder, panels = body.split_bottom(panels_height)
    landscape, caption = remainder.split_bottom(get_caption_height("sentence"))
    header, stage_row = landscape.split_top(76)
    side_width = objective_fraction * body.width or (inset_size[0] and inset_size[0] + 18)
    strip, probabilities_box = panels.trim_edges(left=10, right=10).split_columns(
        [strip_fraction, 1 - strip_fraction], GAP
    )
    inset = Box(
        stage_row.right - side_width + 4,
        stage_row.y + 4,
        inset_size[0],
        min(inset_size[1], stage_row.height - 12),
    )
    return {
        "scenery": landscape,
        "score": split_stage_header(header)[1],
        "stage": stage_row.trim_edges(left=side_width * has_gallery, right=side_width),
        "hill": stage_row.trim_edges(left=stage_row.width - side_width),
        "inset": inset,
        "gallery": inset._replace(x=stage_row.x + 14),
        "caption": caption,
        "panels": panels.trim_edges(left=10, right=10),
        "strip": strip,
        "probabilities": probabilities_box,
    }


def set_landscape_background(canvas: Canvas, regions: Regions, view: WorldView) -> None:
    """Set the landscape of `view` as the canvas background, unless a panel is zoomed."""
    if canvas.zoomed_panel_index is None:
        canvas.set_background(
            get_landscape_sprite(canvas, regions["scenery"], regions["stage"], view)
        )


@lru_cache(maxsize=4)
def compute_dashboard_regions(body: Box, view: WorldView) -> Regions:
    """Divide `body` for the instruments view: episode panels on the left, and policy panels on the right.

    `Card.focus` refers to the returned region names.
    """
    left, right = body.split_columns([64, 36], GAP)
    steps_height = COLUMN_HEIGHT - view.stage_height
    signs_height = 150 if view.world.is_one_parameter else min(0.46 * steps_height, 128)
    stage, returns, signs = left.split_rows(
        [view.stage_height, steps_height - signs_height, signs_height], GAP
    )
    bars_height = view.probabilities_height
    charts_height = COLUMN_HEIGHT - bars_height
    world_height = view.panel_fraction * charts_height
    bars, world, curve = right.split_rows(
        [bars_height, world_height, charts_height - world_height], GAP
    )
    return {
        "stage": stage,
        "returns": returns,
        "signs": signs,
        "formula": left,
        "probabilities": bars,
        "world": world,
        "curve": curve,
        "world and curve": right.trim_edges(top=world.y - right.y),
    }


def compute_magnification(card: Card) -> float:
    """Return the UI scale for `card`. The scale is larger when `card.focus` has fewer panels.

    Return 1 if `card.focus` is empty, because the whole screen is shown.
    """
    names = set(card.focus)
    if "formula" in names:  # formulas need the full window height
        return 1
    if card.image_path:
        return 1 if names & WIDE_PANELS else 1.25
    # The numeric legend of a panel in `STEP_PANELS` requires the full window width.
    if names & STEP_PANELS and names - WIDE_PANELS:
        return 1
    return {1: 1.5, 2: 1.25}.get(len(names), 1)


def split_panel_and_image(body: Box, card: Card) -> tuple[Box, Box]:
    """Divide `body` between the focused panel of `card` and its image."""
    weights = [1, 1] if WIDE_PANELS.isdisjoint(card.focus) else [62, 38]
    panel, image = body.split_columns(weights, GAP)
    return panel, image


def layout_focused_panels(body: Box, names: tuple[str, ...]) -> dict[str, Box]:
    """Divide `body` among the panels in `names`.

    The stage panel spans the top of `body`, unless `names[0]` is "stage" and no other name is in
    `WIDE_PANELS`.
    """
    other_names = tuple(name for name in names if name != "stage")
    is_stage_first = names[0] == "stage"
    if other_names == names or (is_stage_first and WIDE_PANELS.isdisjoint(other_names)):
        return _layout_columns(body, names)
    has_several_wide = len(WIDE_PANELS & {*other_names}) > 1
    stage, remainder = body.split_rows(
        [60, 40] if is_stage_first and not has_several_wide else [40, 60], GAP
    )
    return {"stage": stage, **_layout_columns(remainder, other_names)}


def _layout_columns(box: Box, names: tuple[str, ...]) -> dict[str, Box]:
    """Divide `box` among `names`, with wide panels on the left and narrow panels on the right."""
    wide_names = [name for name in names if name in WIDE_PANELS]
    narrow_names = [name for name in names if name not in WIDE_PANELS]
    if not wide_names:
        return dict(zip(narrow_names, box.split_columns([1] * len(narrow_names), GAP), strict=True))
    if not narrow_names:
        return _layout_rows(box, wide_names)
    left, right = box.split_columns([62, 38], GAP)
    return _layout_rows(left, wide_names) | _layout_rows(right, narrow_names)


def _layout_rows(box: Box, names: list[str]) -> dict[str, Box]:
    return dict(zip(names, box.split_rows([1] * len(names), GAP), strict=True))
