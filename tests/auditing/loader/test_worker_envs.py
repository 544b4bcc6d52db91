"""Tests for `pgviz.auditing.loader.worker_envs`."""

import multiprocessing

import pytest

from tests.support.fault_injection import read_script_source, trace_with_experiments

WORKER_ENV_SOURCE = """
import multiprocessing
import numpy as np

def serve(connection):
    env = gym.make("CartPole-v1")
    connection.send(env.reset()[0])
    while True:
        state, reward, done, _, info = env.step(connection.recv())
        connection.send((env.reset()[0] if done else state, reward, done, info))

class Workers:
    observation_space, action_space = gym.spaces.Box(-9, 9, (4,)), gym.spaces.Discrete(2)

    def __init__(self):
        self.pipes = [multiprocessing.Pipe() for _ in range(ENV_COUNT)]
        for _, child in self.pipes:
            multiprocessing.get_context("fork").Process(target=serve, args=(child,), daemon=True).start()

    def reset(self):
        return np.array([parent.recv() for parent, _ in self.pipes])

    def step(self, actions):
        results = [parent.send(a) or parent.recv() for (parent, _), a in zip(self.pipes, actions)]
        return tuple(map(np.array, zip(*results)))

envs = Workers()
envs.single_observation_space, envs.single_action_space = envs.observation_space, envs.action_space
"""


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # forking a process that has threads
def test_own_subprocess_vector_env_is_traced_and_rerun():
    source = read_script_source(
        "vector_ppo",
        *(
            "envs = gym.make_vec(args.env, ENV_COUNT, vectorization_mode=args.mode)",
            WORKER_ENV_SOURCE,
        ),
        *("envs.reset(seed=args.seed)[0]", "envs.reset()"),
        *("terminated, truncated, _ = ", "done, _ = ", "terminated | truncated", "done"),
    )
    earlier_children = set(multiprocessing.active_children())
    try:
        results = trace_with_experiments(source, 0, 1).experiments
    finally:
        for child in set(multiprocessing.active_children()) - earlier_children:
            child.kill()
    assert (results.findings, results.problem, results.properties["gamma"]) == ((), "", 0.99)
    assert results.checks == ("clip", "credit", "episode boundaries", "critic")
