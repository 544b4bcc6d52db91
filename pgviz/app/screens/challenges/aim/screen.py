"""The screen of an `AimLevel`: watch a pull, aim an arrow, and compare it with the real update."""

from dataclasses import replace
from functools import lru_cache

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.aim.captions import explain_misses
from pgviz.app.screens.challenges.aim.stage_panel import (
    StageScene,
    count_rewarded_pulls,
    draw_stage_panel,
)
from pgviz.app.screens.challenges.aim.triangle_panel import (
    AIM_TARGET,
    TriangleScene,
    draw_triangle_panel,
    make_projection,
)
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.lessons.levels.aim.level import PUZZLE_COUNT, AimLevel, AimMoves
from pgviz.lessons.levels.aim.rounds import Round, compute_degrees
from pgviz.ui.bindings import Binding, Key, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.views.scene import Notice
from pgviz.views.worlds.bandit3 import Bandit3View

PULL_SECONDS, EXTRA_PULL_SECONDS, UPDATE_SECONDS = 1.1, 0.4, 0.7
ROTATION_DEGREES, FINE_ROTATION_DEGREES = 10, 1
PRACTICE_ROUND_COUNT = 3


class AimLevelScreen(LevelScreen[AimLevel]):
    def __init__(self, app: AppContext, campaign: Campaign, level: AimLevel) -> None:
        super().__init__(app, campaign, level)
        self.aim_degrees = self.moves.angles[-1] if self.moves.angles else 0
        self.round_index = min(len(self.moves.angles), level.spec.rounds - 1)
        self._phase_seconds = 0.0
        """The time since the round started, or since its arrow was fired."""
        self._triangle_box: Box | None = None
        """The triangle's panel as last drawn, which changes with the zoom."""
        self._finish_if_complete()

    @property
    def rounds(self) -> tuple[Round, ...]:
        return self.level.get_rounds(self.moves.puzzle_index)

    @property
    def current_round(self) -> Round:
        return self.rounds[self.round_index]

    @property
    def is_fired(self) -> bool:
        return len(self.moves.angles) > self.round_index

    @property
    def has_weights(self) -> bool:
        """Whether the round's weights are on screen, so that the player can fire."""
        return count_rewarded_pulls(self._pull_position) == self.level.spec.batch

    @property
    def play_bindings(self) -> tuple[Binding, ...]:
        return AIM_KEYS

    @property
    def _is_weight_hidden(self) -> bool:
        """Whether the player must subtract the baseline, instead of copying the weight's sign."""
        is_practised = self.level.spec.batch == 1 and self.round_index >= PRACTICE_ROUND_COUNT
        return is_practised and not self.is_fired

    @property
    def _pull_duration(self) -> float:
        return PULL_SECONDS + EXTRA_PULL_SECONDS * (self.level.spec.batch - 1)

    @property
    def _pull_position(self) -> float:
        progress = 1 if self.is_fired else self._compute_progress(self._pull_duration)
        return progress * self.level.spec.batch

    @property
    def _update_progress(self) -> float:
        return self._compute_progress(UPDATE_SECONDS) if self.is_fired else 0

    def _compute_progress(self, duration: float) -> float:
        is_instant = self.app.appearance.is_motion_reduced
        return 1 if is_instant else min(self._phase_seconds / duration, 1)

    # Input.

    def set_aim(self, degrees: int) -> None:
        if not self.is_fired:
            self.aim_degrees = degrees % 360

    def rotate_aim(self, degrees: int) -> None:
        self.set_aim(self.aim_degrees + degrees)

    def set_aim_to_arm(self, arm: int) -> None:
        self.set_aim(self.current_round.compute_corner_degrees(arm))

    def on_mouse_move(self, point: Point) -> None:
        if (box := self._triangle_box) and box.contains_point(point):
            offset = make_projection(box).invert_point(point) - self.current_round.start
            self.set_aim(compute_degrees(offset))

    def on_drag_start(self, part: str, point: Point) -> None:
        # A click must not dismiss the result, nor a double click the update.
        if not (self.result or (self.is_fired and self._update_progress < 0.5)):
            self.on_mouse_move(point)
            self.run_primary_action()
            self.on_mouse_move(point)  # a new round starts from a different point

    def run_play_action(self) -> None:
        if self.result:
            self.moves, self.result = AimMoves((self.moves.puzzle_index + 1) % PUZZLE_COUNT), None
            self._start_round(0)
        elif self.is_fired:
            self._start_round(self.round_index + 1)
        elif not self.has_weights:
            self._phase_seconds = self._pull_duration
        else:
            self.moves = replace(self.moves, angles=(*self.moves.angles, self.aim_degrees))
            self._phase_seconds, self.is_hint_visible = 0.0, False
            self._finish_if_complete()

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        self._phase_seconds += 0 if is_paused else seconds

    def _start_round(self, index: int) -> None:
        self.round_index, self._phase_seconds = index, 0.0

    def _finish_if_complete(self) -> None:
        if len(self.moves.angles) == self.level.spec.rounds:
            self.finish_attempt(Attempt(self.moves, self.level.evaluate_moves(self.moves)))

    # Drawing.

    def get_play_button(self) -> tuple[str, bool]:
        if self.result:
            return "Try again", True
        if self.is_fired:
            return "Next round", True
        return ("Fire", True) if self.has_weights else ("Skip", False)

    def get_instruction(self, canvas: Canvas) -> Notice:
        spec = self.level.spec
        if self.result:
            if self.reveal_progress < 1:
                return Notice("That was the last round…", "muted")
            errors = self.level.compute_errors(self.moves)
            text = f"{self.result_message} {explain_misses(self.rounds, errors, spec.tolerance)}"
            controls = "Press Enter or click Try again for new pulls."
        elif self.is_fired:
            text = "The dot has followed the real update."
            controls = "Click the triangle or press Enter for the next round."
        else:
            text = self._get_question()
            controls = (
                "Point and click on the triangle, or aim with the arrow keys and press Enter."
            )
        return Notice(f"{text} {canvas.filter_hint(controls)}".strip())

    def _get_question(self) -> str:
        if not self.has_weights:
            return "The robot is pulling…"
        if self._is_weight_hidden:
            return "Compare the payout with the baseline yourself. Which way will the dot move?"
        if self.round_index:
            return "Which way will the dot move?"
        if self.level.spec.batch > 1:
            return "This once, each pulled arm’s arrow is drawn. Where does their sum point?"
        return "The dot will move along the dashed line, but which way?"

    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        triangle_box, stage_box, result_box = level_panels.split_play_area(box, 54)
        level, rounds = self.level, self.rounds[: self.round_index + 1]
        triangle = TriangleScene(
            level,
            rounds,
            level.compute_errors(self.moves),
            self.aim_degrees,
            self.has_weights,
            self._is_weight_hidden,
            self._update_progress,
        )
        draw_triangle_panel(canvas, triangle_box, triangle)
        if canvas.has_hints:  # an export has a different canvas
            boxes = (spot.box for spot in canvas.hotspots if spot.target == AIM_TARGET)
            self._triangle_box = next(boxes, None)
        stage = StageScene(
            _make_view(level, rounds[-1].payouts),
            rounds[-1].pulls,
            level.spec.baseline,
            self._pull_position,
            rounds[-2].pulls[-1].arm if self.round_index else 1,
            self.celebration_seconds,
            self._is_weight_hidden,
        )
        draw_stage_panel(canvas, stage_box, stage)
        return result_box


