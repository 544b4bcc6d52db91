"""Start the processes of audited scripts without importing torch each time, which takes seconds."""

from functools import cache
from types import SimpleNamespace

import pgviz
from pgviz.auditing.grading import CAN_FORK
from pgviz.auditing.grading.fork_server import ForkServer
from pgviz.auditing.process import ScriptProcess, spawn_host

ENVIRONMENT = dict(pgviz.ORIGINAL_ENVIRON)
"""A copy from before any test changes a variable, since the server outlives each test."""
STDOUT = SimpleNamespace(fileno=lambda: 1)


@cache
def get_fork_server():
    server = ForkServer(ENVIRONMENT)
    server.ensure_running(lambda: False)
    return server


def use_forked_scripts(monkeypatch):
    """Fork the current test's scripts from one server, as grading does. Their stderr goes to stdout."""

    def launch_host(request, output):
        if output is None:
            return get_fork_server().fork_host(request, STDOUT)
        # The experiments of `watch` run beside the script, and the server has one child at a time.
        return spawn_host(request, output)

    if CAN_FORK:
        monkeypatch.setitem(ScriptProcess.__init__.__kwdefaults__, "launch", launch_host)


def skip_watch_experiments(monkeypatch):
    monkeypatch.setattr(
        "pgviz.app.screens.script.session.ScriptSession._poll_experiments", lambda *_: None
    )
