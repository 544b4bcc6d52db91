"""Tests for `pgviz.app.recorder`."""

import subprocess
import sys
import threading

import imageio_ffmpeg
import numpy as np
import pygame
import pytest
from PIL import Image

from pgviz.app.recorder import Encoder, Recorder
from pgviz.ui.theme import load_theme
from pgviz.utils.errors import RunError


def read_video(path):
    reader = imageio_ffmpeg.read_frames(str(path))
    metadata = next(reader)
    return metadata, [
        np.frombuffer(frame, np.uint8).reshape(*metadata["size"][::-1], 3) for frame in reader
    ]


@pytest.mark.usefixtures("in_tmp_directory")
def test_mp4_with_odd_size_and_special_filename_is_h264_yuv420p(report, tmp_path):
    name = "-a %d: ü'.MP4"
    report(
        "--headless", "--seconds", 0.4, "--size", "1025x577", f"--record={name}", "--theme", "light"
    )
    metadata, frames = read_video((tmp_path / name).rename("plain.mp4"))
    assert (metadata["codec"], metadata["pix_fmt"][:7]) == ("h264", "yuv420p")
    assert metadata["size"] == (1026, 578)
    assert len(frames) == pytest.approx(12, abs=1)
    assert frames[5][574, 4].tolist() == pytest.approx(load_theme("light").background, abs=4)


@pytest.mark.usefixtures("in_tmp_directory")
def test_gif_has_multiple_frames(report):
    report("--headless", "--seconds", 0.5, "--size", "1024x576", "--record", "a.gif")
    with Image.open("a.gif") as gif:
        assert (gif.size, gif.n_frames > 5) == ((1024, 576), True)


@pytest.mark.usefixtures("in_tmp_directory")
def test_recording_continues_after_a_resize_and_shows_its_path(launch, tmp_path):
    pilot = launch().press("ctrl+r").run_frames(4)
    pilot.window.resize((1100, 900))
    pilot.run_frames(4).press("ctrl+r").run_frames(1)
    (path,) = tmp_path.glob("*.mp4")
    assert path.name in pilot.get_text().replace(" ", "")
    assert read_video(path)[0]["size"] == (1280, 720)


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize("env", ["corridor", "lake"])
def test_encoder_receives_the_displayed_pixels(launch, monkeypatch, env):
    encoded_frames, displayed_frames, write_frame = [], [], Encoder.write_frame

    def record_frame(encoder, frame_index, pixels):
        encoded_frames.append(
            np.frombuffer(pixels, np.uint8).reshape(576, 1024, 4)[..., 2::-1].tobytes()
        )
        write_frame(encoder, frame_index, pixels)

    monkeypatch.setattr(Encoder, "write_frame", record_frame)
    pilot = launch(env=env, speed="turbo", size=(1024, 576)).run_frames(3).press("ctrl+r")
    for key in ("up", "z", "escape", "v"):
        for _ in range(6):
            displayed_frames.append(pygame.image.tobytes(pilot.run_frames(1).window.surface, "RGB"))
        displayed_frames.append(pygame.image.tobytes(pilot.press(key).window.surface, "RGB"))
    pilot.press("ctrl+r").run_frames(1)
    assert len(set(encoded_frames)) > 10
    assert all(frame in displayed_frames for frame in encoded_frames[1:-2])


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize("suffix", ["mp4", "gif"])
def test_video_keeps_its_duration_and_last_frame_when_the_encoder_stalls(
    monkeypatch, tmp_path, suffix
):
    resume_event, write_frame = threading.Event(), Encoder.write_frame
    monkeypatch.setattr(
        Encoder, "write_frame", lambda *args: resume_event.wait() and write_frame(*args)
    )
    surface = pygame.Surface((64, 64), depth=32)
    recorder = Recorder(surface.size, is_gif=suffix == "gif", is_lockstep=False)
    for brightness in range(180):
        recorder.add_dirty_rects([surface.fill((brightness, brightness, brightness))])
        recorder.capture_frame(surface, 1 / 60)
    resume_event.set()
    recorder.stop(surface)
    metadata, frames = read_video(recorder.save_video(tmp_path / f"a.{suffix}"))
    assert metadata["duration"] == pytest.approx(3, abs=0.15)
    assert frames[-1].mean() == pytest.approx(179, abs=3)


def test_ffmpeg_starts_in_a_new_process_group_on_windows(monkeypatch, tmp_path):
    popen_options = {}
    flags = {"CREATE_NEW_PROCESS_GROUP": 1, "CREATE_NO_WINDOW": 2, "BELOW_NORMAL_PRIORITY_CLASS": 4}
    for name, value in flags.items():
        monkeypatch.setattr(subprocess, name, value, raising=False)
    monkeypatch.setattr("pgviz.app.recorder.get_ffmpeg_exe", lambda: "ffmpeg")
    monkeypatch.setattr(subprocess, "Popen", lambda _, **options: popen_options.update(options))
    monkeypatch.setattr(sys, "platform", "win32")
    Encoder(tmp_path, (64, 64), 30, is_gif=False)
    assert popen_options["creationflags"] & 3 == 3
    assert "process_group" not in popen_options


def test_encoder_exit_without_stderr_reports_the_exit_status(tmp_path):
    encoder = Encoder(tmp_path, (64, 64), 30, is_gif=False)
    encoder._process.kill()
    with pytest.raises(RunError, match="status"):
        encoder.finish_encoding()
