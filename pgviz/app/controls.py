"""Dispatch of keyboard, mouse and window events to the app's actions."""

import sys
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import pygame

from pgviz.app.app import App
from pgviz.app.keys import QUIT, adjust_knob
from pgviz.app.window import Window
from pgviz.ui.bindings import Binding, find_binding
from pgviz.ui.geometry import Point, clamp
from pgviz.views.scene import (
    ChartTarget,
    DragPart,
    ExpandKnobs,
    SeekStep,
    SeekUpdate,
    SetProbs,
    ToggleHole,
    TurnKnob,
)

REPEAT_DELAY_SECONDS, REPEAT_INTERVAL_SECONDS = 0.4, 0.08
STARTUP_SECONDS = 3
DRAG_DISTANCE_PER_VALUE = 16
"""The vertical drag distance, in design units, that moves a knob control to the next value."""
PRESS_EVENTS = pygame.KEYDOWN, pygame.MOUSEBUTTONDOWN, pygame.MOUSEWHEEL
INPUT_EVENTS = (
    *PRESS_EVENTS,
    pygame.KEYUP,
    pygame.MOUSEBUTTONUP,
    pygame.MOUSEMOTION,
    pygame.WINDOWFOCUSLOST,
)


class HeldKey(NamedTuple):
    code: int
    binding: Binding
    repeat_time: float
    """The `App.clock` time of the next key repeat, in seconds."""


