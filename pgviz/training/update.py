"""One update: load a run's arrays into the modules, call its method, and read the arrays back."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch import nn

from pgviz.learning.devices import discard_default_device
from pgviz.learning.inputs import RunningStandardize
from pgviz.learning.method import Episodes, Log, Method
from pgviz.learning.optimizer import Optimizer, ParameterVector, to_numpy
from pgviz.learning.returns import Baseline, update_running_mean
from pgviz.plugins import user_code
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array, Batch, CriticState, Estimate, Parameters, TrainState
from pgviz.settings import Settings
from pgviz.settings.declarations import get_method_info
from pgviz.training.agents import Agent
from pgviz.training.closed_form import CLOSED_FORMS, VectorizedUpdate
from pgviz.training.simplex_runs import update_simplex_runs
from pgviz.training.trust_region import TrustRegion
from pgviz.utils.errors import BadInputError, RunError

__watchdog__ = "user_calls"  # see plugins/watchdog.py

RECORD_TYPES: Any = (TrainState, Parameters, CriticState, Estimate)
LearningResult = tuple[Parameters, CriticState, Estimate]


def run_update(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings
) -> tuple[TrainState, Estimate]:
    """Return the state after learning from `batch`, and the gradient estimate."""
    policy, critic, estimate = apply_batch_update(agent, state, batch, settings, fit_critic=True)
    if max_kl := _get_max_kl(state, settings):
        region = TrustRegion(agent, state.policy, batch, max_kl, is_sampled=True)
        policy = region.backtrack_step(policy)
    # Update the running mean for every baseline, because `settings.baseline` may change mid-run.
    running_baseline = update_running_mean(
        state.running_baseline, estimate.returns, settings.baseline_rate, batch.steps
    )
    policy = state.policy if settings.hold else policy
    step_count = state.step_count + len(batch.rewards)
    next_state = TrainState(
        state.update_count + 1, policy, critic, running_baseline, step_count, state.policy_layout
    )
    return next_state, estimate


def _get_max_kl(state: TrainState, settings: Settings) -> float | None:
    """Return the limit for `TrustRegion`, if any. For vectorized runs, the closed form enforces it."""
    if settings.max_kl == "off" or settings.hold or state.run_count > 1:
        return None
    return settings.max_kl


def update_observation_statistics(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings, only_if_new: bool = False
) -> TrainState:
    """Return `state` with `batch` merged into the networks' observation statistics.

    Called after an update, so that the loss uses the policy that collected `batch`. With
    `only_if_new`, only empty statistics change. That is safe before the first update, because a
    new network's last layer is 0 and its outputs do not depend on its inputs.
    """
    if settings.scaling != "observed" or agent.world.is_one_parameter:
        return state
    policy, critic = state.policy, state.critic
    if not agent.user_policy_name and (only_if_new or not settings.hold):
        policy = _merge_observations(agent.policy, agent.vector, policy, batch, only_if_new)
    if settings.is_critic_used:
        network = _merge_observations(
            agent.critic, agent.critic.vector, critic.network, batch, only_if_new
        )
        critic = replace(critic, network=network)
    return replace(state, policy=policy, critic=critic)


def finish_update(
    agent: Agent, before: TrainState, updated: TrainState, batch: Batch, settings: Settings
) -> TrainState:
    """Update the observation statistics, and enforce `settings.max_kl` on the resulting policy."""
    final_state = update_observation_statistics(agent, updated, batch, settings)
    if not (max_kl := _get_max_kl(before, settings)):
        return final_state
    region = TrustRegion(agent, before.policy, batch, max_kl)
    if final_state.policy in region:
        return final_state
    policy = region.backtrack_step(updated.policy)
    if settings.scaling == "observed" and not agent.user_policy_name:
        policy = _merge_observations(agent.policy, agent.vector, policy, batch, keeps_outputs=True)
    return replace(final_state, policy=policy)


def _merge_observations(
    module: nn.Module,
    vector: ParameterVector,
    parameters: Parameters,
    batch: Batch,
    only_if_new: bool = False,
    keeps_outputs: bool = False,
) -> Parameters:
    layer = next(
        (submodule for submodule in module.modules() if isinstance(submodule, RunningStandardize)),
        None,
    )
    if layer is None or (only_if_new and parameters.theta[-1]):  # θ[-1] is the observation count
        return parameters
    vector.load_theta(parameters.theta)
    first_linear = next(
        submodule for submodule in module.modules() if isinstance(submodule, nn.Linear)
    )
    layer.update_statistics(
        batch.observations[:, : len(layer.shift)], first_linear if keeps_outputs else None
    )
    return replace(parameters, theta=vector.to_array())


def apply_batch_update(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings, fit_critic: bool
) -> LearningResult:
    """Run `settings.method` on `batch`.

    Vectorized runs, and per-step updates of a one-parameter policy, use a closed form, because
    autograd is hundreds of times slower.
    """
    batch = batch.shift_rewards(settings.reward_shift)
    if agent.world.has_simplex and state.run_count > 1:
        policy, estimate = update_simplex_runs(state, batch, settings)
        return policy, state.critic, estimate
    learn_function = apply_method_update
    if agent.world.is_one_parameter and (state.run_count > 1 or settings.update == "per-step"):
        learn_function = (
            apply_closed_form_update if settings.has_closed_form else update_runs_sequentially
        )
    return learn_function(agent, state, batch, settings, fit_critic)


def apply_method_update(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings, fit_critic: bool
) -> LearningResult:
    """Call `Method.update` on `batch`. The closed-form and sequential updates must match the result."""
    method_info, method_class = get_method_info(settings.method), load_method_class(settings.method)
    max_minibatch_count = max(len(batch.rewards) // settings.minibatch_steps, 1)
    if max_minibatch_count < settings.minibatches:
        settings = settings.model_copy(update={"minibatches": max_minibatch_count})
    episodes = Episodes(batch if method_info.is_built_in else batch.copy())
    if settings.kl:
        _apply_kl_penalty(agent, state, episodes, settings)
    optimizer = Optimizer(
        agent.vector, state.policy, settings.optimizer, agent.get_learning_rates(settings)
    )
    critic = agent.critic
    critic.load_state(
        state.critic if settings.is_critic_used else None, settings.minibatches if fit_critic else 0
    )
    baseline = Baseline(settings, state.running_baseline, critic)
    try:
        log = method_class(settings, agent.policy, optimizer, baseline, critic).update(episodes)
        columns = _convert_log(log, len(batch.rewards))
        if agent.user_policy_name:
            _update_user_buffers(agent, batch)
    except Exception, SystemExit:
        error_source = (
            settings.policy if method_info.is_built_in and settings.policy else method_info.title
        )
        with wrap_user_errors(f"{error_source} failed"):
            raise
    policy = optimizer.get_parameters()
    gradient: Any = (
        optimizer.summed_gradient if settings.update == "per-step" else optimizer.first_gradient
    )
    if not optimizer.step_count:  # the method assigned θ directly, or made no update
        gradient = (policy.theta - state.policy.theta) / settings.lr
    return policy, critic.state or state.critic, Estimate(gradient, optimizer.step_count, **columns)


@torch.no_grad()
def _apply_kl_penalty(
    agent: Agent, state: TrainState, episodes: Episodes, settings: Settings
) -> None:
    """Subtract β ln(π / π_ref) from `episodes.rewards`, unless the method sets `has_kl_in_loss`."""

    def compute_log_probs(theta: Array) -> torch.Tensor:
        agent.vector.load_theta(theta)
        with wrap_user_errors(f"{agent.title} failed"):
            return agent.policy(episodes.observations).log_prob(episodes.actions)

    episodes.reference_log_probs = compute_log_probs(agent.get_reference_theta(settings))
    if not settings.method_info.has_kl_in_loss:
        log_ratios = compute_log_probs(state.policy.theta) - episodes.reference_log_probs
        episodes.rewards = episodes.rewards - settings.kl * log_ratios


def apply_closed_form_update(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings, fit_critic: bool
) -> LearningResult:
    runs = VectorizedUpdate(state, batch, settings)
    columns = _convert_log(
        CLOSED_FORMS[load_method_class(settings.method)](runs), len(batch.rewards)
    )
    should_fit_critic = settings.is_critic_used and fit_critic
    critic = runs.fit_critic(columns["returns"]) if should_fit_critic else state.critic
    return runs.policy, critic, Estimate(runs.gradient, runs.optimizer_steps, **columns)


def update_runs_sequentially(
    agent: Agent, state: TrainState, batch: Batch, settings: Settings, fit_critic: bool
) -> LearningResult:
    """Call `apply_method_update` on each vectorized one-parameter run in turn."""
    batch_size = batch.steps.lengths.shape[1]
    results = [
        apply_method_update(
            agent,
            select_run(state, run_index),
            batch.slice_episodes(run_index * batch_size, batch_size),
            settings,
            fit_critic,
        )
        for run_index in range(state.run_count)
    ]
    policies, critics, estimates = zip(*results, strict=True)
    estimate = replace(_concatenate_runs(estimates), optimizer_steps=estimates[0].optimizer_steps)
    return _concatenate_runs(policies), _concatenate_runs(critics), estimate


def select_run(record: Any, run_index: int) -> Any:
    """Return the part of `record` for `run_index`. Each array in `record` has one entry per run."""
    if isinstance(record, RECORD_TYPES):
        return type(record)(*(select_run(value, run_index) for value in vars(record).values()))
    if not isinstance(record, np.ndarray):
        return record
    return int(record[run_index]) if record.dtype.kind == "i" else record[run_index : run_index + 1]


def _concatenate_runs(records: Sequence[Any]) -> Any:
    if isinstance(first := records[0], RECORD_TYPES):
        columns = zip(*(vars(record).values() for record in records), strict=True)
        return type(first)(*map(_concatenate_runs, columns))
    if first is None or len(records) == 1:
        return first
    return np.hstack(records)


@cache
def load_method_class(name: str) -> type[Method]:
    method_info = get_method_info(name)
    if method_info.is_built_in:
        return getattr(
            import_module(f"pgviz.methods.{name.replace('-', '_')}"), method_info.class_name
        )
    if method_info.error_message:
        raise BadInputError(method_info.error_message)
    with wrap_user_errors(f"{name} cannot be loaded", BadInputError), discard_default_device():
        user_class = user_code.load_object(name)
        if not (isinstance(user_class, type) and issubclass(user_class, Method)):
            raise RunError(
                f"expected a subclass of pgviz.learning.method.Method, got {user_class!r:.60}"
            )
    return user_class


def _convert_log(log: object, step_count: int) -> dict[str, Any]:
    """Validate the shapes in `log` against `step_count`, and return the fields of `log` as numpy arrays."""
    if not isinstance(log, Log):
        raise RunError(
            "update() must end with `return Log(returns, baselines, weights)`, "
            f"but returned {type(log).__name__}"
        )
    columns: dict[str, Array | None] = {}
    for name, value in vars(log).items():
        if value is None and name in ("td_errors", "ratios"):
            columns[name] = None
            continue
        array = to_numpy(value) if isinstance(value, torch.Tensor) else np.asarray(value)
        step_shape = array.shape[1:] if name == "ratios" else array.shape
        if step_shape != (step_count,) or not array.size:
            raise RunError(
                f"Log.{name} has shape {array.shape}, expected one entry for each of {step_count} steps"
            )
        columns[name] = array if name == "ratios" else array.astype(float, copy=False)
    return columns


@torch.no_grad()
def _update_user_buffers(agent: Agent, batch: Batch) -> None:
    """Update the running statistics of a user's layers, such as BatchNorm, from `batch`."""
    observations = torch.from_numpy(batch.observations)
    try:
        if len(observations) > 1 and any(True for _ in agent.policy.buffers()):
            agent.policy.train()(observations)
    finally:
        agent.policy.eval()
