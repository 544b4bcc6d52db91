"""Corrupt each kind of file that pgviz reads, at random, and pass it to a command.

Run as `python -m tests.support.file_fuzzer SEED COUNT`. It limits its own time and memory, so it
needs its own process. The benchmarks run it for much longer than the tests do.
"""

import faulthandler
import json
import math
import random
import re
import resource
import sys
import tempfile
import zipfile
from collections import Counter
from contextlib import closing, redirect_stderr, redirect_stdout
from io import BytesIO, StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from pgviz.app.workers import Workers
from pgviz.cli import commands
from pgviz.lessons.levels.level import hash_json
from pgviz.lessons.levels.loader import read_level_file
from pgviz.lessons.levels.submission import Entry, compute_student_seed, update_submission_file
from pgviz.runs.file_format import DOCUMENT_NAME
from pgviz.training import jobs
from pgviz.utils.files import get_asset_path
from tests.support.helpers import ROOT

FILE_TIMEOUT_SECONDS, MAX_BYTES = 30, 1_300_000_000
"""`MAX_BYTES` excludes torch, whose CUDA build maps 0.5 GB more than its CPU build."""
NUMBERS = 0, 1, -1, 2, 7, 0.5, 10**9, 2**64, 1e308, -1e308, 1e-320, math.nan, math.inf
VALUES = *NUMBERS, None, True, "", "x", "ppo", "lake", "\0", "9" * 5000, [], [0], [[]], {}, {"a": 1}
SETTINGS_TOML = b"""\
env = "lake"
method = "ppo"
lr = 0.02
batch = 2
max-steps = 9
epochs = 2
clip = 0.1
gamma-t = true
seed = 3
"""
WINDOW_FLAGS = [
    "--headless",
    "--size",
    "1024x576",
    "--speed",
    "turbo",
    "--seconds",
    "0.2",
    "--keys",
]


def corrupt_bytes(data, rng):
    """Return `data` with one range replaced or removed, as by a disk error or a partial download."""
    start = rng.randrange(len(data))
    stop = start + rng.choice([0, 1, 1, 9, len(data)])
    replacement = rng.choice([b"", rng.randbytes(1), bytes(9), data[max(start - 40, 0) : start]])
    return data[:start] + replacement + data[stop:]


def mutate_toml(data, rng):
    """Return `data` as valid TOML with one value replaced."""
    line = rng.choice(list(re.finditer(rb"(?m)^[\w-]+ = (.+)$", data)))
    value = json.dumps(rng.choice(VALUES)).replace("NaN", "nan").replace("Infinity", "inf")
    return data[: line.start(1)] + value.encode() + data[line.end(1) :]


def mutate_json(data, rng):
    """Return `data` as valid JSON with one value replaced or removed."""
    document = json.loads(data)
    container, key = rng.choice(list(_iter_entries(document)))
    container[key] = rng.choice(VALUES)
    if rng.random() < 0.1:
        del container[key]
    return json.dumps(document).encode()


def mutate_submission(data, rng):
    """Return `data` with one level's moves mutated under a valid checksum, or as `mutate_json` does."""
    if rng.random() < 0.3:
        return mutate_json(data, rng)
    document = json.loads(data)
    entry = rng.choice(document["levels"])
    entry["moves"] = json.loads(mutate_json(json.dumps(entry["moves"]), rng))
    entry["checksum"] = hash_json(["student", entry["fingerprint"], entry["moves"]])
    return json.dumps(document).encode()


def _iter_entries(container):
    for key in container if isinstance(container, dict) else range(min(len(container), 3)):
        yield container, key
        if isinstance(container[key], dict | list):
            yield from _iter_entries(container[key])


def mutate_array(data, rng):
    array = np.load(BytesIO(data))
    with np.errstate(all="ignore"):
        variants = (
            *(array[1:], array[..., 1:], array[..., None], array.ravel(), array.T, array.sum()),
            *(array.repeat(2, axis=-1), array[::-1], -array, array * 0, array * 1e300),
            *(array.astype(dtype) for dtype in (np.int8, np.float16, np.float32, float, ">f8")),
            np.zeros((10**12, 0)),
        )
    np.save(file := BytesIO(), variants[rng.randrange(len(variants))])
    return file.getvalue()


def mutate_zip(data, rng):
    """Return the archive `data` with one member mutated, and with valid checksums."""
    with (
        zipfile.ZipFile(BytesIO(data)) as source,
        zipfile.ZipFile(file := BytesIO(), "w") as target,
    ):
        mutated_name = rng.choice([DOCUMENT_NAME, rng.choice(source.namelist())])
        mutate = mutate_json if mutated_name == DOCUMENT_NAME else mutate_array
        for name in source.namelist():
            target.writestr(
                name, mutate(source.read(name), rng) if name == mutated_name else source.read(name)
            )
    return file.getvalue()


