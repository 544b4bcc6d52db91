"""CartPole steps per second, compared with a typical tutorial training loop."""

import time
from statistics import median

import gymnasium as gym
import torch

from benchmarks.harness import SEEDS, print_row, run_pgviz


def measure_plain_loop(seed: int, seconds: float = 3) -> float:
    """Return the steps per second of REINFORCE with one environment and one forward pass per step."""
    torch.manual_seed(seed)
    env = gym.make("CartPole-v1")
    network = torch.nn.Sequential(torch.nn.Linear(4, 32), torch.nn.Tanh(), torch.nn.Linear(32, 2))
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    step_count, start_time = 0, time.perf_counter()
    while time.perf_counter() - start_time < seconds:
        (observation, _), is_done, log_probabilities = env.reset(seed=seed + step_count), False, []
        while not is_done:
            policy = torch.distributions.Categorical(logits=network(torch.from_numpy(observation)))
            action = policy.sample()
            log_probabilities.append(policy.log_prob(action))
            observation, _, terminated, truncated, _ = env.step(action.item())
            is_done = terminated or truncated
        returns = (0.99 ** torch.arange(len(log_probabilities))).cumsum(0).flip(0)
        optimizer.zero_grad()
        (-torch.stack(log_probabilities) @ (returns - returns.mean())).backward()
        optimizer.step()
        step_count += len(log_probabilities)
    return step_count / (time.perf_counter() - start_time)


def measure_throughput() -> None:
    plain_rate = median(measure_plain_loop(seed) for seed in SEEDS)
    for name, flags in (
        ("defaults", ["--updates", 100]),
        ("`--batch 256`", ["--updates", 50, "--batch", 256]),
    ):
        reports = [
            run_pgviz("train", "--env", "cartpole", "--seed", seed, *flags) for seed in SEEDS
        ]
        rate = median(report["steps"] / report["train_seconds"] for report in reports)
        measured = f"{rate:,.0f} steps/s, {rate / plain_rate:.0f}× a plain loop"
        is_met = rate >= min(300_000, 100 * plain_rate)
        print_row(f"`train`, CartPole, {name}", measured, "300,000 or 100×", is_met)
