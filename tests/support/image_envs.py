"""An environment with an image in several encodings, and policies for it."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from torch import nn

HEIGHT, WIDTH, STEP_COUNT = 5, 6, 4


class Beacon(gym.Env):
    """One cell is lit. Action 1 is rewarded if that cell is in the right half, and 0 otherwise."""

    def __init__(self, encoding="grey", zoom=1, is_continuous=False, has_mask=False):
        self.encoding, self.zoom, self.has_mask = encoding, zoom, has_mask
        self.action_space = spaces.Box(-0.1, 0.1, (1,)) if is_continuous else spaces.Discrete(3)
        image = self.encode_image(np.zeros((HEIGHT, WIDTH)))
        self.observation_space = spaces.Box(0, 255, image.shape, image.dtype)
        if encoding == "dict":
            self.observation_space = spaces.Dict(
                clock=spaces.Box(0, STEP_COUNT, (1,)), view=self.observation_space
            )

    def encode_image(self, cells):
        cells = np.kron(cells, np.ones((self.zoom, self.zoom)))
        match self.encoding:
            case "grey":
                return np.float32(0.25 + 0.5 * cells)
            case "board":
                return np.int64(7 * cells)
            case "planes":
                return np.uint8([1 - cells, cells])
        return np.uint8(np.dstack([200 * cells, 90 - 90 * cells, 30 + 0 * cells]))

    def observe(self):
        cells = np.zeros((HEIGHT, WIDTH))
        self.cell = tuple(self.np_random.integers((HEIGHT, WIDTH)))
        cells[self.cell] = 1
        image, info = self.encode_image(cells), {}
        if self.has_mask:
            info["action_mask"] = np.int8([1, 1, 0])
        is_dict = self.encoding == "dict"
        return {"clock": np.float32([self.clock]), "view": image} if is_dict else image, info

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock = 0
        return self.observe()

    def step(self, action):
        self.clock += 1
        reward = float((np.sum(action) > 0) == (self.cell[1] >= WIDTH // 2))
        observation, info = self.observe()
        return observation, reward, self.clock == STEP_COUNT, False, info


class Reach(gym.Env):
    """Thirty varying numbers, with a goal that is constant within an episode."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(arm=spaces.Box(0, 1, (30,)), goal=spaces.Box(0, 1, (2,)))

    def observe(self):
        return {"arm": self.np_random.random(30, np.float32), "goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.clock, self.goal = 0, self.np_random.random(2, np.float32)
        return self.observe(), {}

    def step(self, action):
        self.clock += 1
        return self.observe(), 1.0, self.clock == STEP_COUNT, False, {}


def make_beacon_options(env_kwargs=None, **overrides):
    defaults = {"batch": 4, "min_steps": 0, "max_steps": STEP_COUNT, "env_kwargs": env_kwargs}
    return {"env": f"{__name__}:Beacon", **defaults, **overrides}


class StartsWithConvolution(nn.Sequential):
    def __init__(self, input_size, output_size):
        super().__init__(nn.Conv2d(3, output_size, (HEIGHT, WIDTH)), nn.Flatten())


class ReshapesFlatInput(StartsWithConvolution):
    def forward(self, rows):
        return super().forward(rows.view(-1, HEIGHT, WIDTH, 3).permute(0, 3, 1, 2))


class TakesFeatures(StartsWithConvolution):
    def forward(self, images, features):
        return super().forward(images) * features


class NamesFlatSizeAsShape(nn.Linear):
    def __init__(self, observation_shape, n_actions):
        super().__init__(observation_shape, n_actions)


class DetachesInput(nn.Linear):
    def forward(self, rows):
        return super().forward(rows.detach())


class UsesNumpy(nn.Linear):
    def forward(self, rows):
        return super().forward(torch.from_numpy(rows.numpy() / 2))
