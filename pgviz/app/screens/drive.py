"""The test drive screen: evaluation of the frozen policy under user perturbations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgviz.app import keys
from pgviz.app.playback import Playback, Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.records import Array, Update
from pgviz.settings import Settings, Trait, select_settings
from pgviz.training import jobs
from pgviz.ui import widgets
from pgviz.ui.bindings import Binding, bind_keys, make_letter_key, make_repeatable_bindings
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError
from pgviz.views.layout import Layout, Placement, compute_stage_regions, set_landscape_background
from pgviz.views.panels import probabilities
from pgviz.views.panels.caption import draw_caption_panel
from pgviz.views.panels.header import Shortcuts
from pgviz.views.panels.live import LiveScene, Player, draw_live_stage_panel, draw_scoreboard_panel
from pgviz.views.panels.stage import draw_frameless_stage_panel
from pgviz.views.scene import LiveEpisode, Notice, Playhead, WorldView, get_run_snapshot
from pgviz.views.worlds import get_world_view
from pgviz.worlds.perturbation import PERTURBABLE_ENVS

FAILURE_SECONDS, IMPULSE_SECONDS = 1.8, 0.35


class DriveScreen(Screen):
    """Live simulation for `PERTURBABLE_ENVS`, and recorded episode playback for other environments."""

    def __init__(self, app: AppContext, initial_observation: Array | None = None) -> None:
        """Evaluate the run's policy. A live environment starts from `initial_observation`, if given."""
        super().__init__(app)
        self.is_greedy = False
        self.scores: dict[bool, tuple[float, ...]] = {False: (), True: ()}
        """Episode scores, keyed by whether the actions were greedy."""
        self._policy_snapshot = app.run.policy_snapshot
        self.attempt: LiveEpisode | None = None
        """The episode in progress in a live environment, otherwise None."""
        self._pending_score: float | None = None
        """The displayed episode's score, appended to `scores` when playback ends."""
        self._attempt_count = 0
        self._floor = Box(0, 0, 1, 1)
        self._start_attempt(initial_observation)

    @property
    def settings(self) -> Settings:
        return self._policy_snapshot.settings

    @property
    def knob_names(self) -> Sequence[str]:
        dynamics_names = select_settings(Trait.DYNAMICS)
        return [name for name in self.adjustable_names if name in dynamics_names]

    @property
    def playbacks(self) -> Sequence[Playback]:
        return (self._playback,)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return (*IMPULSE_KEYS, *KEYS) if self._live_env else KEYS

    @property
    def is_on_landscape(self) -> bool:
        return True

    @property
    def has_dials(self) -> bool:
        return True

    @property
    def should_draw_notices(self) -> bool:
        return True

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values` to the test drive only. The run's settings are unchanged."""
        if not values.keys() <= set(select_settings(Trait.DYNAMICS)):
            raise BadInputError(
                f"A test drive accepts only dynamics settings, got {', '.join(values)}. "
                "Leave the test drive first."
            )
        self._policy_snapshot = replace(
            self._policy_snapshot, settings=self.settings.replace_values(values)
        )
        if values:
            self.scores = {False: (), True: ()}
        self._start_attempt()

    def set_greedy_mode(self, is_greedy: bool | None = None) -> None:
        self.is_greedy = not self.is_greedy if is_greedy is None else is_greedy
        self._start_attempt()

    def apply_impulse(self, direction: int) -> None:
        if self._live_env and self.attempt:
            self._live_env.apply_impulse(direction)
            self.attempt = replace(self.attempt, impulse=direction)

    def on_drag_start(self, part: str, point: Point) -> None:
        if self.attempt:
            self.attempt = replace(self.attempt, dragged_part=part, mouse_position=point)

    def on_mouse_move(self, point: Point) -> None:
        if self.attempt and self.attempt.dragged_part:
            self.attempt = replace(self.attempt, mouse_position=point)

    def on_mouse_release(self) -> None:
        if self.attempt:
            self.attempt = replace(self.attempt, dragged_part="")

    def on_code_reload(self) -> None:
        self._start_attempt()

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self._playback.advance_time(seconds, speed, is_paused)
        has_episode_ended = self._playback.position > self._playback.episode_length
        if self._pending_score is not None and has_episode_ended:
            self._record_score(self._pending_score)
            self._pending_score = None
        if is_paused:
            return
        if self.attempt:
            self._advance_live_env(self.attempt, seconds)
        elif self._playback.is_finished and self.job_slot.is_free:
            self._attempt_count += 1
            self.job_slot.submit(
                self._show_episode,
                jobs.record_episode,
                self._policy_snapshot,
                self.is_greedy,
                self._attempt_count,
            )

    def get_shortcuts(self) -> Shortcuts:
        return (TOGGLE_GREEDY, "sample" if self.is_greedy else "greedy"), (keys.CLOSE, "leave")

    def get_status(self) -> Notice:
        activity = (
            "paused"
            if self.app.speed_control.is_paused
            else f"after {format_count(self.app.run.update_count, 'update')}"
        )
        return Notice(f"test drive  ·  {activity}", "muted")

    def draw(self, canvas: Canvas, body: Box) -> None:
        view = get_world_view(self.app.run.world, self.settings)
        regions = compute_stage_regions(body, inset_size=WorldView.inset_size)
        self._floor, playhead = regions["stage"], self._playback.playhead
        scene = DriveScene(
            view=view,
            run=get_run_snapshot(self.app.run),
            playhead=playhead,
            stage_playhead=self.get_stage_playhead(canvas, 0, self._floor),
            clock=self.app.stage_clock,
            notice=self.format_notice(canvas),
            caption_style="plain",
            is_interactive=True,
            narration=self._get_narration(canvas, playhead),
            attempt=self.attempt,
            players=(Player("sampling", self.scores[False]), Player("greedy", self.scores[True])),
            is_greedy=self.is_greedy,
            action_probabilities=self._action_probabilities,
        )
        set_landscape_background(canvas, regions, view)
        LAYOUT.draw(canvas, body, scene)

    def build_report(self) -> dict[str, Any]:
        return {"drive": {"sampling": self.scores[False], "greedy": self.scores[True]}}

    def _start_attempt(self, initial_observation: Array | None = None) -> None:
        self.job_slot.cancel()
        world = self.app.run.world
        self._live_env = (
            PERTURBABLE_ENVS[world.name](world, self.settings)
            if world.name in PERTURBABLE_ENVS
            else None
        )
        self._playback = Playback()
        self._pending_score = None
        self._next_action: tuple[Any, Array] | None = None
        """The action and probabilities for the latest observation, or None while pending."""
        self._action_probabilities: tuple[Any, ...] = ()
        self.attempt = None
        if self._live_env:
            self._attempt_count += 1
            observation = tuple(
                self._live_env.reset(
                    self.settings.seed + self._attempt_count, initial_observation
                ).tolist()
            )
            self.attempt = LiveEpisode(observation, observation, None, 1, 0, 0)

    def _advance_live_env(self, attempt: LiveEpisode, seconds: float) -> None:
        assert self._live_env
        decay = seconds / IMPULSE_SECONDS
        attempt = replace(attempt, impulse=attempt.impulse - clamp(attempt.impulse, -decay, decay))
        progress = attempt.progress + seconds / self._live_env.step_seconds
        if attempt.failure_progress >= 1:
            self._start_attempt()
        elif attempt.failure_progress:
            self.attempt = replace(
                attempt, failure_progress=attempt.failure_progress + seconds / FAILURE_SECONDS
            )
        elif progress >= 1 and self._next_action:
            self._step_live_env(attempt, *self._next_action, progress=min(progress - 1, 0.5))
        else:
            self.attempt = replace(attempt, progress=min(progress, 1))
        assert self.attempt
        if not (self._next_action or self.attempt.failure_progress) and self.job_slot.is_free:
            observation = np.array(self.attempt.observation, np.float32)
            sample_index = 10**7 * self._attempt_count + self.attempt.step_count
            self.job_slot.submit(
                self._store_next_action,
                jobs.select_action,
                self._policy_snapshot,
                observation,
                self.is_greedy,
                sample_index,
            )

    def _step_live_env(
        self, attempt: LiveEpisode, action: Any, action_probabilities: Array, progress: float
    ) -> None:
        assert self._live_env
        if attempt.dragged_part:
            view = get_world_view(self.app.run.world, self.settings)
            self._live_env.apply_force(
                attempt.dragged_part, view.compute_drag_force(self._floor, attempt)
            )
        observation, reward = self._live_env.step(action)
        self._next_action, self._action_probabilities = None, tuple(action_probabilities.tolist())
        self.attempt = replace(
            attempt,
            previous_observation=attempt.observation,
            observation=tuple(observation.tolist()),
            action=tuple(action.tolist()) if np.ndim(action) else int(action),
            progress=progress,
            step_count=attempt.step_count + 1,
            score=attempt.score + reward,
        )
        if self._live_env.has_failed(observation):
            self.attempt = replace(self.attempt, progress=1, failure_progress=1e-6, dragged_part="")
            self._record_score(self.attempt.score)

    def _store_next_action(self, next_action: tuple[Any, Array]) -> None:
        self._next_action = next_action

    def _show_episode(self, update: Update) -> None:
        self._playback.load_update(update)
        self._pending_score = update.episodes[0].score

    def _record_score(self, score: float) -> None:
        self.scores[self.is_greedy] += (score,)

    def _get_narration(self, canvas: Canvas, playhead: Playhead | None) -> str:
        view = get_world_view(self.app.run.world, self.settings)
        if self.attempt and self.attempt.failure_progress:
            steps_text = format_count(self.attempt.step_count, "step")
            return f"Lost after {steps_text}.\nIt learns nothing from that."
        if self.attempt:
            return (
                canvas.filter_hint("Drag it, or shove it with ← →.\n")
                + "The policy fights back, and learns nothing."
            )
        if self.is_greedy and view.greedy_note and playhead and not playhead.end_progress:
            return view.greedy_note
        return "" if playhead else f"{view.goal_text}.\nNothing is trained."


def _make_action(method: Any, **arguments: Any) -> Any:
    return make_screen_action(DriveScreen, method, **arguments)


TOGGLE_GREEDY = bind_keys(
    make_letter_key("g"), "Act greedily, or sample", _make_action(DriveScreen.set_greedy_mode)
)
MODES = (
    (
        bind_keys((), "Sample", _make_action(DriveScreen.set_greedy_mode, is_greedy=False)),
        "It draws each action by its probability, as in training.",
    ),
    (
        bind_keys((), "Greedy", _make_action(DriveScreen.set_greedy_mode, is_greedy=True)),
        "It always takes its likeliest action.",
    ),
)
IMPULSE_KEYS = make_repeatable_bindings(
    bind_keys(keys.LEFT, "Shove it left", _make_action(DriveScreen.apply_impulse, direction=-1)),
    bind_keys(keys.RIGHT, "Shove it right", _make_action(DriveScreen.apply_impulse, direction=1)),
)
KEYS = (
    TOGGLE_GREEDY,
    keys.TURN_UP,
    keys.TURN_DOWN,
    keys.RESTART_SCREEN,
    *keys.SPEED_KEYS,
    *keys.WINDOW_KEYS,
)


@dataclass(frozen=True, kw_only=True)
class DriveScene(LiveScene):
    is_greedy: bool
    action_probabilities: tuple[Any, ...]
    """The action probabilities for the live observation."""


def draw_modes_panel(canvas: Canvas, box: Box, scene: DriveScene) -> None:
    _draw_modes(canvas, box, scene.is_greedy)


@cache_region
def _draw_modes(canvas: Canvas, box: Box, is_greedy: bool) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, "Test drive: the policy is frozen, and nothing is trained")
    cells = widgets.get_card_body(box).trim_edges(top=6, bottom=6).split_columns([1, 1], gap=12)
    for index, ((binding, description), cell) in enumerate(zip(MODES, cells, strict=True)):
        if index == is_greedy:
            canvas.draw_outlined_rect(cell, theme.text, theme.raised, 12, 2.5)
        else:
            canvas.draw_rounded_rect(cell, theme.background, 12)
        name_box, description_box = cell.trim_margin(14).split_rows([1, 1])
        canvas.draw_text(binding.help, name_box.centre, theme.text, 26, CENTRE, bold=True)
        widgets.draw_paragraph(canvas, description, description_box, theme.muted, BODY + 2, CENTRE)
        canvas.add_hotspot(cell, binding)


def draw_probabilities_panel(canvas: Canvas, box: Box, scene: DriveScene) -> None:
    if scene.attempt and scene.action_probabilities:
        probabilities.draw_live_probabilities_panel(
            canvas, box, scene.view, scene.action_probabilities, scene.attempt.action
        )
    elif playhead := scene.playhead:
        probabilities.draw_step_probabilities_panel(
            canvas, box, scene.view, playhead, shows_update=False
        )
    else:
        widgets.draw_placeholder_panel(
            canvas, box, probabilities.TITLE, "How likely each action is."
        )


LAYOUT: Layout[DriveScene] = Layout(
    compute_regions=lambda body, _: compute_stage_regions(body, inset_size=WorldView.inset_size),
    placements=(
        Placement(draw_live_stage_panel, "stage", condition=lambda scene: scene.attempt),
        Placement(draw_frameless_stage_panel, "stage", condition=lambda scene: not scene.attempt),
        Placement(draw_caption_panel, "caption"),
        Placement(draw_modes_panel, "strip"),
        Placement(draw_probabilities_panel, "probabilities"),
        Placement(draw_scoreboard_panel, "inset"),
    ),
)
