"""A cached training run for each kind of policy network."""

from functools import cache

from tests.support.helpers import CONFIGURABLE_ENV_ID, ROOT, make_trained_run

NETWORK_SETTINGS = {
    "cartpole": {"env": "cartpole"},
    "no hidden layer": {"env": "cartpole", "hidden": "none"},
    "table": {"env": "lake"},
    "large table": {"env": "Taxi", "hidden": "none"},
    "embedding": {"env": "lake", "hidden": "5"},
    "gaussian": {"env": "pendulum", "epochs": 1},
    "scaled inputs": {"env": "MountainCarContinuous-v0", "hidden": "6"},
    "many actions": {
        "env": CONFIGURABLE_ENV_ID,
        "env_kwargs": "observation=image,action=many",
        "hidden": "4",
    },
    "several means": {"env": CONFIGURABLE_ENV_ID, "env_kwargs": "action=matrix", "hidden": "none"},
    "deep": {"env": "Acrobot-v1", "hidden": "9,3,9,9,9,9,9,20"},
}
POLICY_SETTINGS = NETWORK_SETTINGS | {
    "corridor": {"start_p": 0.3},
    "one action": {"env": CONFIGURABLE_ENV_ID, "env_kwargs": "observation=scalar,action=single"},
    "huge weights": {"env": "cartpole", "reward_shift": 10**6},
    "the user's": {"env": "cartpole", "policy": f"{ROOT}/tests/support/sample_policies.py:Linear"},
}


@cache
def get_trained_run(name):
    overrides = {"batch": 2, "max_steps": 12, "baseline": "constant", "baseline_value": 3}
    return make_trained_run(3, **overrides, **POLICY_SETTINGS[name])
