"""Tests for `pgviz.app.screens.run`."""

import numpy as np
import pygame
import pytest
import torch
from numpy.testing import assert_allclose

from pgviz.training import jobs
from pgviz.views.scene import SeekStep, TurnKnob
from tests.support.builders import SAMPLE_ENVS
from tests.support.helpers import make_trained_run


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"batch": 4, "baseline": "batch", "normalize": "batch"},
        {"gamma": 0.9, "gamma_t": True, "credit": "total"},
    ],
)
def test_corridor_panel_data_reproduces_the_update(launch, overrides):
    update = launch(paused=True, **overrides).press("u", "u", "u").playhead.update
    gradients = [
        episode.weights @ (episode.actions - episode.policy_before[:, 1])
        for episode in update.episodes
    ]
    assert_allclose(update.theta_after - update.theta_before, 0.002 * np.mean(gradients))
    assert_allclose(update.episodes[0].policy_after[:, 1], 1 / (1 + np.exp(-update.theta_after[0])))


def test_cartpole_panel_data_reproduces_the_update(launch):
    update = launch(paused=True, env="cartpole", optimizer="sgd").press("u", "u").playhead.update
    theta = torch.tensor(update.theta_before, requires_grad=True)
    w1, b1, w2, b2 = theta.split([128, 32, 64, 2])
    for episode in update.episodes:
        hidden = torch.tanh(torch.tensor(episode.observations) @ w1.view(4, 32) + b1)
        action_probabilities = (hidden @ w2.view(32, 2) + b2).softmax(1)[
            range(len(episode)), episode.actions
        ]
        assert_allclose(action_probabilities.detach(), episode.probability, atol=1e-6)
        assert_allclose(episode.weights, episode.returns - episode.baselines, atol=1e-9)
        (action_probabilities.log() * torch.tensor(episode.weights)).sum().backward()
    step = 0.01 * theta.grad.numpy() / len(update.episodes)
    assert np.abs(step).max() > 1e-3
    assert_allclose(update.theta_after - update.theta_before, step, atol=1e-6)


def test_each_world_keeps_its_run(launch):
    pilot = launch(paused=True).press("u", "u", "tab", "u")
    assert (pilot.run.world.name, pilot.run.update_count) == ("cartpole", 1)
    assert pilot.press("shift+tab").run.update_count == 2


def test_mouse_adjusts_knobs_and_moves_the_playhead(launch):
    pilot = launch(paused=True).press("u")
    pilot.click(pilot.find_hotspot(TurnKnob("gamma")).centre)
    pilot.click(pilot.find_hotspot(TurnKnob("gamma", -1)).centre)
    assert pilot.run.settings.gamma == 0.995
    pilot.post_mouse_event(pygame.MOUSEMOTION, pilot.find_hotspot(TurnKnob("lr")).centre)
    assert pilot.post_mouse_event(pygame.MOUSEWHEEL, (0, 0), y=1).run.settings.lr == 0.005
    panel = pilot.find_hotspot(SeekStep)
    pilot.post_mouse_event(pygame.MOUSEMOTION, (panel.right - 0.5, panel.centre[1]))
    assert pilot.playhead.step == len(pilot.playhead.episode) - 1


def test_diagnosis_uses_reference_scores_that_arrive_while_paused(launch, monkeypatch):
    monkeypatch.setattr("pgviz.training.reference_scores.RANDOM_STEP_BUDGET", 3000)
    monkeypatch.setattr("pgviz.training.reference_scores.CONSTANT_STEP_BUDGET", 1000)
    run, pilot = make_trained_run(45, env=f"{SAMPLE_ENVS}:Password", batch=24), launch(paused=True)
    pilot.app.sessions.start_run(run)
    assert "no better than random" not in pilot.get_text()
    run.reference_scores = jobs.measure_reference_scores(run.settings)
    assert "no better than random" in pilot.get_text()
