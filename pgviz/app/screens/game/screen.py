"""The game screen: manual control in the agent's place. Each episode becomes a demonstration.

A finished episode is evaluated in the same way as an agent episode.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pygame

from pgviz.app import keys
from pgviz.app.human_episode import HumanEpisode
from pgviz.app.playback import Playback, Speed
from pgviz.app.screen import AppContext, Screen, make_screen_action
from pgviz.app.screens.game.layouts import INSTRUMENTS_LAYOUT, STAGE_LAYOUT
from pgviz.records import PolicySnapshot, Update
from pgviz.runs.run_tree import RunTree
from pgviz.settings.demonstrations import SCRIPT, append_demonstration, parse_demonstrations
from pgviz.training import jobs
from pgviz.ui.bindings import Binding, Key, bind_keys
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count
from pgviz.utils.errors import BadInputError
from pgviz.views.layout import (
    Layout,
    compute_stage_regions,
    set_landscape_background,
)
from pgviz.views.panels.header import Shortcuts
from pgviz.views.panels.live import LiveScene, Player
from pgviz.views.scene import LiveEpisode, Notice, WorldView, get_run_snapshot
from pgviz.views.worlds import get_world_view
from pgviz.worlds.demonstrations import get_imitation_values, select_demonstrations

RESTART_DELAY_SECONDS = 1.5
"""The minimum time between the end of an episode and a key press that starts the next episode."""


class GameScreen(Screen):
    episode_noun = "episode"
    initial_narration = "When you finish, your steps are judged as the agent's would be."

    def __init__(self, app: AppContext) -> None:
        super().__init__(app)
        run = app.run
        self.scores: tuple[float, ...] = ()
        self.agent_score: float | None = None
        settings = run.settings.model_copy(update={"opponent": "scripted"})
        self._policy_snapshot = PolicySnapshot(settings, run.state, run.p)
        self._step_seconds = get_world_view(run.world, run.settings).human_step_seconds
        """The time between the environment's steps, or None to step on each key press."""
        self._first_seed = settings.seed + len(parse_demonstrations(settings.demonstrations))
        self._held_action: int | None = None
        self._pressed_action: int | None = None
        self._seconds_since_step = 0.0
        self._reset_episode()

    @property
    def knob_names(self) -> Sequence[str]:
        return ()

    @property
    def playbacks(self) -> Sequence[Playback]:
        return (self.playback,)

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return *self._steering_bindings, *KEYS

    @property
    def priority_bindings(self) -> tuple[Binding, ...]:
        return *self._steering_bindings, TEACH

    @property
    def _steering_bindings(self) -> list[Binding]:
        return [binding for name, binding in STEERING_KEYS.items() if name in self.world.actions]

    @property
    def attempt(self) -> LiveEpisode | None:
        """The episode in progress, or None while `playback` displays the evaluated episode."""
        if self.playback.update:
            return None
        progress = min(self._seconds_since_step / (self._step_seconds or 0.3), 1)
        return self._episode.to_live_episode(progress)

    def apply_settings(self, values: Mapping[str, Any]) -> None:
        raise BadInputError(
            f"Cannot change {', '.join(values) or 'settings'} during the game. Leave the game first."
        )

    def steer(self, direction: str) -> None:
        if not self._episode.is_over:
            self._press_direction(direction)
        elif self.playback.update and self._seconds_since_step > RESTART_DELAY_SECONDS:
            self._reset_episode()

    def start_episode(self) -> None:
        if self._episode.last_action is None:
            self._step_env()

    def on_key_release(self) -> None:
        self._held_action = None

    def teach_policy(self) -> None:
        """Return to the run, which imitates the demonstrations and then resumes reinforcement learning."""
        app = self.app
        self._store_demonstration()
        if not select_demonstrations(self.settings):
            app.notices.show_message("There is nothing to imitate yet. Play an episode first.")
            return
        app.session.apply_settings(get_imitation_values(self.settings, app.run.update_count))
        app.return_to_run()
        app.speed_control.set_paused(False)

    def discard_demonstration(self) -> None:
        text = self.settings.demonstrations.rpartition(",")[0]
        if self.settings.demonstrations:
            imitate_until = self.settings.imitate_until if text else 0
            self.app.session.apply_settings(
                {"demonstrations": text, "imitate_until": imitate_until}
            )

    def on_leave(self) -> None:
        self._store_demonstration()

    def get_run_tree_to_save(self, run_tree: RunTree) -> RunTree:
        if not (values := self._get_unstored_values()):
            return run_tree
        tree_copy = run_tree.clone()
        tree_copy.run = run_tree.run.clone()
        with suppress(BadInputError):  # the size limit, which `_store_demonstration` reports
            tree_copy.run.apply_settings(values)
        return tree_copy

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        episode = self._episode
        self.playback.advance_time(seconds, speed, is_paused)
        if episode.is_over or not is_paused:
            self._seconds_since_step = min(
                self._seconds_since_step + seconds, 2 * RESTART_DELAY_SECONDS
            )
        is_in_progress = episode.last_action is not None and not episode.is_over
        if is_in_progress and self._step_seconds and self._seconds_since_step >= self._step_seconds:
            # Keep the remainder, so that the pace does not depend on the frame rate.
            remainder = self._seconds_since_step % self._step_seconds
            self._step_env()
            self._seconds_since_step = remainder
        if episode.is_over and self._needs_evaluation and self.job_slot.is_free:
            self.job_slot.submit(
                self._show_evaluation,
                jobs.evaluate_human_episode,
                self._policy_snapshot,
                episode.to_batch(),
                max(len(self.scores) - 1, 0),
            )

    @property
    def _needs_evaluation(self) -> bool:
        return not self.playback.update

    def get_shortcuts(self) -> Shortcuts:
        if self._demonstration_count:
            return (TEACH, "teach"), (keys.CLOSE, "leave")
        names = self.world.actions if len(self.world.actions) == 2 else ()
        return *((STEERING_KEYS[name], name) for name in names), (keys.CLOSE, "leave")

    def get_status(self) -> Notice:
        activity = "paused" if self.app.speed_control.is_paused else "your turn"
        return Notice(f"{activity}  ·  {self._demonstration_count:,} recorded", "muted")

    @property
    def _demonstration_count(self) -> int:
        """The number of stored episodes that a person played in the current environment."""
        is_scripted = self.settings.demonstrations == SCRIPT
        return 0 if is_scripted else len(select_demonstrations(self.settings))

    def _get_narration(self, canvas: Canvas, view: WorldView) -> str:
        if self._demonstration_count:
            episodes = format_count(self._demonstration_count, self.episode_noun)
            hint = canvas.filter_hint(
                "Enter teaches the policy to imitate you. Backspace discards the last."
            )
            return f"{episodes} recorded. {hint}".strip()
        if not self.is_on_landscape and canvas.has_hints:
            return view.play_instructions
        return self.initial_narration

    @property
    def is_on_landscape(self) -> bool:
        return self.app.appearance.view == "stage" and not self.app.tour

    @property
    def layout_key(self) -> object:
        return self.playback.update is None

    @property
    def should_draw_notices(self) -> bool:
        return True

    def draw(self, canvas: Canvas, body: Box) -> None:
        run, view = self.app.run, get_world_view(self.app.run.world, self.settings)
        playhead, stage_playhead = self.playback.playhead, self.get_stage_playhead(canvas, 0, body)
        replay_notice = (
            Notice("Press an arrow key to play again, or Enter to teach the policy to imitate you.")
            if self.playback.update and self.playback.is_finished
            else None
        )
        scene = LiveScene(
            view=view,
            run=get_run_snapshot(run),
            playhead=playhead and replace(playhead, is_human=True),
            stage_playhead=stage_playhead and replace(stage_playhead, is_human=True),
            clock=self.app.stage_clock,
            notice=self.format_notice(canvas) or (replay_notice if canvas.has_hints else None),
            caption_style="sentence" if self.is_on_landscape else "numbers",
            narration="" if playhead else self._get_narration(canvas, view),
            attempt=self.attempt,
            players=(Player("you", self.scores), Player("the agent", (), self.agent_score)),
        )
        if self.is_on_landscape:
            set_landscape_background(
                canvas, compute_stage_regions(body, inset_size=WorldView.inset_size), view
            )
        self._draw_scene(canvas, body, scene)

    @property
    def _layout(self) -> Layout[LiveScene]:
        return STAGE_LAYOUT if self.is_on_landscape else INSTRUMENTS_LAYOUT

    def _draw_scene(self, canvas: Canvas, body: Box, scene: LiveScene) -> None:
        self._layout.draw(canvas, body, scene)

    def _reset_episode(self) -> None:
        self._episode = HumanEpisode(self.world, self.settings, self._first_seed + len(self.scores))
        self._seconds_since_step = 0.0
        self._has_input, self._is_stored = self._held_action is not None, False
        self.playback: Playback = Playback()

    def _press_direction(self, direction: str) -> None:
        self._held_action = self._pressed_action = self.world.actions.index(direction)
        self._has_input = True
        if self._step_seconds is None:
            self._step_env()
        else:
            self.start_episode()

    def _choose_action(self) -> int:
        for action in (self._pressed_action, self._held_action):
            if action is not None:
                return action
        return self._choose_idle_action()

    def _choose_idle_action(self) -> int:
        # There is no no-op action, so the two actions alternate while no key is held.
        return 1 - (self._episode.last_action or 0)

    def _step_env(self) -> None:
        self._episode.step(self._choose_action())
        self._seconds_since_step, self._pressed_action = 0, None
        if self._episode.is_over and self._has_input:
            self.scores = (*self.scores, self._episode.score)
            self._store_demonstration()

    def _get_unstored_values(self) -> dict[str, str]:
        """Return the setting change that stores the current episode, or {} if there is nothing to store."""
        demonstration = self._episode.demonstration
        if self._is_stored or not (self._has_input and demonstration.actions):
            return {}
        return {"demonstrations": append_demonstration(self.settings.demonstrations, demonstration)}

    def _store_demonstration(self) -> None:
        if values := self._get_unstored_values():
            self._is_stored = True
            try:
                self.app.session.apply_settings(values)
            except BadInputError as error:
                self.app.notices.show_message(f"This episode was not recorded: {error}")

    def _show_evaluation(self, evaluation: tuple[Update, float]) -> None:
        update, self.agent_score = evaluation
        self.playback.load_update(update)


STEERING_KEYS = {
    name: bind_keys(
        key, f"Steer {name}", make_screen_action(GameScreen, GameScreen.steer, direction=name)
    )
    for name, key in {
        "left": keys.LEFT,
        "right": keys.RIGHT,
        "up": keys.UP,
        "down": keys.DOWN,
    }.items()
}
"""The bindings by action name."""
TEACH = bind_keys(
    keys.ENTER,
    "Teach the policy to imitate you",
    make_screen_action(GameScreen, GameScreen.teach_policy),
)
DISCARD = bind_keys(
    Key("Backspace", pygame.K_BACKSPACE),
    "Discard your last episode",
    make_screen_action(GameScreen, GameScreen.discard_demonstration),
)
KEYS = (
    TEACH,
    DISCARD,
    *keys.SPEED_KEYS,
    *keys.STEP_KEYS,
    keys.NEXT_VIEW,
    keys.bind_leave_key("y", "Leave the game"),
    keys.SAVE,
    *keys.WINDOW_KEYS,
)
