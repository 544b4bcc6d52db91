"""Decide whether a program implements REINFORCE, by comparing a few updates with the closed form.

The batches are fixed and the tolerances are wide, so the result is the same on every machine.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch

from pgviz.records import Array
from pgviz.training.programs.execution import (
    ACTION_COUNT,
    CELL_COUNT,
    LOGITS_SHAPE,
    ProgramBatch,
    ProgramHost,
    Sampler,
)
from pgviz.training.programs.records import Fault
from pgviz.training.tabular import compute_logit_gradient
from pgviz.utils.errors import RunError

UPDATE_COUNT = 3
"""More than one update is required to detect a gradient that is never cleared."""
EPISODE_LENGTHS = 5, 3, 4
RELATIVE_TOLERANCE = 0.01
TEST_PROBS = np.array([0.1, 0.65, 0.05, 0.2])
SAMPLE_COUNT, FREQUENCY_TOLERANCE = 400, 0.14
"""The tolerance is over 5.8 standard deviations of an action's frequency."""


@lru_cache(maxsize=1024)
def find_fault(source: str, gamma: float, lr: float) -> Fault | None:
    """Return the first fault of the program `source`, or None if it is correct."""
    host = _CheckerHost(gamma, lr)
    try:
        host.run_program(source, np.random.default_rng(0))
    except RunError:
        return host.fault or "error"
    return host.fault


class _CheckerHost(ProgramHost):
    fault: Fault | None = None

    def iter_batches(self, sample_actions: Sampler, is_batched: bool) -> Iterator[ProgramBatch]:
        rng = np.random.default_rng(0)
        # Equal logits and zero baselines would hide several faults.
        self._write_logits(rng.random(LOGITS_SHAPE) * 2 - 1)
        self.baselines = rng.random(CELL_COUNT) - 0.5
        for _ in range(UPDATE_COUNT):
            batch = _make_batch(rng, EPISODE_LENGTHS if is_batched else EPISODE_LENGTHS[:1])
            logits, probs = self.read_logits(), self.read_probs()
            yield batch
            if fault := self._check_update(batch, probs, self.read_logits() - logits):
                self.fault = fault
                return
        self.fault = self._check_sampling(sample_actions)

    def _check_update(self, batch: ProgramBatch, probs: Array, change: Array) -> Fault | None:
        returns = batch.compute_returns(self.gamma)
        # A baseline is optional, because it does not change the expected update.
        valid_weights = returns - self.baselines[batch.cells], returns
        # Check the variables first, so that two sign errors that cancel are not a fix.
        expected_variables: dict[Fault, tuple[Array, ...]] = {
            "returns": (returns,),
            "weights": valid_weights,
        }
        for name, expected_values in expected_variables.items():
            values = self.read_step_values(name, len(returns))
            if values is not None and not _is_close_to_any(values, *expected_values):
                return name
        valid_changes = [self.lr * _compute_gradient(batch, probs, w) for w in valid_weights]
        if _is_close_to_any(change, *valid_changes):
            return None
        if not change.any():
            return "no update"
        return "reversed update" if _is_close_to_any(-change, *valid_changes) else "update"

    def _check_sampling(self, sample_actions: Sampler) -> Fault | None:
        # The offset exposes squashed logits, and the equal rows a softmax over the wrong axis.
        cell, logits = 1, np.tile(np.log(TEST_PROBS) + 5, (CELL_COUNT, 1))
        logits[0] = 0
        self._write_logits(logits)
        actions = sample_actions(np.full(SAMPLE_COUNT, cell))
        frequencies = np.bincount(actions, minlength=ACTION_COUNT) / SAMPLE_COUNT
        return "sampling" if np.abs(frequencies - TEST_PROBS).max() > FREQUENCY_TOLERANCE else None

    def _write_logits(self, logits: Array) -> None:
        self.logits.detach().copy_(torch.tensor(logits))


def _compute_gradient(batch: ProgramBatch, probs: Array, weights: Array) -> Array:
    """Return (1/N) Σ_t w_t ∇ ln π(a_t | s_t) with respect to the logits, for N episodes."""
    weight_sums = np.zeros(LOGITS_SHAPE)
    np.add.at(weight_sums, (batch.cells, batch.actions), weights)
    return compute_logit_gradient(probs, weight_sums) / batch.dones.sum()


def _make_batch(rng: np.random.Generator, episode_lengths: tuple[int, ...]) -> ProgramBatch:
    step_count = sum(episode_lengths)
    return ProgramBatch(
        cells=rng.integers(CELL_COUNT, size=step_count),
        actions=rng.integers(ACTION_COUNT, size=step_count),
        rewards=rng.random(step_count) * 2 - 1,
        dones=np.isin(np.arange(1, step_count + 1), np.cumsum(episode_lengths)),
    )


def _is_close_to_any(values: Array, *references: Array) -> bool:
    return any(
        np.linalg.norm(values - reference) <= RELATIVE_TOLERANCE * np.linalg.norm(reference)
        for reference in references
    )
