"""Exact statistics of any policy network and critic, in a world that defines `make_mdp`.

The solver needs only the networks' outputs in every state. Backpropagation then converts its
gradients from logits to θ, so hidden layers and a user's network need no special case.
"""

from dataclasses import replace

import numpy as np
import torch

from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array, PolicySnapshot, TrainState
from pgviz.settings import Settings
from pgviz.training.agent_factory import get_agent
from pgviz.training.agents import Agent
from pgviz.training.lab_records import ExactSolution, PolicyDiagnostics
from pgviz.training.trainer import use_training_context
from pgviz.worlds.tabular_mdp import MIN_LOG_PROBABILITY, PolicySolver

__watchdog__ = "user_calls"  # see plugins/watchdog.py


@use_training_context()
def solve_policy(snapshot: PolicySnapshot, lambdas: Array) -> ExactSolution:
    """Return the exact gradient, and the bias of the unnormalized estimate at each of `lambdas`."""
    settings, agent = snapshot.settings, get_agent(snapshot.settings)
    state = agent.resolve_snapshot_state(snapshot)
    solver = _make_solver(agent, state, settings, kl=0)
    time_discount = settings.gamma if settings.gamma_t else 1.0
    logit_gradients = [solver.compute_gradient(time_discount)]
    method_info = settings.method_info
    # Only these methods are known to compute the estimates that the solver describes.
    if method_info.is_built_in and method_info.has_closed_form and settings.update == "summed":
        means = _compute_mean_estimates(agent, state, settings, lambdas, time_discount)
        logit_gradients += [*(means - logit_gradients[0])]

    log_probs = _compute_log_probs(agent, state.policy.theta, len(solver.probs))

    def convert_to_theta(logit_gradient: Array) -> Array:
        agent.policy.zero_grad()
        with wrap_user_errors(f"{agent.title} failed"):
            log_probs.backward(torch.from_numpy(logit_gradient).float(), retain_graph=True)
        return agent.vector.get_gradient().astype(float)

    biases = [np.linalg.norm(convert_to_theta(difference)) for difference in logit_gradients[1:]]
    return ExactSolution(
        convert_to_theta(logit_gradients[0]),
        np.array(biases) if biases else None,
        solver.truncation_probability,
    )


@use_training_context()
def compute_exact_diagnostics(snapshot: PolicySnapshot) -> PolicyDiagnostics:
    settings, agent = snapshot.settings, get_agent(snapshot.settings)
    state = agent.resolve_snapshot_state(snapshot)
    solver = _make_solver(agent, state, settings, settings.kl)
    errors = _compute_critic_values(agent, state, len(solver.probs)) - solver.values
    return PolicyDiagnostics(
        solver.average_over_visits(solver.entropies),
        solver.average_over_visits(errors**2) ** 0.5 if settings.is_critic_used else None,
    )


def _compute_mean_estimates(
    agent: Agent, state: TrainState, settings: Settings, lambdas: Array, time_discount: float
) -> Array:
    """Return the method's mean estimate of the logits' gradient, for each of `lambdas`."""
    solver = _make_solver(agent, state, settings, settings.kl)
    if settings.is_effective("gae_lambda"):
        critic = _compute_critic_values(agent, state, len(solver.probs))
        means = solver.compute_gae_means(critic, lambdas, time_discount)
    else:
        # A baseline and past rewards add nothing to the mean, so G_0 acts as γᵗ G_t.
        time_discount *= settings.gamma if settings.credit == "total" else 1
        means = solver.compute_gradient(time_discount)[None].repeat(len(lambdas), axis=0)
    return means + settings.entropy * solver.compute_entropy_gradient()


def _make_solver(agent: Agent, state: TrainState, settings: Settings, kl: float) -> PolicySolver:
    """Return the solver of the policy in `state`, with the reward shift and a KL penalty of `kl`."""
    assert agent.world.make_mdp
    mdp = agent.world.make_mdp(settings)

    def tabulate_log_probs(theta: Array) -> Array:
        log_probs = _compute_log_probs(agent, theta, len(mdp.rewards))
        return log_probs.detach().double().numpy().clip(min=MIN_LOG_PROBABILITY)

    log_probs, rewards = tabulate_log_probs(state.policy.theta), mdp.rewards + settings.reward_shift
    if kl:
        rewards -= kl * (log_probs - tabulate_log_probs(agent.get_reference_theta(settings)))
    return PolicySolver(replace(mdp, rewards=rewards), log_probs, settings.gamma)


def _compute_log_probs(agent: Agent, theta: Array, state_count: int) -> torch.Tensor:
    agent.vector.load_theta(theta)
    with wrap_user_errors(f"{agent.title} failed"):
        return agent.policy(torch.arange(state_count)).logits


@torch.no_grad()
def _compute_critic_values(agent: Agent, state: TrainState, state_count: int) -> Array:
    agent.critic.load_state(state.critic)
    return agent.critic(torch.arange(state_count)).numpy()
