"""Pong from pixels. An episode is one point: +1 if the agent wins it, −1 if it loses, or 0 at the limit.

The agent has the right paddle. Positions are in pixels, and rows increase downwards.
"""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from gymnasium.vector.utils import batch_space

from pgviz.envs.bulk_env import BulkEnv, StepResult, clip_values
from pgviz.records import Array
from pgviz.worlds.world import World

GYM_ID, STEP_LIMIT = "pgviz/Pong-v0", 160
HEIGHT, WIDTH = 18, 24
UP, DOWN = 0, 1
PADDLE_SPEED, SCRIPTED_SPEED = 1.0, 0.3
"""The distance that a paddle moves in one step: the agent's, and at most the scripted opponent's."""
PADDLE_REACH = 2.5
"""The maximum distance between a paddle's centre and a ball that it returns."""
PADDLE_RANGE = 1.5, HEIGHT - 2.5
BALL_ROWS, BALL_COLUMNS = (1, HEIGHT - 2), (1, WIDTH - 2)
"""The positions at which the ball meets the walls, and the paddles."""
MAX_SERVE_SLOPE, MAX_SLOPE = 0.7, 1.0
SLOPE_RETENTION, SLOPE_PER_OFFSET = 0.5, 0.4
"""A returned ball's slope, per unit of its previous slope and of its offset from the paddle's centre."""

# Four objects are drawn, each in one column: the ball, its previous position, and the two paddles.
BALL, PREVIOUS_BALL, LEFT_PADDLE, RIGHT_PADDLE = range(4)
BRIGHTNESS = np.array([1, -0.5, 0.3, 0.3], np.float32)[:, None, None]
"""Each object's peak pixel value. Dim paddles make the ball the main input, which speeds up learning."""
RADIUS, BLUR_WIDTH = np.array([[2, 2, 2.5, 2.5], [2, 2, 1, 1]], np.float32)[..., None, None]
"""The distance from each object's centre at which its pixels reach 0, and the width of that ramp."""
ROWS = np.arange(HEIGHT, dtype=np.float32)


