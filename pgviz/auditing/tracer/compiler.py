"""Keep a traced script out of torch's compiler, whose graphs the tape cannot see."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from pgviz.auditing.tracer.patching import patch_function
from pgviz.learning.compiler import COMPILER_MODULE


def force_eager_mode(cleanup: ExitStack) -> None:
    """Make `torch.compile` run eagerly until `cleanup` closes, without importing the compiler early."""

    def wrap_compile(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        cleanup.enter_context(torch.compiler.set_stance("force_eager"))
        return original(*args, **kwargs)

    if f"{COMPILER_MODULE}.eval_frame" in sys.modules:
        cleanup.enter_context(torch.compiler.set_stance("force_eager"))
    else:
        patch_function(cleanup, torch, "compile", wrap_compile)