@lru_cache(maxsize=1)
def _make_view(level: AimLevel, payouts: tuple[int, ...]) -> Bandit3View:
    return Bandit3View(level.world, level.settings.model_copy(update={"payouts": payouts}))


def _bind_rotation(key: Key | tuple[Key, ...], help: str, degrees: int) -> Binding:
    return AimLevelScreen.bind_action(key, help, AimLevelScreen.rotate_aim, degrees=degrees)


AIM_KEYS = (
    *make_repeatable_bindings(
        _bind_rotation(keys.LEFT, "Turn the arrow anticlockwise", ROTATION_DEGREES),
        _bind_rotation(keys.RIGHT, "Turn it clockwise", -ROTATION_DEGREES),
        _bind_rotation(keys.SHIFT_LEFT, "Turn it a little anticlockwise", FINE_ROTATION_DEGREES),
        _bind_rotation(keys.SHIFT_RIGHT, "Turn it a little clockwise", -FINE_ROTATION_DEGREES),
    ),
    _bind_rotation((keys.UP, keys.DOWN), "Flip it", 180),
    *(
        AimLevelScreen.bind_action(
            Key(digit, symbol=digit),
            f"Point it at arm {digit}",
            AimLevelScreen.set_aim_to_arm,
            arm=arm,
        )
        for arm, digit in enumerate("123")
    ),
)
