"""Tests for `pgviz.app.exports`."""

from concurrent.futures import Future
from unittest.mock import Mock

import matplotlib
import pygame
import pytest
from PIL import Image

from pgviz.ui.typeset import typeset_formula


@pytest.mark.usefixtures("in_tmp_directory")
def test_keys_export_png_pdf_and_svg(launch, tmp_path):
    launch(env="cartpole").run_frames(2).press("ctrl+p", "ctrl+e", "shift+e").run_frames(1)
    (pdf, png, svg) = sorted(tmp_path.glob("pgviz-*"), key=lambda path: path.suffix)
    assert Image.open(png).size == (1280, 720)
    assert pdf.read_bytes().startswith(b"%PDF")
    assert svg.read_text("utf-8").count("<path") > 300


@pytest.mark.usefixtures("in_tmp_directory")
def test_export_omits_the_current_notice(launch, tmp_path):
    launch(paused=True).press("u", "ctrl+s", "shift+e").run_frames(1)
    svg = next(tmp_path.glob("*.svg")).read_text("utf-8")
    assert ("Pushes add up" in svg, "Saved to" in svg) == (True, False)


@pytest.mark.usefixtures("in_tmp_directory")
def test_user_matplotlibrc_does_not_affect_exports(pgviz, workers, monkeypatch, tmp_path, capsys):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nsavefig.bbox: tight\nsavefig.dpi: 9")
    # The renderer's jobs run on a thread of this process, which has the user's rcParams.
    monkeypatch.setattr(workers.renderer, "submit", workers.disk.submit)
    with matplotlib.rc_context(fname="matplotlibrc"):
        assert pgviz("figure", "13.2", "--runs", 1, "--update", "summed", "--out", "a.png") == 0
        assert pgviz("--headless", "--seconds", 0.05, "--keys", "0:ctrl+e") == 0
        assert typeset_formula("a_{rc}", 20) is not None
    assert not capsys.readouterr().err
    assert pygame.image.load("a.png").size == (1920, 1080)
    assert next(tmp_path.glob("*.pdf")).read_bytes().startswith(b"%PDF")


HINTS = (
    "Press",
    "press",
    "Drag",
    " pins ",
    "turn a knob",
    "(G)",
    "Space",
    "Ctrl+",
    "goes back",
    "Saved",
)


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize("keys", ["ctrl+s", "u r", "v", "v p", "v s", "x", "y", "[ [ u"])
def test_exports_omit_key_hints(launch, monkeypatch, keys):
    pilot = launch(batch=2).fast_forward(0.5).press(*keys.split()).advance_time(0.3)
    figure_texts = []

    def record_figure_texts(_, commands, *arguments):
        figure_texts.extend(command.data for command in commands if "text" in command.kind)
        (future := Future()).set_result(b"")
        return future

    monkeypatch.setattr(pilot.app.workers.renderer, "submit", record_figure_texts)
    with monkeypatch.context() as patch:
        patch.setattr(pilot.loop.exports, "recorder", Mock())
        patch.setattr(pilot.loop.exports, "get_badge", lambda _: None)  # it is not recorded
        recorded_text = pilot.get_text()
    pilot.press("shift+e")
    assert len(figure_texts) > 10
    assert len(recorded_text) > 100
    assert not [hint for hint in HINTS if hint in " ".join([recorded_text, *figure_texts])]
