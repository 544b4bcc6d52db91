"""The run screen's key bindings and their actions."""

import pygame

from pgviz.app import keys
from pgviz.app.screen import AppContext
from pgviz.lessons.lesson import PanelMode
from pgviz.lessons.presets import load_presets
from pgviz.runs.run import Run
from pgviz.settings import Trait, select_settings
from pgviz.settings.model import get_next_seed
from pgviz.ui.bindings import Key, bind_keys, make_letter_key
from pgviz.ui.number_format import format_count
from pgviz.views.panels.overlays import Menu
from pgviz.views.run_layouts import list_panel_modes
from pgviz.views.worlds import get_world_view
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.pong import PONG
from pgviz.worlds.words import WORDS
from pgviz.worlds.world import World


def has_match(world: World) -> bool:
    """Return whether the user can play a match against the policy in `world`."""
    return world.name == PONG.name


def can_vote(run: Run) -> bool:
    return run.world.name == WORDS.name and not run.settings.word_scores


def open_game(app: AppContext) -> None:
    """Open the game or vote screen, or show a notice if `app.run.world` supports neither."""
    if get_world_view(app.run.world, app.run.settings).play_instructions:
        app.open_screen("game")
    elif can_vote(app.run):
        app.open_screen("vote")
    elif app.run.settings.word_scores:
        app.notices.show_message("Voting is disabled because --word-scores defines the reward.")
    else:
        app.notices.show_message(
            f"{app.run.world.title} has no manual play. Play Pong or CartPole, or vote in Words.",
            hint="Tab switches worlds.",
        )


def open_match(app: AppContext) -> None:
    """Switch to Pong, and open a match against its current policy."""
    app.sessions.select_world(PONG.name)
    app.open_screen("match")


def show_world_goal(app: AppContext) -> None:
    """Show `intro_lines[0]`, the task objective, as a notice if the world is built in."""
    app.notices.clear()
    if app.screen.is_on_landscape and app.run.world.is_built_in:
        app.notices.show_message(
            get_world_view(app.run.world, app.run.settings).intro_lines[0], "goal"
        )


def get_panel_modes(app: AppContext) -> list[PanelMode]:
    """Return the modes available for the displayed update, starting at `appearance.panel_mode`."""
    update, requested_mode = app.session.playback.update, app.appearance.panel_mode
    modes = list_panel_modes(app.run.world, update) if update else []
    start_index = modes.index(requested_mode) if requested_mode in modes else 0
    return modes[start_index:] + modes[:start_index]


def _request_update(app: AppContext) -> None:
    app.pause()
    app.session.request_update()


def _restart_run(app: AppContext, should_use_new_seed: bool = False) -> None:
    """Start a new run with the current settings, and with the next seed if `should_use_new_seed`."""
    app.restart_failed_workers()
    seed = get_next_seed(app.run.settings.seed, should_use_new_seed)
    app.session.switch_run(
        Run(app.run.restart_settings.replace_values({"seed": seed, "hold": False}))
    )
    app.notices.clear()
    undo_hint = "G goes back." if app.session.run_tree.inactive_branches else ""
    app.notices.show_message(f"Restarted with seed {seed}.", hint=undo_hint)


def _restore_inactive_branch(app: AppContext) -> None:
    if not app.session.run_tree.cycle_branch():
        app.notices.show_message(
            "No inactive branch (ghost) to restore. A fork or a restart creates one."
        )
        return
    app.pause()
    app.session.reset_playback()
    if app.run.update_count and not app.run.latest_update:
        app.session.seek_to_update(app.run.update_count)
    app.notices.show_message(
        f"Back on the run of {format_count(app.run.update_count, 'update')}.",
        hint="Space resumes it.",
    )


def _toggle_hold(app: AppContext) -> None:
    app.screen.try_apply_settings({"hold": not app.run.settings.hold})


def _switch_world(app: AppContext, direction: int) -> None:
    app.sessions.cycle_world(direction)
    show_world_goal(app)


