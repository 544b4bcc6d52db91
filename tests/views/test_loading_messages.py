"""On-screen messages while there is no episode to show."""

from concurrent.futures import Future

import pygame
import pytest

from pgviz.runs import saving
from pgviz.runs.run_tree import RunTree
from tests.support.helpers import make_trained_run
from tests.support.legibility import assert_text_is_legible

POLICY_TEXTS = "at random", "50%", "25%", "p = ", "right 5", "judge's own score"


@pytest.fixture
def block_trainer(workers, monkeypatch):
    """Return a function that makes every later trainer job stay pending."""

    def suspend_trainer(pilot, is_torch_loaded=True):
        pilot.app.is_lockstep = False
        monkeypatch.setattr(workers.trainer, "submit", lambda *_: Future())
        if not is_torch_loaded:
            pilot.app.warm_up_job = Future()
        return pilot

    return suspend_trainer


@pytest.fixture
def open_run(launch, tmp_path):
    def open_saved_run(env, **options):
        path = tmp_path / "run.pgviz"
        saving.save_snapshot(saving.create_snapshot([RunTree(make_trained_run(2, env=env))]), path)
        pilot = launch(paused=True, **options).drop_file(path)
        assert pilot.run.update_count == 2
        pilot.app.notices.clear()
        return pilot

    return open_saved_run


def assert_is_loading(pilot):
    text = pilot.get_text()
    assert "loading" in text.lower()
    assert [phrase for phrase in POLICY_TEXTS if phrase in text] == []
    assert_text_is_legible(pilot)


@pytest.mark.parametrize("view", ["stage", "instruments"])
@pytest.mark.parametrize("env", ["corridor", "bandit", "cartpole", "lake", "pendulum", "words"])
def test_no_panel_describes_the_policy_while_torch_loads(launch, block_trainer, env, view):
    pilot = launch(paused=True, env=env, view=view, size=(1024, 576)).run_frames(1)
    assert_is_loading(block_trainer(pilot, is_torch_loaded=False).run_frames(1))


@pytest.mark.parametrize("is_torch_loaded", [False, True])
def test_tour_cards_show_loading_while_trainer_is_pending(launch, block_trainer, is_torch_loaded):
    pilot = block_trainer(launch(paused=True).run_frames(1), is_torch_loaded).press("t")
    tour = pilot.app.tour
    cards = list(enumerate(tour.cards))
    if (
        is_torch_loaded
    ):  # the other case draws every card's panels, so one card of each kind suffices
        cards = {
            (c.spec.screen, c.settings.env, c.spec.after > 0): (i, c) for i, c in cards
        }.values()
    for index, card in cards:
        tour.show_card(pilot.app, index)
        text = pilot.get_text()
        is_loading = not card.is_plain and (card.spec.after or not is_torch_loaded)
        assert ("loading" in text.lower()) == bool(is_loading), index + 1
        assert not (is_loading and "acts at random" in text), index + 1


@pytest.mark.parametrize("view", ["stage", "instruments"])
@pytest.mark.parametrize("env", ["corridor", "cartpole", "words"])
def test_opened_run_is_loading_until_it_has_an_episode(open_run, block_trainer, env, view):
    assert_is_loading(block_trainer(open_run(env, view=view)).press("space"))


def test_paused_opened_run_is_neither_loading_nor_random(open_run):
    pilot = open_run("cartpole", view="instruments").advance_time(0.3)
    assert "loading" not in pilot.get_text().lower()
    assert "at random" not in pilot.get_text()
    assert "loading" not in pilot.press("u").run_frames(1).get_text().lower()
    assert pilot.playhead.update.number == 2


def test_trained_policy_is_not_called_random_after_a_paused_env_change(launch):
    pilot = launch(paused=True, env="cartpole", view="instruments").run_frames(1)
    assert "at random" in pilot.get_text()
    pilot.press("u", "u").turn_knob("pole_length", "up").run_frames(1)
    assert "at random" not in pilot.get_text()


@pytest.mark.parametrize("view", ["stage", "instruments"])
@pytest.mark.parametrize("env", ["corridor", "cartpole", "lake"])
def test_loading_message_leaves_no_stale_pixels(launch, env, view):
    pilot = launch(paused=True, env=env, view=view).run_frames(1)
    for loading_future in (Future(), pilot.app.warm_up_job) * 2:
        pilot.app.warm_up_job = loading_future
        incremental = pygame.image.tobytes(pilot.loop.draw().surface, "RGB")
        if loading_future.done():
            pilot.redraw()
            assert incremental == pygame.image.tobytes(pilot.window.surface, "RGB")


def test_failed_seek_is_not_loading(launch, block_trainer):
    pilot = block_trainer(launch(paused=True, env="cartpole").run_frames(1))
    pilot.app.session.seek_to_update(3)
    pilot.run_frames(1).app.screen.job_slot.pending.set_exception(RuntimeError("Out of memory."))
    text = pilot.run_frames(2).get_text()
    assert "The trainer stopped" in text
    assert "loading" not in text.lower()
