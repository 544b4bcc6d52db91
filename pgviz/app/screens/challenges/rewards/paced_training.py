"""One attempt at a reward level: training spread over a few seconds, then test episodes in a loop."""

import numpy as np

from pgviz.app.screens.challenges.rewards.scene import Curves, Replay
from pgviz.lessons.levels.level import STAR_COUNT, Outcome
from pgviz.lessons.levels.rewards.diagnosis import Diagnosis, LakeEpisode, diagnose_policies
from pgviz.lessons.levels.rewards.lake_map import RewardDesign
from pgviz.lessons.levels.rewards.level import RewardLevel
from pgviz.ui.number_format import format_count

TRAINING_SECONDS = 3.0
FAST_FORWARD_FACTOR = 4
MAX_CURVE_POINTS = 40
TRAINING_STEPS_PER_SECOND, TEST_STEPS_PER_SECOND = 16, 4
END_STEP_COUNT = 4
"""The duration of the animation after a test episode's last step, in steps."""


class PacedTraining:
    def __init__(self, level: RewardLevel, design: RewardDesign) -> None:
        self._level, self._design = level, design
        self._trainer = level.create_trainer(design)
        self._training_seconds = self._step_position = 0.0
        self._episodes: tuple[LakeEpisode, ...] = ()
        self._test_index = 0
        self._curve_points = [(0, *self._trainer.compute_performance())]
        self.curves = self._make_curves()
        self.is_fast_forward = False
        self.outcome: Outcome | None = None
        self.diagnosis: Diagnosis | None = None

    @property
    def replay(self) -> Replay:
        probs, spec = self._trainer.probs, self._level.spec
        if self.diagnosis is None:
            label = (
                f"Training {format_count(spec.runs, 'robot')}: "
                f"update {self._trainer.update_count} of {spec.updates}"
            )
            return Replay(self._episodes, self._step_position, probs.mean(axis=0), label, False)
        episode = self.diagnosis.episodes[self._test_index]
        label = f"Testing robot {episode.run_index + 1} of {spec.runs}"
        return Replay((episode,), self._step_position, probs[episode.run_index], label, True)

    def advance_time(self, seconds: float) -> None:
        if self.diagnosis is None:
            self._advance_training(seconds)
            return
        self._step_position += seconds * TEST_STEPS_PER_SECOND
        episodes = self.diagnosis.episodes
        if self._step_position >= len(episodes[self._test_index].actions) + END_STEP_COUNT:
            self._test_index, self._step_position = (self._test_index + 1) % len(episodes), 0

    def _advance_training(self, seconds: float) -> None:
        trainer, spec = self._trainer, self._level.spec
        self._training_seconds += seconds * (FAST_FORWARD_FACTOR if self.is_fast_forward else 1)
        self._step_position += seconds * TRAINING_STEPS_PER_SECOND
        due_update_count = min(self._training_seconds / TRAINING_SECONDS, 1) * spec.updates
        curve_stride = -(-spec.updates // MAX_CURVE_POINTS)
        while trainer.update_count < due_update_count:
            rollouts = trainer.run_update()
            if all(self._step_position > len(episode.actions) + 1 for episode in self._episodes):
                self._step_position = 0
                self._episodes = tuple(
                    LakeEpisode.from_rollouts(rollouts, index, 0) for index in range(spec.runs)
                )
            if (spec.updates - trainer.update_count) % curve_stride == 0:
                self._curve_points.append((trainer.update_count, *trainer.compute_performance()))
                self.curves = self._make_curves()
        if trainer.update_count == spec.updates:
            self.outcome, self._step_position = self._level.evaluate_trainer(trainer), 0
            is_solved = self.outcome.star_count == STAR_COUNT
            self.diagnosis = diagnose_policies(trainer, self._design, is_solved)

    def _make_curves(self) -> Curves:
        return Curves(*map(np.array, zip(*self._curve_points, strict=True)))
