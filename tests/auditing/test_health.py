"""Tests for `pgviz.auditing.checks.health`, and the other warnings."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import pgviz
from tests.support.fault_injection import audit_sample_script

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
UPDATE_COUNTS = {"no-reward-signal": 5}


@pytest.mark.parametrize(
    ("code", "style", "edits", "expected_text"),
    [
        ("lr-too-low", "per_episode", ("lr=0.01", "lr=1e-7"), "learning rate of 1e-07"),
        ("lr-too-high", "per_episode", ("lr=0.01", "lr=1.0"), "learning rate of 1,"),
        ("gamma-too-low", "per_episode", ("0.99 * ", "0.5 * "), "about 2 rewards"),
        ("unscaled-observations", "per_episode", ("(state)[None]", "(state)[None] * 900"), "entropy"),
        ("no-reward-signal", "per_episode", ('"CartPole-v1"', '"CartPole-v1", max_episode_steps=7'), "All 5 episodes scored 7"),
        ("squashed-logits", "per_episode", ("nn.Softmax", "nn.Tanh(), nn.Softmax"), "tanh"),
        ("untrained-parameters", "per_episode", ("Adam(policy", "Adam(policy[2]"), "2 of the policy's 4"),
        ("entropy-penalty", "shared_trunk", ("- 0.05 *", "+ 0.05 *"), "0.05"),
    ],
)  # fmt: skip
def test_bad_setting_is_a_warning_with_its_numbers(code, style, edits, expected_text):
    result = audit_sample_script(style, *edits, update_count=UPDATE_COUNTS.get(code, 2))
    warnings = [finding for finding in result.findings if finding["severity"] == "warning"]
    assert (result.status, [warning["code"] for warning in warnings]) == (0, [code])
    assert expected_text in warnings[0]["message"]


class ThreeStepEnv(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 30, (1,)), gym.spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t = 0
        return np.float32([1]), {}

    def step(self, action):
        self.t += 1
        return np.float32([1 + self.t]), 1.0, self.t == 3, False, {}


def test_measurements_match_hand_calculation():
    env, log_odds = ThreeStepEnv(), torch.nn.Linear(1, 1)
    critic = torch.nn.Linear(1, 1)
    with torch.no_grad():
        log_odds.weight[:], log_odds.bias[:], critic.weight[:] = 0, np.log(3), -0.5
    optimizer = torch.optim.SGD([log_odds.bias], lr=0)
    with pgviz.audit() as result:
        for _ in range(8):
            state, loss = env.reset()[0], 0
            for discounted_return in (1.75, 1.5, 1):
                distribution = torch.distributions.Bernoulli(
                    log_odds(torch.tensor(state)).sigmoid()
                )
                action = distribution.sample()
                value = critic(torch.tensor(state)).item()
                loss -= distribution.log_prob(action) * (discounted_return - value)
                state = env.step(int(action))[0]
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
    health = result.report["health"]
    returns, values = np.array([1.75, 1.5, 1]), np.array([-0.5, -1, -1.5])
    assert health == pytest.approx(
        {
            "first_score": 3,
            "last_score": 3,
            "episode_length": 3,
            "kl_per_update": None,
            "max_kl": None,
            "initial_entropy": -(0.75 * np.log2(0.75) + 0.25 * np.log2(0.25)),
            # A trace ends after the next episode's first input.
            "observation_scale": (1 + 2 + 3 + 1) / 4,
            "horizon": 2,
            "explained_variance": 1 - (returns - values).var() / returns.var(),
        },
        abs=1e-5,
    )
