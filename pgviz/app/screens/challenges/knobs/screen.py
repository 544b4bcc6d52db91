"""The screen of a `KnobLevel`: set hyperparameters, and watch several runs train with them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from pgviz.app import keys
from pgviz.app.playback import Playback
from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges import level_panels
from pgviz.app.screens.challenges.campaign import Attempt, Campaign
from pgviz.app.screens.challenges.knobs import panels
from pgviz.app.screens.challenges.knobs.paced_trial import PacedTrial
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.app.screens.challenges.scene import AttemptChip
from pgviz.lessons.levels.knobs.level import P_DECIMALS, KnobLevel
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding, make_letter_key, make_repeatable_bindings
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.panels.header import HeaderState
from pgviz.views.panels.stage import draw_stage_panel, split_stage_and_caption
from pgviz.views.scene import Notice, Scene, get_run_snapshot
from pgviz.views.setting_labels import format_level_settings, format_setting_value
from pgviz.views.worlds import get_world_view
from pgviz.worlds.world import World


class KnobLevelScreen(LevelScreen[KnobLevel]):
    uses_trainer = True

    def __init__(self, app: AppContext, campaign: Campaign, level: KnobLevel) -> None:
        super().__init__(app, campaign, level)
        self.paced_trial: PacedTrial | None = None
        self.apply_settings({})
        app.knob_selection.requested_name = level.hyperparameters[0]

    @property
    def is_trial_running(self) -> bool:
        return bool(self.paced_trial and not self.result)

    @property
    def world(self) -> World:
        return self._displayed_run.world

    @property
    def settings(self) -> Settings:
        return self._initial_run.initial_settings

    @property
    def p(self) -> float | None:
        return self._initial_run.p

    @property
    def knob_names(self) -> Sequence[str]:
        return [
            name
            for name in self.level.hyperparameters
            if name != "p" and self.settings.is_effective(name)
        ]

    @property
    def playbacks(self) -> Sequence[Playback]:
        return (self.paced_trial.playback if self.paced_trial else Playback(),)

    @property
    def play_bindings(self) -> tuple[Binding, ...]:
        return _build_bindings(bool(self.knob_names), "p" in self.level.hyperparameters)

    @property
    def should_show_setting_advice(self) -> bool:
        """Whether hyperparameter advice is shown. Always False: advice would reveal the solution."""
        return False

    @property
    def _displayed_run(self) -> Run:
        return self.paced_trial.displayed_run if self.paced_trial else self._initial_run

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values`, and cancel a running trial that uses different values."""
        new_values = {**self.moves, **values}
        self._initial_run = Run(*self.level.apply_hyperparameter_values(new_values))
        if self.is_trial_running and new_values != self.moves:
            self._cancel_trial()
        self.moves = new_values

    def on_code_reload(self) -> None:
        self._cancel_trial()

    def reset_hyperparameters(self) -> None:
        self.apply_settings(self.level.initial_moves)
        self.app.notices.show_message("The knobs are back where the level starts.")

    def adjust_p(self, direction: int) -> None:
        self.set_p(self.moves["p"] + direction * 10**-P_DECIMALS)

    def run_play_action(self) -> None:
        if self.paced_trial and self.is_trial_running:
            self.paced_trial.enable_fast_forward()
        else:
            self._cancel_trial()
            self.paced_trial = PacedTrial(self.level.create_trial(self.moves), self.job_slot)

    def advance_play(self, seconds: float, is_paused: bool) -> None:
        if paced_trial := self.paced_trial:
            paced_trial.advance_time(seconds, is_paused)
            if paced_trial.is_over and not self.result:
                trial = paced_trial.trial
                outcome = self.level.evaluate_trial(trial)
                self.finish_attempt(Attempt(self.moves, outcome, trial.scores.mean(axis=1)))

    def get_header_state(self) -> HeaderState:
        method = "" if self.settings.hold else format_setting_value(self.settings.method)
        return replace(super().get_header_state(), method=method)

    def get_play_button(self) -> tuple[str, bool]:
        return ("Hurry", False) if self.is_trial_running else ("Try it", True)

    def get_instruction(self, canvas: Canvas) -> Notice:
        if self.is_trial_running or self.reveal_progress < 1:
            run_count = self.level.spec.runs
            text = f"{run_count} runs, alike but for their seeds…" if run_count > 1 else "Training…"
            return Notice(text, "muted")
        if self.has_current_result:
            hint = canvas.filter_hint(" Change something and try again. H gives a hint.")
            return Notice(self.result_message + hint)
        instruction = (
            "Turn a knob with the arrow keys, or drag it up or down"
            if self.knob_names
            else "Drag on the chart or press ← →"
        )
        return Notice(canvas.filter_hint(f"{instruction}, then press Enter."))

    def get_attempt_chips(self) -> tuple[AttemptChip, ...]:
        attempts = self.attempts if self.reveal_progress == 1 else self.attempts[:-1]
        return _build_attempt_chips(self.level, attempts)

    def draw_play_area(self, canvas: Canvas, box: Box) -> Box:
        stage_box, chart_box, result_box = level_panels.split_play_area(box)
        floor, _ = split_stage_and_caption(stage_box)
        update = self.playbacks[0].update
        stage = Scene(
            view=get_world_view(self.world, update.settings if update else self.settings),
            run=get_run_snapshot(self._displayed_run),
            playhead=self.playbacks[0].playhead,
            stage_playhead=self.get_stage_playhead(canvas, 0, floor),
            clock=self.app.stage_clock,
            caption_style="plain" if self.settings.hold else "sentence",
            celebration_seconds=self.celebration_seconds,
        )
        draw_stage_panel(canvas, stage_box, stage)
        curves = panels.get_curves_snapshot(self.paced_trial) if self.paced_trial else None
        if "p" in self.moves:
            curves = None if self.result else curves
            panels.draw_objective_chart(
                canvas, chart_box, self.level, self.moves["p"], curves, self.attempts
            )
        else:
            panels.draw_score_curves(canvas, chart_box, self.level, curves, self.previous_attempt)
        return result_box

    def _cancel_trial(self) -> None:
        self.job_slot.cancel()
        self.job_slot.clear_failure()
        self.paced_trial = self.result = None


@lru_cache(maxsize=1)
def _build_attempt_chips(level: KnobLevel, attempts: Sequence[Attempt]) -> tuple[AttemptChip, ...]:
    return tuple(
        AttemptChip(
            format_level_settings(level, attempt.moves),
            attempt.outcome.star_count,
            KnobLevelScreen.bind_action(
                (), "", KnobLevelScreen.try_apply_settings, values=attempt.moves
            ),
        )
        for attempt in attempts
    )


@cache
def _build_bindings(has_knobs: bool, has_p: bool) -> tuple[Binding, ...]:
    knob_bindings = keys.PREVIOUS_KNOB, keys.NEXT_KNOB, keys.TURN_UP, keys.TURN_DOWN
    return *(knob_bindings if has_knobs else FINE_P_KEYS), *(keys.P_KEYS if has_p else ()), RESET


FINE_P_KEYS = make_repeatable_bindings(
    KnobLevelScreen.bind_action(
        (keys.LEFT, keys.DOWN), "Lower p a little", KnobLevelScreen.adjust_p, direction=-1
    ),
    KnobLevelScreen.bind_action(
        (keys.RIGHT, keys.UP), "Raise p a little", KnobLevelScreen.adjust_p, direction=1
    ),
)
RESET = KnobLevelScreen.bind_action(
    make_letter_key("d"),
    "Knobs back to where the level starts",
    KnobLevelScreen.reset_hyperparameters,
)
