"""Print the seconds that Stable-Baselines3's PPO takes to solve an environment with RL Zoo settings.

Usage: ID SEED
"""

import sys
import time

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env

ZOO_HYPERPARAMETERS = {
    "CartPole-v1": {
        "n_steps": 32,
        "batch_size": 256,
        "gae_lambda": 0.8,
        "gamma": 0.98,
        "n_epochs": 20,
        "learning_rate": lambda remaining: remaining * 1e-3,
        "clip_range": lambda remaining: remaining * 0.2,
    },
    "Pendulum-v1": {
        "n_steps": 1024,
        "gamma": 0.9,
        "learning_rate": 1e-3,
        "use_sde": True,
        "sde_sample_freq": 4,
    },
}
ENV_COUNTS_AND_GOALS = {"CartPole-v1": (8, 475), "Pendulum-v1": (4, -250)}


class StopWhenSolvedCallback(BaseCallback):
    def _on_step(self):
        scores = [episode["r"] for episode in self.model.ep_info_buffer]
        return len(scores) < 100 or np.mean(scores) < goal


gym_id, seed = sys.argv[1], int(sys.argv[2])
env_count, goal = ENV_COUNTS_AND_GOALS[gym_id]
torch.set_num_threads(1)
model = PPO(
    "MlpPolicy",
    make_vec_env(gym_id, env_count, seed),
    seed=seed,
    device="cpu",
    **ZOO_HYPERPARAMETERS[gym_id],
)
start_time = time.perf_counter()
# RL Zoo trains for 100,000 steps. An unsolved run counts as solved then, which favours the peer.
model.learn(100_000, StopWhenSolvedCallback())
print(time.perf_counter() - start_time)
