"""One imitation update: fit each run's policy to the demonstrations."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgviz.learning.episodes import Episodes
from pgviz.learning.imitation import imitate_teacher
from pgviz.learning.optimizer import Optimizer
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Batch, Estimate, Parameters, TrainState
from pgviz.settings import Settings
from pgviz.training.agents import Agent
from pgviz.training.rng import RngPurpose, make_rng
from pgviz.worlds.demonstrations import replay_demonstrations
from pgviz.worlds.world import World

__watchdog__ = "user_calls"  # see plugins/watchdog.py

MAX_SHIFT_ROWS = 2


class ImitationResult(NamedTuple):
    state: TrainState
    estimate: Estimate
    batch: Batch
    """The demonstrations."""
    loss: float
    """The loss before the update, averaged over any vectorized runs."""


def run_imitation_update(agent: Agent, state: TrainState, settings: Settings) -> ImitationResult:
    """Take `epochs` gradient steps on all the demonstrations. The critic and baseline are unchanged.

    Adam's moments are reset before and after, because the moments of one loss would scale the
    steps of the other.
    """
    batch = Batch.concatenate(*replay_demonstrations(settings))
    rng = make_rng(settings.seed, state.update_count, RngPurpose.IMAGE_SHIFTS)
    thetas, gradients, losses = [], [], []
    for theta in np.split(state.policy.theta, state.run_count):
        parameters = Parameters.from_theta(theta)
        optimizer = Optimizer(agent.vector, parameters, settings.optimizer, settings.lr)
        epochs = (augment_batch(batch, agent.world, rng) for _ in range(settings.epochs))
        with wrap_user_errors(f"{agent.title} failed"):
            first_loss, *_ = [
                imitate_teacher(agent.policy, optimizer, Episodes(data)) for data in epochs
            ]
        thetas.append(optimizer.get_parameters().theta)
        gradients.append(optimizer.first_gradient)
        losses.append(first_loss)

    weights, unused = np.ones(len(batch.actions)), np.zeros(len(batch.actions))
    next_state = replace(
        state,
        update_count=state.update_count + 1,
        policy=Parameters.from_theta(np.concatenate(thetas)),
        step_count=state.step_count + len(weights),
    )
    estimate = Estimate(
        np.hstack(gradients), settings.epochs, returns=unused, baselines=unused, weights=weights
    )
    return ImitationResult(next_state, estimate, batch, float(np.mean(losses)))


def augment_batch(batch: Batch, world: World, rng: np.random.Generator) -> Batch:
    """Return a copy of `batch`, with any images shifted up or down by up to `MAX_SHIFT_ROWS`.

    A minute of Pong has only about 15 strokes, which a network would otherwise memorize.
    """
    if not world.image_shape:
        return batch.copy()
    images = batch.observations.reshape(-1, *world.image_shape)
    padded_images = np.pad(images, ((0, 0), (MAX_SHIFT_ROWS, MAX_SHIFT_ROWS), (0, 0)))
    rows = np.arange(images.shape[1]) + rng.integers(2 * MAX_SHIFT_ROWS + 1, size=(len(images), 1))
    shifted_images = padded_images[np.arange(len(images))[:, None], rows]
    return replace(batch, observations=shifted_images.reshape(batch.observations.shape))
