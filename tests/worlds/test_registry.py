"""A test of the documented steps for adding a built-in world."""

import shutil
import subprocess
import sys

from tests.support.helpers import ROOT


def test_documented_stairs_world_registers_renders_and_trains(tmp_path):
    for directory in ("pgviz", "assets"):
        shutil.copytree(ROOT / directory, tmp_path / directory)
    shutil.copy(ROOT / "docs/examples/worlds/stairs.py", tmp_path / "pgviz/worlds")
    shutil.copy(ROOT / "docs/examples/views/stairs.py", tmp_path / "pgviz/views/worlds")
    world_registry = tmp_path / "pgviz/worlds/__init__.py"
    source = world_registry.read_text("utf-8").replace("(CORRIDOR,", "(CORRIDOR, STAIRS,")
    world_registry.write_text(f"from pgviz.worlds.stairs import STAIRS\n{source}", "utf-8")
    view_registry = tmp_path / "pgviz/views/worlds/__init__.py"
    entry = (
        'from pgviz.views.worlds.stairs import StairsView\nVIEW_CLASSES["stairs"] = StairsView\n'
    )
    view_registry.write_text(view_registry.read_text("utf-8") + entry, "utf-8")
    arguments = "-m pgviz --headless --env stairs --speed turbo --updates 40 --batch 8 --lr 0.3"
    assert "solved at update" in subprocess.check_output(
        [sys.executable, *arguments.split()], cwd=tmp_path, text=True
    )
