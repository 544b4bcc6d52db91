"""Avoid importing torch's compiler in code that only uses `torch.optim`."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

import torch

COMPILER_MODULE = "torch._dynamo"


def defer_compiler_import() -> None:
    """Import the compiler only if it is used.

    Every optimizer imports the compiler just to opt out of it, which takes about a second.
    """
    if COMPILER_MODULE not in sys.modules:
        sys.modules[COMPILER_MODULE] = vars(torch)["_dynamo"] = _DeferredCompiler(COMPILER_MODULE)


class _DeferredCompiler(ModuleType):
    def disable(self, function: Any = None, *_: Any, **__: Any) -> Any:
        return function or self.disable

    def graph_break(self, *_: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__path__":
            raise AttributeError(name)
        if sys.modules[COMPILER_MODULE] is self:
            del sys.modules[COMPILER_MODULE], vars(torch)["_dynamo"]
        return getattr(import_module(COMPILER_MODULE), name)
