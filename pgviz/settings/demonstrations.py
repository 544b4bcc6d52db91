"""The text format of the `demonstrations` setting: comma-separated SEED/ACTIONS[/TAG] entries."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

SCRIPT = "script"
"""The value that selects Pong's scripted teacher instead of recorded episodes."""
MAX_EPISODES, MAX_STEPS = 1000, 10_000
ACTION_COUNTS = {"corridor": 2, "bandit": 2, "cartpole": 2, "lake": 4, "pong": 2}
"""The number of actions in each world that accepts demonstrations."""
ENTRY_PATTERN = re.compile(r"([0-9]{1,20})/([0-9]+)(?:/([0-9a-f]{8}))?")


class Demonstration(NamedTuple):
    """One episode, from which the observations and rewards are recomputed."""

    seed: int
    """The seed of the environment's reset."""
    actions: str
    """One digit for each step."""
    dynamics_tag: str = ""
    """A checksum of the environment's arguments during the episode, or "" to match any."""

    def __str__(self) -> str:
        return f"{self.seed}/{self.actions}/{self.dynamics_tag}".rstrip("/")


@lru_cache(maxsize=8)  # every setting change reruns all validators
def parse_demonstrations(text: str) -> tuple[Demonstration, ...]:
    """Return the recorded episodes in `text`. `SCRIPT` has none."""
    episodes = tuple(map(_parse_entry, text.split(","))) if text not in ("", SCRIPT) else ()
    step_count = sum(len(episode.actions) for episode in episodes)
    if len(episodes) > MAX_EPISODES or step_count > MAX_STEPS:
        raise ValueError(
            f"--demonstrations accepts at most {MAX_EPISODES:,} episodes and {MAX_STEPS:,} steps, "
            f"got {len(episodes):,} and {step_count:,}."
        )
    return episodes


def _parse_entry(entry: str) -> Demonstration:
    if not (match := ENTRY_PATTERN.fullmatch(entry)):
        raise ValueError(
            f"--demonstrations has an invalid entry, {entry!r:.40}. Expected {SCRIPT}, or "
            "SEED/ACTIONS entries with one digit for each action, as in 0/101,1/1011."
        )
    return Demonstration(int(match[1]), match[2], match[3] or "")


def append_demonstration(text: str, episode: Demonstration) -> str:
    """Return `text` with `episode` appended. A recorded episode replaces `SCRIPT`."""
    return str(episode) if text in ("", SCRIPT) else f"{text},{episode}"


def validate_settings(settings: Any) -> None:
    """Raise `ValueError` unless `demonstrations` and `imitate_until` are valid for `settings.env`."""
    text, env = settings.demonstrations, settings.env
    if not text:
        if settings.imitate_until:
            raise ValueError(f"--imitate-until {settings.imitate_until} requires --demonstrations.")
        return
    if text == SCRIPT and env != "pong":
        raise ValueError(f"--demonstrations {SCRIPT} requires --env pong, got --env {env}.")
    if env not in ACTION_COUNTS:
        raise ValueError(
            f"--demonstrations requires one of --env {', '.join(ACTION_COUNTS)}, got --env {env}."
        )
    for episode in parse_demonstrations(text):
        if (action := int(max(episode.actions))) >= ACTION_COUNTS[env]:
            raise ValueError(
                f"--demonstrations requires actions from 0 to {ACTION_COUNTS[env] - 1} "
                f"in --env {env}, got {action}."
            )
