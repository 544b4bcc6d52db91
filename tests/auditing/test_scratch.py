"""Tests for `pgviz.auditing.scratch`."""

import multiprocessing.util
import os
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import Mock

import matplotlib
import pytest
import torch
from imageio_ffmpeg import get_ffmpeg_exe

import pgviz as pgviz_package
from pgviz.auditing.scratch import FileChanges, ScratchDirectory
from tests.support.fault_injection import read_script_source
from tests.support.file_trees import read_tree, write_tree
from tests.support.helpers import ROOT, wait_until
from tests.support.script_processes import skip_watch_experiments, use_forked_scripts

SAVING_SCRIPT = """
import logging, multiprocessing, os, pickle, shutil, tempfile
from pathlib import Path
import matplotlib.pyplot as plt, numpy as np, pygame, torch
import sibling

logging.basicConfig(filename="train.log", level=logging.INFO)
Path("imported.txt").write_text("also written by each worker")

if __name__ == "__main__":
    assert torch.load("model.pt") == sibling.TRAINED
    for path in ("model.pt", Path(__file__).parent / "best.pt", os.path.expanduser("~/home.pt")):
        torch.save(torch.ones(2), path)
        assert torch.load(path, mmap=True).tolist() == [1, 1]
    np.save("scores.npy", [1, 2])
    assert np.load("scores.npy").tolist() == [1, 2]
    with tempfile.NamedTemporaryFile(delete=False) as file:
        pickle.dump("new", file)
    shutil.move(file.name, "agent.pkl")
    plt.savefig("curve.png")
    pygame.image.save(pygame.Surface((1, 1)), "frame.png")
    logging.info("appended")
    assert Path("train.log").read_text() == "oldINFO:root:appended\\n"
    os.remove("stale.txt")
    shutil.rmtree("runs")
    os.makedirs("runs/new")
    Path("runs/new/events").write_text("event")
    assert os.listdir("runs") == ["new"]
    worker = multiprocessing.Process(target=Path("worker.txt").write_text, args=("from a worker",))
    worker.start()
    worker.join()
    assert Path("worker.txt").read_text() == "from a worker"
    exec(Path("training.py").read_text(encoding="utf-8"))
"""


def write_files(directory, *names):
    write_tree(directory, dict.fromkeys(names, "old"))


@pytest.fixture
def temp_directory(monkeypatch):
    """A temp directory outside `tmp_path`, which is too long for the path of a Unix socket."""
    # multiprocessing caches its socket directory, so create that outside the one deleted here.
    multiprocessing.util.get_temp_dir()
    with tempfile.TemporaryDirectory() as directory:
        monkeypatch.setattr(tempfile, "tempdir", directory)
        monkeypatch.setitem(pgviz_package.ORIGINAL_ENVIRON, "TMPDIR", directory)
        yield Path(directory)


@pytest.fixture
def project(temp_directory, monkeypatch):
    """The working directory. It is inside the temp directory, and must still be protected."""
    (directory := temp_directory / "home" / "project").mkdir(parents=True)
    monkeypatch.chdir(directory)
    return directory


