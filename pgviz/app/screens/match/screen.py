"""The match screen: the user's input, and the choice of the opponent from the run's history."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pgviz.app import keys
from pgviz.app.playback import Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.match import decisions, panels
from pgviz.app.screens.match.rules import (
    KEY_SPEED,
    POINTER_SPEED,
    STEPS_PER_SECOND,
    WINNING_SCORE,
    Match,
)
from pgviz.app.seeker import RunSeeker
from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.records import Array
from pgviz.runs.run import Run
from pgviz.training import jobs
from pgviz.ui.bindings import Binding, bind_keys
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError
from pgviz.views.layout import set_landscape_background
from pgviz.views.panels.header import HeaderState, Shortcuts
from pgviz.views.panels.network import can_inspect_policy
from pgviz.views.panels.stage import CELEBRATION_SECONDS
from pgviz.views.scene import Notice, Playhead, get_run_snapshot
from pgviz.views.worlds import get_world_view


class MatchScreen(Screen):
    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        # `Run.latest_update` describes the opponent's network.
        self._seeker = RunSeeker(app.run, self.job_slot, app.is_lockstep, needs_latest_update=True)
        self._rng = np.random.default_rng(self.settings.seed)
        self._court = panels.make_court(Box(0, 0, 1280, 720))
        """The court as last drawn, which maps the pointer to a row."""
        self._pointer_row: float | None = None
        self._held_direction = self._pressed_direction = 0
        self.start_match()

    @property
    def opponent(self) -> Run:
        """The run whose policy plays: the user's run, or a rewound copy. It is never trained further."""
        return self._seeker.run

    @property
    def target_update(self) -> int:
        return self._seeker.target_update_count

    @property
    def knob_names(self) -> Sequence[str]:
        return ()

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return KEYS

    @property
    def priority_bindings(self) -> tuple[Binding, ...]:
        return MOVE_UP, MOVE_DOWN

    @property
    def is_on_landscape(self) -> bool:
        return not self.app.tour

    @property
    def has_dials(self) -> bool:
        return True

    @property
    def should_draw_notices(self) -> bool:
        return True

    @property
    def pending_episode_message(self) -> str:
        return f"Loading update {self.target_update:,}…" if self._seeker.is_seeking else ""

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        if values:
            raise BadInputError(
                f"Cannot change {', '.join(values)} during a match. Leave the match first."
            )
        self.start_match()

    def start_match(self) -> None:
        self.job_slot.cancel()
        self.match = Match(self._rng)

    def seek_to_update(self, update: float) -> None:
        """Start a match against the policy after `update` updates, clamped to the run."""
        if (update_count := round(clamp(update, 0, self.run_length))) != self.target_update:
            self._seeker.start_seek(update_count)
            self.start_match()

    def confirm_banner(self) -> None:
        """Start or resume the match, or start a rematch after it has ended."""
        if self.match.phase == "over":
            self.start_match()
        self.match.start()
        self.app.speed_control.set_paused(False)

    def press_direction(self, direction: int) -> None:
        self._held_direction = self._pressed_direction = direction
        self._pointer_row = None
        self.match.start()

    def on_key_release(self) -> None:
        self._held_direction = 0

    def on_mouse_move(self, point: Point) -> None:
        self._pointer_row = self._court.to_row(point[1])

    def on_code_reload(self) -> None:
        self.start_match()

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self._seeker.advance_seek()
        if not (is_paused or self.app.appearance.is_covered):
            pace = STEPS_PER_SECOND[speed.name]
            self._move_paddle(seconds * pace)
            if not self._seeker.is_seeking:
                self.match.advance_time(seconds, pace)
        if self.job_slot.is_free and not (self._seeker.is_seeking or self.match.next_decision):
            self._request_decision(self.match.observation)

    def get_shortcuts(self) -> Shortcuts:
        return (keys.PAUSE, "pause"), (keys.CLOSE, "leave")

    def get_status(self) -> Notice:
        control = self.app.speed_control
        return Notice(
            "paused" if control.is_paused else f"match at {control.speed.name} speed", "muted"
        )

    def get_header_state(self) -> HeaderState:
        return replace(super().get_header_state(), title="Pong: you against it")

    def build_report(self) -> dict[str, Any]:
        return {"match": {"updates": self.target_update, "scores": self.match.scores}}

    def draw(self, canvas: Canvas, body: Box) -> None:
        match, update = self.match, self.opponent.latest_update
        regions, view = panels.compute_regions(body), get_world_view(self.world, self.settings)
        scene = panels.MatchScene(
            view=view,
            run=get_run_snapshot(self.app.session.run_tree.full_run),
            playhead=Playhead(update, "typical", 0) if update else None,
            stage_playhead=None,
            clock=0,
            notice=self.format_notice(canvas),
            narration=canvas.filter_hint("Move with ↑ ↓ or the mouse.\n")
            + "The policy is frozen: nothing is trained.",
            loading_message=self.loading_message,
            court=panels.CourtState(
                phase=match.phase,
                phase_seconds=0
                if match.phase == "ready"
                else min(match.phase_seconds, CELEBRATION_SECONDS),
                rows=(match.paddle_row, match.agent_row),
                ball_path=tuple(match.ball_path),
                ball_position=match.ball_position,
                reward=match.reward,
                agent_name=f"the agent after {format_count(self.target_update, 'update')}",
                banner=self._get_banner(),
                is_motion_reduced=self.app.appearance.is_motion_reduced,
            ),
            scores=match.scores,
            decision=match.decision or match.next_decision,
            click_binding=CONFIRM,
            opponent_shortcuts=((keys.TENTH_BACK, "earlier"), (keys.TENTH_FORWARD, "later")),
        )
        if self.is_on_landscape:
            set_landscape_background(canvas, regions, view)
        panels.LAYOUT.draw(canvas, body, scene)
        zoom = canvas.scale / canvas.base_scale
        stage_box = regions["stage"] if zoom == 1 else canvas.box.scale_coordinates(1 / zoom)
        self._court = panels.make_court(stage_box)

    def _get_banner(self) -> tuple[str, str] | None:
        user_score, agent_score = self.match.scores
        if self.match.phase == "over":
            winner = "You win" if user_score > agent_score else "The agent wins"
            heading = f"{winner} {WINNING_SCORE}–{min(user_score, agent_score)}"
            return heading, "Press Enter or click for a rematch"
        if self._seeker.is_seeking:
            return "Rewinding…", f"to the policy after {format_count(self.target_update, 'update')}"
        if self.app.speed_control.is_paused:
            return "Paused", "Press Space or click to resume"
        if self.match.phase == "ready":
            return f"First to {WINNING_SCORE} points", "Press ↑ or ↓, or click, to start"
        return None

    def _move_paddle(self, step_count: float) -> None:
        # `_pressed_direction` keeps a press that was released within one frame.
        if direction := self._held_direction or self._pressed_direction:
            self.match.move_paddle(direction * math.inf, KEY_SPEED * step_count)
        elif self._pointer_row is not None:
            self.match.move_paddle(self._pointer_row, POINTER_SPEED * step_count)
        self._pressed_direction = 0

    def _request_decision(self, observation: Array) -> None:
        """Set `match.next_decision`: at once for a built-in network, or else from the trainer."""
        state, update = self.opponent.state, self.opponent.latest_update
        if state and update and update.architecture and can_inspect_policy(update):
            network = NumpyNetwork.from_theta(state.policy.theta, update.architecture)
            self.match.next_decision = decisions.sample_decision(network, observation, self._rng)
            return
        self.job_slot.submit(
            partial(self._store_decision, observation),
            jobs.select_action,
            self.opponent.policy_snapshot,
            observation,
            False,
            int(self._rng.integers(2**31)),
        )

    def _store_decision(self, observation: Array, result: tuple[int, Array]) -> None:
        self.match.next_decision = decisions.make_decision(observation, *result)


def _make_action(method: Any, **arguments: Any) -> Any:
    return make_screen_action(MatchScreen, method, **arguments)


MOVE_UP = bind_keys(keys.UP, "Move up", _make_action(MatchScreen.press_direction, direction=-1))
MOVE_DOWN = bind_keys(
    keys.DOWN, "Move down", _make_action(MatchScreen.press_direction, direction=1)
)
CONFIRM = bind_keys(
    keys.ENTER, "Start, or play a rematch", _make_action(MatchScreen.confirm_banner)
)
KEYS = (
    MOVE_UP,
    MOVE_DOWN,
    CONFIRM,
    keys.RESTART_SCREEN,
    *keys.SEEK_KEYS,
    *keys.SPEED_KEYS,
    keys.bind_leave_key("p", "Leave the match"),
    *keys.WINDOW_KEYS,
)
