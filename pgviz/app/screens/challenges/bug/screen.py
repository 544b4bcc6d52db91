"""The screen of a `BugLevel`: read a program beside its panels, and replace its faulty line."""

from collections.abc import Callable
from functools import cache

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.bug import trace_panels
from pgviz.app.screens.challenges.bug.code_panel import CodeScene, EditStatus, draw_code_panel
from pgviz.app.screens.challenges.bug.training_player import TrainingPlayer
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.lessons.levels.bug.level import MAX_ATTEMPT_INDEX, BugLevel, BugMoves, Review
from pgviz.lessons.levels.bug.listing import Edit, Listing
from pgviz.lessons.levels.bug.puzzles import Puzzle
from pgviz.training.programs.records import Fault
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, clamp
from pgviz.views.panels.header import Shortcuts
from pgviz.views.scene import ChartTarget, Notice
from pgviz.views.worlds.lake import LakeView

CODE_PERCENT = 64.8
EPISODE_PANEL_HEIGHT = 152
FAULT_MESSAGES: dict[Fault, str] = {
    "error": "the program stops with an error.",
    "returns": "its returns are not each step's reward plus the discounted later ones.",
    "weights": "its weights are not the returns minus the baseline.",
    "no update": "its update leaves the policy unchanged.",
    "reversed update": "its update makes ▲ actions less likely.",
    "update": "its update does not push each action taken by that step's weight alone.",
    "sampling": "the robot does not draw its actions by the policy's probabilities.",
}


