"""The screen of `pgviz watch`. A running script supports neither setting changes nor seeking."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from pgviz.app import keys
from pgviz.app.playback import Playback, Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.script import panels
from pgviz.app.screens.script.session import Script, ScriptSession
from pgviz.auditing.episodes import get_world_and_settings
from pgviz.auditing.scratch import FileChanges
from pgviz.runs.history import History
from pgviz.settings import Settings
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, bind_keys, make_letter_key
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count
from pgviz.ui.text_layout import truncate_to_length
from pgviz.utils.errors import BadInputError
from pgviz.views.layout import (
    compute_dashboard_regions,
    compute_stage_regions,
    set_landscape_background,
)
from pgviz.views.panels.curve import draw_curve_panel
from pgviz.views.panels.header import HeaderState, Shortcuts
from pgviz.views.panels.stage import split_stage_and_caption
from pgviz.views.run_layouts import INSTRUMENTS_LAYOUT, STAGE_LAYOUT
from pgviz.views.scene import Notice, Playhead, RunSnapshot, Scene
from pgviz.views.worlds import get_world_view
from pgviz.worlds.world import World

SCRIPT_STAGE_LAYOUT = replace(
    STAGE_LAYOUT.exclude_regions(("hill", "inset")),
    compute_regions=lambda body, _: compute_stage_regions(body),
)
SCRIPT_INSTRUMENTS_LAYOUT = INSTRUMENTS_LAYOUT.exclude_regions(("world", "curve", "hill"))


class ScriptScreen(Screen):
    is_standalone = True

    def __init__(self, app: AppContext, script: Script) -> None:
        super().__init__(app)
        self.script = script
        self.earlier_file_changes: list[FileChanges] = []
        """The file changes of each session that `restart_script` has closed."""
        self.session = ScriptSession(script, self.job_slot, app.is_lockstep)

    @property
    def world(self) -> World:
        env_description = self.session.env_description
        return get_world_and_settings(env_description)[0] if env_description else super().world

    @property
    def settings(self) -> Settings:
        env_description = self.session.env_description
        return get_world_and_settings(env_description)[1] if env_description else super().settings

    @property
    def knob_names(self) -> Sequence[str]:
        return ()

    @property
    def playbacks(self) -> Sequence[Playback]:
        return (self.session.playback,)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return KEYS

    @property
    def is_advancing_run(self) -> bool:
        return not (
            self.session.is_over or self.session.stall_message or self.app.speed_control.is_paused
        )

    def on_enter(self) -> None:
        """Leave the pause state unchanged, so that `--paused` applies."""

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        raise BadInputError(
            f"Cannot change {', '.join(values) or 'settings'} in a running script. "
            f"Edit {self.script.path.name}, save, and press R."
        )

    def restart_script(self) -> None:
        self.earlier_file_changes.append(self.session.close())
        self.job_slot.clear_failure()
        self.session = ScriptSession(self.script, self.job_slot, self.app.is_lockstep)

    def cycle_episode(self) -> None:
        self.session.playback.cycle_episode_choice()

    def step_forward(self) -> None:
        self.session.step_forward()

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        session = self.session
        session.advance_time(seconds, speed, is_paused, lambda: self.app.is_interrupted)
        if self._is_update_limit_reached:
            self.app.quit()

    @property
    def _is_update_limit_reached(self) -> bool:
        return (
            self.session.is_over and self.session.trace_log.update_count >= self.script.max_updates
        )

    def end_on_last_update(self) -> None:
        """Display the last update at its midpoint for a screenshot, if `--updates` was reached."""
        if self._is_update_limit_reached:
            self.session.show_next_update()
            self.session.playback.seek_step(self.session.playback.episode_length // 2)

    def get_shortcuts(self) -> Shortcuts:
        view = "instruments" if self.app.appearance.view == "stage" else "stage"
        return (keys.PAUSE, "pause"), (RESTART, "restart"), (keys.NEXT_VIEW, view)

    def get_header_state(self) -> HeaderState:
        title = self.world.title if self.session.env_description else "pgviz"
        method = truncate_to_length(self.script.path.name, 24)
        is_solved = self.session.history.is_solved
        return HeaderState(
            truncate_to_length(title, 18), method, False, self.get_status(), False, is_solved
        )

    def get_status(self) -> Notice:
        session, termination = self.session, self.session.trace_log.termination
        displayed_update = session.playback.update
        progress_text = format_count(session.trace_log.update_count, "update")
        if self.is_on_landscape and displayed_update:
            progress_text = f"update {displayed_update.number:,}"
        if termination and termination.kind != "abandoned":
            return Notice(
                f"{termination.kind}  ·  {progress_text}",
                "error" if termination.kind == "failed" else "text",
            )
        if session.stall_message:
            return Notice(f"stalled  ·  {progress_text}", "error")
        if not session.env_description:
            return Notice("starting…", "muted")
        return (
            Notice(f"paused  ·  {progress_text}")
            if self.app.speed_control.is_paused
            else Notice(f"running  ·  {progress_text}", "muted")
        )

    def get_error_notice(self) -> Notice | None:
        if failure := self.job_slot.failure:
            return Notice(f"The audit stopped. {failure}", "error", "R restarts the script.")
        stall_message = self.session.stall_message
        return Notice(stall_message, "error", "R restarts the script.") if stall_message else None

    @property
    def is_on_landscape(self) -> bool:
        return self.app.appearance.view == "stage" and self.session.env_description is not None

    @property
    def should_draw_notices(self) -> bool:
        return True

    @property
    def layout_key(self) -> object:
        return self.session.env_description is None

    def get_stage_playhead(self, canvas: Canvas, stage_index: int, floor: Box) -> Playhead | None:
        playhead = super().get_stage_playhead(canvas, stage_index, floor)
        if playhead and not self.has_frames:
            return replace(
                playhead,
                frame_error="Only the script can create this environment. Showing observations.",
            )
        return playhead

    @property
    def has_frames(self) -> bool:
        playhead = self.session.playback.playhead
        return super().has_frames and bool(
            self.settings.env and playhead and playhead.episode.origin
        )

    def draw(self, canvas: Canvas, body: Box) -> None:
        app, session, notice = self.app, self.session, self.format_notice(canvas)
        idle_status = (
            "Stalled" if session.stall_message else "Paused" if app.speed_control.is_paused else ""
        )
        audit_summary = panels.AuditSummary(session.verdict, session.is_verdict_final, idle_status)
        if session.env_description is None:
            panels.draw_empty_stage_panel(canvas, body, audit_summary, notice)
            return
        playhead = session.playback.playhead
        view = get_world_view(self.world, self.settings)
        if self.is_on_landscape:
            body, verdict_box = body.split_bottom(panels.VERDICT_BAR_HEIGHT + widgets.GAP)
            regions = compute_stage_regions(body)
            floor = regions["stage"]
        else:
            regions = compute_dashboard_regions(body, view)
            floor, _ = split_stage_and_caption(regions["stage"])
        scene = Scene(
            view=view,
            run=_make_run_snapshot(
                session.history, len(session.history), self.world, self.settings
            ),
            playhead=playhead,
            stage_playhead=self.get_stage_playhead(canvas, 0, floor),
            clock=app.stage_clock,
            notice=notice,
            next_episode_binding=NEXT_EPISODE,
            narration=panels.format_narration(view, playhead, audit_summary),
        )
        if self.is_on_landscape:
            set_landscape_background(canvas, regions, view)
            SCRIPT_STAGE_LAYOUT.draw(canvas, body, scene)
            panels.draw_verdict_bar(
                canvas, verdict_box.trim_edges(10, widgets.GAP, 10, 0), audit_summary
            )
        else:
            SCRIPT_INSTRUMENTS_LAYOUT.draw(canvas, body, scene)
            findings_box, curve_box = regions["world and curve"].split_rows([68, 32], widgets.GAP)
            panels.draw_findings_panel(canvas, findings_box, audit_summary)
            draw_curve_panel(canvas, curve_box, scene)


@lru_cache(maxsize=1)
def _make_run_snapshot(
    history: History, update_count: int, world: World, settings: Settings
) -> RunSnapshot:
    return RunSnapshot(
        world, settings, None, update_count, (), history.copy_prefix(update_count), None
    )


RESTART = bind_keys(
    make_letter_key("r"),
    "Start the script again, as saved",
    make_screen_action(ScriptScreen, ScriptScreen.restart_script),
)
NEXT_EPISODE = bind_keys(
    make_letter_key("e"),
    "Typical, best or worst episode",
    make_screen_action(ScriptScreen, ScriptScreen.cycle_episode),
)
KEYS = (*keys.SPEED_KEYS, *keys.STEP_KEYS, RESTART, NEXT_EPISODE, keys.NEXT_VIEW, *keys.WINDOW_KEYS)
