"""Redirect the accelerator devices that user code requests to the CPU, where training runs."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, has_torch_function

CPU = torch.device("cpu")
ACCELERATOR_NAME = re.compile(r"(cuda|mps|xpu|meta)(:\d+)?")


class CpuRedirect(TorchFunctionMode):
    """A torch function mode that replaces accelerator devices in arguments with the CPU."""

    has_redirected = False
    """Whether any device argument was replaced. If False, callers omit `CpuRedirect` to avoid its
    overhead.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        if function is Tensor.cuda:
            self.has_redirected = True
            return args[0]
        keywords = {name: self._redirect_device(value) for name, value in (kwargs or {}).items()}
        return function(*map(self._redirect_device, args), **keywords)

    def _redirect_device(self, value: Any) -> Any:
        if isinstance(value, str | torch.device) and ACCELERATOR_NAME.fullmatch(str(value)):
            self.has_redirected = True
            return str(CPU) if isinstance(value, str) else CPU
        return value


@contextmanager
def use_cpu_by_default() -> Iterator[None]:
    """Make the CPU the default device in the `with` block, overriding `torch.set_default_device`."""
    # A device context adds overhead to every operation.
    with CPU if _has_default_device() else nullcontext():
        yield


@contextmanager
def discard_default_device() -> Iterator[None]:
    """Undo any `torch.set_default_device` call made by user code that is loaded in the block."""
    had_default_device = _has_default_device()
    try:
        yield
    finally:
        if not had_default_device:
            torch.set_default_device(None)


def _has_default_device() -> bool:
    """Return whether a default device is set. `torch.get_default_device` would initialize the device."""
    return has_torch_function((torch.empty(0, device=CPU),))
