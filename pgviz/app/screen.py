"""The `Screen` base class, and `AppContext`, the app interface exposed to screens.

A screen defines state, key bindings, a status line and drawing. To add a screen, subclass `Screen`,
register the subclass in `App.SCREENS`, and bind a key to `app.open_screen(name)`.
"""

# The empty methods are optional hooks.
# ruff: noqa: B027

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

import numpy as np

from pgviz.app.env_frames import FrameFetcher
from pgviz.app.files import Files
from pgviz.app.intro import Intro
from pgviz.app.metrics import Metrics, compute_run_metrics
from pgviz.app.playback import Playback, Speed, SpeedControl
from pgviz.app.session import Session, Sessions
from pgviz.app.state import Appearance, KnobSelection, Notices, TourState
from pgviz.app.workers import JobSlot, Workers
from pgviz.records import Array
from pgviz.runs.run import Run
from pgviz.runs.run_tree import RunTree
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp
from pgviz.ui.number_format import format_count
from pgviz.ui.text_layout import truncate_to_length
from pgviz.utils.errors import BadInputError
from pgviz.views.panels.header import HeaderState, Shortcuts
from pgviz.views.panels.knobs import sort_settings_by_dial_index
from pgviz.views.scene import ChartTarget, Notice, Playhead, SeekUpdate, SetProbability
from pgviz.views.setting_labels import format_setting_value
from pgviz.views.worlds.gymnasium_view import get_frame_box
from pgviz.worlds.world import World


class AppContext(ABC):
    """The shared state and the operations available to screens and key bindings."""

    workers: Workers
    warm_up_job: Future[Any]
    """The trainer's warm-up job, which imports PyTorch."""
    is_lockstep: bool
    """Whether the clock is virtual, so that the same key presses reproduce the same run."""
    is_interrupted: bool
    """Whether a termination signal was received. If true, lockstep mode stops waiting for the trainer."""
    sessions: Sessions
    """The active `Sessions`: the user's runs, or the current card's run during a tour."""
    screen: Screen
    speed_control: SpeedControl
    clock: float
    """The time in seconds since the window opened."""
    stage_clock: float
    """The stage panel's animation time in seconds. Does not advance while paused."""
    appearance: Appearance
    notices: Notices
    knob_selection: KnobSelection
    files: Files
    frame_fetchers: Sequence[FrameFetcher]
    """One `FrameFetcher` per simultaneously visible stage panel."""
    tour: TourState | None
    intro: Intro | None

    @property
    def session(self) -> Session:
        return self.sessions.current

    @property
    def run(self) -> Run:
        return self.session.run

    @property
    def selected_knob(self) -> str:
        return self.knob_selection.get_selected_name(self.screen.knob_names)

    @property
    def failure(self) -> BaseException | None:
        """The exception raised by the current screen's last trainer job, or None."""
        return self.screen.job_slot.failure

    @property
    def stall_message(self) -> str:
        """The message with the source location of a trainer stall, or an empty string."""
        return self.workers.trainer.stall_message

    @property
    @abstractmethod
    def focused_panels(self) -> tuple[str, ...]:
        """The names of the panels that fill the window. Empty for the full layout."""

    @abstractmethod
    def open_screen(self, name: str, **options: Any) -> Screen:
        """Create the screen registered as `name` with `options`, and activate and return the screen."""

    @abstractmethod
    def switch_screen(self, screen: Screen) -> None:
        """Cancel the current screen's job and switch to `screen`."""

    @abstractmethod
    def return_to_run(self) -> None:
        """Switch to the run screen. No-op if already active or if `screen.is_standalone` is true."""

    @abstractmethod
    def leave_tour(self) -> None:
        """End any active tour and restore the user's runs."""

    @abstractmethod
    def pause(self) -> None:
        """Pause training and playback."""

    @abstractmethod
    def restart_failed_workers(self) -> None:
        """Restart the worker processes after a failure or stall, so that edited environment code is
        reimported.
        """

    @abstractmethod
    def quit(self) -> None:
        """End the frame loop after this frame."""


