"""Train a program on the lake, and record what its panels display."""

from collections.abc import Iterator

import numpy as np

from pgviz.records import Array
from pgviz.settings import Settings
from pgviz.training.programs.execution import ProgramBatch, ProgramHost, Sampler
from pgviz.training.programs.records import (
    CHECKPOINT_COUNT,
    STEP_REWARD,
    Checkpoint,
    EpisodeTrace,
    ProgramTrace,
)
from pgviz.training.tabular import NEXT_CELLS
from pgviz.utils.errors import RunError
from pgviz.worlds.lake import make_mdp

BASELINE_STEP_SIZE = 0.03
READABLE_LENGTHS = range(4, 11)


def train_program(
    source: str, settings: Settings, update_count: int, stop_index: int = CHECKPOINT_COUNT
) -> ProgramTrace:
    """Return the first `stop_index` checkpoints of a run of `update_count` updates."""
    host = _LakeHost(settings, update_count, stop_index)
    try:
        host.run_program(source, np.random.default_rng(settings.seed))
    except RunError as error:
        return ProgramTrace(tuple(host.checkpoints), str(error))
    return ProgramTrace(tuple(host.checkpoints))


class _LakeHost(ProgramHost):
    def __init__(self, settings: Settings, update_count: int, stop_index: int) -> None:
        super().__init__(settings.gamma, settings.lr)
        self._mdp, self._batch_size = make_mdp(settings), settings.batch
        self._intervals = np.array_split(np.arange(update_count), CHECKPOINT_COUNT)[:stop_index]
        self._is_terminal = ~self._mdp.transitions.any(axis=2)
        self._rewards = np.where(self._is_terminal, self._mdp.rewards, STEP_REWARD)
        self._next_cells = np.array(NEXT_CELLS)
        self.checkpoints: list[Checkpoint] = []

    def iter_batches(self, sample_actions: Sampler, is_batched: bool) -> Iterator[ProgramBatch]:
        for interval in self._intervals:
            episodes: list[EpisodeTrace] = []
            for update_index in interval.tolist():
                probs = self.read_probs()
                batch = self._collect_batch(sample_actions, self._batch_size if is_batched else 1)
                yield batch
                episodes += self._trace_episodes(batch, probs, update_index)
                self._update_baselines(batch)
            mean_score = float(np.mean([episode.rewards.sum() for episode in episodes]))
            sample_episode = max(episodes, key=_rank_readability)
            self.checkpoints.append(Checkpoint(mean_score, sample_episode, episodes[-1]))

    def _collect_batch(self, sample_actions: Sampler, episode_count: int) -> ProgramBatch:
        """Play `episode_count` episodes in parallel."""
        episode_ids, cells = np.arange(episode_count), np.full(episode_count, self._mdp.start_state)
        rows: list[tuple[Array, Array, Array]] = []
        while len(cells) and len(rows) < self._mdp.step_limit:
            actions = sample_actions(cells)
            rows.append((episode_ids, cells, actions))
            is_running = ~self._is_terminal[cells, actions]
            episode_ids = episode_ids[is_running]
            cells = self._next_cells[cells, actions][is_running]
        columns = np.concatenate(rows, axis=1)
        episode_ids, cells, actions = columns[:, columns[0].argsort(kind="stable")]
        dones = np.diff(episode_ids, append=episode_count) > 0
        return ProgramBatch(cells, actions, self._rewards[cells, actions], dones)

    def _trace_episodes(
        self, batch: ProgramBatch, probs_before: Array, update_index: int
    ) -> Iterator[EpisodeTrace]:
        returns = self.read_step_values("returns", len(batch.cells))
        weights = self.read_step_values("weights", len(batch.cells))
        probs_after, start = self.read_probs(), 0
        for stop in (np.flatnonzero(batch.dones) + 1).tolist():
            span, start = slice(start, stop), stop
            cells, actions = batch.cells[span], batch.actions[span]
            yield EpisodeTrace(
                update_index,
                np.append(cells, self._next_cells[cells[-1], actions[-1]]),
                actions,
                batch.rewards[span],
                None if returns is None else returns[span],
                self.baselines[cells],
                None if weights is None else weights[span],
                probs_before,
                probs_after,
            )

    def _update_baselines(self, batch: ProgramBatch) -> None:
        """Update each cell's moving average of the true returns."""
        for cell, value in zip(batch.cells, batch.compute_returns(self.gamma), strict=True):
            self.baselines[cell] += BASELINE_STEP_SIZE * (value - self.baselines[cell])


def _rank_readability(episode: EpisodeTrace) -> tuple[bool, bool]:
    return episode.rewards[-1] != STEP_REWARD, len(episode.rewards) in READABLE_LENGTHS