class BugLevelScreen(LevelScreen[BugLevel]):
    uses_trainer = True

    line_index: int
    candidate_index: int | None
    """The selected row of the menu, or None if the menu is closed."""
    player: TrainingPlayer
    _edit: Edit | None
    """The edit applied to the program on screen."""

    def __init__(self, app: AppContext, campaign: Campaign, level: BugLevel) -> None:
        super().__init__(app, campaign, level)
        self._view = LakeView(level.world, level.settings)
        self._review: Review | None = None
        self._start_round()
        if tried_edits := self.moves.tried_edits[-1]:
            self._show_edit(tried_edits[-1])

    # State.

    @property
    def puzzle(self) -> Puzzle:
        return self.level.get_puzzles(self.moves.attempt_index)[len(self.moves.tried_edits) - 1]

    @property
    def listing(self) -> Listing:
        """The program on screen, which is the one that `player` trains."""
        return self.puzzle.listing.apply_edit(self._edit) if self._edit else self.puzzle.listing

    @property
    def edit_status(self) -> EditStatus | None:
        if self._edit is None:
            return None
        if self._edit != self.moves.tried_edits[-1][-1]:
            return "revealed"
        if not (self._is_reviewed and self.player.is_finished):
            return "training"
        return "wrong" if self._fault else "fixed"

    @property
    def _is_reviewed(self) -> bool:
        return self._review is not None and self._review.moves == self.moves

    @property
    def _fault(self) -> Fault | None:
        """The fault that remained after the last reviewed edit."""
        return self._review.faults[-1][-1] if self._review else None

    @property
    def _remaining_try_count(self) -> int:
        return self.level.spec.tries - len(self.moves.tried_edits[-1])

    @property
    def _can_edit(self) -> bool:
        return self.edit_status in (None, "wrong") and self._remaining_try_count > 0

    @property
    def _is_last_round(self) -> bool:
        return len(self.moves.tried_edits) == self.level.spec.rounds

    @property
    def _selected_checkpoint_index(self) -> int | None:
        last_index = len(self.player.checkpoints) - 1
        return None if last_index < 0 else min(self._checkpoint_index, last_index)

    # Input.

    @property
    def play_bindings(self) -> tuple[Binding, ...]:
        return PLAY_BINDINGS if self.candidate_index is None else (*PLAY_BINDINGS, CLOSE_MENU)

    def move_cursor(self, direction: int) -> None:
        """Select the adjacent candidate if the menu is open, or else the adjacent editable line."""
        if not self._can_edit:
            return
        lines = self.puzzle.listing.lines
        if self.candidate_index is not None:
            candidate_count = len(lines[self.line_index].candidates)
            self.candidate_index = (self.candidate_index + direction) % candidate_count
            return
        self._undo_edit()
        indices = [index for index, line in enumerate(lines) if line.candidates]
        self.line_index = indices[(indices.index(self.line_index) + direction) % len(indices)]

    def on_code_click(self, line_index: int | None, candidate_index: int | None) -> None:
        self.app.notices.clear()
        self.candidate_index = None
        if line_index is None or not self._can_edit:
            return
        if candidate_index is not None:
            self._try_edit(Edit(line_index, candidate_index))
        elif self.puzzle.listing.lines[line_index].candidates:
            self.line_index = line_index
            self._open_menu()
        else:
            self.app.notices.show_message(f"Line {line_index + 1} is correct. Pick another.")

    def select_adjacent_checkpoint(self, direction: int) -> None:
        self._select_checkpoint((self._selected_checkpoint_index or 0) + direction)

    def on_chart_drag(self, target: ChartTarget, value: float) -> None:
        self._select_checkpoint(round(value))

    def close_menu(self) -> None:
        if not self.app.appearance.close_topmost_layer():
            self.candidate_index = None

    def run_play_action(self) -> None:
        self.is_hint_visible = False
        self._get_primary_action()[1]()

    def get_play_button(self) -> tuple[str, bool]:
        return self._get_primary_action()[0], self.edit_status != "training"

    def get_shortcuts(self) -> Shortcuts:
        shortcuts = super().get_shortcuts()
        return shortcuts if self.candidate_index is None else (shortcuts[0], (CLOSE_MENU, "back"))

    def _get_primary_action(self) -> tuple[str, Callable[[], None]]:
        """Return the main button's label and action."""
        status, candidate_index = self.edit_status, self.candidate_index
        if candidate_index is not None:
            return "Train it", lambda: self._try_edit(Edit(self.line_index, candidate_index))
        if status is None:
            return f"Edit line {self.line_index + 1}", self._open_menu
        if status == "training":
            return "Hurry", self.player.skip_animation
        if self._can_edit:
            return "Undo", self._undo_edit
        if status == "wrong" and (fix := self.puzzle.known_fix):
            return "Show the fix", lambda: self._show_edit(fix)
        return "New bugs" if self._is_last_round else "Next bug", self._start_next_round

    def _open_menu(self) -> None:
        self._undo_edit()
        self.candidate_index = 0

    def _select_checkpoint(self, index: int) -> None:
        self._checkpoint_index = int(clamp(index, 0, len(self.player.checkpoints) - 1))

    def _try_edit(self, edit: Edit) -> None:
        if edit in self.moves.tried_edits[-1]:
            self.candidate_index = edit.candidate_index
            self.app.notices.show_message("You have tried that one. Pick another.")
            return
        self.app.speed_control.set_paused(False)
        self.moves = self.moves.add_edit(edit)
        self._show_edit(edit)

    def _show_edit(self, edit: Edit) -> None:
        self._edit, self.line_index, self.candidate_index = edit, edit.line_index, None
        self._set_player(TrainingPlayer(self.level, self.listing.source))

    def _undo_edit(self) -> None:
        if self._edit:
            self._edit = None
            self._set_player(self._unedited_player)

    def _start_next_round(self) -> None:
        if self._is_last_round:
            self.moves = BugMoves((self.moves.attempt_index + 1) % (MAX_ATTEMPT_INDEX + 1))
        else:
            self.moves = self.moves.add_round()
        self.result = None
        self._start_round()

    def _start_round(self) -> None:
        listing = self.puzzle.listing
        self._edit = self.candidate_index = None
        self.line_index = next(listing.iter_edits()).line_index
        self._unedited_player = TrainingPlayer(self.level, listing.source)
        self._set_player(self._unedited_player)

    def _set_player(self, player: TrainingPlayer) -> None:
        self.job_slot.cancel()
        self.player, self._checkpoint_index, self._episode_seconds = player, 0, 0.0
        self.is_hint_visible = False

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        if self._edit and not self._is_reviewed and self.job_slot.is_free:
            self.job_slot.submit(self._set_review, self.level.review_moves, self.moves)
        self.player.advance_time(0 if is_paused else seconds, self.job_slot)
        if self.player.is_finished and not (is_paused or self.app.appearance.is_motion_reduced):
            self._episode_seconds += seconds
        is_round_over = self.edit_status != "training" and not self._can_edit
        if is_round_over and self._is_last_round and self._review and not self.result:
            self.finish_attempt(Attempt(self.moves, self._review.outcome))

    def _set_review(self, review: Review) -> None:
        self._review = review

    # Drawing.

    def get_instruction(self, canvas: Canvas) -> Notice:
        status = self.edit_status
        if status == "training":
            return Notice("Training the edited program from the start…", "muted")
        if status is None:
            return Notice(canvas.filter_hint(self._describe_next_input()))
        if status == "wrong" and self._fault:
            error_message = self.player.error_message
            text = f"Not fixed: {FAULT_MESSAGES[self._fault]}"
            text = f"Not fixed. {error_message}" if error_message else text
            ending = "Undo the edit, and try another." if self._can_edit else "No tries are left."
            text = f"{text} {ending}"
        else:
            prefix = "Fixed!" if status == "fixed" else "This was the bug."
            text = f"{prefix} {self.puzzle.explanation}"
        summary = self.result_message if self.result else ""
        return Notice(f"{text} {summary}".strip(), "goal" if status == "fixed" else "text")

    def _describe_next_input(self) -> str:
        if self.candidate_index is not None:
            return (
                "Click a replacement, or pick one with ↑ ↓ and Enter, and the edited code trains. "
                "Looking costs no try."
            )
        return (
            f"{self.player.error_message} Which line does not do what its comment says? "
            "Click it, or pick it with ↑ ↓ and Enter. The panels show what this code really does."
        ).strip()

    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        left_box, chart_box, result_box = level_panels.split_play_area(box, CODE_PERCENT)
        code_box, episode_box = left_box.split_bottom(EPISODE_PANEL_HEIGHT)
        policy_box, curve_box = (
            chart_box.split_rows([3, 2], widgets.GAP)
            if chart_box.height > chart_box.width
            else chart_box.split_columns([1, 1], widgets.GAP)
        )
        draw_code_panel(canvas, code_box.trim_edges(bottom=widgets.GAP), self._make_code_scene())
        checkpoints, index = self.player.checkpoints, self._selected_checkpoint_index
        if index is None:
            text = self.player.error_message or self.loading_message or "Training…"
            widgets.draw_placeholder_panel(canvas, episode_box, "An episode", text)
        else:
            episode = checkpoints[index].sample_episode
            trace_panels.draw_episode_panel(canvas, episode_box, self._view, episode)
        last_episode = checkpoints[-1].last_episode if checkpoints else None
        trace_panels.draw_policy_panel(
            canvas, policy_box, self._view, last_episode, self._episode_seconds
        )
        unedited_checkpoints = self._unedited_player.checkpoints if self._edit else ()
        trace_panels.draw_curve_panel(
            canvas, curve_box, checkpoints, unedited_checkpoints, index, self.level.update_count
        )
        return result_box

    def _make_code_scene(self) -> CodeScene:
        spec, tried_edits = self.level.spec, self.moves.tried_edits
        tries_text = f"tries left: {self._remaining_try_count} of {spec.tries}"
        return CodeScene(
            title=f"Bug {len(tried_edits)} of {spec.rounds}",
            note="" if self.edit_status == "fixed" else tries_text,
            listing=self.listing,
            line_index=self.line_index,
            candidate_index=self.candidate_index,
            edit_status=self.edit_status,
            tried_edits=tried_edits[-1],
            get_click_binding=get_click_binding,
        )


@cache
def get_click_binding(line_index: int | None, candidate_index: int | None) -> Binding:
    return BugLevelScreen.bind_action(
        (), "", BugLevelScreen.on_code_click, line_index=line_index, candidate_index=candidate_index
    )


CLOSE_MENU = BugLevelScreen.bind_action(
    keys.CLOSE.keys, "Keep the line as it is", BugLevelScreen.close_menu
)
PLAY_BINDINGS = make_repeatable_bindings(
    BugLevelScreen.bind_action(keys.UP, "Previous line", BugLevelScreen.move_cursor, direction=-1),
    BugLevelScreen.bind_action(keys.DOWN, "Next line", BugLevelScreen.move_cursor, direction=1),
    BugLevelScreen.bind_action(
        keys.LEFT, "An earlier episode", BugLevelScreen.select_adjacent_checkpoint, direction=-1
    ),
    BugLevelScreen.bind_action(
        keys.RIGHT, "A later episode", BugLevelScreen.select_adjacent_checkpoint, direction=1
    ),
)
