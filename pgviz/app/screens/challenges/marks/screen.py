"""The screen of a `MarksLevel`: watch an episode, mark its steps, and apply the update."""

import math
from dataclasses import replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import pygame

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.app.screens.challenges.marks import captions, chart, panels, stage
from pgviz.app.screens.challenges.marks.scene import Animation, Controls, EpisodeScene
from pgviz.lessons.levels.level import STAR_COUNT
from pgviz.lessons.levels.marks.lake import Marks
from pgviz.lessons.levels.marks.level import MarksLevel, MarksMoves
from pgviz.lessons.levels.marks.puzzle import resize_marks
from pgviz.lessons.levels.marks.reinforce import ReinforceCurve, compute_reinforce_curve
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, Key, make_letter_key, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out
from pgviz.views.scene import Notice

STEP_SECONDS = 0.3
ARROW_TRANSITION_SECONDS = 0.3

_reinforce_curves: WeakKeyDictionary[MarksLevel, ReinforceCurve] = WeakKeyDictionary()


class MarksLevelScreen(LevelScreen[MarksLevel]):
    episode: EpisodeScene
    selected_step: int
    animation: Animation | None
    """The playback of a new episode, or of the trained policy after the last update."""

    def __init__(self, app: AppContext, campaign: Campaign, level: MarksLevel) -> None:
        super().__init__(app, campaign, level)
        self._step_boxes: list[Box] = []
        self._last_marked_step: int | None = None
        self._has_warned_of_no_marks = False
        self._load_moves(self.moves)

    @property
    def play_bindings(self) -> tuple[Binding, ...]:
        return REVIEW_KEYS if self.episode.is_review else MARKING_KEYS

    # The player's actions.

    def select_step(self, step: int) -> None:
        self.selected_step = int(clamp(step, 0, len(self.episode.trajectory) - 1))
        self.animation = None

    def move_selection(self, direction: int) -> None:
        self.select_step(self.selected_step + direction)

    def mark_selected_step(self, mark: int) -> None:
        """Mark the displayed step and select the next. A mark during playback returns to step 0."""
        step = self.animation.step if self.animation else self.selected_step
        self._set_mark(step, mark)
        self.select_step(step + abs(mark) if step == self.selected_step else 0)

    def toggle_mark(self, step: int, mark: int) -> None:
        self.select_step(step)
        is_active = self.episode.marks[self.selected_step] == mark
        self._set_mark(self.selected_step, 0 if is_active else mark)

    def select_episode(self, index: int) -> None:
        history = self.episode.history
        if self.episode.is_review and 0 <= index < len(history.marks):
            trajectory, marks = history.trajectories[index], history.marks[index]
            self._show_episode(
                replace(self.episode, index=index, trajectory=trajectory, marks=marks)
            )
            self.select_step(0)

    def select_adjacent_episode(self, direction: int) -> None:
        self.select_episode((self.episode.index + direction) % len(self.episode.history.marks))

    def undo_update(self) -> None:
        if applied := self.moves.applied:
            self._load_moves(MarksMoves(applied[:-1], pending=applied[-1]))
            self.animation = None

    def run_play_action(self) -> None:
        if self.episode.is_review:
            self._load_moves(self.level.initial_moves)
        elif self.animation:
            self.animation = None
        elif any(self.episode.marks) or self._has_warned_of_no_marks:
            self._load_moves(MarksMoves((*self.moves.applied, self.episode.marks)))
        else:
            self._has_warned_of_no_marks = True

    def on_mouse_move(self, point: Point) -> None:
        for step, box in enumerate(self._step_boxes):
            if box.contains_point(point) and not self.animation:
                self.select_step(step)

    def _set_mark(self, step: int, mark: int) -> None:
        if self.episode.is_review:  # a click can arrive after the last update
            return
        marks: Marks = (*self.episode.marks[:step], mark, *self.episode.marks[step + 1 :])
        self.moves = replace(self.moves, pending=marks)
        self._show_episode(replace(self.episode, marks=marks))
        self._last_marked_step = step
        self.is_hint_visible = False

    def _show_episode(self, episode: EpisodeScene) -> None:
        self._arrows, self.episode = stage.PolicyArrows(episode, self.episode, 0), episode

    def _load_moves(self, moves: MarksMoves) -> None:
        """Show the episode that follows `moves`, or the review if the attempt is over."""
        puzzle = self.level.puzzle
        history = puzzle.replay_marks(moves.applied)
        self.moves, self.result, self.selected_step = moves, None, 0
        self._last_marked_step, self._has_warned_of_no_marks = None, False
        if trajectory := history.next_trajectory:
            marks = resize_marks(moves.pending, len(trajectory))
            self.episode = EpisodeScene(puzzle, history, len(history.marks), trajectory, marks)
            self.animation = Animation(trajectory)
        else:
            counts = list(
                map(captions.count_disagreements, history.trajectories, history.marks, strict=True)
            )
            outcome, index = self.level.evaluate_moves(moves), counts.index(max(counts))
            if outcome.star_count < STAR_COUNT:  # show the step that the advice is about
                index, self.selected_step = captions.find_wrong_mark(puzzle, history) or (index, 0)
            trajectory, marks = history.trajectories[index], history.marks[index]
            self.episode = EpisodeScene(puzzle, history, index, trajectory, marks)
            success = puzzle.find_successful_trajectory(history.logits[-1])
            self.animation = (
                Animation(success) if success and puzzle.has_reached_target(history) else None
            )
            self.finish_attempt(Attempt(moves, outcome))
        self._arrows = stage.PolicyArrows(self.episode, self.episode, 1)

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        job_slot = self.campaign.get_job_slot(self.app)
        if self.level not in _reinforce_curves and job_slot.is_free:
            store_curve = partial(_reinforce_curves.__setitem__, self.level)
            job_slot.submit(store_curve, compute_reinforce_curve, self.level.puzzle)
        progress = clamp(self._arrows.progress + seconds / ARROW_TRANSITION_SECONDS)
        self._arrows = replace(self._arrows, progress=progress)
        if self.animation and not is_paused:
            position = self.animation.position + seconds / STEP_SECONDS
            animation = replace(self.animation, position=position)
            self.animation = animation if animation.end_progress < 1 else None

    # Drawing.

    def get_play_button(self) -> tuple[str, bool]:
        if self.episode.is_review:
            return "Try again", True
        return ("Skip", False) if self.animation else ("Update", self._is_ready_to_update)

    @property
    def _is_ready_to_update(self) -> bool:
        marks = self.episode.marks
        is_last_step_done = self.selected_step == len(marks) - 1 and marks[-1] != 0
        return is_last_step_done or all(marks) or self._has_warned_of_no_marks

    def get_instruction(self, canvas: Canvas) -> Notice:
        episode = self.episode
        if episode.is_review:
            if self.reveal_progress < 1:
                return Notice("That was the last update…", "muted")
            shortfall = captions.describe_shortfall(episode.puzzle, episode.history)
            hint = " Click an episode or press ↑ ↓ to compare with REINFORCE. Enter tries again."
            return Notice(f"{self.result_message} {shortfall}{canvas.filter_hint(hint)}")
        if self.animation:
            return Notice(
                "Watch the robot. It picks each move at random, and a longer arrow is a likelier move."
            )
        if self._last_marked_step is None and self._has_warned_of_no_marks:
            text = "With no marks, the update changes nothing."
            hint = (
                " Click ▲ or ▼, or press ↑ or ↓. To use up the episode anyway, press Update again."
            )
        elif self._last_marked_step is None:
            text = f"Was step {self.selected_step + 1} a good choice?"
            hint = (
                " Click ▲ or press ↑ if so, and ▼ or ↓ if not. ← → or the mouse picks another step."
            )
        else:
            text = captions.describe_mark_effect(episode, self._last_marked_step)
            hint = (
                " Now press Enter or click Update, and the robot plays again."
                if self._is_ready_to_update
                else " Go on with ↑ ↓ or clicks. Enter applies your marks."
            )
        return Notice(text + canvas.filter_hint(hint))

    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        left_box, chart_box, result_box = level_panels.split_play_area(box, 63)
        top_box, strip_box = left_box.split_bottom(panels.STRIP_HEIGHT)
        widths = top_box.width - panels.STEP_CARD_WIDTH, panels.STEP_CARD_WIDTH
        lake_box, card_box = top_box.trim_edges(bottom=widgets.GAP).split_columns(
            widths, widgets.GAP
        )
        episode, animation = self.episode, self.animation
        step, visible_step_count = self.selected_step, len(episode.trajectory)
        if animation and not episode.is_review:
            step, visible_step_count = animation.step, animation.step + 1
        self._draw_lake(canvas, lake_box)
        if animation and episode.is_review:
            text = "Your robot, after its last update, on one of its successful runs."
            widgets.draw_placeholder_panel(canvas, card_box, "Trained!", text)
        else:
            panels.draw_step_card(canvas, card_box, episode, step, CONTROLS)
        panels.draw_step_strip(canvas, strip_box, episode, step, visible_step_count, CONTROLS)
        is_zoomed = canvas.zoomed_panel_index is not None
        self._step_boxes = [] if is_zoomed else panels.get_step_boxes(strip_box, episode)
        zoom_progress = self.reveal_progress if self.result else 0
        curve = _reinforce_curves.get(self.level)
        chart.draw_success_chart(
            canvas, chart_box, episode.puzzle, episode.history, curve, zoom_progress
        )
        return result_box

    def _draw_lake(self, canvas: Canvas, box: Box) -> None:
        animation, clock = self.animation, self.app.stage_clock
        arrows = replace(self._arrows, progress=ease_in_out(self._arrows.progress))
        if animation and self.episode.is_review:  # the trained policy, without marks
            episode, index = self.episode, len(self.episode.history.marks)
            trained = replace(episode, index=index, marks=(0,) * len(episode.marks))
            arrows = stage.PolicyArrows(trained, trained, 1)
        if self.app.appearance.is_motion_reduced:
            arrows, clock = replace(arrows, progress=1), 0
            if animation:
                position = min(math.floor(animation.position), len(animation.trajectory))
                animation = replace(animation, position=position)
        stage.draw_lake(
            canvas, box, arrows, self.selected_step, animation, clock, self.celebration_seconds
        )


