"""Print the seconds and steps that Stable-Baselines3's PPO takes to solve Pong.

Usage: SEED [JSON], where JSON overrides `HYPERPARAMETERS`.

The peer gets pgviz's own bulk environment, and the same network as pgviz's policy.
"""

import json
import sys
import time
from collections import deque

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from pgviz.worlds.pong import PONG, PongVectorEnv

HYPERPARAMETERS = {
    "n_envs": 128,
    "n_steps": 32,
    "batch_size": 1024,
    "n_epochs": 4,
    "learning_rate": 0.02,
    "gamma": 0.97,
    "gae_lambda": 0.95,
    "ent_coef": 0.01,
    "clip_range": 0.2,
    "net_arch": [32],
    "max_steps": 2_000_000,
}
"""The fastest of 16 configurations, which vary each value but the last."""


class PongVecEnv(VecEnv):
    def __init__(self, env_count, seed):
        self.envs, self.first_seed, self.render_mode = PongVectorEnv(env_count), seed, None
        self.scores = deque(maxlen=PONG.defaults["batch"])
        super().__init__(
            env_count, self.envs.single_observation_space, self.envs.single_action_space
        )

    def reset(self):
        return self.envs.reset(seed=self.first_seed)[0]

    def step_async(self, actions):
        self.actions = actions

    def step_wait(self):
        images, rewards, terminated, truncated, _ = self.envs.step(self.actions)
        is_done, infos = terminated | truncated, [{}] * self.num_envs
        for index in np.flatnonzero(is_done):
            infos[index] = {
                "terminal_observation": images[index],
                "TimeLimit.truncated": not terminated[index],
            }
        if is_done.any():
            self.scores.extend(rewards[is_done])
            images, _ = self.envs.reset(options={"reset_mask": is_done})
        return images, rewards, is_done, infos

    def get_attr(self, name, indices=None):
        return [getattr(self, name)] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = None  # required by `VecEnv`, but unused


class StopWhenSolvedCallback(BaseCallback):
    def _on_step(self):
        scores = self.training_env.scores
        return len(scores) < scores.maxlen or sum(scores) < PONG.goal * len(scores)


seed, values = int(sys.argv[1]), HYPERPARAMETERS | json.loads([*sys.argv, "{}"][2])
torch.set_num_threads(1)
env, max_steps = PongVecEnv(values.pop("n_envs"), seed), values.pop("max_steps")
policy_kwargs = {"net_arch": values.pop("net_arch"), "activation_fn": torch.nn.ReLU}
model = PPO("MlpPolicy", env, policy_kwargs=policy_kwargs, seed=seed, device="cpu", **values)
start_time = time.perf_counter()
model.learn(max_steps, StopWhenSolvedCallback())  # an unsolved run counts as solved at the limit
print(time.perf_counter() - start_time, model.num_timesteps)
