"""Reference values of GAE's bias on the lake, for a uniform policy on firm ice with γ = 0.99."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgviz.lessons.reference.comparison import TOLERANCE_STANDARD_ERRORS, Comparison
from pgviz.records import Array, Parameters, PolicySnapshot
from pgviz.settings.fields import MAX_STEP_LIMIT
from pgviz.training.agent_factory import get_agent
from pgviz.training.estimates import sample_gradients
from pgviz.worlds import lake
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.tabular_mdp import PolicySolver

SETTINGS = {"env": "lake", "method": "actor-critic", "normalize": "none", "gamma": 0.99}
LAMBDAS = np.array([0, 0.5, 0.9, 1])
RELATIVE_BIASES = (
    ("zero", 0, (6.7926, 6.0716, 3.1615, 0)),
    ("half the values", 0.5, (3.3963, 3.0358, 1.5808, 0)),
    ("the true values", 1, (0, 0, 0, 0)),
)
"""Each critic's name, its multiple of the true values, and its relative bias at `LAMBDAS`."""
BATCH_SIZE, BATCH_COUNT = 64, 300
"""The sample at each λ."""


def compare_gae_biases() -> Iterator[Comparison]:
    """Compare the exact values, with a step limit that no episode reaches."""
    solver = _make_uniform_solver(max_steps=MAX_STEP_LIMIT)
    gradient = solver.compute_gradient(time_discount=1)
    norm = float(np.linalg.norm(gradient))
    yield Comparison("V(start)", -0.91183, solver.values[lake.START], 5e-6)
    yield Comparison("norm of the mean at λ = 1", 0.054446, norm, 5e-7)
    for name, multiple, biases in RELATIVE_BIASES:
        means = solver.compute_gae_means(multiple * solver.values, LAMBDAS, time_discount=1)
        for gae_lambda, bias, mean in zip(LAMBDAS, biases, means, strict=True):
            computed = float(np.linalg.norm(mean - gradient)) / norm
            yield Comparison(f"critic {name}, λ = {gae_lambda:g}: bias", bias, computed, 5e-5)


def compare_learner_means() -> Iterator[Comparison]:
    """Compare actor-critic's mean estimate with the exact one, for half the true values as the critic."""
    solver = _make_uniform_solver()
    critic = solver.values / 2
    gradient = solver.compute_gradient(time_discount=1).ravel()
    for draw_index, gae_lambda in enumerate((0.5, 0.9)):
        mean = solver.compute_gae_means(critic, np.array([gae_lambda]), time_discount=1).ravel()
        estimates = _sample_estimates(critic, gae_lambda, draw_index)
        for name, vector in (("gradient", gradient), ("bias", mean - gradient)):
            direction = vector / np.linalg.norm(vector)
            projections = estimates @ direction
            yield Comparison(
                f"λ = {gae_lambda}: mean along the {name}",
                mean @ direction,
                projections.mean(),
                TOLERANCE_STANDARD_ERRORS * projections.std(ddof=1) / BATCH_COUNT**0.5,
            )
        # This distance covers every direction. Its root mean square is one standard error.
        standard_error = np.sqrt(estimates.var(axis=0, ddof=1).sum() / BATCH_COUNT)
        yield Comparison(
            f"λ = {gae_lambda}: distance from the exact mean",
            0,
            float(np.linalg.norm(estimates.mean(axis=0) - mean)),
            TOLERANCE_STANDARD_ERRORS * standard_error,
        )


def _make_uniform_solver(**overrides: int) -> PolicySolver:
    settings = make_settings(SETTINGS | overrides)
    mdp = lake.make_mdp(settings)
    log_probs = np.full(mdp.rewards.shape, -np.log(len(lake.DIRECTIONS)))
    return PolicySolver(mdp, log_probs, settings.gamma)


def _sample_estimates(critic: Array, gae_lambda: float, draw_index: int) -> Array:
    """Return actor-critic's estimates at the initial policy, with `critic` as its table of V(s)."""
    settings = make_settings(SETTINGS | {"gae_lambda": gae_lambda, "batch": BATCH_SIZE})
    state = get_agent(settings).make_initial_state(settings)
    network = Parameters.from_theta(critic.astype(np.float32))
    snapshot = PolicySnapshot(
        settings, replace(state, critic=replace(state.critic, network=network))
    )
    first_draw = draw_index * BATCH_COUNT
    draws = range(first_draw, first_draw + BATCH_COUNT)
    return np.vstack([sample_gradients(snapshot, 1, draw) for draw in draws]).astype(float)
