"""On-screen status of solved, collapsed and diverged runs."""

import numpy as np
import pytest

from pgviz.app.drawing import draw_window
from pgviz.app.screens.run import actions
from pgviz.ui.canvas import Canvas, make_opaque_surface
from pgviz.ui.theme import load_theme
from tests.support.legibility import assert_text_has_contrast


def test_solved_notice_is_shown_and_training_continues(launch):
    pilot = launch(speed="turbo", batch=64, start_p=0.58).run_frames(5)
    assert "Solved at update 1!" in pilot.get_text()
    assert pilot.run_frames(5).run.update_count == 10


@pytest.mark.parametrize("view", ["stage", "instruments"])
def test_solved_world_offers_an_activity_and_then_the_next_world(launch, monkeypatch, view):
    pilot = launch(paused=True, batch=64, start_p=0.58, view=view)
    assert "Next:" not in pilot.get_text()
    assert "Next: Y play it yourself" in pilot.press("u", "u").get_text()
    assert_text_has_contrast(pilot, monkeypatch)
    pilot.click(pilot.find_hotspot(actions.PLAY).centre)
    assert "Next:" not in pilot.get_text()
    assert "Next: Tab try the next world" in pilot.press("escape").get_text()
    assert "Next:" not in pilot.press("t").get_text()


def test_suggestion_is_omitted_from_exports(launch):
    pilot = launch(paused=True, batch=64, start_p=0.58).press("u", "u")
    canvas = Canvas(make_opaque_surface((1280, 720)), load_theme())
    canvas.has_hints = False
    draw_window(canvas, pilot.app)
    assert actions.PLAY not in [hotspot.target for hotspot in canvas.hotspots]


def test_zero_weights_show_a_notice(launch):
    pilot = (
        launch(paused=True, optimizer="adam")
        .press("u")
        .turn_knob("credit", "up")
        .turn_knob("normalize", "up", "u")
    )
    assert (
        "Every weight is 0: normalizing takes away the return they share. Adam coasts"
        in pilot.get_text()
    )
    assert "cancels this baseline" in pilot.turn_knob("baseline").get_text()


def test_non_finite_weights_show_a_notice(launch):
    pilot = launch(paused=True, env="cartpole").press("u")
    pilot.run.state.policy.theta[0] = np.nan
    assert "NaN or infinite" in pilot.press("u").get_text()
    assert pilot.press("r", "u").run.status == "ok"


@pytest.mark.parametrize(
    ("env", "method"),
    [
        *(("pendulum", method) for method in ("reinforce", "actor-critic", "ppo")),
        ("cartpole", "actor-critic"),
        ("corridor", "reinforce"),
        ("corridor", "ppo"),
    ],
)
def test_diverged_run_is_drawn_and_reported(report, env, method):
    flags = f"--env {env} --method {method} --optimizer sgd --lr 10 --normalize none"
    flags += " --clip off --epochs 2" * (method == "ppo")
    arguments = [*flags.split(), "--max-steps", "20", "--batch", "2"]
    keys = " ".join(f"{update / 60}:u" for update in range(1, 7))
    status = int(env == "pendulum")
    window_report = report(
        "--headless", *arguments, "--paused", "--keys", keys, "--seconds", 0.12, status=status
    )
    assert (
        window_report["runs"] == report("train", *arguments, "--updates", 6, status=status)["runs"]
    )


def test_collapse_clears_solved_badge(launch):
    pilot = launch(paused=True, batch=64, start_p=0.58).press("u", "u")
    assert pilot.app.screen.get_header_state().is_solved
    pilot.app.session.apply_settings({"p": 0.0})
    assert pilot.press("u", "u").run.status == "collapsed"
    assert not pilot.app.screen.get_header_state().is_solved