def test_audit_changes_no_file_and_lists_script_writes(
    pgviz, project, temp_directory, monkeypatch, capfd
):
    environment = pgviz_package.ORIGINAL_ENVIRON
    monkeypatch.setitem(environment, "MPLCONFIGDIR", matplotlib.get_cachedir())
    monkeypatch.delitem(environment, "PYTHONDONTWRITEBYTECODE", raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setitem(environment, name, str(project.parent))
    write_files(project, "best.pt", "../home.pt", "agent.pkl", "train.log", "stale.txt", "runs/a/b")
    torch.save(7, "model.pt")
    (project / "sibling.py").write_text("TRAINED = 7")
    (project / "training.py").write_text(read_script_source("manual_update"), encoding="utf-8")
    (project / "train.py").write_text(SAVING_SCRIPT)
    expected = read_tree(project.parent)

    status = pgviz("audit", "train.py", "--updates", 2, "--patience", 60, "--", 0, 100)

    output = capfd.readouterr()
    assert status == 0, output
    assert read_tree(project.parent) == expected
    assert not list(temp_directory.glob("pgviz-*"))
    [line] = [line for line in output.out.splitlines() if "would have" in line]
    assert "agent.pkl, best.pt" in line
    assert "deleted runs, stale.txt" in line


def test_watch_keeps_the_files_of_each_run_in_a_new_directory(pgviz, project, capfd, monkeypatch):
    use_forked_scripts(monkeypatch)
    skip_watch_experiments(monkeypatch)
    write_files(project, "model.pt", "stale.txt")
    saving_source = (
        "\nimport os\ntorch.save(7, 'model.pt')\nos.remove('stale.txt')\nopen('../log', 'w')"
    )
    (project / "train.py").write_text(
        read_script_source("manual_update") + saving_source, encoding="utf-8"
    )
    expected = read_tree(project.parent)

    options = "--headless", "--speed", "turbo", "--keys", "0.1:r", "--seconds", 0.2
    assert pgviz("watch", "train.py", *options, "--", 0, 2) == 0

    output = capfd.readouterr().out
    directories = list(project.glob("pgviz-train-*"))
    assert len(directories) == 2
    for directory in directories:
        assert f"{directory}: model.pt" in output
        assert torch.load(directory / "model.pt") == 7
        assert len(list(directory.glob("outside/**/log"))) == 1
        shutil.rmtree(directory)
    assert read_tree(project.parent) == expected


def run_script(source, keep_files=False, is_redirected=True):
    """Run `source` in the working directory without the tracer, which would import torch."""
    scratch = ScratchDirectory(Path("script.py"), pgviz_package.ORIGINAL_ENVIRON, keep_files)
    try:
        result = subprocess.run(
            [sys.executable, "-c", source],
            env=scratch.environment if is_redirected else pgviz_package.ORIGINAL_ENVIRON,
            capture_output=True,
            text=True,
        )
    finally:
        changes = scratch.close()
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout, changes


EXISTING_FILES = "a", "b", "logs/a", "logs/deep/b"
OPERATION_RUNNER = """
import glob, io, logging.handlers, os, pickle, shelve, shutil, sqlite3, subprocess, sys, tarfile, tempfile
from pathlib import Path

def write_file(path, mode="w"):
    with open(path, mode) as file:
        file.write("new")
        return file.name

root = os.getcwd()
for operation in {operations!r}:
    try:
        result = eval(operation)
    except OSError as error:
        result = "OSError" if os.name == "nt" or {is_random} else (type(error), error.filename)
    tree = [
        (os.path.relpath(path, root), path.is_symlink(), path.is_file() and path.read_bytes()[:20])
        for path in sorted(Path(root).rglob("*"))
    ]
    print(operation, result, tree)
"""
OPERATIONS = {
    "open": [
        *(f"write_file({name!r}, {mode!r})" for mode in ("x", "r+", "a", "w") for name in "ac"),
        *(f"write_file({name!r})" for name in ("missing/a", "logs", "", os.devnull, b"bytes")),
        "open('missing')",
        "os.write(os.open('b', os.O_WRONLY | os.O_APPEND), b'new')",
        "io.FileIO('logs/a', 'w').write(b'new'), isinstance(open('a').buffer.raw, io.FileIO)",
        "Path('logs/deep/b').touch(), os.truncate('logs/deep/b', 1), os.chmod('a', 0o444)",
        "os.access('c', os.R_OK), os.access('', os.R_OK), sorted(os.listdir(b'.'))",
        "pickle.loads(pickle.dumps(open)) is open",
    ],
    "directories": [
        "os.rmdir('logs')",
        "os.mkdir('logs')",
        "os.remove('logs/a'), os.rename('logs', 'backup'), os.makedirs('logs/deep')",
        "shutil.copytree('backup', 'copy'), sorted(glob.glob('*/*/*'))",
        "shutil.rmtree('backup'), os.path.exists('backup/deep'), os.path.isdir('copy')",
        "os.chdir('copy/deep'), os.getcwd(), write_file('../../a'), write_file('c'), os.path.abspath('..')",
        "subprocess.call([sys.executable, '-c', 'open(\"d\", \"w\")'], cwd='..')",
        "os.chdir(root), os.makedirs('x' * 60), write_file('x' * 60 + '/' + 'y' * 40)",
    ],
    "libraries": [
        "logging.handlers.RotatingFileHandler('a', backupCount=2).doRollover()",
        "tarfile.open('b', 'w').close()",
        "sqlite3.connect('new.db').execute('create table t (x)').connection.close()",
        "sqlite3.connect(':memory:').close(), shelve.open('logs/shelf').close()",
        "tempfile.NamedTemporaryFile(dir='.').close(), tempfile.TemporaryFile(dir='.').close()",
        "tempfile.TemporaryDirectory(dir='logs').cleanup()",
        "shutil.rmtree(shutil.move(shutil.move('logs', tempfile.mkdtemp()), 'restored') + '/deep')",
    ],
    "links": [
        "os.symlink(os.path.abspath('a'), 'latest'), write_file('latest'), os.readlink('latest')",
        "os.symlink('logs/deep', 'last'), write_file('last/../a'), os.listdir('last')",
        "os.link('b', 'hard'), write_file('hard', 'a'), os.remove('last')",
        "os.symlink('loop', 'loop'), write_file('loop')",
        "[os.path.realpath(path) for path in ('latest', 'loop', '', 'missing/../logs/', b'a')]",
    ],
}


def assert_operations_match(project, operations, is_random=False):
    """Assert that each operation's result and file tree match those of an unredirected process."""
    source = OPERATION_RUNNER.format(operations=operations, is_random=is_random)
    write_files(project, *EXISTING_FILES)
    expected_tree = read_tree(project)
    output, _ = run_script(source)
    assert read_tree(project) == expected_tree
    assert output.splitlines() == run_script(source, is_redirected=False)[0].splitlines()


@pytest.mark.parametrize("group", OPERATIONS)
def test_file_operations_match_unredirected_process(project, group):
    if group == "links" and os.name == "nt":
        pytest.skip("Symbolic links need a privilege.")
    assert_operations_match(project, OPERATIONS[group])


@pytest.mark.skipif(
    os.name == "nt", reason="The overlay has POSIX rules for replacing a directory."
)
@pytest.mark.parametrize("seed", range(2))
def test_random_file_operations_match_unredirected_process(project, seed):
    rng = random.Random(seed)
    paths = [*EXISTING_FILES, "logs", "logs/deep", "new", "new/a", "new/deep", "new/deep/b"]
    templates = [
        *["os.replace({!r}, {!r})", "os.rename({!r}, {!r})"] * 3,
        *["write_file({!r}, 'a')", "os.makedirs({!r})", "shutil.copy2({!r}, {!r})"],
        *["os.remove({!r})", "os.rmdir({!r})", "shutil.rmtree({!r})"],
    ]
    operations = [rng.choice(templates).format(*rng.sample(paths, 2)) for _ in range(80)]
    assert_operations_match(project, operations, is_random=True)


@pytest.mark.skipif(os.name == "nt", reason="Symbolic links need a privilege.")
def test_existing_symlink_resolves_to_redirected_file(project):
    write_files(project.parent, "storage/model")
    (project / "link").symlink_to("../storage")
    source = "open('link/model', 'w').write('new'); print(open('../storage/model').read())"
    assert run_script(source)[0] == "new\n"
    assert (project / "link/model").read_text() == "old"


def test_temp_files_and_caches_are_not_redirected(project, temp_directory, monkeypatch):
    cache = project.parent / "missing" / "cache"
    monkeypatch.setitem(pgviz_package.ORIGINAL_ENVIRON, "XDG_CACHE_HOME", str(cache))
    output, changes = run_script(
        "import os, tempfile; print(tempfile.mkstemp()[1], end='')\n"
        f"os.makedirs({str(cache)!r}); open({str(cache / 'fonts')!r}, 'w')"
    )
    assert Path(output).exists()
    assert (cache / "fonts").exists()
    assert changes.written == ()


def test_temp_directory_is_protected_when_it_is_the_working_directory(temp_directory, monkeypatch):
    monkeypatch.chdir(temp_directory)
    output, changes = run_script("import tempfile; print(tempfile.mkdtemp()); open('model', 'w')")
    assert list(temp_directory.iterdir()) == [Path(output.strip())]
    assert changes.written == ("model",)


def test_no_output_directory_is_made_if_nothing_was_written(project):
    write_files(project, "a", "b")
    _, changes = run_script("import os; open('a', 'a'); os.remove('b')", keep_files=True)
    assert changes == FileChanges(written=(), deleted=("b",), output_directory=None)
    assert read_tree(project) == {"a": b"old", "b": b"old"}


def test_files_stay_in_the_scratch_directory_if_they_cannot_be_moved(project, monkeypatch):
    for function in ("os.link", "shutil.copy2"):
        monkeypatch.setattr(function, Mock(side_effect=OSError("No space left on device")))
    _, changes = run_script("open('model', 'w').write('new')", keep_files=True)
    assert [path.read_text() for path in changes.output_directory.rglob("model")] == ["new"]
    assert read_tree(project) == {}


def test_ffmpeg_output_is_redirected(project):
    write_files(project, "video.mp4")
    command = [
        get_ffmpeg_exe(),
        "-v",
        "error",
        "-y",
        "-f",
        "lavfi",
        "-i",
        "color=d=0.1",
        "video.mp4",
    ]
    output, _ = run_script(
        f"import os, subprocess; subprocess.run({command!r}); print(os.path.getsize('video.mp4'))"
    )
    assert int(output) > 100
    assert read_tree(project) == {"video.mp4": b"old"}


def test_existing_sitecustomize_still_runs(project, monkeypatch):
    (project / "sitecustomize.py").write_text("print('customized')")
    monkeypatch.setitem(pgviz_package.ORIGINAL_ENVIRON, "PYTHONPATH", str(project))
    assert run_script("pass")[0] == "customized\n"


@pytest.mark.parametrize("keep_files", [False, True])
def test_scratch_directory_is_removed_after_pgviz_dies(project, temp_directory, keep_files):
    source = f"""
import os, pathlib, subprocess, sys
sys.path.insert(0, {str(ROOT)!r})
from pgviz.auditing.scratch import ScratchDirectory
scratch = ScratchDirectory(pathlib.Path("train.py"), os.environ, {keep_files})
subprocess.run([sys.executable, "-c", "open('model', 'w')"], env=scratch.environment)
os._exit(0)
"""
    subprocess.run([sys.executable, "-c", source], env=pgviz_package.ORIGINAL_ENVIRON, check=True)
    wait_until(lambda: not list(temp_directory.glob("pgviz-*")))
    assert len(list(project.rglob("model"))) == keep_files
    assert not (project / "model").exists()
