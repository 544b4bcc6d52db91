"""An agent: a policy, a critic and the environments that they run in."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import nn

from pgviz.envs.isolation import use_headless_sdl
from pgviz.envs.shared_state import has_shared_state, is_check_due
from pgviz.learning import policies
from pgviz.learning.convolution import (
    find_encoder,
)
from pgviz.learning.critic import Critic
from pgviz.learning.optimizer import ParameterVector
from pgviz.learning.policies import CategoricalPolicy, GaussianPolicy
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import (
    Array,
    Batch,
    CriticState,
    Job,
    Parameters,
    PolicySnapshot,
    TensorLayout,
    TrainState,
)
from pgviz.settings import Settings
from pgviz.training import rollouts
from pgviz.training.actors import Actor, make_numpy_actor, make_torch_actor
from pgviz.training.rng import RngPurpose, make_rng
from pgviz.training.table_rollouts import collect_pulls, collect_table_episodes
from pgviz.training.user_policy import build_user_policy
from pgviz.utils.errors import PolicyShapeError
from pgviz.utils.terminal import print_note
from pgviz.worlds.one_parameter import compute_logit, compute_sigmoid
from pgviz.worlds.simplex import compute_logits
from pgviz.worlds.world import StepLimit, World

__watchdog__ = "user_calls"  # see plugins/watchdog.py


@dataclass(frozen=True, eq=False)
class Agent:
    """A policy, a critic and a vector environment.

    The modules are mutable and shared between runs: load a run's parameters before each use.
    """

    world: World
    policy: nn.Module
    vector: ParameterVector
    """The policy's parameters as a flat vector."""
    critic: Critic
    envs: Any
    """A vector environment, or None for a one-parameter world."""
    episode_count: int
    step_limit: StepLimit
    user_policy_name: str | None = None
    """The --policy value of a user's policy, or None for a built-in one."""
    is_self_play: bool = False
    """Whether the policy also controls the opponent."""
    _reference_theta_cache: dict[object, Array] = field(default_factory=dict)

    @property
    def title(self) -> str:
        """The policy's name in error messages."""
        return self.user_policy_name or "The policy"

    @cached_property
    def is_convolutional(self) -> bool:
        """Whether the policy is the built-in convolutional network."""
        return find_encoder(self.policy) is not None

    def collect_batch(
        self, theta: Array, rng: np.random.Generator, greedy: bool = False, min_steps: int = 0
    ) -> Batch:
        """Collect at least `episode_count` episodes and `min_steps` steps with the parameters `theta`."""
        if rules := self.world.rules:
            p = np.where(theta > 0, 1.0, 0.0) if greedy else compute_sigmoid(theta)
            return collect_table_episodes(
                rules, p, self.episode_count, self.step_limit.current, rng
            )
        seed = int(rng.integers(2**31))
        if self.world.has_simplex and theta.size > self.vector.size:  # vectorized runs
            return collect_pulls(self.envs.payouts, theta, self.episode_count, rng)
        self.vector.load_theta(theta)
        if not self.world.is_built_in:
            self._check_for_shared_state(seed, greedy)
        policy_actor = self._make_actor(rng, greedy)
        if self.is_self_play:
            self.envs.opponent = policy_actor
        with wrap_user_errors(f"{self.world.title} failed"):
            return rollouts.collect_rollouts(
                self.envs,
                policy_actor,
                seed,
                self.episode_count,
                min_steps,
                not self.world.is_built_in,
            )

    def _make_actor(self, rng: np.random.Generator, greedy: bool) -> Actor:
        needs_torch = greedy or bool(self.world.choice_counts) or self.is_convolutional
        if isinstance(self.policy, CategoricalPolicy | GaussianPolicy) and not needs_torch:
            return make_numpy_actor(self.policy, rng)
        return wrap_user_errors(f"{self.title} failed")(make_torch_actor(self.policy, rng, greedy))

    def _check_for_shared_state(self, seed: int, greedy: bool) -> None:
        """Reduce `envs` to one instance if `has_shared_state` is true."""
        envs = self.envs
        envs.batch_count += 1
        if envs.num_envs == 1 or not envs.spare_envs or not is_check_due(envs.batch_count):
            return
        check_actor = self._make_actor(np.random.default_rng(seed), greedy)
        with use_headless_sdl(), torch.random.fork_rng(devices=[]):
            if has_shared_state(envs, check_actor, seed):
                envs.shrink_to_one_env()
        if envs.num_envs == 1 and envs.batch_count > 1:
            print_note(
                f"Instances of {self.world.title} share state or ignore their seed, so episodes are now "
                "collected sequentially. Shared state invalidates the latest scores: create "
                "all mutable state in __init__."
            )

    def get_learning_rates(self, settings: Settings) -> float | Array:
        """Return `settings.lr`, or one learning rate per entry of θ if ln σ has a separate rate."""
        if settings.std_lr_scale == 1 or not isinstance(self.policy, GaussianPolicy):
            return settings.lr
        rates = np.full(self.vector.size, settings.lr, np.float32)
        self.policy.get_log_std_view(rates)[:] *= settings.std_lr_scale
        return rates

    @cached_property
    def layout(self) -> TensorLayout | None:
        if not self.user_policy_name:
            return None
        names = (name.removeprefix("network.") for name in self.vector.names)
        shapes = (tuple(tensor.shape) for tensor in self.vector.tensors)
        return TensorLayout(tuple(zip(names, shapes, strict=True)))

    def make_initial_state(self, settings: Settings, run_count: int = 1) -> TrainState:
        rng = make_rng(settings.seed, 0, RngPurpose.INITIAL_WEIGHTS)
        if settings.start_p is not None:
            theta = np.full(run_count, compute_logit(settings.start_p))
        elif self.world.make_initial_logits:
            theta = np.tile(self.world.make_initial_logits(settings), run_count)
        elif isinstance(self.policy, CategoricalPolicy | GaussianPolicy):
            self.policy.reset_parameters(rng)
            theta = self.vector.to_array()
        else:  # a user's layers initialize their weights on construction
            assert self.user_policy_name
            policy = build_user_policy(self.user_policy_name, self.envs, self.world.images, rng)
            theta = ParameterVector(policy).to_array()
        policies.initialize_weights(self.critic.network, rng)
        critic_parameters = Parameters.from_theta(np.tile(self.critic.vector.to_array(), run_count))
        critic = CriticState(
            critic_parameters, centre=np.zeros(run_count), scale=np.ones(run_count)
        )
        return TrainState(
            0, Parameters.from_theta(theta), critic, np.zeros(run_count), policy_layout=self.layout
        )

    def get_reference_theta(self, settings: Settings) -> Array:
        """Return the initial policy's θ, which is the reference for the KL penalty."""
        key = settings.seed, settings.start_p, settings.start_probs, settings.sentences
        if key not in self._reference_theta_cache:
            self._reference_theta_cache.clear()
            self._reference_theta_cache[key] = self.make_initial_state(settings).policy.theta
        return self._reference_theta_cache[key]

    def resolve_job_state(self, job: Job) -> TrainState:
        """Return `job.state`, defaulting to the initial state, with `job.p` or `job.probs` applied."""
        state = job.state or self.make_initial_state(job.settings, job.run_count)
        if state.policy_layout != self.layout:
            state = self._convert_layout(state)
        sizes = state.policy.theta.size, state.critic.network.theta.size
        expected_sizes = job.run_count * self.vector.size, job.run_count * self.critic.vector.size
        if sizes != expected_sizes:
            target = (
                f"the current {self.user_policy_name}"
                if self.user_policy_name
                else "this environment's spaces"
            )
            raise PolicyShapeError(
                f"The saved policy does not match {target}: expected {expected_sizes} policy and "
                f"critic parameters, got {sizes}. Start a new run."
            )
        if job.p is not None:
            state = replace(
                state, policy=Parameters.from_theta(np.full(job.run_count, compute_logit(job.p)))
            )
        if job.probs:
            theta = np.tile(compute_logits(job.probs).astype(np.float32), job.run_count)
            state = replace(state, policy=Parameters.from_theta(theta))
        return state

    def _convert_layout(self, state: TrainState) -> TrainState:
        policy = state.policy
        if (saved_layout := state.policy_layout) and self.layout:
            if mismatch := saved_layout.describe_mismatch(self.layout):
                raise PolicyShapeError(
                    f"The saved policy does not match the current {self.user_policy_name}: {mismatch}. "
                    "Revert that change, or start a new run."
                )
            policy = saved_layout.reorder_parameters(policy, self.layout)
        return replace(state, policy=policy, policy_layout=self.layout)

    def resolve_snapshot_state(self, snapshot: PolicySnapshot) -> TrainState:
        run_count = snapshot.state.run_count if snapshot.state else 1
        return self.resolve_job_state(
            Job(
                snapshot.settings,
                snapshot.state,
                p=snapshot.p,
                probs=snapshot.probs,
                run_count=run_count,
            )
        )
