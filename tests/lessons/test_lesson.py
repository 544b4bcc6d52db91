"""Tests for `pgviz.lessons.lesson`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgviz.cli import commands
from pgviz.lessons.lesson import read_lesson
from pgviz.lessons.presets import merge_settings
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import get_asset_path
from pgviz.worlds.defaults import make_settings
from tests.support.lessons import write_lesson as write_lesson

SETTINGS_TOML = 'env = "cartpole"\nmethod = "actor-critic"\nmax-steps = 50\ngamma_t = true\n'


@pytest.mark.parametrize(
    ("text", "write_options"),
    [
        (SETTINGS_TOML, {"encoding": "utf-8-sig", "newline": "\r\n"}),
        (
            '\n  ENV = " CartPole "\n\nMethod="Actor_Critic"  \nMAX_STEPS = "50"\ngamma-t = "Yes"',
            {},
        ),
    ],
)
def test_settings_file_ignores_case_whitespace_and_encoding(write_lesson, text, write_options):
    expected = make_settings(
        {"env": "cartpole", "method": "actor-critic", "max_steps": 50, "gamma_t": True}
    )
    assert (
        make_settings(merge_settings(None, write_lesson(text, **write_options), {})[0]) == expected
    )


def test_flags_override_file_and_file_overrides_preset(report, write_lesson):
    path = write_lesson("lr = 0.5\nbatch = 4")
    settings = report(
        "train", "--preset", "fast", "--settings", path, "--batch", 2, "--updates", 0
    )["settings"]
    assert (settings["env"], settings["lr"], settings["batch"]) == ("cartpole", 0.5, 2)


@pytest.mark.parametrize(
    ("command", "text", "expected_phrases"),
    [
        ("train --settings", "gama = 1", ["Did you mean 'gamma'"]),
        ("train --settings", 'baseline = "runing"', ["Did you mean 'running'"]),
        ("train --settings", "lr = true", ["Invalid value for --lr"]),
        ("train --settings", "lr = 1\nLR = 2", ["Duplicate key 'lr'"]),
        ("train --settings", "seed = 1\nlr = 0,5", ["line 2", "lr = 0,5"]),
        ("train --settings", 'env = "os:X"', ["would import"]),
        ("tour", "[card]\ntext = 'a'", ["[[card]]"]),
        ("tour", "[[cards]]\ntext = 'a'", ["Did you mean 'card'"]),
        ("tour", "[[card]]\ntitle = 'Hi'", ["card 1 (Hi)", "text is required"]),
        (
            "tour",
            "[[card]]\ntext = 'a'\n[[card]]\ntext = 'b'\nfocus = 'sings'",
            ["card 2", "'signs'"],
        ),
        ("tour", "[[card]]\ntext = 'a'\nclaims = 'scor is above 1'", ["Did you mean 'score'"]),
        ("tour", "[[card]]\ntext = 'a'\nclaims = 'it is great'", ["Cannot parse the claim"]),
        ("tour", "[[card]]\ntext = 'a'\nscreen = 'lab'\ncompare = { lr = -1 }", ["compare", "lr"]),
        ("tour", "[[card]]\ntext = 'a'\nscreen = 'plain'\nafter = 3", ["after requires a run"]),
        ("tour", "[[card]]\ntext = 'a'\npreset = 'fats'", ["Did you mean 'fast'"]),
    ],
)
def test_error_names_file_location_and_fix(write_lesson, capsys, command, text, expected_phrases):
    assert commands.run_command_line([*command.split(), str(write_lesson(text))]) == 2
    stderr = capsys.readouterr().err
    assert all(phrase in stderr for phrase in ["mine.toml", *expected_phrases]), stderr


@given(st.integers(0, 2**32))
def test_corrupted_lesson_loads_or_raises_bad_input_error(tmp_path_factory, seed):
    rng, tour_text = np.random.default_rng(seed), get_asset_path("tour.toml").read_text("utf-8")
    cards = rng.choice(tour_text.split("[[card]]")[1:], 2, replace=False)
    data = bytearray("".join(f"[[card]]{card}" for card in cards).encode())
    offset = rng.integers(len(data))
    data[offset : offset + rng.integers(4)] = rng.integers(
        32, 127, rng.integers(3), np.uint8
    ).tobytes()
    (path := tmp_path_factory.getbasetemp() / "corrupted.toml").write_bytes(data)
    try:
        outcome = f"{len(read_lesson(path))} cards"
    except BadInputError as error:
        outcome = str(error)
    assert outcome in ("1 cards", "2 cards") or outcome.startswith(str(path))
