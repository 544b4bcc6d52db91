"""Tests for `pgviz.plugins.script_slicing`."""

import sys

import gymnasium as gym
import pytest

import pgviz as api
from pgviz.training import trainer

ENV_SOURCE = """
import gymnasium as gym
from tests.support import sample_envs

class Coin(sample_envs.StepCounter):
    def compute_reward(self, action):
        return {reward}
"""
TABLE_ENV_SOURCE = (
    ENV_SOURCE.format(reward="sum(self.table)")
    + """
    def __init__(self, table):
        self.table = table

table = []
for number in (1, 2):
    table.append(number)
"""
)
SAVE_SOURCE = "open('model.txt', 'w').write('overwritten')\n"
LOOP_SOURCE = "env = Coin()\nenv.reset()\nfor _ in range(3):\n    env.step(1)\n"


@pytest.fixture
def get_score(tmp_path, monkeypatch, pgviz, report):
    """Write `source` as coin.py beside a trained model, and return the score of `--env name`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    registry = dict(gym.registry)

    def train_from_source(source, name="coin.py", *flags):
        (tmp_path / "coin.py").write_text(source)
        (tmp_path / "model.txt").write_text("trained")
        trainer.clear_user_code_caches(includes_modules=True)
        result = report("train", "--env", name, "--batch", 2, "--updates", 1, *flags)
        assert (tmp_path / "model.txt").read_text() == "trained"
        return result["runs"][0]["returns"][0]

    yield train_from_source
    trainer.clear_user_code_caches(includes_modules=True)
    gym.registry.clear()
    gym.registry.update(registry)


@pytest.mark.parametrize("name", ["coin.py", "coin.py:Coin", "coin:Coin"])
def test_training_code_in_env_file_is_skipped(get_score, name):
    assert get_score(ENV_SOURCE.format(reward=5) + LOOP_SOURCE + SAVE_SOURCE, name) == 5


@pytest.mark.parametrize(
    "tail",
    [
        f"def main():\n    Coin().reset()\n    {SAVE_SOURCE}main()\nREWARD = 5",
        f"{LOOP_SOURCE}{SAVE_SOURCE}REWARD = 2\nREWARD += 3",
        f"{LOOP_SOURCE}def load():\n    global REWARD\n    REWARD = 5\nload()\n{SAVE_SOURCE}",
        f"REWARD = 5\ngym.register('Coin-v0', Coin)\nenv = gym.make('Coin-v0')\n{SAVE_SOURCE}",
        "REWARD = 5\nfrom stable_baselines3 import PPO\n"
        "from stable_baselines3.common.callbacks import BaseCallback\n"
        f"class Saver(BaseCallback): pass\nmodel = PPO('MlpPolicy', Coin()).learn(9, Saver())\n{SAVE_SOURCE}",
        "REWARD = 5\nimport a_missing_plotter\nif __name__ == '__main__':\n    a_missing_plotter.plot()",
    ],
    ids=["main", "constant", "global", "registered", "trainer-missing", "guarded"],
)
def test_env_dependencies_are_executed_at_any_position(get_score, tail):
    assert get_score(ENV_SOURCE.format(reward="REWARD") + tail) == 5


def test_policy_in_env_file_may_depend_on_instance(get_score):
    policy = (
        "import torch\nSIZE = env.action_space.n\n"
        "def make_net(inputs, _): return torch.nn.Linear(inputs, int(SIZE))\n"
    )
    source = ENV_SOURCE.format(reward=5) + LOOP_SOURCE + policy + SAVE_SOURCE
    assert get_score(source, "coin.py", "--policy", "coin.py:make_net") == 5


@pytest.mark.parametrize("name", ["coin.py", "coin.py:Coin", "coin.py:env"])
def test_module_level_instance_is_copied(get_score, name):
    assert (
        get_score(
            f"{TABLE_ENV_SOURCE}env = Coin(table)\nenv.reset()\nenv.step(0)\n{SAVE_SOURCE}", name
        )
        == 3
    )


def test_env_kwargs_and_factory_override_module_level_instance(get_score):
    source = TABLE_ENV_SOURCE + "env = Coin(table)\ndef make_env(): return Coin([9])"
    assert get_score(source, "coin.py", "--env-kwargs", "table=[7]") == 7
    assert get_score(source, "coin.py:make_env") == 9


def test_missing_constructor_arguments_are_named(get_score, capsys):
    with pytest.raises(AssertionError):
        get_score(TABLE_ENV_SOURCE)
    assert (
        "Coin requires the arguments table. Pass the arguments with --env-kwargs"
        in capsys.readouterr().err
    )


@pytest.mark.parametrize("name", ["coin:Shop/Coin-v0", "coin.py"])
def test_registration_function_is_called(get_score, name):
    source = (
        "import gymnasium as gym\ndef register_envs():\n"
        "    gym.register('Shop/Coin-v0', 'tests.support.sample_envs:Target')"
    )
    assert get_score(source, name) == 0


def test_api_accepts_instance_and_keeps_step_limit():
    result = api.train(env=gym.make("MountainCar-v0", max_episode_steps=7), batch=2, updates=1)
    assert result.returns == [-7]