class Screen(ABC):
    title_suffix = ""
    """Text appended to the world's title in the header."""
    is_standalone = False
    """Whether this is the window's only screen, so that navigation to others is disabled."""

    def __init__(self, app: AppContext) -> None:
        self.app = app
        self._job_slot = JobSlot(app.workers.trainer)
        self._adjustable_names: Sequence[str] = ()
        self._adjustable_names_key: object = None

    # Abstract members.

    @property
    @abstractmethod
    def bindings(self) -> tuple[Binding, ...]: ...

    @abstractmethod
    def get_shortcuts(self) -> Shortcuts:
        """Return the (binding, label) pairs to list in the header."""

    @abstractmethod
    def get_status(self) -> Notice:
        """Return the status line for the header."""

    @abstractmethod
    def apply_settings(self, values: Mapping[str, Any]) -> None:
        """Apply `values`, which may include "p" or "probs". Raise `BadInputError` if invalid."""

    @abstractmethod
    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None: ...

    @abstractmethod
    def draw(self, canvas: Canvas, body: Box) -> None: ...

    # State and input handlers.

    @property
    def job_slot(self) -> JobSlot:
        return self._job_slot

    @property
    def background_job_slots(self) -> Sequence[JobSlot]:
        """The slots of other workers, whose results the app collects while this screen is active."""
        return ()

    @property
    def world(self) -> World:
        return self.app.run.world

    @property
    def settings(self) -> Settings:
        return self.app.run.settings

    @property
    def p(self) -> float | None:
        return self.app.run.p

    @property
    def probs(self) -> Array | None:
        """The three-armed policy that `set_probs` replaces, or None in other worlds."""
        return None if (probs := self.app.run.probs) is None else probs[0]

    @property
    def adjustable_names(self) -> Sequence[str]:
        """The result of `settings.list_adjustable_settings`, cached because each frame reads it often."""
        settings = self.settings
        key = settings, settings.method_info  # editing a method's file replaces `method_info`
        if key != self._adjustable_names_key:
            self._adjustable_names = settings.list_adjustable_settings()
        self._adjustable_names_key = key
        return self._adjustable_names

    @property
    def knob_names(self) -> Sequence[str]:
        """The setting names of the visible knob controls. "method", drawn in the header, is last."""
        knobs = [name for name in self.adjustable_names if name != "method"]
        knobs += ["speed", "method"]
        return sort_settings_by_dial_index(knobs) if self.has_dials else knobs

    @property
    def playbacks(self) -> Sequence[Playback]:
        """One `Playback` per stage panel."""
        return ()

    @property
    def should_defer_input(self) -> bool:
        """Whether input is deferred because the displayed state is about to be replaced."""
        return False

    @property
    def is_advancing_run(self) -> bool:
        """Whether training of `app.run` continues without further input."""
        return False

    def on_enter(self) -> None:
        self.app.speed_control.set_paused(False)

    def on_leave(self) -> None:
        """Handle the switch to another screen."""

    def on_code_reload(self) -> None:
        """Discard results computed with the previous version of the user's policy or method."""

    def try_apply_settings(self, values: Mapping[str, Any]) -> bool:
        """Apply `values` and return True, or show the `BadInputError` as a notice and return False."""
        try:
            self.apply_settings(values)
        except BadInputError as error:
            self.app.notices.show_message(str(error))
            return False
        return True

    def set_p(self, p: float) -> None:
        self.try_apply_settings({"p": round(float(clamp(p)), 2)})

    def set_probs(self, probs: Array) -> None:
        """Apply `probs` in whole thousandths, each at least one, because a logit must be finite."""
        thousandths = np.rint(1000 * probs).clip(1)
        thousandths[thousandths.argmax()] += 1000 - thousandths.sum()
        self.try_apply_settings({"probs": tuple((thousandths / 1000).tolist())})

    def step_forward(self) -> None:
        for playback in self.playbacks:
            playback.step_forward()

    def on_chart_drag(self, target: ChartTarget, value: float) -> None:
        if isinstance(target, SeekUpdate):
            self.seek_to_update(value)
        elif isinstance(target, SetProbability) and self.p is not None:
            self.set_p(value)

    def on_key_release(self) -> None:
        """Handle the release of a held key, or the loss of window focus."""

    def on_drag_start(self, part: str, point: Point) -> None:
        """Handle a mouse press at `point` on `part`, a draggable object in the stage panel."""

    def on_mouse_move(self, point: Point) -> None:
        """Handle mouse motion to `point`."""

    def on_mouse_release(self) -> None:
        """Handle the release of the mouse button, or the loss of window focus."""

    # Rewinding, for screens that have `keys.SEEK_KEYS`.

    @property
    def target_update(self) -> int:
        """The displayed update, or the destination of a pending seek."""
        return 0

    @property
    def run_length(self) -> int:
        """The run's update count, including the updates after `target_update`."""
        return self.app.session.run_tree.full_run.update_count

    def seek_to_update(self, update: float) -> None:
        """Display `update`, clamped to the run."""

    # Drawing.

    @property
    def is_on_landscape(self) -> bool:
        """Whether the body area extends to the top of the window, behind the header."""
        return False

    @property
    def has_dials(self) -> bool:
        """Whether knob controls are drawn as pages of four dials instead of one full row."""
        return self.app.appearance.view == "stage"

    @property
    def layout_key(self) -> object:
        """A cache key for the panel layout. The window is cleared when the key changes."""
        return None

    @property
    def should_draw_notices(self) -> bool:
        """Whether `draw` renders the notices. If false, notices are drawn below the knob controls."""
        return False

    @property
    def is_policy_frozen(self) -> bool:
        """Whether the policy is frozen, so that training hyperparameters are labelled as having no
        effect.
        """
        return False

    @property
    def should_show_setting_advice(self) -> bool:
        """Whether a setting's help text includes caveats and recommendations after the definition."""
        return True

    @property
    def loading_message(self) -> str:
        """The loading status text. Empty if no load is pending, or after a failure or stall."""
        if self.app.failure or self.app.stall_message:
            return ""
        return self.pending_episode_message if self.app.warm_up_job.done() else "Loading PyTorch…"

    @property
    def pending_episode_message(self) -> str:
        """The loading text displayed while the stage panel has no episode."""
        return ""

    def get_header_state(self) -> HeaderState:
        app = self.app
        if app.stall_message:
            status = Notice(f"stalled  ·  {format_count(app.run.update_count, 'update')}", "error")
        elif message := self.loading_message:
            status = Notice(message[0].lower() + message[1:], "muted")
        else:
            status = self.get_status()
        return HeaderState(
            title=truncate_to_length(self.world.title, 18) + self.title_suffix,
            method=truncate_to_length(format_setting_value(self.settings.method), 24),
            is_method_selected=app.selected_knob == "method",
            status=status,
            has_autosave_error=app.files.is_autosave_failing,
        )

    def get_error_notice(self) -> Notice | None:
        """Return an error notice for `app.failure` or `app.stall_message` with a retry hint, or None."""
        if failure := self.app.failure:
            return Notice(
                f"The trainer stopped: {failure}\nNo progress was lost.",
                "error",
                "Press Space to retry.",
            )
        if stall_message := self.app.stall_message:
            return Notice(
                f"{stall_message}\nNo progress was lost.",
                "error",
                "Press Space to restart the trainer.",
            )
        return None

    def get_notice(self) -> Notice | None:
        """Return the notice to display: feedback on input first, then a problem, then a suggestion."""
        notice, problem = self.app.notices.current, self.get_error_notice()
        if problem and (notice is None or notice.tone == "muted"):
            return problem
        # The tour card replaces the header, so display the loading status as a notice.
        tour = self.app.tour
        if not notice and tour and not tour.card.is_plain and self.loading_message:
            return Notice(self.loading_message, "muted")
        return notice

    def format_notice(self, canvas: Canvas) -> Notice | None:
        """Return the current notice with `notice.hint` appended, unless `canvas.has_hints` is false."""
        notice = self.get_notice()
        text = f"{notice.text} {canvas.filter_hint(notice.hint)}".strip() if notice else ""
        return replace(notice, text=text, hint="") if notice and text else None

    @property
    def has_frames(self) -> bool:
        """Whether the stage panels display frames rendered by the environment."""
        return not self.world.is_built_in

    def get_stage_playhead(self, canvas: Canvas, stage_index: int, floor: Box) -> Playhead | None:
        """Return the playhead of `playbacks[stage_index]`, with any environment frame scaled to `floor`."""
        app, playhead = self.app, self.playbacks[stage_index].playhead
        if playhead and app.appearance.is_motion_reduced:  # snap to whole steps
            playhead = replace(playhead, position=math.ceil(playhead.position))
        if playhead is None or not self.has_frames:
            return playhead
        fetcher = app.frame_fetchers[stage_index]
        fetcher.set_frame_size(canvas.to_pixel_rect(get_frame_box(floor)).size)
        if stall_message := app.workers.renderer.stall_message:
            return replace(playhead, frame_error=stall_message)
        return fetcher.attach_frame(playhead)

    # Saving, reports and lessons.

    def get_run_tree_to_save(self, run_tree: RunTree) -> RunTree:
        """Return `run_tree`, extended with the runs that this screen would store in `on_leave`."""
        return run_tree

    def build_report(self) -> dict[str, Any]:
        """Return this screen's entries for `--report`."""
        return {}

    @property
    def priority_bindings(self) -> tuple[Binding, ...]:
        """The bindings that take precedence over a tour's bindings."""
        return ()

    def compare_settings(self, values: Mapping[str, Any]) -> None:
        """Compare the current settings with `values`, when a card reveals its answer."""

    def skip_to_update(self, update_count: int) -> None:
        """Train to `update_count` updates, if supported, before a lesson card's assertions are checked."""

    def is_finished(self, update_count: int) -> bool:
        """Return whether claims about the first `update_count` updates can be checked."""
        return True

    def compute_metrics(self, is_first: bool) -> Metrics:
        """Return the metrics for lesson claims. In a comparison, `is_first` selects the first
        configuration.
        """
        return compute_run_metrics(self.app.run)


def make_screen_action(
    screen_type: type, method: Callable[..., object], **arguments: Any
) -> Callable[[AppContext], None]:
    """Return a binding action that calls `method` with `arguments` if the screen is a `screen_type`."""

    def call_method(app: AppContext) -> None:
        if isinstance(app.screen, screen_type):  # a click can arrive after a screen switch
            method(app.screen, **arguments)

    return call_method