STEP_KEYS = make_repeatable_bindings(
    MarksLevelScreen.bind_action(
        keys.LEFT, "Previous step", MarksLevelScreen.move_selection, direction=-1
    ),
    MarksLevelScreen.bind_action(
        keys.RIGHT, "Next step", MarksLevelScreen.move_selection, direction=1
    ),
)
CONTROLS = Controls(
    mark_up=MarksLevelScreen.bind_action(
        keys.UP, "Mark the step ▲", MarksLevelScreen.mark_selected_step, mark=1
    ),
    mark_down=MarksLevelScreen.bind_action(
        keys.DOWN, "Mark the step ▼", MarksLevelScreen.mark_selected_step, mark=-1
    ),
    undo=MarksLevelScreen.bind_action(
        make_letter_key("u"), "Undo the last update", MarksLevelScreen.undo_update
    ),
    bind_step_selection=cache(
        lambda step: MarksLevelScreen.bind_action((), "", MarksLevelScreen.select_step, step=step)
    ),
    bind_mark_toggle=cache(
        lambda step, mark: MarksLevelScreen.bind_action(
            (), "", MarksLevelScreen.toggle_mark, step=step, mark=mark
        )
    ),
    bind_episode_selection=cache(
        lambda index: MarksLevelScreen.bind_action(
            (), "", MarksLevelScreen.select_episode, index=index
        )
    ),
)
CLEAR_MARK = MarksLevelScreen.bind_action(
    (Key("Backspace", pygame.K_BACKSPACE), Key("", pygame.K_DELETE)),
    "Clear the step's mark",
    MarksLevelScreen.mark_selected_step,
    mark=0,
)
MARKING_KEYS = (*STEP_KEYS, CONTROLS.mark_up, CONTROLS.mark_down, CLEAR_MARK, CONTROLS.undo)
REVIEW_KEYS = (
    *STEP_KEYS,
    MarksLevelScreen.bind_action(
        keys.UP, "Previous episode", MarksLevelScreen.select_adjacent_episode, direction=-1
    ),
    MarksLevelScreen.bind_action(
        keys.DOWN, "Next episode", MarksLevelScreen.select_adjacent_episode, direction=1
    ),
    CONTROLS.undo,
)
