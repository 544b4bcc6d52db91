"""An episode that a person plays, step by step."""

from pgviz.envs.adapter import encode_observation, make_env, serialize_env_kwargs
from pgviz.records import Batch
from pgviz.settings import Settings
from pgviz.settings.demonstrations import Demonstration
from pgviz.views.scene import LiveEpisode
from pgviz.worlds.demonstrations import get_dynamics_tag, replay_episode
from pgviz.worlds.world import World


class HumanEpisode:
    def __init__(self, world: World, settings: Settings, seed: int) -> None:
        self._env_spec = world.gym_id, serialize_env_kwargs(world, settings)
        self._env = make_env(*self._env_spec)
        self.demonstration = Demonstration(seed, "", get_dynamics_tag(settings))
        """The steps so far, in the form that a run stores."""
        observation, _ = self._env.reset(seed=seed)
        self.observation = encode_observation(self._env.observation_space, observation)
        self._previous_observation = self.observation
        self.last_action: int | None = None
        self.score = 0.0
        self.is_over = False

    def step(self, action: int) -> None:
        observation, reward, is_terminated, is_truncated, _ = self._env.step(action)
        self._previous_observation = self.observation
        self.observation = encode_observation(self._env.observation_space, observation)
        actions = f"{self.demonstration.actions}{action}"
        self.demonstration = self.demonstration._replace(actions=actions)
        self.last_action, self.is_over = action, is_terminated or is_truncated
        self.score += float(reward)

    def to_live_episode(self, progress: float) -> LiveEpisode:
        return LiveEpisode(
            tuple(self._previous_observation.flat),
            tuple(self.observation.flat),
            self.last_action,
            progress,
            len(self.demonstration.actions),
            self.score,
        )

    def to_batch(self) -> Batch:
        return replay_episode(*self._env_spec, self.demonstration)