class Controls:
    def __init__(self, app: App, window: Window) -> None:
        self.app = app
        self.window = window
        self._pointer = (-1.0, -1.0)
        self._dragged_chart: ChartTarget | SetProbs | None = None
        self._dragged_knob: tuple[str, float] | None = None
        """The dragged knob control's setting name, and the pointer's y coordinate at the last value
        change.
        """
        self._held_key: HeldKey | None = None
        """The pressed key to auto-repeat. pygame's built-in key repeat would also repeat Space and Tab."""
        self.deferred_events: deque[pygame.Event] = deque()
        """A FIFO queue of input events that are deferred until the pending seek completes."""

    def handle_events(self) -> None:
        while self.deferred_events and not self._should_defer_event(self.deferred_events[0]):
            self._handle_event(self.deferred_events.popleft())
        for event in pygame.event.get():
            is_queued = (
                self.deferred_events
                and event.type in INPUT_EVENTS
                and self._find_event_target(event) is not QUIT
            )
            if is_queued or self._should_defer_event(event):
                self.deferred_events.append(event)
            else:
                self._handle_event(event)
        if not self.deferred_events:
            self._repeat_held_key()

    def flush_deferred_events(self) -> None:
        """Handle all deferred events. Called at exit, so that a deferred Ctrl+S is not lost."""
        while self.deferred_events:
            self._handle_event(self.deferred_events.popleft())

    def _should_defer_event(self, event: pygame.Event) -> bool:
        if not (self.app.screen.should_defer_input and event.type in PRESS_EVENTS):
            return False
        target = self._find_event_target(event)
        return (
            target.is_deferrable
            if isinstance(target, Binding)
            else not isinstance(target, SeekUpdate | None)
        )

    def _find_event_target(self, event: pygame.Event) -> object:
        """Return the binding of a key `event`, or the target under the pointer for a mouse `event`."""
        if event.type == pygame.KEYDOWN:
            return find_binding(event, self.app.bindings)
        if event.type == pygame.MOUSEBUTTONDOWN:
            return self._find_target(self.window.convert_to_design_units(event.pos))
        return self._get_hovered_target() if event.type == pygame.MOUSEWHEEL else None

    def _repeat_held_key(self) -> None:
        key = self._held_key
        if key and key.binding.is_repeatable and self.app.clock >= key.repeat_time:
            self._held_key = None
            if key.binding in self.app.bindings:
                self._handle_key_press(key.code, key.binding, repeat_delay=REPEAT_INTERVAL_SECONDS)

    def _handle_event(self, event: pygame.Event) -> None:
        if event.type in PRESS_EVENTS:
            self.app.end_intro()
        match event.type:
            case pygame.QUIT | pygame.WINDOWCLOSE:
                self.app.quit()
            case pygame.WINDOWSIZECHANGED:
                self.window.invalidate_canvas()
            case pygame.WINDOWEXPOSED:
                self.window.mark_surface_dirty()
            case pygame.DROPFILE if self.app.screen.is_standalone:
                pass
            case pygame.DROPFILE if not self._is_startup_argument(event.file):
                self.app.files.open_file(Path(event.file))
            case pygame.KEYDOWN if binding := find_binding(event, self.app.bindings):
                self._handle_key_press(event.key, binding, repeat_delay=REPEAT_DELAY_SECONDS)
            case pygame.KEYUP if self._held_key and event.key == self._held_key.code:
                self._reset_input_state()
            case pygame.MOUSEBUTTONUP | pygame.WINDOWFOCUSLOST:
                self._reset_input_state()
                self.app.screen.on_mouse_release()
            case pygame.MOUSEMOTION:
                self._pointer = self.window.convert_to_design_units(event.pos)
                self._handle_pointer_move()
            case pygame.MOUSEBUTTONDOWN if event.button == pygame.BUTTON_LEFT:
                self._pointer = self.window.convert_to_design_units(event.pos)
                self._handle_click()
            case pygame.MOUSEBUTTONDOWN if event.button == pygame.BUTTON_RIGHT:
                self._toggle_zoom(self.window.convert_to_design_units(event.pos))
            case pygame.MOUSEWHEEL if event.y:
                if isinstance(knob := self._get_hovered_target(), TurnKnob):
                    self._adjust_knob(knob.name, 1 if event.y > 0 else -1)

    def _is_startup_argument(self, name: str) -> bool:
        """Return whether `name` is a command-line argument. macOS posts these as `DROPFILE` events
        at startup.
        """
        arguments = {Path(argument).absolute() for argument in (*sys.orig_argv, *sys.argv)}
        return self.app.clock < STARTUP_SECONDS and Path(name).absolute() in arguments

    def _handle_key_press(self, key: int, binding: Binding, repeat_delay: float) -> None:
        self._held_key = HeldKey(key, binding, self.app.clock + repeat_delay)
        self._dragged_chart = None
        self._run_binding(binding)

    def _run_binding(self, binding: Binding) -> None:
        app = self.app
        previous_state = app.screen, app.session, app.appearance.overlay
        binding.action(app)
        if (app.screen, app.session, app.appearance.overlay) != previous_state:
            self.window.hotspots = []  # the hotspots belong to the previous screen

    def _reset_input_state(self) -> None:
        self._held_key = self._dragged_chart = self._dragged_knob = None
        self.app.screen.on_key_release()

    def _get_hovered_target(self) -> Any:
        return self._find_target(self._pointer)

    def _find_target(self, point: Point) -> Any:
        hotspots_from_top = reversed(self.window.hotspots)
        return next(
            (target for box, target in hotspots_from_top if box.contains_point(point)), None
        )

    def _toggle_zoom(self, point: Point) -> None:
        panel_indices = (
            index for index, panel in enumerate(self.window.panels) if panel.contains_point(point)
        )
        appearance = self.app.appearance
        appearance.zoom_to_panel(
            next(panel_indices, None) if appearance.zoomed_panel_index is None else None
        )

    def _handle_click(self) -> None:
        appearance, screen = self.app.appearance, self.app.screen
        appearance.clear_blank_screen()
        match target := self._get_hovered_target():
            case Binding():
                overlay = appearance.overlay
                self._run_binding(target)
                # Close the help overlay, so that the action's result is visible.
                if overlay == appearance.overlay == "help" and target.keys:
                    appearance.set_overlay(None)
            case TurnKnob(name, direction):
                self._adjust_knob(name, direction)
                self._dragged_knob = name, self._pointer[1]
            case DragPart(part):
                screen.on_drag_start(part, self._pointer)
            case ToggleHole(cell):
                screen.try_apply_settings({"holes": tuple({*screen.settings.holes} ^ {cell})})
            case ExpandKnobs():
                self.app.knob_selection.show_advanced_settings()
            case ChartTarget() | SetProbs():
                self._dragged_chart = target
                self._handle_pointer_move()

    def _adjust_knob(self, knob: str, direction: int) -> None:
        self.app.knob_selection.select_setting(knob)
        if direction and self.app.selected_knob == knob:
            adjust_knob(self.app, direction)

    def _handle_pointer_move(self) -> None:
        screen, target = self.app.screen, self._dragged_chart or self._get_hovered_target()
        self.window.set_hand_cursor(target is not None)
        screen.on_mouse_move(self._pointer)
        if self._dragged_knob:
            knob, start_y = self._dragged_knob
            if abs(drag_distance := start_y - self._pointer[1]) >= DRAG_DISTANCE_PER_VALUE:
                self._dragged_knob = knob, self._pointer[1]
                self._adjust_knob(knob, 1 if drag_distance > 0 else -1)
        if isinstance(target, SetProbs) and self._dragged_chart:
            screen.set_probs(target.plot.invert_points(self._pointer))
        if not isinstance(target, ChartTarget):
            return
        low, high = target.plot.x_range
        value = clamp(target.plot.invert_x(self._pointer[0]), low, high)
        if isinstance(target, SeekStep) and screen.playbacks:
            screen.playbacks[0].seek_step(min(value, high - 1))
        elif self._dragged_chart:
            screen.on_chart_drag(target, value)
