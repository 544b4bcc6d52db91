"""Execute a program, whose training loop iterates over the batches of a `ProgramHost`.

A program defines `logits`, a (16, 4) tensor, and loops over `play(choose)` or
`play_batches(choose)`. Both are generators, so the host regains control after every update.
"""

import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from types import CodeType
from typing import Any

import numpy as np
import torch

from pgviz.learning.compiler import defer_compiler_import
from pgviz.plugins.user_errors import wrap_user_errors
from pgviz.records import Array
from pgviz.training.rng import seed_torch_and_global_rngs
from pgviz.training.tabular import compute_returns
from pgviz.training.trainer import use_training_context
from pgviz.utils.errors import RunError
from pgviz.worlds.lake import DIRECTIONS, GRID_SIZE
from pgviz.worlds.simplex import compute_softmax

__watchdog__ = "user_calls"  # see plugins/watchdog.py

FILE_NAME = "program.py"
LOGITS_SHAPE = CELL_COUNT, ACTION_COUNT = GRID_SIZE**2, len(DIRECTIONS)
MAX_JUMPS_PER_UPDATE = 200_000
"""The limit on loop iterations. Unlike a timeout, it gives the same result on every machine."""
MONITORING_TOOL_ID = 4

Sampler = Callable[[Array], Array]
"""A function from cells to the actions that the program chooses in them."""


@dataclass(frozen=True, eq=False)
class ProgramBatch:
    """The concatenated steps of the episodes of one update."""

    cells: Array
    actions: Array
    rewards: Array
    dones: Array
    """Whether each step is the last of its episode."""

    def compute_returns(self, gamma: float) -> Array:
        episode_rewards = np.split(self.rewards, np.flatnonzero(self.dones)[:-1] + 1)
        return np.concatenate([compute_returns(rewards, gamma) for rewards in episode_rewards])


class ProgramHost(ABC):
    """The source of a program's episodes, and the observer of its variables."""

    def __init__(self, gamma: float, lr: float) -> None:
        self.gamma, self.lr = gamma, lr
        self.baselines = np.zeros(CELL_COUNT)
        self._jump_counter = count()
        self._has_finished_loop = False
        self._variables: dict[str, Any] = {
            "torch": torch,
            "Categorical": torch.distributions.Categorical,
            "gamma": gamma,
            "lr": lr,
            "play": self._play_episodes,
            "play_batches": self._play_batches,
            "baseline": lambda cells: torch.tensor(self.baselines, dtype=torch.float32)[cells],
        }

    @abstractmethod
    def iter_batches(self, sample_actions: Sampler, is_batched: bool) -> Iterator[ProgramBatch]:
        """Yield the steps of each update: one episode's, unless `is_batched`."""

    def run_program(self, source: str, rng: np.random.Generator) -> None:
        """Execute `source`. Raise `RunError`, with the line number, if it fails."""
        defer_compiler_import()
        seed_torch_and_global_rngs(rng)
        with (
            use_training_context(),
            warnings.catch_warnings(action="ignore"),  # faulty programs are expected
            wrap_user_errors("The program stopped"),
        ):
            code = compile(source, FILE_NAME, "exec")
            with _monitor_jumps(code, self._count_jump):
                exec(code, self._variables)
            if not self._has_finished_loop:
                raise RunError("it must loop over all of play(choose) or play_batches(choose)")

    @property
    def logits(self) -> torch.Tensor:
        logits = self._variables.get("logits")
        if not isinstance(logits, torch.Tensor) or logits.shape != LOGITS_SHAPE:
            raise RunError(f"logits must be a tensor of shape {LOGITS_SHAPE}")
        return logits

    def read_logits(self) -> Array:
        logits = np.array(self.logits.detach().numpy(), dtype=float)
        if not np.isfinite(logits).all():
            raise RunError("logits contains NaN or infinity")
        return logits

    def read_probs(self) -> Array:
        return compute_softmax(self.read_logits())

    def read_step_values(self, name: str, step_count: int) -> Array | None:
        """Return the program's variable `name`, or None unless it has `step_count` finite numbers."""
        try:
            values = torch.as_tensor(self._variables[name]).detach().double().numpy().flatten()
        except KeyError, TypeError, ValueError, RuntimeError:
            return None
        return values if len(values) == step_count and np.isfinite(values).all() else None

    def _play_episodes(self, choose: Callable[[int], Any]) -> Iterator[tuple[Any, ...]]:
        def sample_actions(cells: Array) -> Array:
            return _validate_actions([int(choose(cell)) for cell in cells.tolist()], len(cells))

        return (arguments[:3] for arguments in self._iter_arguments(sample_actions, False))

    def _play_batches(self, choose: Callable[[torch.Tensor], Any]) -> Iterator[tuple[Any, ...]]:
        def sample_actions(cells: Array) -> Array:
            return _validate_actions(choose(torch.tensor(cells)).tolist(), len(cells))

        return self._iter_arguments(sample_actions, True)

    def _iter_arguments(
        self, sample_actions: Sampler, is_batched: bool
    ) -> Iterator[tuple[Any, ...]]:
        for batch in self.iter_batches(sample_actions, is_batched):
            self._jump_counter = count()
            cells, actions = torch.tensor(batch.cells), torch.tensor(batch.actions)
            yield cells, actions, batch.rewards.tolist(), batch.dones.astype(int).tolist()
        self._has_finished_loop = True

    def _count_jump(self, *_: object) -> None:
        if next(self._jump_counter) > MAX_JUMPS_PER_UPDATE:
            raise RunError(f"a loop ran over {MAX_JUMPS_PER_UPDATE:,} times in one update")


def _validate_actions(actions: Any, cell_count: int) -> Array:
    if np.shape(actions) != (cell_count,) or not set(actions) <= set(range(ACTION_COUNT)):
        raise RunError(
            f"choose must return one action from 0 to {ACTION_COUNT - 1} per cell, "
            f"got {actions!r:.40}"
        )
    return np.array(actions, dtype=np.int64)


@contextmanager
def _monitor_jumps(code: CodeType, callback: Callable[..., None]) -> Iterator[None]:
    """Call `callback` at every jump in `code` and its nested functions, and in no other code."""
    monitoring, pending_code = sys.monitoring, [code]
    monitoring.use_tool_id(MONITORING_TOOL_ID, "pgviz")
    try:
        monitoring.register_callback(MONITORING_TOOL_ID, monitoring.events.JUMP, callback)
        while pending_code:
            code = pending_code.pop()
            monitoring.set_local_events(MONITORING_TOOL_ID, code, monitoring.events.JUMP)
            pending_code += [value for value in code.co_consts if isinstance(value, CodeType)]
        yield
    finally:
        monitoring.free_tool_id(MONITORING_TOOL_ID)
