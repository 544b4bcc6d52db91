"""The screen of a `RewardLevel`: set the cells' rewards, and watch what the robots learn."""

from functools import lru_cache, partial

import pygame

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.app.screens.challenges.rewards.charts import draw_learning_curves
from pgviz.app.screens.challenges.rewards.paced_training import PacedTraining
from pgviz.app.screens.challenges.rewards.scene import ClickBindings, LakeScene
from pgviz.app.screens.challenges.rewards.stage import draw_lake_stage
from pgviz.lessons.levels.rewards.lake_map import RewardDesign, RewardMode
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.ui.bindings import Binding, Key, make_letter_key, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.scene import Notice

EDIT_INSTRUCTION = "Pick a cell (click or arrow keys), then its number (click or − +)."
FIRST_INSTRUCTION = "Press Enter or click Train to see what these rewards teach. Then change them."


class RewardLevelScreen(LevelScreen[RewardLevel]):
    def __init__(self, app: AppContext, campaign: Campaign, level: RewardLevel) -> None:
        super().__init__(app, campaign, level)
        self.selected_cell = level.lake.start
        self.training: PacedTraining | None = None
        """The running or finished training on the current `moves`."""

    @property
    def is_training(self) -> bool:
        return bool(self.training and not self.result)

    @property
    def play_bindings(self) -> tuple[Binding, ...]:
        return _build_key_bindings(self.level)

    def select_cell(self, cell: int) -> None:
        self.selected_cell = cell

    def move_selection(self, row_offset: int, column_offset: int) -> None:
        row_count, column_count = self.level.lake.shape
        row, column = divmod(self.selected_cell, column_count)
        row, column = row + row_offset, column + column_offset
        if 0 <= row < row_count and 0 <= column < column_count:
            self.selected_cell = row * column_count + column

    def set_value(self, value: int) -> None:
        self._set_design(self.moves.replace_value(self.selected_cell, value))

    def adjust_value(self, direction: int) -> None:
        values = self.level.selectable_values
        index = values.index(self.moves.values[self.selected_cell]) + direction
        if 0 <= index < len(values):
            self.set_value(values[index])

    def set_mode(self, mode: RewardMode) -> None:
        self._set_design(RewardDesign(mode, self.moves.values))

    def toggle_mode(self) -> None:
        self.set_mode(next(mode for mode in self.level.modes if mode != self.moves.mode))

    def reset_design(self) -> None:
        self._set_design(self.level.initial_moves)

    def run_play_action(self) -> None:
        if self.training and self.is_training:
            self.training.is_fast_forward = True
        else:
            self.training, self.result = PacedTraining(self.level, self.moves), None

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        if (training := self.training) and not is_paused:
            training.advance_time(seconds)
            if training.outcome and not self.result:
                self.finish_attempt(Attempt(self.moves, training.outcome, training.curves))

    def get_play_button(self) -> tuple[str, bool]:
        if self.is_training:
            return "Hurry", False
        return ("Train again", False) if self.result else ("Train", True)

    def get_instruction(self, canvas: Canvas) -> Notice:
        if self.training is None:
            is_first_view = not self.attempts and self.moves == self.level.initial_moves
            if is_first_view and any(self.moves.values):
                text = f"{FIRST_INSTRUCTION} {EDIT_INSTRUCTION}"
            else:
                text = f"{EDIT_INSTRUCTION} Press Enter or click Train to try it."
            return Notice(canvas.filter_hint(text))
        if self.training.diagnosis is None:
            text = "The robots learn from your rewards alone. The arrows show their average policy."
            return Notice(text, "muted")
        hint = "" if self.is_won else canvas.filter_hint(f" {EDIT_INSTRUCTION}")
        return Notice(self.training.diagnosis.message + hint)

    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        stage_box, chart_box, result_box = level_panels.split_play_area(box)
        level, training = self.level, self.training
        scene = LakeScene(
            level,
            self.moves,
            self.selected_cell,
            _build_click_bindings(level),
            training.replay if training else None,
            self.app.stage_clock,
            self.celebration_seconds,
        )
        draw_lake_stage(canvas, stage_box, scene)
        draw_learning_curves(
            canvas,
            chart_box,
            level.spec.updates,
            training.curves if training else None,
            self.previous_attempt.details if self.previous_attempt else None,
        )
        return result_box

    def _set_design(self, design: RewardDesign) -> None:
        if design != self.moves:
            self.moves, self.training, self.result = design, None, None


@lru_cache(maxsize=4)
def _build_click_bindings(level: RewardLevel) -> ClickBindings:
    screen, cells = RewardLevelScreen, range(len(level.lake.tiles))
    bind_click = partial(screen.bind_action, (), "")
    return ClickBindings(
        tuple(bind_click(screen.select_cell, cell=cell) for cell in cells),
        tuple(bind_click(screen.set_value, value=value) for value in level.selectable_values),
        tuple(bind_click(screen.set_mode, mode=mode) for mode in level.modes),
        LOWER_VALUE,
        RAISE_VALUE,
        RESET,
    )


@lru_cache(maxsize=4)
def _build_key_bindings(level: RewardLevel) -> tuple[Binding, ...]:
    digit_bindings = (DIGIT_KEYS[value] for value in level.selectable_values if value in DIGIT_KEYS)
    mode_bindings = (TOGGLE_MODE,) if len(level.modes) > 1 else ()
    return *ARROW_KEYS, RAISE_VALUE, LOWER_VALUE, CLEAR_CELL, *digit_bindings, *mode_bindings, RESET


ARROW_KEYS = make_repeatable_bindings(
    *(
        RewardLevelScreen.bind_action(
            key,
            f"Select the cell {name}",
            RewardLevelScreen.move_selection,
            row_offset=row_offset,
            column_offset=column_offset,
        )
        for key, name, row_offset, column_offset in (
            (keys.LEFT, "to the left", 0, -1),
            (keys.RIGHT, "to the right", 0, 1),
            (keys.UP, "above", -1, 0),
            (keys.DOWN, "below", 1, 0),
        )
    )
)
RAISE_VALUE, LOWER_VALUE = make_repeatable_bindings(
    RewardLevelScreen.bind_action(
        keys.PLUS, "Raise the cell's number", RewardLevelScreen.adjust_value, direction=1
    ),
    RewardLevelScreen.bind_action(
        keys.MINUS, "Lower it", RewardLevelScreen.adjust_value, direction=-1
    ),
)
CLEAR_CELL = RewardLevelScreen.bind_action(
    (Key("0", symbol="0"), Key("", pygame.K_BACKSPACE), Key("", pygame.K_DELETE)),
    "Set it to 0. Other digits work too",
    RewardLevelScreen.set_value,
    value=0,
)
DIGIT_KEYS = {
    value: RewardLevelScreen.bind_action(
        Key("", symbol=str(value)), "", RewardLevelScreen.set_value, value=value
    )
    for value in range(1, 10)
}
TOGGLE_MODE = RewardLevelScreen.bind_action(
    make_letter_key("m"), "Coins or heights", RewardLevelScreen.toggle_mode
)
RESET = RewardLevelScreen.bind_action(
    make_letter_key("d"), "Reset the rewards", RewardLevelScreen.reset_design
)
