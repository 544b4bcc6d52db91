"""Convert the arrays of an update into the `Update` record that the panels display."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch.distributions import Independent, Normal

from pgviz.envs.metrics import average_metrics
from pgviz.learning.inputs import StripMask, compute_centre_and_half_range
from pgviz.learning.policies import summarize_distribution
from pgviz.learning.policy_export import get_architecture
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import (
    DETERMINISTIC_PROBABILITY,
    Architecture,
    Array,
    Batch,
    Clipping,
    Episode,
    Estimate,
    PolicyGrid,
    Rollout,
    Subsampling,
    TrainState,
    Update,
    select_median_best_and_worst,
)
from pgviz.settings import Settings
from pgviz.training.agents import Agent
from pgviz.training.attribution import compute_image_attributions
from pgviz.training.subsampling import plan_subsampling
from pgviz.utils.errors import RunError
from pgviz.worlds.one_parameter import ExactObjective, compute_sigmoid

MAX_RECORDED_EPISODE_COUNT = 64
MAX_RECORDED_VALUE_COUNT = 1_000_000
MAX_RECORDED_RATIO_COUNT = 1000


class PolicyOutputs(NamedTuple):
    """The outputs of one θ on a set of observations."""

    policy: Array
    log_probs: Array
    is_normal: bool


class UpdateBuilder:
    """The builder of one `Update`. With vectorized runs, only the first run is recorded."""

    def __init__(
        self,
        settings: Settings,
        agent: Agent,
        batch: Batch,
        estimate: Estimate,
        before: TrainState,
        after: TrainState,
        includes_batch: bool = True,
    ) -> None:
        """Select the median, best and worst episodes to record, plus the leading ones if
        `includes_batch`.
        """
        self.settings, self.agent, self.estimate = settings, agent, estimate
        self.batch = (
            batch.slice_episodes(0, batch.steps.lengths.shape[1]) if before.run_count > 1 else batch
        )
        self.before, self.after, self._is_displayed = before, after, includes_batch
        self.lengths = self.batch.steps.lengths[0]
        # Rank by return where it decides the weights: a reply's KL penalty can outweigh its score.
        is_ranked_by_return = (
            agent.world.make_initial_logits or settings.method_info.has_group_baseline
        )
        rank_keys = (
            estimate.returns[self.batch.steps.starts]
            if is_ranked_by_return
            else self.batch.scores[0]
        )
        self.picks = select_median_best_and_worst(rank_keys.argsort(kind="stable").tolist())
        episode_capacity = MAX_RECORDED_VALUE_COUNT // (
            self.lengths.max() * self.batch.observations[0].size
        )
        leading_indices = range(
            min(len(self.lengths), MAX_RECORDED_EPISODE_COUNT, episode_capacity)
            if includes_batch
            else 0
        )
        self.episode_indices = sorted({*leading_indices, *self.picks.values()})
        self._rollouts: dict[int, Rollout] = {}
        self.step_indices = np.flatnonzero(np.isin(self.batch.steps.episode, self.episode_indices))

    def build_update(self) -> Update:
        episodes = {index: self._build_episode(index) for index in self.episode_indices}
        weights = self.estimate.weights[: len(self.batch.rewards)]
        ratios = self._ratios
        clipping = None
        if ratios is not None:
            kl = (ratios - 1 - np.log(ratios.clip(1e-30))).mean(axis=1)
            is_clipped = Clipping.is_clipped(ratios, weights, self.settings.epsilon)
            # A fixed stride could select one minibatch only, so the sample is random.
            sample = np.random.default_rng(0).permutation(len(weights))[:MAX_RECORDED_RATIO_COUNT]
            clipping = Clipping(kl, is_clipped.mean(axis=1), ratios[:, sample], weights[sample])
        return Update(
            number=self.before.update_count,
            settings=self.settings,
            episodes=tuple(episodes.values()),
            picks={pick: episodes[index] for pick, index in self.picks.items()},
            lengths=self.lengths,
            all_weights_zero=not weights.any(),
            theta_before=self.before.policy.theta,
            theta_after=self.after.policy.theta,
            gradient=self.estimate.gradient,
            optimizer_steps=self.estimate.optimizer_steps,
            is_normal=self._recorded_outputs[0].is_normal,
            grid=self._evaluate_grid(),
            clipping=clipping,
            architecture=self._get_architecture(),
            step_limit=self.agent.step_limit.current,
            mean_return=float(self.estimate.returns[self.batch.steps.starts].mean()),
            metrics=average_metrics(self.batch.metrics),
            is_traceable=not (self.agent.is_convolutional or self._subsampling),
        )

    def _get_architecture(self) -> Architecture | None:
        self.agent.vector.load_theta(self.before.policy.theta)  # θ may include the input scaling
        return get_architecture(self.agent.policy)

    def detect_collapse(self) -> Array:
        """Return whether each run's policy is nearly deterministic and scores below `collapse_threshold`."""
        world, policy = self.agent.world, self._recorded_outputs[1].policy
        if not world.is_success_optimal(self.settings):  # a low score may be optimal
            return np.zeros(self.after.run_count, bool)
        if world.is_one_parameter:
            p = compute_sigmoid(self.after.policy.theta)
            return (np.maximum(p, 1 - p) > DETERMINISTIC_PROBABILITY) & (
                ExactObjective(world.get_rules()).compute_value(p) < world.collapse_threshold
            )
        if world.bounds:
            _, half_range = compute_centre_and_half_range(self.agent.envs.single_action_space)
            certainty = 1 - (policy[..., 1] / half_range).max()
        else:
            certainty = policy.max(axis=-1).mean()
        return (certainty > DETERMINISTIC_PROBABILITY) & (
            self.batch.scores.mean(axis=1) < world.collapse_threshold
        )

    @cached_property
    def _recorded_outputs(self) -> list[PolicyOutputs]:
        is_whole_batch = len(self.step_indices) == len(self.batch.rewards)
        steps = slice(None) if is_whole_batch else self.step_indices  # a slice avoids a copy
        return self._evaluate_old_and_new_policies(
            self.batch.observations[steps], self.batch.actions[steps]
        )

    @cached_property
    def _ratios(self) -> Array | None:
        if self.estimate.ratios is None:
            return None
        before, after = self._evaluate_old_and_new_policies(
            self.batch.observations, self.batch.actions, False
        )
        training_ratios = self.estimate.ratios[:, : len(self.batch.rewards)]
        return np.vstack(
            [training_ratios, np.exp(after.log_probs - before.log_probs)], dtype=np.float32
        )

    @torch.no_grad()
    def _evaluate_old_and_new_policies(
        self, observations: Array, actions: Array | None = None, includes_policy: bool = True
    ) -> list[PolicyOutputs]:
        outputs, empty = [], np.zeros(0)
        for state in (self.before, self.after):
            self.agent.vector.load_theta(state.policy.theta)
            with wrap_user_errors(f"{self.agent.title} failed"):
                distribution = self.agent.policy(torch.from_numpy(observations))
                policy = summarize_distribution(distribution) if includes_policy else empty
                log_probs = empty
                if actions is not None:
                    log_probs = distribution.log_prob(torch.from_numpy(actions)).double().numpy()
                if not np.isfinite(policy).all() or np.isnan(log_probs).any():
                    raise RunError("forward() returned NaN or infinite action probabilities")
            is_normal = (
                isinstance(distribution, Independent) and type(distribution.base_dist) is Normal
            )
            outputs.append(PolicyOutputs(policy, log_probs, is_normal))
        return outputs

    @torch.no_grad()
    def _evaluate_grid(self) -> PolicyGrid | None:
        if (grid := self.agent.world.state_grid) is None:
            return None
        observation_shape = self.batch.observations.shape[1:]
        shape = grid.shape[: grid.ndim - len(observation_shape)]
        states = grid.reshape(-1, *observation_shape)
        before, after = (
            output.policy.reshape(*shape, *output.policy.shape[1:])
            for output in self._evaluate_old_and_new_policies(states)
        )
        if not self.settings.is_critic_used:
            return PolicyGrid(before, after, values=None)
        self.agent.critic.load_state(self.before.critic)
        return PolicyGrid(
            before, after, self.agent.critic(torch.from_numpy(states)).numpy().reshape(shape)
        )

    def _build_episode(self, index: int) -> Episode:
        batch, estimate, (before, after) = self.batch, self.estimate, self._recorded_outputs
        batch_slice = slice(batch.steps.starts[index], batch.steps.ends[index])
        recorded_slice = slice(
            *self.step_indices.searchsorted([batch_slice.start, batch_slice.stop])
        )
        observations, masks = self._split_masks(batch.observations[batch_slice])
        final_observations = self._split_masks(batch.final_observations[index : index + 1])[0]
        subsampling = self._subsampling
        # Copy, because a view would keep the whole batch in memory.
        copy_rows = subsampling.select_columns if subsampling else np.copy
        return Episode(
            observations=copy_rows(observations),
            actions=batch.actions[batch_slice],
            rewards=batch.rewards[batch_slice],
            returns=estimate.returns[batch_slice],
            baselines=estimate.baselines[batch_slice],
            weights=estimate.weights[batch_slice],
            policy_before=before.policy[recorded_slice],
            policy_after=after.policy[recorded_slice],
            probability=np.exp(before.log_probs[recorded_slice]),
            probability_after=np.exp(after.log_probs[recorded_slice]),
            td_errors=None if estimate.td_errors is None else estimate.td_errors[batch_slice],
            ratios=None if self._ratios is None else self._ratios[:, batch_slice],
            final_observation=copy_rows(final_observations)[0],
            terminated=bool(batch.terminated[index]),
            seed=batch.seed + index,
            masks=masks,
            rollout=None if self.agent.world.is_built_in else self._get_rollout(index),
            attributions=self._compute_attributions(index, batch_slice),
            subsampling=subsampling,
        )

    def _compute_attributions(self, index: int, batch_slice: slice) -> Array | None:
        if not (self._is_displayed and self.agent.world.images and index in self.picks.values()):
            return None
        self.agent.vector.load_theta(self.before.policy.theta)
        return compute_image_attributions(
            self.agent.policy,
            self.batch.observations[batch_slice],
            self.batch.actions[batch_slice],
            self.agent.world.images,
        )

    @cached_property
    def _subsampling(self) -> Subsampling | None:
        if not self.agent.world.images:
            return None
        rows = self._split_masks(self.batch.observations)[0]
        return plan_subsampling(rows, self.agent.world.images, int(self.lengths.max()))

    def _get_rollout(self, index: int) -> Rollout:
        batch, env_count = self.batch, self.agent.envs.num_envs
        if (start_index := index - index % env_count) not in self._rollouts:
            rollout_batch = batch.slice_episodes(
                start_index, min(env_count, len(self.lengths) - start_index)
            )
            actions = np.split(rollout_batch.actions, rollout_batch.steps.ends[:-1])
            self._rollouts[start_index] = Rollout(rollout_batch.seed, tuple(actions))
        return self._rollouts[start_index]

    def _split_masks(self, rows: Array) -> tuple[Array, Array | None]:
        """Split `rows` into observations and trailing action masks, if there are any."""
        if not self.settings.masks or rows.ndim == 1:
            return rows, None
        layer = StripMask(self.agent.envs.single_observation_space)
        masks = rows[:, layer.size :] != 0
        return layer(torch.from_numpy(rows)).numpy(), masks if masks.size else None
