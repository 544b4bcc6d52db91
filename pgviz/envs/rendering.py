"""Capture an environment's `render` output as an image or text, in any supported render mode."""

import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from io import StringIO
from typing import Any

import gymnasium as gym
import numpy as np
from PIL import Image

from pgviz.envs.adapter import make_env, strip_default_wrappers
from pgviz.envs.env_checker import Env, get_signature
from pgviz.records import Array
from pgviz.utils.errors import BadInputError, RunError

__watchdog__ = "all_calls"  # see plugins/watchdog.py

Frame = Array | str
"""Text, or an image of shape (height, width, 4) in BGRX order."""

RENDER_MODES = ("rgb_array", "ansi", "console", "text", "human")
"""Render modes in order of preference."""
OTHER_GUI_PATTERN = r"\b(cv2|glfw|mujoco|pyglet|pyplot|tkinter|turtle|PyQt\d|PySide\d)\b"
"""A regular expression for GUI libraries whose windows, unlike pygame's, cannot be hidden."""
MAX_TEXT_LENGTH = 10_000
NO_FRAMES_MESSAGE = "The environment has no supported render mode; observations are shown."


class EnvRenderer:
    """An environment instance created with the first supported entry of `RENDER_MODES`."""

    def __init__(self, gym_id: str, arguments: str, created_envs: list[Env]) -> None:
        """Create `gym_id`, and append each instance to `created_envs`. The caller must close the
        instances.
        """
        if pygame := sys.modules.get("pygame"):
            pygame.display.quit()  # close any window opened by a previous environment
        created_envs.append(default_env := make_env(gym_id, arguments))
        self.mode = _select_render_mode(default_env)
        if self.mode in _get_render_modes(default_env):
            try:
                created_envs.append(make_env(gym_id, arguments, render_mode=self.mode))
            except BadInputError as error:
                if "render_mode" not in str(error.__cause__):
                    raise
        self.env = created_envs[-1]
        if self.env is default_env:  # `default_env` was created without `render_mode`
            with suppress(AttributeError):
                default_env.unwrapped.render_mode = self.mode

    def render_frame(self, size: tuple[int, int]) -> Frame:
        """Render the current state. An image is scaled down to fit `size`."""
        env = strip_default_wrappers(self.env)
        has_mode_parameter = "mode" in get_signature(env.render).parameters
        with redirect_stdout(stdout := StringIO()):
            output: Any = env.render(**{"mode": self.mode} if has_mode_parameter else {})
        if isinstance(output, StringIO):
            output = output.getvalue()
        if output is None:
            output = _capture_pygame_window()
        if output is None and not (output := stdout.getvalue()):
            raise RunError("render() returned None; observations are shown instead")
        return (
            _strip_ansi_escapes(output)
            if isinstance(output, str)
            else _fit_image(_convert_to_image(output), size)
        )


def _get_render_modes(env: Env) -> Sequence[str]:
    return env.metadata.get("render_modes") or env.metadata.get("render.modes") or ()


def _select_render_mode(env: Env) -> str:
    mode = next((mode for mode in RENDER_MODES if mode in _get_render_modes(env)), "human")
    env_class = type(env.unwrapped)
    if mode == "human" and (env_class.render is gym.Env.render or _can_open_window(env_class)):
        raise RunError(NO_FRAMES_MESSAGE)
    return mode


def _can_open_window(env_class: type) -> bool:
    try:
        source = inspect.getsource(sys.modules[vars(env_class).get("render", env_class).__module__])
    except KeyError, OSError, TypeError:
        return True
    return bool(re.search(OTHER_GUI_PATTERN, source))


def _capture_pygame_window() -> Array | None:
    """Return the pixels of the pygame window, or None if the environment has not opened one."""
    pygame = sys.modules.get("pygame")
    surface = pygame and pygame.display.get_init() and pygame.display.get_surface()
    return pygame.surfarray.array3d(surface).swapaxes(0, 1) if pygame and surface else None


def _strip_ansi_escapes(text: str) -> str:
    """Return `text` truncated to `MAX_TEXT_LENGTH`, without ANSI escape sequences."""
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\r", "", text[:MAX_TEXT_LENGTH]).expandtabs().strip("\n")


def _convert_to_image(output: Any) -> Image.Image:
    pixels = np.asarray(output)
    if pixels.dtype.kind in "fb":  # float colours, as from matplotlib, are in [0, 1]
        pixels = np.nan_to_num(pixels.astype(np.float32))
        pixels = (pixels * 255 if pixels.max(initial=0) <= 1.001 else pixels).round()
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or pixels.shape[2:] not in ((), (3,), (4,)) or pixels.ndim < 2:
        raise RunError(
            f"render() returned an array of shape {pixels.shape}, expected (height, width, 3)"
        )
    if pixels.dtype != np.uint8:
        pixels = pixels.clip(0, 255).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def _fit_image(image: Image.Image, size: tuple[int, int]) -> Array:
    scale = min(size[0] / image.width, size[1] / image.height, 1)
    scaled_size = max(1, int(image.width * scale)), max(1, int(image.height * scale))
    pixels = image.resize(scaled_size, Image.Resampling.BOX).tobytes("raw", "BGRX")
    return np.frombuffer(pixels, np.uint8).reshape(scaled_size[1], scaled_size[0], 4)
