"""Print the relative errors between pgviz's and Stable-Baselines3's advantages and losses on one batch."""

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.logger import configure

from pgviz.learning.method import Episodes
from pgviz.methods import actor_critic, ppo
from pgviz.runs.run import Run
from pgviz.training.agent_factory import get_agent
from pgviz.training.trainer import run_training_job
from pgviz.worlds.defaults import make_settings

OVERRIDES = {
    "env": "cartpole",
    "method": "ppo",
    "max_steps": 40,
    "normalize": "none",
    "gae_lambda": 0.9,
}
run = Run(make_settings(OVERRIDES))
run.apply_progress(run_training_job(run.make_job(2)))
settings, state, agent = run.settings, run.state, get_agent(run.settings)
batch = agent.collect_batch(state.policy.theta, np.random.default_rng(0))
assert 0 < batch.terminated.sum() < len(batch.terminated), (
    "batch must contain both terminated and truncated episodes, "
    f"got {batch.terminated.sum()} terminated of {len(batch.terminated)}"
)
agent.critic.load_state(state.critic)
log = actor_critic.advantages(Episodes(batch), agent.critic, settings)
step_count = len(batch.rewards)
weights = log.weights.numpy()

model = PPO(
    "MlpPolicy",
    "CartPole-v1",
    n_steps=step_count,
    batch_size=step_count,
    n_epochs=1,
    normalize_advantage=False,
    seed=0,
)
buffer = RolloutBuffer(
    step_count,
    model.observation_space,
    model.action_space,
    "cpu",
    settings.gae_lambda,
    settings.gamma,
)
# Stable-Baselines3 bootstraps a truncated episode by adding γ V to the last reward.
rewards = batch.rewards.copy()
final_values = agent.critic(torch.tensor(batch.final_observations)).detach().numpy()
rewards[batch.steps.ends - 1] += settings.gamma * final_values * ~batch.terminated
observations, actions = torch.tensor(batch.observations), torch.tensor(batch.actions)
with torch.no_grad():
    _, log_probs, _ = model.policy.evaluate_actions(observations, actions)
noise = np.random.default_rng(0).normal(0, 0.3, step_count)
old_log_probs = log_probs + torch.tensor(noise, dtype=torch.float32)
for t in range(step_count):
    is_episode_start = batch.steps.t[t] == 0
    buffer.add(
        batch.observations[t],
        batch.actions[t],
        rewards[t],
        is_episode_start,
        log.baselines[t],
        old_log_probs[t],
    )
buffer.compute_returns_and_advantage(torch.zeros(1), dones=np.ones(1))
print(np.abs(buffer.advantages[:, 0] - weights).max() / np.abs(weights).max())

model.rollout_buffer = buffer
model.set_logger(configure(format_strings=[]))
model.train()
loss = -ppo.clipped_objective((log_probs - old_log_probs).exp(), log.weights, 0.2).mean().item()
print(abs(model.logger.name_to_value["train/policy_gradient_loss"] / loss - 1))
