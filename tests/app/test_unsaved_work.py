"""Saving of runs that have no updates: empty runs replace no file, and user input is kept."""

import pytest

from pgviz.runs import loading
from pgviz.settings.corpus import count_votes, read_corpus

OUTPUT_FLAGS = "--save", "a.pgviz", "--csv", "a.csv", "--report", "a.json", "--export", "a.pt"
pytestmark = pytest.mark.usefixtures("in_tmp_directory")


def read_outputs(directory):
    return {name: (directory / name).read_bytes() for name in OUTPUT_FLAGS[1::2]}


@pytest.mark.parametrize(
    "command",
    [
        "--headless --paused --seconds 0.1",
        "--headless --paused --seconds 0.3 --keys 0.1:ctrl+s",
        "--headless --paused --seconds 0.1 --changes 0:lr=0.01",
        "--paused --keys 0:ctrl+q",
        "train --updates 0",
    ],
)
def test_run_without_updates_overwrites_no_file(pgviz, tmp_path, capsys, command):
    assert pgviz("train", "--updates", 3, *OUTPUT_FLAGS) == 0
    expected = read_outputs(tmp_path)
    assert pgviz(*command.split(), *OUTPUT_FLAGS) == 0
    assert read_outputs(tmp_path) == expected
    assert "a.pgviz is not overwritten" in capsys.readouterr().err


def test_quitting_at_startup_overwrites_no_recording(pgviz, tmp_path):
    (tmp_path / "lecture.mp4").write_text("existing video")
    assert pgviz("--paused", "--keys", "0.2:ctrl+q", "--record", "lecture.mp4") == 0
    assert (tmp_path / "lecture.mp4").read_bytes() == b"existing video"


def test_untrained_current_run_keeps_the_policy_file_and_saves_other_runs(pgviz, tmp_path):
    assert pgviz("train", "--updates", 3, *OUTPUT_FLAGS) == 0
    expected = read_outputs(tmp_path)
    flags = "--headless", "--paused", "--seconds", 0.5, "--keys", "0.1:u 0.3:tab"
    assert pgviz(*flags, *OUTPUT_FLAGS) == 0
    assert (tmp_path / "a.pt").read_bytes() == expected["a.pt"]
    run_trees = loading.load_run_trees(tmp_path / "a.pgviz")
    assert [tree.run.update_count for tree in run_trees] == [0, 1]


def test_votes_before_the_first_update_are_autosaved(pgviz, tmp_path):
    keys = "0:y 0:space 0.2:left 0.3:right 0.4:ctrl+q"
    assert pgviz("--env", "words", "--paused", "--keys", keys) == 0
    paths = list((tmp_path / "state/pgviz").glob("*.pgviz"))
    assert len(paths) == 1
    run = loading.load_run_trees(paths[0])[0].run
    assert (run.update_count, count_votes(run.settings.votes)) == (0, 2)


def test_preset_keeps_the_corpus_and_votes(launch, tmp_path):
    (tmp_path / "tea.txt").write_text("the tea is hot\nthe tea is cold\ni like milk")
    sentences = read_corpus(tmp_path / "tea.txt")
    pilot = launch(env="words", sentences=sentences).press("y", "left", "right", "y")
    votes = pilot.run.settings.votes
    settings = pilot.press("o", "up", "up", "return").run.settings
    assert (settings.method, settings.sentences, settings.votes) == ("grpo", sentences, votes)
    assert count_votes(votes) == 2


def test_votes_without_updates_persist_after_opening_a_file(launch, pgviz, tmp_path):
    assert pgviz("train", "--env", "words", "--updates", 1, "--save", "a.pgviz") == 0
    pilot = launch(env="words", paused=True)
    pilot.app.session.apply_settings({"votes": "1.2/3"})
    pilot.drop_file(tmp_path / "a.pgviz").press("i")
    assert pilot.run.update_count == 1
    assert pilot.press("g").run.settings.votes == "1.2/3"


def test_votes_on_a_tour_card_persist_after_the_tour(launch):
    pilot = launch().press("t")
    titles = [card.spec.title for card in pilot.app.tour.cards]
    pilot.app.tour.show_card(pilot.app, titles.index("Votes make the reward"))
    pilot.run_frames(1).press("y", "left", "right", "y")
    pilot.app.tour.show_card(pilot.app, 0)
    pilot.press("t", "shift+tab")
    assert count_votes(pilot.run.settings.votes) == 2
