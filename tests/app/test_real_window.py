"""Tests of a real window on a virtual X display, with real key presses and signals."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest
from PIL import ImageGrab

from pgviz.runs import loading, saving
from tests.support.helpers import PGVIZ_COMMAND, ROOT, TIMEOUT_SECONDS, make_trained_run, wait_until
from tests.support.processes import has_exited

REQUIRED_TOOLS = "Xvfb", "xdotool", "xdpyinfo", "xwininfo", "setxkbmap"
X11_KEYCODES = {".": "60", "L": "46", "A": "38", "Ctrl+Q": "37+24"}
SCREEN_SIZES = {
    "opaque": ["1280x720x24"],
    "alpha": ["1280x720x24"],
    "two screens": ["1920x1080x24", "1280x720x24"],
}
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, REQUIRED_TOOLS)), reason=f"requires {REQUIRED_TOOLS}"
)


def run_tool(display_env, *command):
    return subprocess.check_output(command, env=display_env, text=True, timeout=TIMEOUT_SECONDS)


@pytest.fixture(params=SCREEN_SIZES)
def display_env(request, tmp_path):
    """The environment variables that select a new Xvfb display."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"]
    for screen, size in enumerate(SCREEN_SIZES[request.param]):
        command += ["-screen", str(screen), size]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        variables = {name: value for name, value in os.environ.items() if name[:4] != "SDL_"}
        variables["DISPLAY"] = f":{server.stdout.readline().strip()}"
        variables["XDG_STATE_HOME"] = str(tmp_path / "state")
        if request.param == "alpha":  # macOS window surfaces have an alpha channel
            visual = re.search(
                r"visual id: +(\w+)\n.*\n +depth: +32", run_tool(variables, "xdpyinfo")
            )
            variables["SDL_VIDEO_X11_VISUALID"] = visual[1]
        yield variables
        server.terminate()


def use_display(name):
    return pytest.mark.parametrize("display_env", [name], indirect=True)


def find_window(display_env, screen):
    """Return the id, width and height of the pgviz window on `screen`, or None if it is not viewable."""
    screen_env = display_env | {"DISPLAY": f"{display_env['DISPLAY']}.{screen}"}
    match = re.search(
        r'(\w+) "pgviz.*? (\d+)x(\d+)\+', run_tool(screen_env, "xwininfo", "-root", "-tree")
    )
    is_viewable = match and "IsViewable" in run_tool(screen_env, "xwininfo", "-id", match[1])
    return (match[1], int(match[2]), int(match[3])) if is_viewable else None


def press_keys(display_env, *keys):
    run_tool(display_env, "xdotool", "key", *keys)


def focus_window(display_env, screen):
    """Focus the window on `screen`, and wait until it responds to the blank key.

    SDL reads the modifier state when it handles the focus event, which may be after later key presses.
    """

    def has_content():
        return ImageGrab.grab(xdisplay=f"{display_env['DISPLAY']}.{screen}").getbbox()

    wait_until(has_content)
    run_tool(display_env, "xdotool", "mousemove", "--screen", str(screen), "640", "200")
    run_tool(display_env, "xdotool", "windowfocus", "--sync", find_window(display_env, screen)[0])
    press_keys(display_env, X11_KEYCODES["."])
    wait_until(lambda: not has_content())
    press_keys(display_env, "Escape")


@pytest.fixture
def open_window(display_env):
    processes = []

    def start_app(*arguments, screen=0):
        command = [*PGVIZ_COMMAND, *map(str, arguments)]
        app = psutil.Popen(command, env=display_env, stderr=subprocess.PIPE, start_new_session=True)
        processes.append(app)
        focus_window(display_env, screen)
        return app

    yield start_app
    for app in processes:
        if app.poll() is None:
            app.kill()


def assert_clean_exit(app, children, status):
    """Assert that `app` exits with `status` and an empty stderr, and that `children` exit too."""
    assert app.wait(TIMEOUT_SECONDS) == status
    assert children
    wait_until(lambda: all(map(has_exited, children)))
    assert not app.stderr.read().strip()


def read_update_count(path):
    return loading.load_run_trees(path)[0].run.update_count


def read_changes(path):
    return [
        (change["setting"], change["value"]) for change in json.loads(path.read_text())["changes"]
    ]