def make_file_cases(directory):
    """Return a valid file's bytes, a mutator and a command that reads it, for each file type."""
    report_path, save_path = directory / "valid.json", directory / "valid.pgviz"
    run_command(
        ["train", "--updates", "4", "--changes", "1:lr=0.01 2:p=0.5", "--report", str(report_path)]
    )
    gym_flags = ["--env", "MountainCarContinuous-v0", "--max-steps", "9", "--batch", "2"]
    run_command(["train", *gym_flags, "--updates", "2", "--save", str(save_path)])
    fixture = (ROOT / "tests/fixtures/format-1.pgviz").read_bytes()
    navigation_command = [
        *WINDOW_FLAGS,
        "0.03:g 0.07:home 0.1:space 0.13:shift+tab 0.17:v",
        "--open",
    ]
    level_keys = " ".join(
        f"{0.03 * index:.2f}:return {0.03 * index + 0.02:.2f}:n" for index in range(6)
    )
    level_command = ["challenges", *WINDOW_FLAGS, level_keys]
    submission_command = ["challenges", *WINDOW_FLAGS, "", "--submission"]
    return {
        "saved run, in the window": (fixture, mutate_zip, navigation_command),
        "saved run, in training": (fixture, mutate_zip, ["train", "--updates", "2", "--open"]),
        "saved Gymnasium run": (save_path.read_bytes(), mutate_zip, [*WINDOW_FLAGS, "", "--open"]),
        "report": (report_path.read_bytes(), mutate_json, ["train", "--replay"]),
        "settings": (SETTINGS_TOML, mutate_toml, ["train", "--updates", "2", "--settings"]),
        "lesson": (
            _read_first_cards("tour.toml", 3),
            mutate_toml,
            ["tour", *WINDOW_FLAGS, "0.05:n 0.1:n 0.15:j"],
        ),
        "levels": (_read_first_cards("challenges.toml", 5), mutate_toml, level_command),
        "submission": (_make_submission(directory), mutate_submission, submission_command),
    }


def _read_first_cards(asset_name, card_count):
    parts = get_asset_path(asset_name).read_bytes().split(b"\n[[card]]")
    return b"\n[[card]]".join(parts[: card_count + 1])


def _make_submission(directory):
    """Return a submission with a solution to a level of each kind."""
    path, seed = directory / "submission.json", compute_student_seed("Student")
    levels = [source.build_level(seed) for source in read_level_file().sources[:5]]
    entries = [Entry.from_moves("Student", each, next(each.iter_solutions())) for each in levels]
    update_submission_file(path, "Student", entries, frozenset())
    return path.read_bytes()


def run_command(arguments):
    with redirect_stdout(None), redirect_stderr(StringIO()) as stderr:
        return commands.run_command_line(arguments), stderr.getvalue()


def classify_outcome(arguments):
    """Run `arguments`, assert that any error is concise, and return "opened" or "refused"."""
    status, stderr = run_command(arguments)
    assert len(stderr.splitlines()) <= 2, stderr
    assert len(stderr) < 600, stderr
    # Only the trainer detects these errors, and it has no access to the file name.
    if "does not match this environment" in stderr or "cannot be created" in stderr:
        assert status, stderr
        return "refused"
    if status == 2:
        assert arguments[-1] in stderr, stderr
        return "refused"
    assert status == 0 or "NaN or infinite" in stderr, stderr
    return "opened"


def fuzz_files(first_seed, file_count):
    """Return the outcome counts of `file_count` corrupt files, with seeds from `first_seed`."""
    jobs.import_trainer()
    limit = psutil.Process().memory_info().data + MAX_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    outcomes = Counter()
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Workers()) as workers,
        patch("pgviz.cli.window.Workers", lambda **_: workers),  # so that torch loads once
        patch.object(Workers, "close"),
    ):
        cases, path = list(make_file_cases(Path(directory)).items()), Path(directory, "corrupt")
        for seed in range(first_seed, first_seed + file_count):
            (kind, (valid_data, mutate, command)), rng = (
                cases[seed % len(cases)],
                random.Random(seed),
            )
            path = path.with_suffix(".json" if kind == "submission" else "")
            path.write_bytes(rng.choice([corrupt_bytes, mutate, mutate])(valid_data, rng))
            faulthandler.dump_traceback_later(FILE_TIMEOUT_SECONDS, exit=True)
            try:
                outcomes[classify_outcome([*command, str(path)])] += 1
            except BaseException as error:
                error.add_note(f"Seed {seed}, file type: {kind}")
                raise
    return outcomes


if __name__ == "__main__":
    print(json.dumps(fuzz_files(*map(int, sys.argv[1:]))))
