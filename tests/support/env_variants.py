"""Variants of one small environment, each with a property or defect that users' environments have."""

import enum
import os
import random
from pathlib import Path
from typing import TYPE_CHECKING

import gymnasium as gym
import numpy as np
from gymnasium import spaces

if TYPE_CHECKING:
    from gymnasium.core import ObsType, RenderFrame

TOP_FLOOR = 4


class Lift(gym.Env):
    """A lift that starts at a random floor and terminates at `TOP_FLOOR`. The reward is −1 per step."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012
    observation_space, action_space = spaces.Box(0, TOP_FLOOR, (1,)), spaces.Discrete(2)

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.floor, self.step_count = self.sample_start_floor(), 0
        return self.get_observation(), {}

    def step(self, action):
        self.floor = min(max(self.floor + self.get_direction(action), 0), TOP_FLOOR)
        self.step_count += 1
        terminated, truncated = self.floor == TOP_FLOOR, self.step_count == 30
        return self.get_observation(), self.compute_reward(), terminated, truncated, {}

    def render(self):
        return np.full((4, 6, 3), (50 * self.floor, 200, 0), np.uint8)

    def sample_start_floor(self):
        return int(self.np_random.integers(TOP_FLOOR))

    def get_direction(self, action):
        return 1 if action else -1

    def get_observation(self):
        return np.array([self.floor], np.float32)

    def compute_reward(self):
        return -1.0


class OldStep(Lift):
    def step(self, action):
        observation, reward, done, _, info = super().step(action)
        return observation, reward, done, info


class OldReset(Lift):
    def reset(self):
        return super().reset()[0]


class NoOptions(Lift):
    def reset(self, seed=None):
        return super().reset(seed=seed)


class NoInfo(Lift):
    def reset(self, seed=None, options=None):
        return super().reset(seed=seed)[0]


class WrongShape(Lift):
    def get_observation(self):
        return np.array([self.floor, self.step_count], np.float32)


class NoneReward(Lift):
    def compute_reward(self):
        pass


class RewardWithGradient(Lift):
    def compute_reward(self):
        import torch

        return -torch.ones((), requires_grad=True)


class NonstandardTypes(Lift):
    def __init__(self, observation_type="array", reward_type="float"):
        import torch

        self.buffer = np.zeros(1, np.float32)
        converters = {"array": np.array, "list": list, "tensor": torch.tensor, "float": sum}
        converters["buffer"] = lambda values: self.buffer.__setitem__(..., values) or self.buffer
        self.convert_observation = converters[observation_type]
        self.convert_reward = converters[reward_type]

    def get_observation(self):
        return self.convert_observation([float(self.floor)])

    def compute_reward(self):
        return self.convert_reward([-1.0])


class Sign(gym.Space):
    def contains(self, x):
        return isinstance(x, str)


class WithSign(Lift):
    observation_space = spaces.Dict(
        sign=Sign(), lift=spaces.Tuple([Sign(), Lift.observation_space])
    )

    def get_observation(self):
        return {"sign": "mind the gap", "lift": ("going up", super().get_observation())}


class SharedInstance(gym.Env):
    """An environment whose instances all delegate to one `Lift`."""

    observation_space, action_space, lift = Lift.observation_space, Lift.action_space, Lift()

    def reset(self, *, seed=None, options=None):
        return self.lift.reset(seed=seed)

    def step(self, action):
        return self.lift.step(action)


class Faulty(Lift):
    """A lift that ignores its seed and uses the global random generators."""

    def sample_start_floor(self):
        return random.randrange(TOP_FLOOR)

    def get_direction(self, action):
        return super().get_direction(action) * (np.random.rand() < 0.7)  # noqa: NPY002

    def render(self):
        random.random(), np.random.rand()  # noqa: NPY002
        return super().render()


class SeedsNumpy(Lift):
    def reset(self, *, seed=None, options=None):
        np.random.seed(seed)  # noqa: NPY002
        return super().reset(seed=seed)

    def get_direction(self, action):
        return super().get_direction(action) * (np.random.rand() < 0.7)  # noqa: NPY002


class InFractions(Lift):
    def render(self):
        return super().render() / 255


class Hinted(Lift):
    """A lift whose annotations use names imported only under `TYPE_CHECKING`."""

    def reset(self, *, seed=None, options=None) -> tuple[ObsType, dict]:
        return super().reset(seed=seed)

    def render(self) -> RenderFrame:
        return super().render()


class Thrifty(Lift):
    """A lift that renders black frames under SDL's dummy video driver."""

    def render(self):
        is_headless = os.environ.get("SDL_VIDEODRIVER") == "dummy"
        return np.zeros((4, 6, 3), np.uint8) if is_headless else super().render()


class Game(Lift):
    metadata = {"render_modes": ["human"], "render_fps": 5}  # noqa: RUF012

    def __init__(self):
        import pygame

        pygame.display.init()
        assert pygame.display.get_driver() == "dummy"
        self.window = pygame.display.set_mode((6, 4))

    def render(self):
        self.window.fill((50 * self.floor, 200, 0))


class InText(Lift):
    metadata = {"render_modes": ["ansi"], "render_fps": 5}  # noqa: RUF012

    def render(self):
        return f"\x1b[31mfloor\x1b[0m\n{'#' * self.floor}@"


class Button(enum.IntEnum):
    DESCEND = 0
    CLIMB = 1


class Named(Lift):
    observation_space = spaces.Dict(
        floor=spaces.Discrete(TOP_FLOOR + 1, start=10), tired=spaces.Box(0, 1)
    )
    actions = Button

    def get_observation(self):
        return {"floor": 10 + self.floor, "tired": np.array([self.step_count / 30], np.float32)}


class WithMeanings(Lift):
    def get_action_meanings(self):
        return ["GO_DOWN", "GO_UP"]


class RewardOnArrival(Lift):
    def step(self, action):
        observation, _, terminated, _, info = super().step(action)
        return observation, float(terminated), terminated, False, info


class Guarded(Lift):
    """A lift whose last action is always masked."""

    def __init__(self, buttons=3):
        self.action_space = spaces.Discrete(buttons)

    def action_masks(self):
        return np.arange(self.action_space.n) < self.action_space.n - 1


class TwoLevers(Lift):
    action_space = spaces.MultiDiscrete([2, 3], start=[0, 5])

    def get_direction(self, action):
        return super().get_direction(action[0])

    def action_masks(self):
        return [1, 1, 1, 0, 1]


class LifecycleLogger(Lift):
    """A lift that appends "+" to `log_path` on construction and "-" on `close`."""

    def __init__(self, log_path, render_mode=None):
        self.log_path = Path(log_path)
        self.log_event("+")

    def close(self):
        self.log_event("-")

    def log_event(self, event):
        with self.log_path.open("a") as file:
            file.write(event)


class ImageObservations(Lift):
    observation_space = spaces.Box(0, 255, (100, 100, 3), np.uint8)

    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, False, self.step_count == 40 + self.floor, {}

    def get_observation(self):
        return np.full((100, 100, 3), self.step_count + 50 * self.floor, np.uint8)
