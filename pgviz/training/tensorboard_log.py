"""Write learning curves and metrics as TensorBoard scalars."""

import math
from collections.abc import Mapping
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from pgviz.records import Array


class TensorBoardLog:
    """One run's event file. Each scalar's step is its update index."""

    def __init__(self, directory: Path) -> None:
        # Purge any earlier run in `directory`, or TensorBoard would join the two curves.
        self._writer = SummaryWriter(str(directory), purge_step=0)
        self.update_count = 0

    def append(self, scalars: Mapping[str, Array]) -> None:
        """Write `scalars`, which has one value per new update for each tag. Skip NaN values."""
        for tag, values in scalars.items():
            for update, value in enumerate(values.tolist(), self.update_count):
                if not math.isnan(value):
                    self._writer.add_scalar(tag, value, update)
        self.update_count += max(map(len, scalars.values()))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def write_log(directory: Path, scalars: Mapping[str, Array]) -> None:
    log = TensorBoardLog(directory)
    log.append(scalars)
    log.close()
