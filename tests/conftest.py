import json

import pytest
from hypothesis import settings

from pgviz.app.window import start_display
from pgviz.app.workers import Workers
from pgviz.cli import commands
from pgviz.plugins import user_code
from pgviz.training import trainer
from tests.support.pilot import Pilot

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def workers():
    """Worker processes, shared by all tests so that torch is imported once. They are stateless."""
    start_display(headless=True)
    shared_workers = Workers()
    yield shared_workers
    shared_workers.close()


@pytest.fixture(autouse=True)
def isolated_state_directory(tmp_path, monkeypatch):
    """Redirect the user's state directory, which contains the autosaves, to `tmp_path`."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setattr("pgviz.cli.window.user_state_path", lambda name: tmp_path / "state" / name)


@pytest.fixture
def in_tmp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def launch(workers):
    """A function that passes its keyword arguments to a new `Pilot`, which is closed at teardown."""
    pilots = []

    def launch_app(**options):
        pilots.append(Pilot(workers, **options))
        return pilots[-1]

    yield launch_app
    for pilot in pilots:
        pilot.close()


@pytest.fixture
def pgviz(workers, monkeypatch):
    """A function that runs a command line in this process and returns its exit status."""
    monkeypatch.setattr("pgviz.cli.window.Workers", lambda **_: workers)
    monkeypatch.setattr("pgviz.cli.card_runner.Workers", lambda: workers)
    monkeypatch.setattr(Workers, "close", lambda _: None)
    return lambda *arguments: commands.run_command_line([*map(str, arguments)])


@pytest.fixture
def report(tmp_path, pgviz):
    """A function that runs a command line in this process and returns its parsed `--report` file."""

    def run_and_read_report(*options, status=0, name="report.json", arguments=()):
        """Assert that the exit status is `status`. `arguments` are passed to the audited script."""
        path, script_arguments = tmp_path / name, ("--", *arguments) if arguments else ()
        assert pgviz(*options, "--report", path, *script_arguments) == status
        return json.loads(path.read_text(), parse_constant=pytest.fail)

    return run_and_read_report


@pytest.fixture
def small_lab_jobs(monkeypatch):
    """Shrink the lab's sampling jobs, because a lockstep frame waits for one."""
    monkeypatch.setattr("pgviz.analysis.estimator.STEPS_PER_CHUNK", 15_000)
    monkeypatch.setattr("pgviz.analysis.estimator.MAX_SEQUENTIAL_ESTIMATES", 8)
    monkeypatch.setattr("pgviz.app.screens.lab.sampling.MAX_SWEEP_JOB_BATCHES", 2)
    monkeypatch.setattr("pgviz.analysis.lambda_sweep.MIN_BATCH_COUNT", 2)


@pytest.fixture
def clean_code_caches():
    """Clear the trainer's caches of user code at teardown."""
    yield
    trainer.clear_user_code_caches()


@pytest.fixture
def isolated_imports(tmp_path, monkeypatch):
    """Run in `tmp_path`, and unload the user's modules at teardown."""
    monkeypatch.chdir(tmp_path)
    yield
    user_code.clear_caches(unload_modules=True)