@use_display("alpha")
def test_key_presses_during_a_seek_change_a_run_that_train_replays(
    display_env, open_window, report, tmp_path
):
    path = tmp_path / "window.json"
    app = open_window("--from-update", 20, "--paused", "--updates", 10, "--report", path)
    window_id, _, _ = find_window(display_env, 0)
    run_tool(display_env, "xdotool", "windowsize", "--sync", window_id, "1100", "650")
    # The seek waits for torch, which is still loading.
    press_keys(display_env, "Up", "Up", "bracketright", "question", "Escape", "plus", "space")
    assert app.wait(TIMEOUT_SECONDS) == 0
    result = json.loads(path.read_text())
    lr_change, p_change = result["changes"]
    assert lr_change == {"update": 20, "setting": "lr", "value": 0.01}
    assert (p_change["update"], p_change["setting"]) == (20, "p")
    assert report("train", "--replay", path)["runs"] == result["runs"]


@use_display("alpha")
def test_partial_display_updates_equal_a_full_redraw(display_env):
    """One process checks the alpha visual and then the default one, so that torch loads once."""
    program = """
import os
import pygame
from PIL import ImageGrab
from pgviz.app.window import start_display
from pgviz.app.workers import Workers
from tests.support.pilot import Pilot

workers = Workers()
for has_alpha in (True, False):
    start_display(headless=False)
    pilot = Pilot(workers)
    assert bool(pilot.window._window.get_surface().get_masks()[3]) == has_alpha
    for key in "up ] tab e a tab tab v o z".split():
        pilot.press(key).run_frames(1, 0.3)
        displayed = ImageGrab.grab().tobytes()
        pilot.redraw()
        print(displayed == pygame.image.tobytes(pilot.window.surface, "RGB"))
    pilot.close()
    pygame.display.quit()
    os.environ.pop("SDL_VIDEO_X11_VISUALID", None)
"""
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(
        command, env=display_env, cwd=ROOT, text=True, timeout=TIMEOUT_SECONDS
    )
    assert output.split()[-20:] == ["True"] * 20


@use_display("two screens")
def test_window_moves_between_screens_and_its_workers_exit_on_sigkill(display_env, open_window):
    app = open_window("--display", 1, "--paused", screen=1)
    _, width, height = find_window(display_env, 1)
    assert (find_window(display_env, 0), width < 1280, height <= 720 - 32) == (None, True, True)
    press_keys(display_env, "shift+f")
    focus_window(display_env, 0)
    assert (find_window(display_env, 1), find_window(display_env, 0)[1] > 1280) == (None, True)
    children = app.children(recursive=True)
    app.kill()
    assert_clean_exit(app, children, -signal.SIGKILL)


@use_display("opaque")
def test_non_latin_layout_changes_settings_and_quits(display_env, open_window, tmp_path):
    """Greek has letters on the L and A keys, and punctuation on the Q key."""
    run_tool(display_env, "setxkbmap", "gr")
    app = open_window("--paused", "--report", tmp_path / "a.json")
    children = app.children(recursive=True)
    press_keys(display_env, *(X11_KEYCODES[key] for key in ("L", "A", "Ctrl+Q")))
    assert_clean_exit(app, children, 0)
    assert read_changes(tmp_path / "a.json") == [("hold", True), ("method", "actor-critic")]
    (autosave,) = (tmp_path / "state/pgviz").glob("*.pgviz")
    assert loading.load_run_trees(autosave)[0].run.settings.hold


@use_display("alpha")
@pytest.mark.parametrize(
    ("signal_name", "status"),
    [("SIGTERM", 0), ("SIGINT", 130), ("SIGHUP", 129)],
)
def test_signal_terminates_child_processes_and_autosaves(
    display_env, open_window, tmp_path, signal_name, status
):
    """Only the SIGINT case trains. The others exit while the trainer is importing torch."""
    run = make_trained_run(1, env="cartpole", max_steps=20)
    saving.save_snapshot([[run]], initial_path := tmp_path / "initial.pgviz")
    save_path = tmp_path / "a.pgviz"
    app = open_window("--open", initial_path, "--speed", "turbo", "--paused", "--save", save_path)

    def has_saved_updates(min_count):
        press_keys(display_env, "ctrl+s")
        time.sleep(0.25)  # each save redraws the window, which slows the trainer's startup
        return save_path.exists() and read_update_count(save_path) >= min_count

    if signal_name == "SIGINT":
        press_keys(display_env, "u")  # a paused window is idle while torch loads
        wait_until(lambda: has_saved_updates(2))
        press_keys(display_env, "space")
        wait_until(lambda: has_saved_updates(3))
    children = app.children(recursive=True)
    if signal_name in ("SIGINT", "SIGHUP"):  # a terminal sends these to the process group
        os.killpg(app.pid, getattr(signal, signal_name))
    else:
        app.send_signal(getattr(signal, signal_name))
    assert_clean_exit(app, children, status)
    (autosave,) = (tmp_path / "state/pgviz").glob("*.pgviz")
    assert read_update_count(save_path) == read_update_count(autosave) > 0
