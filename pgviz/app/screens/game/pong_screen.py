"""The game screen in Pong: the mouse also moves the paddle, and points follow one another."""

from pgviz.app.playback import Speed
from pgviz.app.screen import AppContext, make_screen_action
from pgviz.app.screens.game.screen import GameScreen
from pgviz.records import Update
from pgviz.ui.bindings import bind_keys
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.views.panels.live import LiveScene
from pgviz.views.panels.stage import split_stage_and_caption
from pgviz.views.worlds.pong import make_court
from pgviz.worlds import pong

SERVE_DELAY_SECONDS = 0.6
"""The time between the end of a point and the next serve."""


class PongGameScreen(GameScreen):
    episode_noun = "point"
    initial_narration = "Play with ↑ and ↓, or click the court and move the mouse."

    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._mouse_row: float | None = None
        """The row that the paddle moves towards, or None if the keys control it."""
        self._stage_box: Box | None = None

    def steer(self, direction: str) -> None:
        self._mouse_row = None
        self._press_direction(direction)

    def on_mouse_move(self, point: Point) -> None:
        if self._stage_box and self._stage_box.contains_point(point):
            self._mouse_row, self._has_input = make_court(self._stage_box).to_row(point[1]), True

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        super().advance_time(seconds, speed, is_paused)
        is_serve_due = self._episode.is_over and self._seconds_since_step >= SERVE_DELAY_SECONDS
        if is_serve_due and not is_paused:
            is_player_present = self._has_input
            self._reset_episode()
            if is_player_present:
                self.start_episode()

    @property
    def _needs_evaluation(self) -> bool:
        return self.agent_score is None

    def _show_evaluation(self, evaluation: tuple[Update, float]) -> None:
        """Store only the agent's score, because a point is not replayed."""
        _, self.agent_score = evaluation

    def _choose_idle_action(self) -> int:
        if self._mouse_row is None:
            return super()._choose_idle_action()
        _, _, (_, paddle_row) = pong.locate_objects(self._episode.observation)
        return pong.DOWN if self._mouse_row > paddle_row else pong.UP

    def _draw_scene(self, canvas: Canvas, body: Box, scene: LiveScene) -> None:
        super()._draw_scene(canvas, body, scene)
        is_zoomed = canvas.zoomed_panel_index is not None
        box = body if is_zoomed else self._layout.compute_regions(body, scene)["stage"]
        is_framed = is_zoomed or not self.is_on_landscape
        self._stage_box = split_stage_and_caption(box)[0] if is_framed else box
        canvas.add_hotspot(self._stage_box, SERVE)


SERVE = bind_keys((), "Serve", make_screen_action(GameScreen, GameScreen.start_episode))
