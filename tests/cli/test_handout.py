"""Tests for `pgviz.cli.handout`, and for the manual's example lesson."""

import re

import pytest
from matplotlib.backends.backend_pdf import RendererPdf
from PIL import Image

from tests.support.helpers import ROOT
from tests.support.lessons import write_single_card_lesson

EXAMPLE_LESSON = ROOT / "docs/examples/lesson/baselines.toml"


@pytest.fixture(autouse=True)
def short_bias_scan(monkeypatch):
    """No card of these lessons shows the scan, or has a claim about it."""
    monkeypatch.setattr("pgviz.analysis.estimator.SCAN_ROUNDS", 1)


@pytest.fixture
def print_lesson(pgviz, tmp_path, monkeypatch):
    """Return a function that writes a handout, and returns the text of each page."""
    pages, draw_text = {}, RendererPdf.draw_text

    def record_text(renderer, context, x, y, text, *args, **kwargs):
        pages.setdefault(renderer, []).append(text)
        draw_text(renderer, context, x, y, text, *args, **kwargs)

    def write_handout(lesson):
        monkeypatch.setattr(RendererPdf, "draw_text", record_text)
        assert pgviz("tour", lesson, "--handout", tmp_path / "out.pdf") == 0
        assert len(re.findall(rb"/Type /Page\b", (tmp_path / "out.pdf").read_bytes())) == len(pages)
        return [" ".join(" ".join(texts).split()) for texts in pages.values()]

    return write_handout


def test_example_lesson_plays_and_prints_notes_in_the_terminal(report, capsys):
    keys = " ".join(f"{press / 60}:pagedown" for press in range(1, 17))
    result = report("tour", EXAMPLE_LESSON, "--headless", "--seconds", 0.3, "--keys", keys)
    assert result["card"] == 10
    assert "[8/10] A bad choice of b\nDerive it on the board. At p = 0.5" in capsys.readouterr().out


def test_example_lesson_passes_check(pgviz, monkeypatch):
    monkeypatch.setattr("pgviz.app.screens.lab.sampling.MAX_EXACT_ESTIMATES", 80_000)
    assert pgviz("tour", EXAMPLE_LESSON, "--check") == 0


def test_example_lesson_prints_one_page_per_card(print_lesson, monkeypatch):
    monkeypatch.setattr("pgviz.app.screens.lab.sampling.MAX_EXACT_ESTIMATES", 1000)
    pages = print_lesson(EXAMPLE_LESSON)
    assert len(pages) == 10
    card_parts = "Baselines", "8 / 10", "A bad choice", "Predict: The machines", "The mean stays"
    for expected in (*card_parts, r"\mathrm{std}", "true gradient", "Derive it on the board"):
        assert expected in pages[7]


def test_long_notes_continue_and_special_characters_stay_text(print_lesson, tmp_path):
    text, notes = r"50% of $1 or $3, a_b \ Привет ∇", "word " * 1500
    card = f"screen = 'plain'\ntext = '{text}'\nnotes = '{notes}'"
    pages = print_lesson(write_single_card_lesson(tmp_path, card))
    assert text in pages[0]
    assert "1 / 1, continued" in pages[1]
    assert "".join(pages).count("word") == 1500


def test_invalid_tex_and_corrupt_image_are_reported_by_check_and_handout(pgviz, tmp_path, capsys):
    Image.effect_noise((200, 200), 50).save(image := tmp_path / "a.png")
    image.write_bytes(image.read_bytes()[:2000])
    path = write_single_card_lesson(tmp_path, "text = '$x^$'\nmaths = ['\\oops']\nimage = 'a.png'")
    (handout := tmp_path / "out.pdf").write_text("previous")
    for flags, status in ((["--check"], 1), (["--handout", handout], 2)):
        assert pgviz("tour", path, *flags) == status
        output = "".join(capsys.readouterr())
        for cause in ("x^", r"\oops", "a.png"):
            assert re.search(f"lesson.toml, card 1: .*{re.escape(cause)}", output)
    assert handout.read_text() == "previous"


@pytest.mark.usefixtures("in_tmp_directory")
@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["out.docx"], "must end in .pdf"),
        (["missing/out.pdf"], "cannot be written"),
        (["out.pdf", "--check"], "cannot be combined"),
        (["out.pdf", "--card", "2"], "--handout cannot be combined with --card"),
        (["out.pdf", "--fullscreen"], "no effect with --handout"),
    ],
)
def test_invalid_flags_are_refused(pgviz, tmp_path, capsys, flags, expected):
    assert pgviz("tour", "--handout", *flags) == 2
    assert expected in capsys.readouterr().err
    assert not list(tmp_path.glob("*.*"))


def test_list_prints_ids_that_card_accepts(pgviz, report, capsys):
    assert pgviz("tour", "--list") == 0
    number = int(re.search(r"(\d+)  policy ", capsys.readouterr().out)[1])
    assert report("tour", "--headless", "--seconds", 0, "--card", "Policy")["card"] == number
