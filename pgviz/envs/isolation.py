"""Isolate an environment's process-wide side effects: windows, global RNG state and open resources."""

import os
import random
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

HEADLESS_SDL_VARIABLES = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
}

_finalizers: list[Any] = []


@contextmanager
def use_headless_sdl() -> Iterator[None]:
    """Select SDL's dummy drivers, so that a pygame window opened by an environment stays hidden.

    The variables bypass `os.environ`, because some environments disable rendering based on `os.environ`.
    """
    previous_values = {name: os.environ.pop(name, None) for name in HEADLESS_SDL_VARIABLES}
    for name, value in HEADLESS_SDL_VARIABLES.items():
        os.putenv(name, value)
    try:
        yield
    finally:
        for name, previous_value in previous_values.items():
            if previous_value is None:
                os.unsetenv(name)
            else:
                os.environ[name] = previous_value


@contextmanager
def use_global_seed(seed: int) -> Iterator[None]:
    """Seed `random` and `numpy.random` with `seed`, and restore their states on exit."""
    with restore_global_rngs_on_exit():
        seed_global_rngs(seed)
        yield


@contextmanager
def restore_global_rngs_on_exit() -> Iterator[None]:
    """Restore the states of `random` and `numpy.random` on exit."""
    state = get_global_rng_state()
    try:
        yield
    finally:
        set_global_rng_state(state)


def seed_global_rngs(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002


def get_global_rng_state() -> tuple[Any, ...]:
    """Return the states of `random` and `numpy.random` as a tuple that supports `==`."""
    name, key, *position = np.random.get_state()  # noqa: NPY002
    return random.getstate(), name, np.asarray(key).tobytes(), *position


def set_global_rng_state(state: tuple[Any, ...]) -> None:
    python_state, name, key, *position = state
    random.setstate(python_state)
    numpy_state: Any = name, np.frombuffer(key, np.uint32), *position
    np.random.set_state(numpy_state)  # noqa: NPY002


def register_finalizer(owner: object, envs: Sequence[Any]) -> None:
    """Close `envs` once: when `owner` is garbage collected, or when the process exits."""
    _finalizers[:] = [finalizer for finalizer in _finalizers if finalizer.alive]
    _finalizers.append(weakref.finalize(owner, close_envs, envs))


def close_envs(envs: Sequence[Any]) -> None:
    for env in envs:
        with suppress(Exception, SystemExit):  # a cleanup error must not fail a finished run
            env.close()


def has_open_envs() -> bool:
    return any(finalizer.alive for finalizer in _finalizers)


def close_all_envs() -> None:
    for finalizer in list(_finalizers):
        finalizer()
