"""The run screen: its state, status line and drawing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pgviz.analysis.diagnosis import Diagnosis, diagnose_run
from pgviz.app import keys
from pgviz.app.intro import Intro
from pgviz.app.playback import Playback, Speed
from pgviz.app.screen import AppContext, Screen
from pgviz.app.screens.run import actions
from pgviz.app.screens.run.suggestions import suggest_next_activity
from pgviz.app.session import Session
from pgviz.app.typesetting import request_formula_image
from pgviz.app.workers import JobSlot
from pgviz.runs.run import MAX_UPDATES, Run, describe_divergence
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_snapshot
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_count
from pgviz.views.contributions import is_sum_of_step_terms
from pgviz.views.formulas import build_formulas
from pgviz.views.layout import (
    Regions,
    compute_dashboard_regions,
    layout_focused_panels,
    set_landscape_background,
)
from pgviz.views.panels.caption import draw_rules_panel
from pgviz.views.panels.curve import MAX_DRAWN_BRANCHES
from pgviz.views.panels.header import HeaderState, Shortcut, Shortcuts
from pgviz.views.panels.maths import FORMULA_SIZE
from pgviz.views.panels.stage import split_stage_and_caption
from pgviz.views.run_layouts import INSTRUMENTS_LAYOUT, STAGE_LAYOUT, compute_run_stage_regions
from pgviz.views.scene import (
    CaptionStyle,
    FormulaLines,
    Notice,
    Scene,
    get_run_snapshot,
)
from pgviz.views.worlds import get_world_view
from pgviz.views.worlds.pong import SELF_PLAY_NOTE
from pgviz.worlds.demonstrations import is_imitation


class RunScreen(Screen):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        self._saved_state = app.speed_control.is_paused, app.knob_selection.requested_name
        """The pause state and selected hyperparameter name, restored by `on_enter`."""
        self._explored_worlds: set[str] = set()
        """The names of the solved worlds from which the user has opened another screen."""

    @property
    def session(self) -> Session:
        return self.app.session

    @property
    def job_slot(self) -> JobSlot:
        return self.session.job_slot

    @property
    def playbacks(self) -> Sequence[Playback]:
        return (self.session.playback,)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        if actions.has_match(self.world):
            return actions.MATCH, *actions.KEYS
        return (*actions.KEYS, *keys.ARM_KEYS) if self.world.has_simplex else actions.KEYS

    @property
    def should_defer_input(self) -> bool:
        return bool(self.session.pending_seek and not (self.app.failure or self.app.stall_message))

    @property
    def is_advancing_run(self) -> bool:
        return self.session.is_advancing(self.app.speed_control.is_paused)

    @property
    def pending_episode_message(self) -> str:
        session = self.session
        if session.playback.update:
            return ""
        if session.pending_seek:
            return f"Loading update {self.target_update:,}…"
        # Saved runs contain no episodes, and none is computed while paused.
        return "Loading an episode…" if session.run.update_count and self.is_advancing_run else ""

    def on_enter(self) -> None:
        is_paused, knob = self._saved_state
        self.app.speed_control.set_paused(is_paused)
        self.app.knob_selection.select_setting(knob)

    def on_leave(self) -> None:
        self._saved_state = self.app.speed_control.is_paused, self.app.knob_selection.requested_name
        if self._is_solved and not self.app.tour:
            self._explored_worlds.add(self.world.name)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        self.session.apply_settings(values)

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self.session.advance_time(seconds, speed, is_paused)

    def step_forward(self) -> None:
        self.session.step_forward()

    @property
    def target_update(self) -> int:
        session = self.session
        if session.pending_seek:
            return session.pending_seek.update_count - 1
        update = session.playback.update
        return update.number if update else session.run.update_count - 1

    def seek_to_update(self, update: float) -> None:
        self.app.pause()
        self.app.notices.clear()
        if self.run_length:
            self.session.seek_to_update(round(clamp(update, 0, self.run_length - 1)) + 1)

    def on_drag_start(self, part: str, point: Point) -> None:
        """Open `DriveScreen` at the displayed observation, and forward `part` and `point`."""
        playhead = self.session.playback.playhead
        initial_observation = (
            playhead.observation if playhead and not playhead.end_progress else None
        )
        self.app.open_screen("drive", initial_observation=initial_observation).on_drag_start(
            part, point
        )

    def skip_to_update(self, update_count: int) -> None:
        self.session.seek_to_update(update_count)
        self.app.speed_control.set_paused(True)

    def is_finished(self, update_count: int) -> bool:
        return not self.session.is_busy

    def get_shortcuts(self) -> Shortcuts:
        if self.is_on_landscape:
            return self._primary_shortcut, (keys.NEXT_VIEW, "instruments")
        has_modes = len(actions.get_panel_modes(self.app)) > 1
        return (
            (keys.PAUSE, "pause"),
            (actions.NEXT_MODE, "panel") if has_modes else (actions.RESTART, "restart"),
            (actions.NEXT_WORLD, "world"),
            (keys.NEXT_VIEW, "stage"),
        )

    @property
    def _primary_shortcut(self) -> Shortcut:
        """The world's own activity, or the pause key if it has none or `_suggestion` shows it."""
        suggested_binding, _ = self._suggestion or (None, "")
        if actions.has_match(self.world) and suggested_binding is not actions.MATCH:
            return actions.MATCH, "play against it"
        if actions.can_vote(self.session.run) and suggested_binding is not actions.PLAY:
            return actions.PLAY, "vote"
        return keys.PAUSE, "pause"

    def get_header_state(self) -> HeaderState:
        run, header = self.session.run, super().get_header_state()
        # The stopped status takes precedence over the loading status.
        has_stopped = not (run.can_continue or self.app.stall_message)
        return replace(
            header,
            status=self.get_status() if has_stopped else header.status,
            note=SELF_PLAY_NOTE if run.settings.opponent == "self" else "",
            is_solved=self._is_solved,
            suggestion=self._suggestion,
            is_inflated_by_time_limit=run.history.is_inflated_by_time_limit,
        )

    @property
    def _is_solved(self) -> bool:
        run = self.session.run
        return run.history.is_solved and run.status != "collapsed" and not self._diagnosis

    @property
    def _suggestion(self) -> Shortcut | None:
        # The self-play note occupies the suggestion's row.
        if not self._is_solved or self.app.intro or self.settings.opponent == "self":
            return None
        return suggest_next_activity(self.session.run, self.world.name in self._explored_worlds)

    def get_status(self) -> Notice:
        run, is_paused = self.session.run, self.app.speed_control.is_paused
        progress_text = format_count(run.update_count, "update")
        displayed_update = self.session.playback.update
        # `run.update_count` is ahead of playback, so report the displayed update's number.
        if self.is_on_landscape and displayed_update:
            progress_text = f"update {displayed_update.number:,}"
        if not run.can_continue:
            return Notice(f"stopped  ·  {progress_text}", "error")
        if run.divergence_update is not None:
            return Notice("recomputed: not the original", "error")
        if self.session.pending_seek:
            return Notice(f"going to update {self.target_update:,}…")
        if run.original_run and run.original_run.update_count > run.update_count:
            activity = "rewound to" if is_paused else "replaying"
            last_update = run.original_run.update_count - 1
            return Notice(f"{activity} update {max(run.update_count - 1, 0):,} of {last_update:,}")
        if is_paused:
            return Notice(f"paused  ·  {progress_text}")
        if run.settings.hold:
            return Notice(f"learning held  ·  {progress_text}")
        if displayed_update and is_imitation(displayed_update):
            return Notice(f"imitating  ·  {progress_text}")
        activity = "self-play" if run.settings.opponent == "self" else "training"
        return Notice(f"{activity}  ·  {progress_text}", "muted")

    def get_error_notice(self) -> Notice | None:
        run = self.session.run
        if trainer_notice := super().get_error_notice():
            return trainer_notice
        if self.app.tour and run.settings.hold:  # tour cards may freeze a collapsed policy
            return None
        if run.is_non_finite:
            text = "The weights became NaN or infinite, so training stopped at the last finite update.\n"
            hint = "Press D for the default settings, or R to restart."
        elif run.update_count >= MAX_UPDATES:
            text = f"This run has reached the limit of {MAX_UPDATES:,} updates."
            hint = "Press R to restart."
        elif run.status == "collapsed" and run.world.has_simplex and run.manual_probs:
            return None
        elif run.status == "collapsed" and (notice := _make_collapse_notice(run)):
            return notice
        elif run.divergence_update is not None and self.app.speed_control.is_paused:
            text = describe_divergence(run.divergence_update)
            hint = "G goes back to the original." if self.session.run_tree.inactive_branches else ""
        elif (diagnosis := self._diagnosis) and not self.app.tour:
            return Notice(
                f"{diagnosis.symptom}\n{diagnosis.advice}",
                "error" if diagnosis.code == "fell" else "text",
            )
        else:
            return None
        return Notice(text, "error", hint)

    @property
    def _diagnosis(self) -> Diagnosis | None:
        return _get_cached_diagnosis(self.session.run)

    @property
    def is_on_landscape(self) -> bool:
        app = self.app
        return (
            app.appearance.view == "stage" and not app.tour and app.appearance.overlay != "formula"
        )

    @property
    def should_draw_notices(self) -> bool:
        """Whether this screen draws notices. True while the stage panel is visible."""
        app = self.app
        has_no_stage = app.tour and "stage" not in (app.focused_panels or ["stage"])
        return not (app.appearance.overlay or has_no_stage)

    def draw(self, canvas: Canvas, body: Box) -> None:
        app, session, playhead = self.app, self.session, self.session.playback.playhead
        view = get_world_view(
            session.run.world, playhead.update.settings if playhead else self.settings
        )
        if self.is_on_landscape:
            regions = compute_run_stage_regions(body, view)
            floor = regions["stage"]
        else:
            regions = (
                layout_focused_panels(body, app.focused_panels)
                if app.focused_panels
                else compute_dashboard_regions(body, view)
            )
            floor, _ = split_stage_and_caption(regions.get("stage", body), self._caption_style)
        scene = Scene(
            view=view,
            run=get_run_snapshot(session.run),
            playhead=playhead,
            stage_playhead=self.get_stage_playhead(canvas, 0, floor),
            clock=app.stage_clock,
            inactive_branches=tuple(
                map(get_run_snapshot, session.run_tree.inactive_branches[-MAX_DRAWN_BRANCHES:])
            ),
            checkpoints=session.run.checkpoints.states,
            panel_mode=next(iter(actions.get_panel_modes(self.app)), "policy"),
            notice=self.format_notice(canvas),
            celebration_seconds=(
                None if app.appearance.is_motion_reduced else app.notices.celebration_seconds
            ),
            next_episode_binding=actions.NEXT_EPISODE,
            caption_style=self._caption_style,
            is_interactive=not (app.tour or app.intro),
            narration=app.intro.get_narration(
                view.world.is_one_parameter, self._caption_style == "pushes"
            )
            if app.intro
            else "",
            formulas=self._typeset_formulas(canvas),
            loading_message="" if playhead else self.loading_message,
        )
        if not self.is_on_landscape:
            INSTRUMENTS_LAYOUT.draw(canvas, body, scene, app.focused_panels)
            return
        set_landscape_background(canvas, regions, view)
        layout = STAGE_LAYOUT.exclude_regions(app.intro.hidden_regions if app.intro else ())
        layout.draw(canvas, body, scene)
        if app.intro:
            _draw_intro(canvas, regions, scene, app.intro)

    @property
    def _caption_style(self) -> CaptionStyle:
        if self.app.tour:
            return "plain" if self.app.tour.card.spec.caption == "plain" else "sentence"
        if not self.is_on_landscape:
            return "numbers"
        update, intro = self.session.playback.update, self.app.intro
        has_pushes = self.world.is_one_parameter and update and is_sum_of_step_terms(update)
        is_hidden = intro and "pushes" in intro.hidden_regions
        return "pushes" if has_pushes and not is_hidden else "sentence"

    def _typeset_formulas(self, canvas: Canvas) -> FormulaLines:
        if self.app.appearance.overlay != "formula":
            return ()
        pixel_size = round(FORMULA_SIZE * canvas.scale)
        renderer, update = self.app.workers.renderer, self.session.playback.update
        formulas = (
            build_formulas(update.settings, is_imitation=True)
            if update and is_imitation(update)
            else build_formulas(self.settings)
        )
        return tuple(
            (
                formula,
                request_formula_image(renderer, formula.tex, pixel_size, self.app.is_lockstep),
            )
            for formula in formulas
        )


