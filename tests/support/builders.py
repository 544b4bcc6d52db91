"""Settings, builders and assertions that tests of several packages share."""

import numpy as np
from numpy.testing import assert_array_equal

from tests.support.helpers import CONFIGURABLE_ENV_ID, ROOT, make_trained_run

WALK, LEVERS, QUEUE, SHIFT = (
    f"tests.support.learning_tasks:{name}" for name in ("Walk", "Levers", "Queue", "Shift")
)
SAMPLE_ENVS = "tests.support.sample_envs"
SAMPLE_POLICIES = ROOT / "tests/support/sample_policies.py"
ENV_METHOD_SETTINGS = [
    {"env": env, "method": method, "max_steps": 25, "batch": 3}
    | ({"epochs": 2} if method == "ppo" else {})
    for env in ("corridor", "cartpole", "bandit", "lake", "pendulum", "Acrobot-v1")
    for method in ("reinforce", "actor-critic", "ppo")
]
CORPUS = "good film\nbad film\nvery good film\nvery very bad\n"
SMALL_WORDS_SETTINGS = {
    "env": "words",
    "sentences": CORPUS,
    "word_scores": "good=1 bad=-1",
    "max_steps": 4,
    "kl": 0.5,
}


def get_return_curve(run):
    return run.history.returns[:, 0]


def make_configurable_env_settings(**env_kwargs):
    return {"env": CONFIGURABLE_ENV_ID, "env_kwargs": env_kwargs, "batch": 2}


def assert_same_runs(actual, expected):
    np.testing.assert_equal(vars(actual.history.get_rows()), vars(expected.history.get_rows()))
    assert_array_equal(actual.state.policy.theta, expected.state.policy.theta)
    assert_array_equal(actual.state.critic.network.theta, expected.state.critic.network.theta)


def train_variant(class_name, update_count=2, chunk_size=None, **overrides):
    """Train on the class `class_name` of `env_variants`, and return the mean return of each update."""
    env = f"tests.support.env_variants:{class_name}"
    run = make_trained_run(update_count, chunk_size=chunk_size, env=env, batch=6, **overrides)
    assert run.status == "ok", run.failure
    return run.history.returns.tolist()


def has_closed_all_envs(log_path):
    """Return whether `LifecycleLogger` wrote as many closes as constructions to `log_path`."""
    events = log_path.read_text()
    return events.count("+") == events.count("-") > 0
