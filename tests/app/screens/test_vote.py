"""Tests for `pgviz.app.screens.vote`."""

from pgviz.runs.loading import load_run_trees
from pgviz.worlds import words
from tests.support.legibility import assert_text_is_legible


def test_votes_change_the_policy_and_are_saved_and_replayed(launch, report, tmp_path):
    pilot = launch(env="words").fast_forward(1)
    assert "a built-in rule, not people" in pilot.get_text()
    model = words.get_language_model(pilot.run.settings)
    preferred_tokens = [model.words.index(word) for word in ("my", "cat", "grandma", "ate")]

    def compute_preferred_usage():
        policy = model.make_policy(pilot.run.state.policy.theta)
        return policy.compute_use_probabilities(preferred_tokens).sum()

    initial_usage = compute_preferred_usage()
    pilot.press("y")
    while pilot.run.settings.votes.count("/") < 12:
        left, right = (
            sum(word in preferred_tokens for word in reply) for reply in pilot.app.screen.pair
        )
        pilot.press("return" if left == right else "left" if left > right else "right")
    assert_text_is_legible(pilot.fast_forward(6))
    assert "the room's 12 votes" in pilot.get_text()
    assert compute_preferred_usage() > initial_usage + 1
    assert pilot.press("down").run.settings.kl == 1

    pilot.app.files.set_save_path(path := tmp_path / "a.pgviz")
    pilot.press("backspace", "ctrl+s").run_frames(2)
    saved = load_run_trees(path)[0].run
    assert saved.settings.votes.count("/") == 11
    replay_report = report(
        "train", "--open", path, "--from-update", saved.update_count, "--updates", 0
    )
    assert replay_report["differs_from"] is None
