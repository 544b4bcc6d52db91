"""Constants and builders that many tests share."""

import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
lazy from multiprocessing.forkserver import ensure_running

import numpy as np

from pgviz.records import Batch, Steps
from pgviz.runs.run import Run
from pgviz.training.agent_factory import get_agent
from pgviz.training.trainer import run_training_job
from pgviz.worlds.defaults import make_settings

ROOT = Path(__file__).parents[2]
PGVIZ_COMMAND = [sys.executable, str(ROOT / "main.py")]
TIMEOUT_SECONDS = 60
CONFIGURABLE_ENV_ID = "tests.support.configurable_env:Odd-v0"


def wait_until(condition):
    """Poll `condition` until it is true. Fail after `TIMEOUT_SECONDS`."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@cache
def get_preloaded_context():
    """Return a multiprocessing context whose processes start with torch already imported.

    Each import takes seconds. Only Linux can fork safely after it, so other platforms spawn.
    """
    if sys.platform != "linux":
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pgviz.training.trainer"])
    # Start the server now: inside `Pool`, it would inherit a signal mask that blocks SIGINT.
    ensure_running()
    return context


def use_preloaded_workers(monkeypatch):
    """Start the workers that the current test creates or restarts from `get_preloaded_context`."""
    monkeypatch.setattr("pgviz.workers.worker.SPAWN_CONTEXT", get_preloaded_context())


def call_in_new_process(function, *arguments):
    """Return `function(*arguments)`, computed in a new process from `get_preloaded_context`."""
    with ProcessPoolExecutor(1, get_preloaded_context()) as executor:
        return executor.submit(function, *arguments).result()


def make_corridor_batch(*episodes, rewards=None, runs=1):
    """Return a corridor batch from the actions of `episodes`. `rewards` defaults to −1 per step."""
    actions = np.concatenate(episodes)
    lengths = np.array([len(episode) for episode in episodes]).reshape(runs, -1)
    rewards = -np.ones(len(actions)) if rewards is None else np.array(rewards, float)
    final_observations = np.zeros(len(episodes), int)
    return Batch(
        Steps(lengths),
        np.zeros_like(actions),
        actions,
        rewards,
        final_observations,
        final_observations == 0,
    )


def make_training_setup(runs=1, **overrides):
    """Return the settings for `overrides`, their agent, and its untrained state."""
    settings = make_settings(overrides)
    agent = get_agent(settings)
    return settings, agent, agent.make_initial_state(settings, runs)


def make_trained_run(updates, runs=1, changes=(), chunk_size=None, until_solved=False, **overrides):
    """Return a run trained in this process for `updates` updates, `chunk_size` per job."""
    run = Run(make_settings(overrides), changes, runs)
    while (
        run.update_count < updates
        and run.can_continue
        and not (until_solved and run.history.is_solved)
    ):
        remaining_count = 1 if until_solved else updates - run.update_count
        run.apply_progress(
            run_training_job(
                run.make_job(
                    min(chunk_size or remaining_count, remaining_count), records_batch=True
                )
            )
        )
    return run


TEST_DRIVE_MENU_KEYS = ["h", "right", "right", "return"]
"""The keys that open the test drive from the main menu."""
