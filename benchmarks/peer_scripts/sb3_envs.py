"""Print the seconds until Stable-Baselines3's PPO averages GOAL over 100 episodes.

Usage: ID GOAL TIMEOUT_SECONDS SEED. The output is `inf` on a timeout.
"""

import sys
import time

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

# RL Zoo settings, where available: (environment count, use VecNormalize, PPO keyword arguments).
ZOO_HYPERPARAMETERS = {
    "Acrobot-v1": (16, True, {"n_steps": 256, "gae_lambda": 0.94, "n_epochs": 4}),
    "MountainCar-v0": (16, True, {"n_steps": 16, "gae_lambda": 0.98, "n_epochs": 4}),
    "LunarLander-v3": (
        16,
        False,
        {"n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01},
    ),
    "InvertedPendulum-v5": (
        1,
        True,
        {
            "n_steps": 32,
            "gamma": 0.999,
            "learning_rate": 0.000222425,
            "ent_coef": 1.37976e-07,
            "clip_range": 0.4,
            "n_epochs": 5,
            "gae_lambda": 0.9,
            "max_grad_norm": 0.3,
            "vf_coef": 0.19816,
        },
    ),
}


class StopWhenSolvedCallback(BaseCallback):
    def _on_step(self):
        global is_solved
        if self.locals["dones"].any():
            scores = [episode["r"] for episode in self.model.ep_info_buffer]
            is_solved = len(scores) == 100 and np.mean(scores) >= goal
        return not is_solved and time.perf_counter() - start_time < timeout_seconds


gym_id, goal = sys.argv[1], float(sys.argv[2])
timeout_seconds, seed = float(sys.argv[3]), int(sys.argv[4])
env_count, should_normalize, ppo_kwargs = ZOO_HYPERPARAMETERS.get(
    gym_id, (8, gym_id == "Hopper-v5", {"n_steps": 256})
)
torch.set_num_threads(1)
# As in pgviz, an environment with no time limit is truncated at 1,000 steps.
time_limit_kwargs = {"max_episode_steps": 1000} if gym_id.startswith("CliffWalking") else {}
envs = make_vec_env(gym_id, env_count, seed, env_kwargs=time_limit_kwargs)
if should_normalize:
    envs = VecNormalize(envs, gamma=ppo_kwargs.get("gamma", 0.99))
model = PPO("MlpPolicy", envs, seed=seed, device="cpu", **ppo_kwargs)
is_solved, start_time = False, time.perf_counter()
model.learn(10**9, StopWhenSolvedCallback())
print(time.perf_counter() - start_time if is_solved else "inf")
