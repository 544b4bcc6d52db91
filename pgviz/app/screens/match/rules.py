"""The state and timing of a match. The ball and the agent move in steps, and the user's paddle freely."""

from copy import deepcopy
from typing import Literal

import numpy as np

from pgviz.records import Array, Episode
from pgviz.ui.geometry import clamp, lerp
from pgviz.worlds import pong
from pgviz.worlds.pong import BALL, LEFT_PADDLE, RIGHT_PADDLE

Phase = Literal["ready", "serve", "rally", "point", "over"]
WINNING_SCORE = 5
SERVE_SECONDS, POINT_SECONDS = 1.0, 0.9
STEPS_PER_SECOND = {"slow": 12.0, "normal": 20.0, "turbo": 26.0}
"""The pace of a serve, by `Speed.name`. `benchmarks/match.py` measures its effect on a match."""
ACCELERATION_PER_STEP = 0.004
"""The relative increase of the pace during a rally, which has no step limit."""
KEY_SPEED, POINTER_SPEED = 1.25, 4.0
"""The maximum speed of the user's paddle, in rows per step."""


class Match:
    """The caller supplies each of the agent's decisions, by assigning `next_decision`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._step_progress: float
        self.scores = 0, 0
        """The user's points and the agent's."""
        self.paddle_row = (pong.HEIGHT - 1) / 2
        self._prepare_serve()
        self._set_phase("ready")

    @property
    def observation(self) -> Array:
        """The input for `next_decision`: the flattened pixels at the end of the current step."""
        return self._preview.render_pixels().ravel()

    @property
    def agent_row(self) -> float:
        start, end = (courts.rows[RIGHT_PADDLE, 0] for courts in (self._courts, self._preview))
        return float(lerp(start, end, self._step_progress))

    @property
    def ball_position(self) -> float:
        """The ball's fractional index in `ball_path`."""
        return len(self.ball_path) - 2 + self._step_progress

    def start(self) -> None:
        if self.phase == "ready":
            self._set_phase("serve")

    def move_paddle(self, target_row: float, max_distance: float) -> None:
        distance = clamp(target_row - self.paddle_row, -max_distance, max_distance)
        self.paddle_row = clamp(self.paddle_row + distance, *pong.PADDLE_RANGE)

    def advance_time(self, seconds: float, steps_per_second: float) -> None:
        self.phase_seconds += seconds
        if self.phase == "serve" and self.phase_seconds >= SERVE_SECONDS:
            self._set_phase("rally")
        elif self.phase == "point" and self.phase_seconds >= POINT_SECONDS:
            self._prepare_serve()
        elif self.phase == "rally":
            acceleration = 1 + ACCELERATION_PER_STEP * len(self.ball_path)
            self._step_progress += seconds * steps_per_second * acceleration
            if self._step_progress >= 1 and self.next_decision:
                self._finish_step()
            self._step_progress = min(self._step_progress, 1)

    def _set_phase(self, phase: Phase) -> None:
        self.phase, self.phase_seconds = phase, 0.0

    def _prepare_serve(self) -> None:
        self._courts = self._preview = pong.Courts(1, self._rng)
        self._courts.rows[LEFT_PADDLE] = self.paddle_row
        self.decision: Episode | None = None
        """The current step, as an episode of length 1. None before the serve."""
        self.next_decision: Episode | None = None
        self.ball_path = [_get_ball_position(self._courts)]
        self.reward = 0.0
        """The agent's reward for the point, or 0 until the point ends."""
        self._step_progress = 1.0
        self._set_phase("serve")

    def _finish_step(self) -> None:
        if self.decision and (reward := self._advance_courts(self._courts, self.decision)):
            self.reward = reward
            self.scores = self.scores[0] + (reward < 0), self.scores[1] + (reward > 0)
            self._set_phase("over" if WINNING_SCORE in self.scores else "point")
            return
        assert self.next_decision
        self.decision, self.next_decision = self.next_decision, None
        # A paddle changes only the ball's later steps. So a copy predicts where this step ends, and
        # the user's paddle can move until the ball arrives.
        self._preview = deepcopy(self._courts)
        self._advance_courts(self._preview, self.decision)
        self.ball_path.append(_get_ball_position(self._preview))
        self._step_progress -= 1

    def _advance_courts(self, courts: pong.Courts, decision: Episode) -> float:
        left_moves = self.paddle_row - courts.rows[LEFT_PADDLE]
        return float(courts.advance(left_moves, pong.convert_to_moves(decision.actions))[0])


def _get_ball_position(courts: pong.Courts) -> tuple[float, float]:
    return float(courts.columns[BALL, 0]), float(courts.rows[BALL, 0])
