"""Window recording. A thread passes each frame to a low-priority ffmpeg process."""

import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from queue import Empty, LifoQueue, Queue, ShutDown
from typing import Any, cast

import pygame
lazy from imageio_ffmpeg import get_ffmpeg_exe

from pgviz.ui.canvas import make_opaque_surface
from pgviz.ui.geometry import merge_rects
from pgviz.utils.errors import RunError
from pgviz.utils.files import open_atomically

# Presentation software plays H.264 in yuv420p, which requires an even width and height.
MP4_ARGUMENTS = """
    -vf pad=ceil(iw/2)*2:ceil(ih/2)*2,scale=out_color_matrix=bt709 -pix_fmt yuv420p
    -colorspace bt709 -color_primaries bt709 -color_trc bt709
    -c:v libx264 -preset ultrafast -crf 20 -movflags +faststart video.mp4
"""
# A GIF's palette is computed from all frames, so the first pass writes a lossless video.
LOSSLESS_ARGUMENTS = "-c:v libx264rgb -preset ultrafast -qp 0 video.mkv"
PALETTE_ARGUMENTS = "-i video.mkv -vf palettegen=stats_mode=full palette.png"
GIF_ARGUMENTS = (
    "-i video.mkv -i palette.png -lavfi paletteuse=dither=none:diff_mode=rectangle video.gif"
)
# IVF is the simplest container with timestamps, so a dropped frame needs no data.
PIPE_INPUT_ARGUMENTS = "-f ivf -c:v rawvideo -i - -fps_mode passthrough"
BUFFER_COUNT, MAX_STALE_RECTS = 4, 256


class Encoder:
    """An ffmpeg process that writes files with fixed names in `directory`.

    The user's file name is never passed to ffmpeg, because ffmpeg could parse the name as an option.
    """

    def __init__(
        self, directory: Path, size: tuple[int, int], frame_rate: int, is_gif: bool
    ) -> None:
        self._directory, self._is_gif = directory, is_gif
        self._process = self._start_ffmpeg(
            f"{PIPE_INPUT_ARGUMENTS} {LOSSLESS_ARGUMENTS if is_gif else MP4_ARGUMENTS}"
        )
        self._header = struct.pack(
            "<4sHH4sHHIIQ", b"DKIF", 0, 32, b"BGR\0", *size, frame_rate, 1, 0
        )

    def write_frame(self, frame_index: int, pixels: memoryview) -> None:
        """Write `pixels` as frame `frame_index`. Skipped indices repeat the previous frame."""
        assert self._process.stdin
        self._process.stdin.write(self._header + struct.pack("<IQ", pixels.nbytes, frame_index))
        self._process.stdin.write(pixels)
        self._header = b""

    def finish_encoding(self) -> Path:
        _wait_for_exit(self._process)
        if not self._is_gif:
            return self._directory / "video.mp4"
        for arguments in (PALETTE_ARGUMENTS, GIF_ARGUMENTS):
            self._process = self._start_ffmpeg(arguments)
            _wait_for_exit(self._process)
        return self._directory / "video.gif"

    def kill(self) -> None:
        self._process.kill()

    def _start_ffmpeg(self, arguments: str) -> subprocess.Popen[bytes]:
        try:
            process = subprocess.Popen(
                [get_ffmpeg_exe(), "-loglevel", "error", "-y", *arguments.split()],
                cwd=self._directory,
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pipesize=2**20,
                **_get_detach_options(),
            )
        except (OSError, RuntimeError) as error:
            raise RunError(f"Failed to start ffmpeg: {error}") from None
        if sys.platform != "win32":
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)
        return process


def _get_detach_options() -> dict[str, Any]:
    """Return `Popen` options that detach ffmpeg from the terminal, so Ctrl-C cannot truncate the file."""
    if sys.platform == "win32":
        detach_flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        return {"creationflags": detach_flags | subprocess.BELOW_NORMAL_PRIORITY_CLASS}
    return {"process_group": 0}  # in a new session, Linux would ignore the low priority


def _wait_for_exit(process: subprocess.Popen[bytes]) -> None:
    first_error_line, *_ = process.communicate()[1].decode(errors="replace").strip().split("\n")
    if process.returncode:
        raise RunError(
            f"ffmpeg exited with status {process.returncode}. {first_error_line[-160:]}".strip()
        )


