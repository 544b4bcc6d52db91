"""Time rejax's compiled training until the policy scores 475 on CartPole.

For each seed on stdin, print the required iteration count and the training seconds. The time is
the minimum of `REPEAT_COUNT` runs, and excludes the search for that count, compilation and
evaluation. `cold SEED ITERATIONS` only trains, so that the caller can time a whole launch.
"""

import sys
import time

import jax
from rejax import PPO

MAX_ITERATIONS, REPEAT_COUNT = 400, 3
SETTINGS = {
    "env": "CartPole-v1",
    "num_envs": 16,
    "num_steps": 64,
    "num_epochs": 1,
    "num_minibatches": 1,
    "learning_rate": 0.1,
    "gae_lambda": 1.0,
    "agent_kwargs": {"hidden_layer_sizes": (32,)},
    "ent_coef": 0.0,
}
"""rejax's PPO hyperparameters: the best of about 60 sets on seeds below 100, at pgviz's network size."""
ppo = PPO.create(**SETTINGS)
init_train_state = jax.jit(lambda seed: ppo.init_state(jax.random.PRNGKey(seed)))
evaluate_policy = jax.jit(lambda state: ppo.eval_callback(ppo, state, state.rng)[1].mean())


@jax.jit
def train(state: object, iteration_count: int) -> object:
    """Run the loop that `PPO.train` runs between evaluations."""
    return jax.lax.fori_loop(0, iteration_count, lambda _, state: ppo.train_iteration(state), state)


def count_required_iterations(seed: int) -> int:
    """Return the first iteration count at which the policy scores 475, evaluating after each one."""
    state = init_train_state(seed)
    for count in range(1, MAX_ITERATIONS):
        if evaluate_policy(state := train(state, 1)) >= 475:
            return count
    return MAX_ITERATIONS


def time_training(seed: int, iteration_count: int) -> float:
    state, start_time = jax.block_until_ready(init_train_state(seed)), time.perf_counter()
    jax.block_until_ready(train(state, iteration_count))
    return time.perf_counter() - start_time


if sys.argv[1:2] == ["cold"]:
    time_training(*map(int, sys.argv[2:]))
else:
    for seed in map(int, sys.stdin):
        count = count_required_iterations(seed)
        print(count, min(time_training(seed, count) for _ in range(REPEAT_COUNT)), flush=True)
