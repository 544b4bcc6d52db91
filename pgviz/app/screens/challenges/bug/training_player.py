"""The training of one program in the trainer process, revealed at a steady pace."""

from pgviz.app.workers import JobSlot
from pgviz.lessons.levels.bug.level import BugLevel
from pgviz.training import jobs
from pgviz.training.programs.records import CHECKPOINT_COUNT, Checkpoint, ProgramTrace

DURATION_SECONDS = 1.6
PREVIEW_CHECKPOINT_COUNT = 5
"""The length of the first job, which is displayed while the second trains from the start."""


class TrainingPlayer:
    def __init__(self, level: BugLevel, source: str) -> None:
        self._level, self._source = level, source
        self._trace: ProgramTrace | None = None
        self._position = 0.0

    @property
    def checkpoints(self) -> tuple[Checkpoint, ...]:
        """The checkpoints revealed so far."""
        return self._trace.checkpoints[: int(self._position) + 1] if self._trace else ()

    @property
    def error_message(self) -> str:
        return self._trace.error_message if self._trace else ""

    @property
    def is_finished(self) -> bool:
        return bool(self.error_message) or len(self.checkpoints) == CHECKPOINT_COUNT

    def skip_animation(self) -> None:
        self._position = CHECKPOINT_COUNT

    def advance_time(self, seconds: float, job_slot: JobSlot) -> None:
        available_count = len(self._trace.checkpoints) if self._trace else 0
        if self._position < available_count:
            self._position += seconds * CHECKPOINT_COUNT / DURATION_SECONDS
        if job_slot.is_free and not self.error_message and available_count < CHECKPOINT_COUNT:
            level = self._level
            stop_index = CHECKPOINT_COUNT if self._trace else PREVIEW_CHECKPOINT_COUNT
            arguments = self._source, level.settings, level.update_count, stop_index
            job_slot.submit(self._set_trace, jobs.train_program, *arguments)

    def _set_trace(self, trace: ProgramTrace) -> None:
        self._trace = trace
        if trace.error_message:
            self.skip_animation()