class FrameBuffer:
    """A copy of the window. It is reused, because allocating a 4K image takes longer than a frame."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._allocate_pixels(size)

    def _allocate_pixels(self, size: tuple[int, int]) -> None:
        self.pixels = make_opaque_surface(size)
        self.stale_rects = [self.pixels.get_rect()]
        """The areas in which the window has changed since the copy."""

    def copy_surface(self, surface: pygame.Surface) -> None:
        if self.pixels.size != surface.size:
            self._allocate_pixels(surface.size)
        self.pixels.blits([(surface, rect, rect) for rect in self.stale_rects], doreturn=False)
        self.stale_rects = []

    def add_stale_rects(self, rects: Sequence[pygame.Rect]) -> None:
        self.stale_rects = merge_rects([*self.stale_rects, *rects])
        if len(self.stale_rects) > MAX_STALE_RECTS:  # the buffer has been unused for many frames
            self.stale_rects = [self.pixels.get_rect()]


class Recorder:
    def __init__(self, size: tuple[int, int], is_gif: bool, is_lockstep: bool) -> None:
        self.size, self.is_gif = size, is_gif
        self.frame_rate = 20 if is_gif else 30
        self._is_lockstep = is_lockstep
        self._elapsed_seconds, self._next_index = 0.0, 0
        self._buffers = [FrameBuffer(size) for _ in range(BUFFER_COUNT)]
        self._free_buffers: LifoQueue[FrameBuffer] = LifoQueue()
        """The buffers that the encoder has finished with. The newest has the fewest stale pixels."""
        for buffer in self._buffers:
            self._free_buffers.put(buffer)
        self._frames: Queue[tuple[int, FrameBuffer]] = Queue()
        """The frames to encode, each with its index in the video."""
        self._directory = tempfile.TemporaryDirectory(prefix="pgviz-", ignore_cleanup_errors=True)
        self._encoder: Encoder | None = None
        executor = ThreadPoolExecutor(max_workers=1)
        self._encoding_future = executor.submit(self._encode_frames)
        executor.shutdown(wait=False)

    def add_dirty_rects(self, rects: Sequence[pygame.Rect]) -> None:
        for buffer in self._buffers:
            buffer.add_stale_rects(rects)

    def capture_frame(self, surface: pygame.Surface, seconds: float) -> None:
        """Advance the recording clock by `seconds`, and queue `surface` if a frame is due.

        If no buffer is free, drop the frame, or block in lockstep mode.
        """
        self._elapsed_seconds += seconds
        if self._current_index >= self._next_index:
            with suppress(Empty):
                self._queue_frame(surface, self._free_buffers.get(block=self._is_lockstep))

    def stop(self, surface: pygame.Surface) -> None:
        """Queue `surface` as the last frame, even if the encoder is behind."""
        self._queue_frame(surface, FrameBuffer(surface.size))
        self._frames.shutdown()

    def _queue_frame(self, surface: pygame.Surface, buffer: FrameBuffer) -> None:
        buffer.copy_surface(surface)
        index = max(self._current_index, self._next_index)
        self._next_index = index + 1
        self._frames.put((index, buffer))

    @property
    def _current_index(self) -> int:
        """The index of the current video frame, with a margin for uneven frame times."""
        return round(self._elapsed_seconds * self.frame_rate + 0.25) - 1

    def save_video(self, path: Path) -> Path:
        """Write the stopped recording to `path`. Blocks until encoding finishes."""
        with self._encoding_future.result().open("rb") as video, open_atomically(path) as file:
            shutil.copyfileobj(video, file)
        return path

    def close(self) -> None:
        """Kill the encoder and delete the temporary files. A running encoder blocks interpreter exit."""
        self._frames.shutdown(immediate=True)
        if self._encoder:
            self._encoder.kill()
        wait([self._encoding_future])
        self._directory.cleanup()

    def _encode_frames(self) -> Path:
        frames = self._iter_frames()
        try:
            encoder = self._encoder = Encoder(
                Path(self._directory.name), self.size, self.frame_rate, self.is_gif
            )
            with suppress(OSError):  # ffmpeg has exited; `finish_encoding` raises the error
                for index, surface in frames:
                    encoder.write_frame(index, memoryview(cast(bytes, surface.get_buffer())))
        finally:
            deque(frames, maxlen=0)  # free the buffers even after a failure, so no `get` blocks
        return encoder.finish_encoding()

    def _iter_frames(self) -> Iterator[tuple[int, pygame.Surface]]:
        """Yield the queued frames, and free each buffer when the next frame is requested."""
        with suppress(ShutDown):
            while True:
                index, buffer = self._frames.get()
                pixels = buffer.pixels
                yield (
                    index,
                    pixels if pixels.size == self.size else _letterbox_frame(pixels, self.size),
                )
                self._free_buffers.put(buffer)


def _letterbox_frame(frame: pygame.Surface, size: tuple[int, int]) -> pygame.Surface:
    """Scale `frame` to fit `size` with black bars, after a resize during the recording."""
    output = make_opaque_surface(size)
    target_rect = frame.get_rect().fit(output.get_rect())
    output.blit(pygame.transform.smoothscale(frame, target_rect.size), target_rect)
    return output
