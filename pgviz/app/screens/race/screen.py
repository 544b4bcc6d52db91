"""The race screen: runs A and B share an initial policy and seed, and setting changes apply to B."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgviz.app import keys
from pgviz.app.metrics import Metrics, compute_run_metrics
from pgviz.app.playback import Playback, Speed, UpdateScheduler
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.race.panels import (
    LAYOUT,
    SIMPLEX_LAYOUT,
    RaceScene,
    RaceSide,
    compute_regions,
)
from pgviz.app.screens.race.titles import format_titles, get_preset_values
from pgviz.records import Array
from pgviz.runs.changes import apply_changes
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding, bind_keys, make_letter_key
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.views.panels.header import Shortcuts
from pgviz.views.panels.stage import (
    split_stage_and_caption,
)
from pgviz.views.scene import Notice, get_run_snapshot
from pgviz.views.setting_labels import list_setting_differences


class RaceScreen(Screen):
    title_suffix = " race"

    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self.initial_run = app.run.clone()
        self.is_aligned_by_steps = False
        """Whether the runs are synchronized by environment steps instead of by updates."""
        self._b_values: dict[str, Any] = {}
        self._preset_index = -1
        self.apply_settings({})

    @property
    def settings(self) -> Settings:
        return self.b.settings

    @property
    def p(self) -> float | None:
        return self._b_values.get("p", self.initial_run.p)

    @property
    def probs(self) -> Array | None:
        """B's initial three-armed policy."""
        return np.array(self._b_values["probs"]) if "probs" in self._b_values else super().probs

    @property
    def playbacks(self) -> Sequence[Playback]:
        return self._playbacks

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return (*KEYS, *keys.ARM_KEYS) if self.world.has_simplex else KEYS

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values` to B and restart both runs from the initial run, for a fair comparison."""
        apply_changes(self.initial_run.settings, self._b_values | dict(values))
        self._b_values |= values
        self.job_slot.cancel()
        self.a, self.b = self.initial_run.clone(), self.initial_run.clone()
        if self._b_values:
            self.b.apply_settings(self._b_values)
        self._playbacks = Playback(), Playback()
        self._scheduler = UpdateScheduler(self.app.is_lockstep)

    def on_code_reload(self) -> None:
        self.apply_settings({})

    def apply_next_preset(self) -> None:
        """Apply the world's next preset to B."""
        if not (preset_values := get_preset_values(self.settings.env)):
            self.app.notices.show_message(f"No presets are defined for {self.world.title}.")
            return
        names = list(preset_values)
        for _ in names:  # skip presets that equal A's settings
            self._preset_index = (self._preset_index + 1) % len(names)
            knob_values = preset_values[names[self._preset_index]]
            if list_setting_differences(
                apply_changes(self.a.settings, knob_values), self.a.settings
            ):
                break
        if self.try_apply_settings(knob_values):
            self.app.notices.show_message(f"B has the knob values of {names[self._preset_index]}.")

    def toggle_alignment(self) -> None:
        self.is_aligned_by_steps = not self.is_aligned_by_steps

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        for playback in self.playbacks:
            playback.advance_time(seconds, speed, is_paused)
        if is_paused:
            return
        self._scheduler.advance_time(seconds, self.a.world.updates_per_second)
        a_progress, b_progress = self._get_progress(self.a), self._get_progress(self.b)
        is_b_behind = self.b.can_continue and b_progress < a_progress
        are_stages_idle = all(playback.is_finished for playback in self.playbacks)
        if (
            are_stages_idle
            and not is_b_behind
            and self.a.update_count > self.initial_run.update_count
        ):
            for run, playback in zip((self.a, self.b), self.playbacks, strict=True):
                if run.latest_update and run.latest_update is not playback.update:
                    playback.load_update(run.latest_update)
                    are_stages_idle = False
        if not self.job_slot.is_free:
            return
        if is_b_behind or (
            self.a.can_continue and self._scheduler.consume_update_credit(speed, are_stages_idle)
        ):
            run = self.b if is_b_behind else self.a
            self.job_slot.submit_training_job(run, run.make_job(1, records_batch=True))

    def open_lab_comparison(self) -> None:
        """Open the lab with one run group for A's settings and one for B's."""
        lab = self.app.open_screen(
            "lab", run=self.initial_run, has_run_group=True, initial_knob=None
        )
        b_values = self.b.settings.model_dump()
        if self.p != self.initial_run.p:  # the initial p is then part of the comparison
            lab.apply_settings({"p": self.initial_run.p})
            b_values["p"] = self.p
        if "probs" in self._b_values:
            b_values["probs"] = self._b_values["probs"]
        lab.compare_settings(b_values)

    def on_leave(self) -> None:
        self._add_runs_to_tree(self.app.session.run_tree)
        self.app.session.reset_playback()

    def get_run_tree_to_save(self, run_tree: RunTree) -> RunTree:
        self._add_runs_to_tree(tree_copy := run_tree.clone())
        return tree_copy

    def build_report(self) -> dict[str, Any]:
        runs = {"a": self.a, "b": self.b}
        return {"race": {name: run.history.returns[:, 0].tolist() for name, run in runs.items()}}

    def is_finished(self, update_count: int) -> bool:
        is_b_finished = self.b.update_count >= update_count or not self.b.can_continue
        return not self.a.can_continue or (self.a.update_count >= update_count and is_b_finished)

    def compute_metrics(self, is_first: bool) -> Metrics:
        return compute_run_metrics(self.a if is_first else self.b)

    def get_shortcuts(self) -> Shortcuts:
        alignment_label = "by update" if self.is_aligned_by_steps else "by steps"
        return (
            (TOGGLE_ALIGNMENT, alignment_label),
            (COMPARE_IN_LAB, "many runs"),
            (keys.CLOSE, "leave"),
        )

    def get_status(self) -> Notice:
        return Notice(
            "paused" if self.app.speed_control.is_paused else "the knobs are B's", "muted"
        )

    def draw(self, canvas: Canvas, body: Box) -> None:
        initial_run, a, b = map(get_run_snapshot, (self.initial_run, self.a, self.b))
        regions = compute_regions(body)
        title_a, title_b = format_titles(
            canvas, initial_run, a, b, should_name_presets=self._preset_index >= 0
        )
        floor_a, floor_b = (split_stage_and_caption(regions[name])[0] for name in ("a", "b"))
        scene = RaceScene(
            initial_run=initial_run,
            a=RaceSide(a, self.get_stage_playhead(canvas, 0, floor_a), title_a),
            b=RaceSide(b, self.get_stage_playhead(canvas, 1, floor_b), title_b),
            clock=self.app.stage_clock,
            is_aligned_by_steps=self.is_aligned_by_steps,
        )
        (SIMPLEX_LAYOUT if self.world.has_simplex else LAYOUT).draw(canvas, body, scene)

    def _add_runs_to_tree(self, run_tree: RunTree) -> None:
        """Make A the current run of `run_tree`, and store B as an inactive branch."""
        run_tree.set_active_run(self.a)
        run_tree.store_branches(self.b)

    def _get_progress(self, run: Run) -> int:
        return (
            run.step_count
            if self.is_aligned_by_steps and not run.settings.hold
            else run.update_count
        )


TOGGLE_ALIGNMENT = bind_keys(
    make_letter_key("l"),
    "Level by update or by steps",
    make_screen_action(RaceScreen, RaceScreen.toggle_alignment),
)
COMPARE_IN_LAB = bind_keys(
    make_letter_key("s"),
    "Run each many times",
    make_screen_action(RaceScreen, RaceScreen.open_lab_comparison),
)
KEYS = (
    *keys.KNOB_KEYS,
    TOGGLE_ALIGNMENT,
    COMPARE_IN_LAB,
    bind_keys(
        make_letter_key("o"),
        "Give B the next preset",
        make_screen_action(RaceScreen, RaceScreen.apply_next_preset),
    ),
    keys.RESTART_SCREEN,
    *keys.SPEED_KEYS,
    *keys.STEP_KEYS,
    keys.bind_leave_key("x", "Leave, with B as a ghost"),
    keys.NEXT_VIEW,
    keys.SAVE,
    *keys.WINDOW_KEYS,
)
