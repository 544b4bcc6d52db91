"""Small environments, each with one property that users' environments have."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary


class StepCounter(gym.Env):
    """An environment that observes its step count and terminates after `length` steps."""

    observation_space, action_space, length = Box(-np.inf, np.inf, (1,)), Discrete(2), 1

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.options = 0, options or {}
        self.random_value = self.np_random.random()
        return self.get_observation(), self.get_info()

    def step(self, action):
        self.step_count += 1
        reward, is_done = self.compute_reward(action), self.step_count == self.length
        return self.get_observation(), reward, is_done, False, self.get_info()

    def get_observation(self):
        return np.float32([self.step_count])

    def get_info(self):
        return {}

    def compute_reward(self, action):
        return float(action)


class PriceHistory(StepCounter):
    length = 1700


class Endless(StepCounter):
    length = None

    def get_observation(self):
        return np.float32([0])


class Password(StepCounter):
    """A task whose first observation reveals the action that is rewarded on the last step."""

    length = 2

    def get_observation(self):
        return np.float32([round(self.random_value) + 1 if self.step_count == 0 else 0])

    def compute_reward(self, action):
        return float(self.step_count == self.length and action == round(self.random_value))


class Lottery(Password):
    """A task whose rewarded action is never observed, so memory cannot help."""

    def get_observation(self):
        return np.float32([self.step_count])


class LoadedLottery(Lottery):
    def compute_reward(self, action):
        return float(self.step_count == self.length and action == (self.random_value < 0.75))


class Bakery(StepCounter):
    """Demand is a tenth of the largest order. A loaf costs 1 and sells for 2."""

    observation_space, action_space, length = Box(0, 100, (1,)), Box(0, 1000, (1,)), 20

    def get_observation(self):
        return np.float32([100 * self.random_value])

    def compute_reward(self, action):
        return 2 * min(float(action[0]), 100 * self.random_value) - float(action[0])


class Target(StepCounter):
    def compute_reward(self, action):
        return float(action == self.options.get("target"))


class Relays(StepCounter):
    action_space = MultiBinary(3)

    def get_info(self):
        return {"action_mask": np.int8([0, 1, 2])}

    def compute_reward(self, action):
        return float(action @ [100, 10, 1])


class Delivery(StepCounter):
    """Only a success sets `is_success`."""

    def get_info(self):
        info = {"=cost": np.float32(3), "update": 7, "route": "north", "map": np.zeros(4)}
        return info | ({"is_success": True} if getattr(self, "is_delivered", False) else {})

    def compute_reward(self, action):
        self.is_delivered = action == 1
        return float(action)


class Screen(StepCounter):
    observation_space, length = Box(0, 255, (210, 160, 3), np.uint8), 3

    def get_observation(self):
        return np.full((210, 160, 3), self.step_count, np.uint8)


class SharedCoins(StepCounter):
    """Each episode has one coin after step 12, but all instances record it in one list."""

    length, taken = 15, []

    def reset(self, seed=None, options=None):
        self.taken.clear()
        return super().reset(seed=seed)

    def compute_reward(self, action):
        if self.step_count < 12 or self.taken or not self.can_reach_coin(action):
            return 0.0
        self.taken.append(1)
        return 1.0

    def can_reach_coin(self, action):
        return True


class SharedAfterLearning(SharedCoins):
    """Only a trained policy, which always takes action 1, reaches the coin."""

    def reset(self, seed=None, options=None):
        self.streak = 0
        return super().reset(seed=seed)

    def compute_reward(self, action):
        self.streak += action
        return action + 100 * super().compute_reward(action)

    def can_reach_coin(self, action):
        return self.streak == self.length


class TwoLocks(StepCounter):
    """A task that rewards the actions 1, 1, 0 and then a hidden one, so half of the episodes must fail."""

    length = 4

    def compute_reward(self, action):
        self.actions = [*(self.actions if self.step_count > 1 else []), action]
        return float(self.actions == [1, 1, 0, round(self.random_value)])
