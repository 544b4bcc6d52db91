"""Episode playback and update scheduling. `Speed` affects the timing of updates, not the results."""

import math
import sys
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import get_args

from pgviz.records import Pick, Update
from pgviz.ui.geometry import clamp
from pgviz.views.scene import Playhead
from pgviz.views.worlds import VIEW_CLASSES
from pgviz.worlds import WORLDS

MAX_READABLE_STEPS_PER_SECOND = 6
PAUSED_STEPS_PER_SECOND = 3
POINTER_HOLD_SECONDS = 1.5
"""The duration of the playback pause after the pointer hovers over a step."""


@dataclass(frozen=True)
class Speed:
    name: str
    description: str
    step_seconds: float
    max_episode_seconds: float
    """The maximum playback duration of an episode."""
    ending_seconds: float
    """The duration of the end-of-episode animation."""
    rate_multiplier: float = 1.0
    """The multiplier of `World.updates_per_second`, for rate-limited speeds."""

    def compute_steps_per_second(self, episode_length: int) -> float:
        seconds = episode_length * self.step_seconds
        return episode_length / clamp(seconds, 3.5 * self.step_seconds, self.max_episode_seconds)


SLOW = Speed(
    "slow", "Every update is shown: its episode plays, then the update lands.", 0.7, 9, 2.4
)
NORMAL = Speed(
    "normal", "The trainer runs ahead, and the stage picks up a recent episode.", 0.3, 6, 1.5
)
TURBO = Speed(
    "turbo", "The trainer runs as fast as it can. The results are the same.", 0.08, 2, 0.4
)
SPEEDS = {speed.name: speed for speed in (SLOW, NORMAL, TURBO)}


class SpeedControl:
    """The selected speed and the pause state."""

    def __init__(self, speed: Speed, is_paused: bool = False) -> None:
        self.speed = speed
        self.is_paused = is_paused

    def set_speed(self, speed: Speed) -> None:
        self.speed = speed

    def change_speed(self, direction: int) -> None:
        speeds = list(SPEEDS.values())
        self.speed = speeds[int(clamp(speeds.index(self.speed) + direction, 0, len(speeds) - 1))]

    def set_paused(self, is_paused: bool) -> None:
        self.is_paused = is_paused


class UpdateScheduler:
    """A rate limiter for training updates."""

    def __init__(self, is_lockstep: bool) -> None:
        self.is_lockstep = is_lockstep
        self._update_credit = 1.0

    def advance_time(self, seconds: float, updates_per_second: float) -> None:
        self._update_credit = min(self._update_credit + seconds * updates_per_second, 1.5)

    def skip_delay(self) -> None:
        """Allow the next update to start immediately."""
        self._update_credit = max(self._update_credit, 1)

    def consume_update_credit(self, speed: Speed, is_stage_idle: bool) -> int:
        """Return the number of updates to request now, and subtract that count from `_update_credit`."""
        if speed is TURBO:
            return 1 if self.is_lockstep else sys.maxsize
        update_count = int(self._update_credit)
        if speed is SLOW:  # every update is displayed, so wait until playback has finished
            update_count = 1 if is_stage_idle else 0
        self._update_credit = max(self._update_credit - update_count, 0)
        return update_count


@lru_cache(maxsize=2)
def choose_default_episode(update: Update) -> Pick:
    """Choose the episode of `update` to display, alternating between the best and the worst.

    The median episode is avoided: a return close to the baseline gives weights close to 0.
    """
    if len(update.lengths) == 1:
        return "typical"
    # Bit-count parity still alternates when only every second or fourth update is displayed.
    candidates: tuple[Pick, ...] = (
        ("worst", "best") if update.number.bit_count() % 2 else ("best", "worst")
    )
    return next((pick for pick in candidates if update.picks[pick].weights.any()), candidates[0])


class Playback:
    """The mutable playback state: the displayed episode and the playback position in steps."""

    def __init__(self, requested_pick: Pick | None = None) -> None:
        self.update: Update | None = None
        self.requested_pick = requested_pick
        """The episode of each batch to display, or None to use `choose_default_episode`."""
        self.position = 0.0
        self._stop_position = 0.0
        """The maximum `position` that playback advances to while paused."""
        self._hold_seconds = 0.0
        self._is_fast = False

    @property
    def episode_choice(self) -> Pick:
        if self.requested_pick:
            return self.requested_pick
        return choose_default_episode(self.update) if self.update else "typical"

    @property
    def playhead(self) -> Playhead | None:
        return (
            Playhead(self.update, self.episode_choice, self.position, self._is_fast)
            if self.update
            else None
        )

    @property
    def episode_length(self) -> int:
        return len(self.update.picks[self.episode_choice]) if self.update else 0

    @property
    def is_finished(self) -> bool:
        return self.update is None or self.position >= self.episode_length + 1

    def load_update(self, update: Update, should_finish: bool = False) -> None:
        """Start playing `update`. With `should_finish`, play to the end even while paused."""
        self.update, self.position = update, 0.0
        self._stop_position = self.episode_length + 1 if should_finish else 0

    def cycle_episode_choice(self) -> None:
        picks = None, *get_args(Pick)
        self.requested_pick = picks[(picks.index(self.requested_pick) + 1) % len(picks)]
        self.position = self._stop_position = 0

    def advance_time(self, seconds: float, speed: Speed, is_paused: bool) -> None:
        self._hold_seconds -= seconds
        self._is_fast = False
        stop_position = self._stop_position if is_paused else self.episode_length + 1
        if self.update is None or self._hold_seconds > 0 or self.position >= stop_position:
            return
        if view := VIEW_CLASSES.get(self.update.settings.env):
            speed = replace(
                speed,
                step_seconds=speed.step_seconds * view.step_duration_scale,
                ending_seconds=speed.ending_seconds * view.ending_duration_scale,
            )
        if self.position >= self.episode_length:
            rate = 1 / speed.ending_seconds
            self._is_fast = (
                not is_paused
                and speed.compute_steps_per_second(self.episode_length)
                > MAX_READABLE_STEPS_PER_SECOND
            )
        elif is_paused and stop_position <= self.episode_length:
            rate = PAUSED_STEPS_PER_SECOND
        else:
            rate = speed.compute_steps_per_second(self.episode_length)
            self._is_fast = rate > MAX_READABLE_STEPS_PER_SECOND
            # Stop at the last step, so that fast playback does not skip the end animation.
            stop_position = min(stop_position, self.episode_length + 1e-6)
        world = WORLDS.get(self.update.settings.env)
        if world and not (is_paused and stop_position <= self.episode_length):
            rate *= world.stage_speed
        self.position = min(self.position + rate * seconds, stop_position)

    def finish_current_step(self) -> None:
        """Set `_stop_position` to the end of the current step, so that a pause completes the step's
        animation.
        """
        self._stop_position = math.ceil(self.position)

    def step_forward(self) -> None:
        self._stop_position = min(math.ceil(self.position) + 1, self.episode_length + 1)
        self.position = max(self.position, self._stop_position - 1 + 1e-6)
        self._hold_seconds = 0

    def step_back(self) -> None:
        self.position = self._stop_position = max(math.ceil(self.position) - 1, 0)

    def seek_step(self, step: float) -> None:
        """Move to the end of `step`, and suspend playback for `POINTER_HOLD_SECONDS`."""
        self.position = self._stop_position = clamp(math.floor(step) + 1, 1, self.episode_length)
        self._hold_seconds, self._is_fast = POINTER_HOLD_SECONDS, False