def _cycle_episode(app: AppContext) -> None:
    update = app.session.playback.update
    if update and len(update.lengths) > 1:
        app.session.playback.cycle_episode_choice()
    else:
        app.notices.show_message(
            "Switching episodes requires 2 or more per update. Increase the episodes knob."
        )


def _cycle_panel_mode(app: AppContext) -> None:
    app.appearance.set_view("instruments")
    if len(modes := get_panel_modes(app)) > 1:
        app.appearance.panel_mode = modes[1]
    else:
        app.notices.show_message("No other panel mode is available for this update.")


def _open_presets(app: AppContext) -> None:
    items = (
        bind_keys((), f"{name}: {preset.description}", _apply_preset, name=name)
        for name, preset in load_presets().items()
    )
    app.appearance.open_menu(Menu("Presets", tuple(items)))


def _apply_preset(app: AppContext, name: str) -> None:
    preset = load_presets()[name]
    settings = make_settings(preset.settings)
    for run_tree in app.sessions.run_trees:
        if (current_settings := run_tree.run.settings).env == settings.env:
            settings = settings.replace_values(
                {name: getattr(current_settings, name) for name in select_settings(Trait.USER_DATA)}
            )
    run = Run(settings)
    app.open_screen("run")
    app.sessions.start_run(run)
    app.speed_control.set_paused(False)
    app.notices.show_message(f"{preset.description}.")


RESTART = bind_keys(make_letter_key("r"), "Restart with the same seed", _restart_run)
NEXT_WORLD, PREVIOUS_WORLD = keys.bind_world_keys(_switch_world)
NEXT_EPISODE = bind_keys(make_letter_key("e"), "Typical, best or worst episode", _cycle_episode)
NEXT_MODE = bind_keys(
    make_letter_key("c"), "Next panel: policy, critic, network…", _cycle_panel_mode
)
TOUR = bind_keys(
    (make_letter_key("t"), Key("F5", pygame.K_F5)), "The tour", lambda app: app.start_tour()
)
RACE = bind_keys(make_letter_key("x"), "Race two settings", lambda app: app.open_screen("race"))
PLAY = bind_keys(make_letter_key("y"), "Play it yourself, or vote", open_game)
MATCH = bind_keys(make_letter_key("p"), "Play Pong against it", open_match)
HOLD = bind_keys(make_letter_key("l"), "Hold or release learning", _toggle_hold)
PRESETS = bind_keys(make_letter_key("o"), "Presets", _open_presets)
UNDO = bind_keys(
    (make_letter_key("g"), make_letter_key("z", control=True)),
    "Back to a ghost: undo a fork",
    _restore_inactive_branch,
)
RUN_KEYS = (
    bind_keys(make_letter_key("u"), "Exactly one update", _request_update),
    RESTART,
    bind_keys(
        make_letter_key("r", shift=True),
        "Restart with a new seed",
        _restart_run,
        should_use_new_seed=True,
    ),
)
EXPLORE_KEYS = (
    keys.NEXT_VIEW,
    NEXT_WORLD,
    PREVIOUS_WORLD,
    NEXT_EPISODE,
    NEXT_MODE,
    bind_keys(
        make_letter_key("m"),
        "The maths of this update",
        lambda app: app.appearance.toggle_overlay("formula"),
    ),
    bind_keys(make_letter_key("v"), "The variance lab", lambda app: app.open_screen("lab")),
    RACE,
    PLAY,
    TOUR,
)
FILE_KEYS = (
    keys.SAVE,
    bind_keys(
        make_letter_key("o", control=True),
        "Continue the last run",
        lambda app: app.files.open_last_autosave(),
    ),
    bind_keys(
        make_letter_key("c", control=True),
        "Copy the command for this",
        lambda app: app.files.copy_command(),
    ),
)
KEYS = (
    *keys.KNOB_KEYS,
    HOLD,
    PRESETS,
    *keys.SPEED_KEYS,
    *keys.STEP_KEYS,
    *RUN_KEYS,
    *keys.SEEK_KEYS,
    UNDO,
    *EXPLORE_KEYS,
    *FILE_KEYS,
    *keys.WINDOW_KEYS,
)
