"""Prefetching of a Gymnasium environment's rendered frames for the displayed episode."""

from concurrent.futures import wait
from dataclasses import replace
from functools import lru_cache

import pygame

from pgviz.app.workers import JobSlot
from pgviz.envs.rendering import Frame
from pgviz.records import Array, Episode
from pgviz.training import frame_replay
from pgviz.ui.canvas import make_opaque_surface
from pgviz.ui.sprites import Sprite
from pgviz.views.scene import Playhead
from pgviz.workers.worker import Worker

FRAMES_PER_JOB = 8
FAST_FORWARD_FRAME_COUNT = 80
"""The approximate number of frames fetched for an episode that is played fast-forward."""
MAX_CACHED_FRAMES = 32


class FrameFetcher:
    def __init__(self, renderer: Worker) -> None:
        self.job_slot = JobSlot(renderer)
        self.size = (0, 0)
        """The maximum (width, height) of a frame in the stage panel, in pixels."""
        self._env_name = ""
        self._cache_key: tuple[Episode, tuple[int, int]] | None = None
        self._frames: dict[int, pygame.Surface | str] = {}

    def advance_time(self, playhead: Playhead) -> None:
        # After an environment change, the previous render failure no longer applies.
        if self._env_name != playhead.update.settings.env:
            self._env_name = playhead.update.settings.env
            self.job_slot.clear_failure()
        if self._cache_key != (playhead.episode, self.size):
            self._cache_key, self._frames = (playhead.episode, self.size), {}
            self.job_slot.cancel()
        stride = (
            max(1, len(playhead.episode) // FAST_FORWARD_FRAME_COUNT) if playhead.is_fast else 1
        )
        current_step = playhead.completed_step_count
        last_step = len(playhead.episode)
        upcoming_steps = [
            *range(current_step - current_step % stride, last_step, stride)[: 2 * FRAMES_PER_JOB],
            last_step,
        ][: 2 * FRAMES_PER_JOB]
        missing_steps = [step for step in upcoming_steps if step not in self._frames]
        if (
            missing_steps
            and missing_steps[0] in upcoming_steps[:FRAMES_PER_JOB]
            and all(self.size)
            and self.job_slot.is_free
        ):
            settings = playhead.update.settings
            self.job_slot.submit(
                self._store_frames,
                frame_replay.render_frames,
                settings,
                playhead.episode,
                missing_steps[:FRAMES_PER_JOB],
                self.size,
            )

    def wait_for_frame(self, playhead: Playhead) -> None:
        """Block until the frame at `playhead` is cached or the renderer stalls. Used for headless
        screenshots.
        """
        for _ in range(2):  # the first iteration may only finish an earlier request
            self.advance_time(playhead)
            while (pending := self.job_slot.pending) and not self.job_slot.worker.stall_message:
                wait([pending], 0.1)
                self.job_slot.collect_result()

    def set_frame_size(self, size: tuple[int, int]) -> None:
        self.size = size

    def attach_frame(self, playhead: Playhead) -> Playhead:
        """Return `playhead` with the latest cached frame at or before `playhead.completed_step_count`."""
        if self.job_slot.failure:
            return replace(playhead, frame_error=str(self.job_slot.failure))
        is_cached_episode = self._cache_key is not None and self._cache_key[0] is playhead.episode
        available_steps = [
            step
            for step in self._frames
            if is_cached_episode and step <= playhead.completed_step_count
        ]
        if not available_steps:
            return playhead
        frame = self._frames[max(available_steps)]
        return replace(
            playhead, frame=frame if isinstance(frame, str) else _scale_frame(frame, self.size)
        )

    def _store_frames(self, frames: dict[int, Frame]) -> None:
        for step, image in frames.items():
            self._frames[step] = image if isinstance(image, str) else _make_surface(image)
        self._frames = dict(list(self._frames.items())[-MAX_CACHED_FRAMES:])


def _make_surface(image: Array) -> pygame.Surface:
    surface = make_opaque_surface(image.shape[1::-1])
    surface.get_buffer().write(image.tobytes())
    return surface


@lru_cache(maxsize=2)
def _scale_frame(frame: pygame.Surface, max_size: tuple[int, int]) -> Sprite:
    """Scale `frame` to fit `max_size`. Scaling in the worker would multiply the data transferred."""
    width, height = frame.get_rect().fit((0, 0), max_size).size
    return Sprite(pygame.transform.scale(frame, (width, height)), -width // 2, -height // 2)
