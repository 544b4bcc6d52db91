"""The view of a reward level's lake, for its thumbnail in the level list."""

from functools import lru_cache

from pgviz.app.screens.challenges.rewards.stage import draw_lake_map, split_lake
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views import robot
from pgviz.views.scene import Playhead
from pgviz.views.worlds.lake import SHORE_WIDTH, LakeView, get_foot_position, get_robot_scale


class LakeMapView(LakeView):
    """A `LakeView` that draws the map of a level, instead of the 4 × 4 map of its settings."""

    def __init__(self, level: RewardLevel) -> None:
        super().__init__(level.world, level.settings)
        self._lake = level.lake

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        draw_lake_map(canvas, self._get_cell_boxes(box), self._lake)

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        start = self._get_cell_boxes(box)[self._lake.start]
        robot.draw_idle_robot(canvas, get_foot_position(start), get_robot_scale(start), clock)

    def _get_cell_boxes(self, box: Box) -> list[Box]:
        area = box.trim_edges(left=0.44 * box.width)  # the list's badges cover the left part
        return split_lake(area.trim_margin(SHORE_WIDTH), self._lake.shape)


@lru_cache(maxsize=16)
def get_lake_map_view(level: RewardLevel) -> LakeMapView:
    """Return the view of `level`, cached because thumbnails are cached by view identity."""
    return LakeMapView(level)
