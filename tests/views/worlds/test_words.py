"""Tests for `pgviz.views.worlds.words`."""

import numpy as np
import pytest

from pgviz.ui.number_format import format_signed_number
from pgviz.worlds import words
from tests.support.builders import SMALL_WORDS_SETTINGS
from tests.support.legibility import assert_text_is_legible


def test_group_with_equal_rewards_shows_zero_weight_caption(launch):
    pilot = launch(**SMALL_WORDS_SETTINGS | {"word_scores": "good=0"}, method="grpo").advance_time(
        0.5
    )
    assert "the whole group has the same reward" in pilot.get_text()


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_stage_shows_generation_then_group_ranking(launch, view):
    pilot = launch(env="words", view=view, paused=True, size=(1024, 768)).press("u")
    while not pilot.playhead or not pilot.playhead.end_progress:
        assert_text_is_legible(pilot.fast_forward(0.7))
    assert "group of 256" in pilot.get_text()
    assert format_signed_number(round(pilot.playhead.episode.weights[0], 1)) in pilot.get_text()
    assert "KL penalty in the reward" in pilot.get_text()
    assert "KL penalty in the loss" in pilot.press("a", "a", "a").get_text()


def test_caption_shows_kl_penalty(launch):
    pilot = launch(**SMALL_WORDS_SETTINGS, speed="turbo").run_frames(8).press("space", "u")
    pilot.app.session.playback.position = len(pilot.playhead.episode) + 1
    language_model, episode = words.get_language_model(pilot.run.settings), pilot.playhead.episode
    reference = language_model.reference_log_probabilities[
        episode.observations % 5, episode.actions
    ]
    kl_penalty = 0.5 * (np.log(episode.probability) - reference).sum()
    assert f", KL penalty {format_signed_number(round(-kl_penalty, 2))}." in pilot.get_text()


def test_characters_missing_from_fonts_are_reported(pgviz, capsys):
    assert pgviz("--headless", "--seconds", 0, "--env", "words", "--sentences", "good 电影") == 0
    assert "no font has 电影" in capsys.readouterr().err