class Courts:
    """The state and physics of several independent games."""

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.rows = np.zeros((4, count), np.float32)
        self.columns = np.zeros((4, count), int)
        """Each object's position in each game."""
        self.slopes, self.directions = np.zeros(count, np.float32), np.zeros(count, int)
        """The ball's movement in one step, in rows and in columns."""
        self.serve(np.ones(count, bool), rng)

    def serve(self, mask: Array, rng: np.random.Generator) -> None:
        """Start a point in the games of `mask`, with the ball moving from mid-court towards the agent."""
        count = mask.sum()
        self.slopes[mask] = rng.uniform(-MAX_SERVE_SLOPE, MAX_SERVE_SLOPE, count)
        self.directions[mask] = 1
        self.rows[:, mask] = (HEIGHT - 1) / 2
        self.rows[BALL, mask] = rng.uniform(BALL_ROWS[0] + 1, BALL_ROWS[1] - 1, count)
        self.rows[PREVIOUS_BALL, mask] = (self.rows[BALL] - self.slopes)[mask]
        self.columns[:, mask] = np.array([[WIDTH // 2 - 1], [WIDTH // 2 - 2], [0], [WIDTH - 1]])

    def keep_games(self, mask: Array) -> None:
        self.rows, self.columns = self.rows[:, mask], self.columns[:, mask]
        self.slopes, self.directions = self.slopes[mask], self.directions[mask]

    def compute_scripted_moves(self) -> Array:
        """Return the scripted opponent's moves, which follow the ball's current row."""
        return clip_values(
            self.rows[BALL] - self.rows[LEFT_PADDLE], -SCRIPTED_SPEED, SCRIPTED_SPEED
        )

    def advance(self, left_moves: Array, right_moves: Array) -> Array:
        """Move the paddles by the given numbers of rows, then the ball. Return the agent's rewards."""
        rows, columns, (top, bottom) = self.rows, self.columns, BALL_ROWS
        rows[LEFT_PADDLE] += left_moves
        rows[RIGHT_PADDLE] += right_moves
        rows[LEFT_PADDLE:] = clip_values(rows[LEFT_PADDLE:], *PADDLE_RANGE)
        rows[PREVIOUS_BALL], columns[PREVIOUS_BALL] = rows[BALL], columns[BALL]
        columns[BALL] += self.directions
        unbounded_rows = rows[BALL] + self.slopes
        bounded_rows = clip_values(unbounded_rows, top, bottom)
        rows[BALL] = 2 * bounded_rows - unbounded_rows  # reflect in the wall
        self.slopes[bounded_rows != unbounded_rows] *= -1

        is_at_paddle = (columns[BALL] == BALL_COLUMNS[0]) | (columns[BALL] == BALL_COLUMNS[1])
        if not is_at_paddle.any():
            return np.zeros(len(self.slopes))
        offsets = rows[BALL] - np.where(self.directions > 0, rows[RIGHT_PADDLE], rows[LEFT_PADDLE])
        is_returned = is_at_paddle & (np.abs(offsets) <= PADDLE_REACH)
        slopes = SLOPE_RETENTION * self.slopes + SLOPE_PER_OFFSET * offsets
        self.slopes[is_returned] = clip_values(slopes, -MAX_SLOPE, MAX_SLOPE)[is_returned]
        self.directions[is_returned] *= -1
        return np.where(is_at_paddle & ~is_returned, -self.directions, 0.0)

    def render_pixels(self) -> Array:
        """Return each game's image, shape (games, `HEIGHT`, `WIDTH`)."""
        distances = np.abs(ROWS - self.rows[..., None])
        pixels = np.zeros((len(self.slopes), HEIGHT, WIDTH), np.float32)
        object_pixels = BRIGHTNESS * clip_values((RADIUS - distances) / BLUR_WIDTH, 0, 1)
        pixels[np.arange(len(pixels)), :, self.columns] = object_pixels
        return pixels


def convert_to_moves(actions: Array) -> Array:
    return PADDLE_SPEED * (2 * actions - 1)


def locate_objects(pixels: Array) -> Array:
    """Return the (column, row) of the ball, the left paddle and the right paddle, shape (..., 3, 2).

    This inverts `Courts.render_pixels`. `pixels` has shape (..., `HEIGHT` × `WIDTH`).
    """
    images = pixels.reshape(*pixels.shape[:-1], HEIGHT, WIDTH).clip(min=0)
    columns = np.arange(WIDTH)
    column_masks = np.array(
        [(columns > 0) & (columns < WIDTH - 1), columns == 0, columns == WIDTH - 1]
    )
    masses = images[..., None, :, :] * column_masks[:, None]
    coordinates = np.array(np.meshgrid(columns, ROWS))
    return np.einsum("...rc,arc->...a", masses, coordinates) / masses.sum(axis=(-2, -1))[..., None]


class PongVectorEnv(BulkEnv):
    """`Courts` as a Gymnasium vector environment. Restart games with `options={"reset_mask": mask}`."""

    def __init__(self, num_envs: int, max_episode_steps: int | None = STEP_LIMIT) -> None:
        super().__init__(num_envs, Box(-0.5, 1, (HEIGHT, WIDTH)), Discrete(2))
        self._step_limit = max_episode_steps or np.inf
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.opponent: Callable[[Array], Array] | None = None
        """A function from flattened, mirrored images to actions, or None for the scripted opponent."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        if (mask := (options or {}).get("reset_mask")) is None:
            self.courts = Courts(self.num_envs, self.np_random)
            self._step_counts = np.zeros(self.num_envs, int)
        else:
            self.courts.serve(mask, self.np_random)
            self._step_counts[mask] = 0
        return self.courts.render_pixels(), {}

    def step(self, actions: Array) -> StepResult:
        if self.opponent:
            mirrored_images = self.courts.render_pixels()[..., ::-1].reshape(len(actions), -1)
            left_moves = convert_to_moves(self.opponent(mirrored_images))
        else:
            left_moves = self.courts.compute_scripted_moves()
        rewards = self.courts.advance(left_moves, convert_to_moves(actions))
        self._step_counts += 1
        truncated = self._step_counts >= self._step_limit
        return self.courts.render_pixels(), rewards, rewards != 0, truncated, {}

    def keep_instances(self, mask: Array) -> None:
        """Simulate only the games of `mask`, until the next full `reset`."""
        self.courts.keep_games(mask)
        self._step_counts = self._step_counts[mask]


class PongEnv(gym.Env[Array, int]):
    """One game against the scripted opponent."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        self._envs, self.render_mode = PongVectorEnv(1, max_episode_steps=None), render_mode
        self.action_space = self._envs.single_action_space
        self.observation_space = self._envs.single_observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._envs.np_random = self.np_random
        return self._envs.reset()[0][0], {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        images, rewards, terminated, *_ = self._envs.step(np.array([action]))
        return images[0], float(rewards[0]), bool(terminated[0]), False, {}

    def render(self) -> Any:
        levels = 255 * self._envs.courts.render_pixels()[0].clip(min=0)
        return np.kron(levels[..., None], np.ones((16, 16, 3))).astype(np.uint8)


gym.register(
    GYM_ID,
    f"{__name__}:PongEnv",
    reward_threshold=0.6,
    max_episode_steps=STEP_LIMIT,
    vector_entry_point=f"{__name__}:PongVectorEnv",
)

PONG = World(
    name="pong",
    title="Pong",
    gym_id=GYM_ID,
    actions=("up", "down"),
    goal=0.6,
    collapse_threshold=-0.5,
    defaults={
        "lr": 0.05,
        "gamma": 0.93,
        "batch": 128,
        "optimizer": "adam",
        "baseline": "none",
        "normalize": "batch",
        "entropy": 0.03,
        "max_steps": STEP_LIMIT,
    },
    updates_per_second=1.0,
    is_vectorized=True,
    hidden_sizes=(32,),
    activation="relu",
    image_shape=(HEIGHT, WIDTH),
)
