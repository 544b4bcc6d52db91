"""Tests for `pgviz.runs.saving`."""

import errno
import json
import os
import random
import signal
import subprocess
import sys
import zipfile
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from pgviz.cli import commands
from pgviz.runs import loading, saving
from pgviz.runs.file_format import DOCUMENT_NAME
from pgviz.runs.run_tree import RunTree
from pgviz.utils.errors import BadInputError
from pgviz.utils.files import reserve_output_path
from tests.support.builders import ENV_METHOD_SETTINGS, assert_same_runs
from tests.support.helpers import ROOT, call_in_new_process, make_trained_run
lazy from tests.support.file_fuzzer import fuzz_files  # imports `resource`, which Windows lacks


def test_uncompressed_file_is_exempt_from_unpacked_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_UNPACKED_BYTES", 1000)
    saving.save_snapshot([[run := make_trained_run(2, env="cartpole")]], tmp_path / "large.pgviz")
    assert_same_runs(loading.load_run_trees(tmp_path / "large.pgviz")[0].run, run)


def test_runs_with_different_network_sizes_share_one_file(tmp_path):
    small, large = (
        make_trained_run(1, env="FrozenLake-v1", env_kwargs={"map_name": name})
        for name in ("4x4", "8x8")
    )
    saving.save_snapshot([[small, large]], tmp_path / "both.pgviz")
    (tree,) = loading.load_run_trees(tmp_path / "both.pgviz")
    assert_same_runs(tree.run, small)
    assert_same_runs(tree.inactive_branches[0], large)


def test_infinite_values_and_numpy_scalars_round_trip(tmp_path):
    run = make_trained_run(1, env="tests.support.configurable_env:Goal-v0", batch=2)
    overflowed = np.full_like(run.state.policy.mean_square, np.inf)
    run.state = replace(run.state, policy=replace(run.state.policy, mean_square=overflowed))
    saving.save_snapshot([[run]], tmp_path / "overflow.pgviz")
    assert (
        loading.load_run_trees(tmp_path / "overflow.pgviz", trusted_names=None)[0].run.world.goal
        == 4
    )


@pytest.fixture
def save_path(tmp_path):
    path = tmp_path / "run.pgviz"
    saving.save_snapshot([[make_trained_run(6, chunk_size=2, env="cartpole", max_steps=20)]], path)
    return path


def make_flags(overrides):
    return [
        argument
        for name, value in overrides.items()
        for argument in (f"--{name.replace('_', '-')}", value)
    ]


@pytest.mark.parametrize(
    "overrides",
    ENV_METHOD_SETTINGS,
    ids=lambda overrides: f"{overrides['env']}-{overrides['method']}",
)
def test_resumed_run_matches_uninterrupted_run(report, tmp_path, overrides):
    partial_path, resumed_path = tmp_path / "partial.pgviz", tmp_path / "resumed.pgviz"
    report("train", *make_flags(overrides), "--updates", 2, "--save", partial_path)
    original_bytes = partial_path.read_bytes()
    assert (
        report("train", "--open", partial_path, "--updates", 3, "--save", resumed_path)["updates"]
        == 5
    )
    assert_same_runs(loading.load_run_trees(resumed_path)[0].run, make_trained_run(5, **overrides))
    assert partial_path.read_bytes() == original_bytes


def test_new_process_resumes_bit_for_bit(save_path, tmp_path):
    arguments = "train", "--open", save_path, "--updates", 3, "--save", tmp_path / "more"
    assert call_in_new_process(commands.run_command_line, [*map(str, arguments)]) == 0
    assert_same_runs(
        loading.load_run_trees(tmp_path / "more")[0].run,
        make_trained_run(9, env="cartpole", max_steps=20),
    )


@pytest.mark.parametrize("command", [["train"], ["--headless", "--speed", "turbo"]])
def test_from_update_truncates_run_and_only_explicit_flags_override(report, save_path, command):
    result = report(*command, "--open", save_path, "--from-update", 2, "--updates", 3, "--lr", 0.5)
    assert result["changes"] == [{"update": 2, "setting": "lr", "value": 0.5}]
    expected = report(
        "train", "--env", "cartpole", "--max-steps", 20, "--changes", "2:lr=0.5", "--updates", 5
    )
    assert result["runs"] == expected["runs"]


def test_divergence_from_stored_state_is_reported(report, tmp_path, capsys):
    run = make_trained_run(4)
    run.state = replace(
        run.state,
        policy=replace(run.state.policy, theta=run.state.policy.theta + 1e-4),
    )
    saving.save_snapshot([[run]], path := tmp_path / "perturbed.pgviz")
    assert report("train", "--open", path, "--updates", 1)["differs_from"] is None
    assert report("train", "--open", path, "--from-update", 4, "--updates", 0)["differs_from"] == 0
    assert "not the original" in capsys.readouterr().err


