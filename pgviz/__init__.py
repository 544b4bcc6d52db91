"""Watch policy gradients learn, step by step."""

import os
import time

lazy from pgviz.api import Result, SweepResult, audit, sweep, train

# Lazy, so that `import pgviz` stays fast.
lazy from pgviz.auditing.inline import Audit

__all__ = ["Audit", "Result", "SweepResult", "audit", "sweep", "train"]
__version__ = "0.1.0"

# The CPU time used so far approximates the interpreter's startup time.
LAUNCH_TIME = time.perf_counter() - time.process_time()
ORIGINAL_ENVIRON = dict(os.environ)
"""A copy of `os.environ` from before pgviz sets any environment variable."""
