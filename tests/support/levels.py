"""Sample challenge levels, and a fixture that writes them to a file."""

import pytest

from pgviz.app.screens.challenges.campaign import Campaign
from pgviz.app.screens.challenges.comparison import Comparison
from pgviz.app.screens.challenges.navigation import open_challenges
from pgviz.lessons.levels.loader import read_level_file

BANDIT_LEVEL = {
    "title": '"Bolder"',
    "text": '"Reach the better machine."',
    "hint": '"Timid robots crawl."',
    "why": '"A longer stride arrives sooner."',
    "settings": '{ env = "bandit", lr = 0.1, baseline = "constant", baseline-value = 2 }',
    "knobs": '"lr"',
    "runs": "10",
    "updates": "4",
    "claims": '["10 runs end above 2.3", "score ends above 2.6", "10 runs end above 2.75"]',
    "answer": "{ lr = 2 }",
}
"""The base level. With baseline 2, either action increases θ, by α (1 − p) or by α p."""
MANUAL_P_LEVEL = {
    "settings": "{ hold = true, start-p = 0.95 }",
    "knobs": '"p"',
    "claims": '["score is above -40", "score is above -15", "score is above -11.8"]',
    "answer": "{ p = 0.59 }",
}
STEP_BUDGET_LEVEL = {"settings": "{ lr = 0.005 }", "updates": None, "steps": "300", "runs": "10"}
GENERIC_CLAIMS = {"claims": '["score is above 0", "score is above 0", "score is above 0"]'}


@pytest.fixture
def write_levels(tmp_path):
    """Return a function that writes one level per dict of overrides to `BANDIT_LEVEL`. None omits a key."""

    def write_file(*levels):
        cards = [
            "[[card]]\n"
            + "".join(
                f"{key} = {value}\n" for key, value in (BANDIT_LEVEL | overrides).items() if value
            )
            for overrides in levels or [{}]
        ]
        (path := tmp_path / "levels.toml").write_text("".join(cards), encoding="utf-8")
        return path

    return write_file


@pytest.fixture(autouse=True)
def no_comparison(monkeypatch):
    """In the modules that import this fixture, evaluate no other answers after an attempt."""
    monkeypatch.setattr(Comparison, "submit_next_batch", lambda *_: None)


@pytest.fixture
def open_levels(launch, write_levels, workers, monkeypatch):
    """Return a function that opens `level` of the file `path`, or of `write_levels(*levels)`."""
    monkeypatch.setattr(workers, "scorer", workers.trainer)  # saves an import of torch

    def launch_with_levels(*levels, path=None, state_directory=None, level=1, **options):
        pilot = launch(**{"paused": True} | options)
        pilot.app.files.state_directory = state_directory
        open_challenges(pilot.app, Campaign(read_level_file(path or write_levels(*levels))), level)
        return pilot.run_frames(2)

    return launch_with_levels


def read_levels(path, options=None):
    return read_level_file(path, options).levels


def run_trial(level, values):
    trial = level.create_trial(values)
    trial.train_to_end()
    return trial


def run_attempt(pilot):
    pilot.press("return", "return")  # the second press skips the animation
    for _ in range(400):
        if pilot.app.screen.result:
            return pilot.run_frames(2, 0.7).app.screen.result.outcome.star_count
        pilot.run_frames(1, 0.1)
    raise AssertionError("The trial did not finish in 400 frames.")


def solve_level(pilot):
    assert run_attempt(pilot.press("up", "up", "up", "up")) == 3
    return pilot
