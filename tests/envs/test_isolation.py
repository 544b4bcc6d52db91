"""Tests for `pgviz.envs.isolation`."""

import os
import random
import subprocess

from tests.support.builders import has_closed_all_envs, train_variant
from tests.support.helpers import PGVIZ_COMMAND


def test_env_using_global_rngs_is_reproducible_and_restores_their_state():
    rng_state = random.getstate()
    assert (
        train_variant("Faulty", 4)
        == train_variant("Faulty", 4, chunk_size=1)
        != train_variant("Faulty", 4, seed=1)
    )
    assert random.getstate() == rng_state


def test_train_command_closes_envs_and_uses_dummy_video_driver(tmp_path):
    (tmp_path / "both.py").write_text(
        "from tests.support.env_variants import Game, LifecycleLogger\n"
        "class Both(LifecycleLogger):\n"
        "    def __init__(self): LifecycleLogger.__init__(self, 'log'); Game.__init__(self)"
    )
    command = [*PGVIZ_COMMAND, "train", "--env", "both.py", "--updates", "1", "--batch", "2"]
    subprocess.run(command, cwd=tmp_path, check=True, env=os.environ | {"SDL_VIDEODRIVER": "x11"})
    assert has_closed_all_envs(tmp_path / "log")