def rewrite_archive(path, edit):
    with zipfile.ZipFile(path) as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members[DOCUMENT_NAME])
    edit(document, members)
    with zipfile.ZipFile(path, "w") as target:
        for name, data in (members | {DOCUMENT_NAME: json.dumps(document)}).items():
            target.writestr(name, data)


def add_pickle(_, members):
    header = b"{'descr': '|O', 'fortran_order': False, 'shape': (1,), }".ljust(117) + b"\n"
    members["0/updates.npy"] = b"\x93NUMPY\x01\x00v\x00" + header + b"cbuiltins\nexit\n(tR."


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-99]), "truncated"),
        (lambda path: path.write_text("hello"), "not a run saved by pgviz"),
        (lambda path: path.unlink(), "No such file"),
        (
            lambda path: rewrite_archive(path, lambda document, _: document.update(version=99)),
            "newer pgviz",
        ),
        (lambda path: rewrite_archive(path, add_pickle), "corrupt"),
        (
            lambda path: rewrite_archive(
                path, lambda document, _: document["timelines"][0][0]["settings"].update(env="os:X")
            ),
            "would import",
        ),
    ],
)
def test_invalid_file_is_rejected_with_file_name(save_path, capsys, corrupt, cause):
    corrupt(save_path)
    assert commands.run_command_line(["train", "--open", str(save_path)]) == 2
    stderr = capsys.readouterr().err
    assert cause in stderr
    assert save_path.name in stderr


def test_zip_bomb_is_rejected(save_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(save_path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("0/more.npy", bytes(10**6))
    with pytest.raises(BadInputError, match="the maximum for a compressed archive"):
        loading.load_run_trees(save_path)


def test_corrupted_file_loads_unchanged_or_is_rejected(save_path):
    valid_bytes = save_path.read_bytes()
    original = loading.load_run_trees(save_path)[0].run
    rng = random.Random(0)
    rejected_count = 0
    for _ in range(200):
        data = bytearray(valid_bytes)
        offset = rng.randrange(len(data))
        data[offset : offset + rng.choice([1, 1, 9])] = rng.randbytes(rng.choice([0, 1, 1]))
        save_path.write_bytes(data)
        try:
            assert_same_runs(loading.load_run_trees(save_path)[0].run, original)
        except BadInputError:
            rejected_count += 1
    assert rejected_count > 100


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_DATA")
def test_fuzzed_files_open_or_are_rejected_within_resource_limits():
    outcomes = call_in_new_process(fuzz_files, 0, 24)
    assert outcomes["opened"] > 1
    assert outcomes["refused"] > 12


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("0/policy_theta", lambda array: array.astype(float)),
        ("0/policy_mean_square", lambda array: array[:, 1:]),
        ("0/centre", lambda array: array[:, 0]),
        ("0/0/total_scores", lambda array: array.repeat(2, axis=1)),
        ("0/0/episodes", lambda array: -array),
    ],
)
def test_arrays_with_invalid_dtype_shape_or_sign_are_rejected(save_path, name, edit):
    def edit_array(_, members):
        np.save(file := BytesIO(), edit(np.load(BytesIO(members[f"{name}.npy"]))))
        members[f"{name}.npy"] = file.getvalue()

    rewrite_archive(save_path, edit_array)
    with pytest.raises(BadInputError, match="corrupt"):
        loading.load_run_trees(save_path)


def test_full_disk_is_reported_and_preserves_existing_file(launch, save_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    original_bytes, pilot = save_path.read_bytes(), launch(speed="turbo").run_frames(1)
    pilot.app.files.set_save_path(save_path)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert "No space left" in pilot.press("ctrl+s").get_text()
    assert pilot.run_frames(3).run.update_count == 5
    assert (save_path.read_bytes(), list(save_path.parent.iterdir())) == (
        original_bytes,
        [save_path],
    )


def test_reserved_output_paths_are_unique(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        reserve_output_path("a:b/c", ".png") as first,
        reserve_output_path("a:b/c", ".png") as second,
    ):
        assert first != second
        assert first.parent == second.parent == tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="requires os.fork")
def test_save_is_atomic_under_sigkill(save_path):
    program = f"""
import os, pathlib, random, time
from pgviz.runs import loading, saving
path = pathlib.Path({str(save_path)!r})
snapshot = saving.create_snapshot(loading.load_run_trees(path))
for seed in range(20):
    if not (child_pid := os.fork()):
        while True:
            saving.save_snapshot(snapshot, path)
    time.sleep(random.Random(seed).uniform(0.002, 0.03))
    os.kill(child_pid, {signal.SIGKILL})
    os.wait()
    print(loading.load_run_trees(path)[0].run.update_count)
"""
    stdout = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert stdout.split() == ["6"] * 20


def test_snapshot_is_unaffected_by_later_training(launch):
    pilot = launch(speed="turbo").run_frames(3)
    ((run,),) = saving.create_snapshot([RunTree(pilot.run)])
    pilot.run_frames(3)
    assert_same_runs(run, make_trained_run(3))