_get_cached_diagnosis = cache_snapshot(
    lambda run: (run.update_count, run.settings, run.reference_scores)
)(diagnose_run)


def _make_collapse_notice(run: Run) -> Notice | None:
    """Return the notice for a collapsed `run`, or None if p has since been moved off 0 or 1."""
    if run.world.has_simplex:
        cause = "the best arm's probability is below one in a million"
        hint = "Drag the policy, or press D and then R to restart."
    elif run.p is None:
        cause = "exploration is near zero, so learning has stopped"
        hint = "Press D and then R to restart."
    elif not 0.01 < run.p < 0.99:
        action, key = run.world.actions[round(run.p)], "[" if run.p > 0.5 else "]"
        cause = f"only {action} is sampled, so learning has stopped"
        hint = f"Press {key} to move p, or D and then R to restart."
    else:
        return None
    # The notice is permanent, and on the stage it would hide the arrows that show the collapse.
    return Notice(f"The policy collapsed: {cause}.\n", "error", hint, replaces_caption=True)


def _draw_intro(canvas: Canvas, regions: Regions, scene: Scene, intro: Intro) -> None:
    """Draw the world's `intro_lines` in `intro.hidden_regions`, and outline `intro.latest_region`."""
    view, latest_region = scene.view, intro.latest_region
    if latest_region == "pushes":
        latest_region = "probabilities" if scene.has_pushes_panel else "strip"
    if "strip" in intro.hidden_regions:
        rules_box = regions["panels" if "probabilities" in intro.hidden_regions else "strip"]
        draw_rules_panel(
            canvas,
            rules_box,
            "What it wants",
            view.goal_text,
            "\n".join(view.intro_lines),
            "Any key skips this introduction",
        )
    if latest_region in ("strip", "probabilities"):
        widgets.draw_highlight_frame(canvas, regions[latest_region])
