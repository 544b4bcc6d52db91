"""Complete the user's settings with the defaults of the world and the method."""

from collections.abc import Mapping
from typing import Any

from pgviz.settings import Settings, Trait, get_metadata, select_settings
from pgviz.settings.declarations import METHOD_KNOBS, get_method_info
from pgviz.settings.fields import BUILT_IN_KNOBS
from pgviz.utils.errors import BadInputError
from pgviz.utils.validation import format_flag
from pgviz.worlds import WORLD_NAMES, find_world
from pgviz.worlds.world import World

RESETTABLE_SETTINGS = (*BUILT_IN_KNOBS, *select_settings(Trait.RESETTABLE))
SCOPE_DESCRIPTIONS = {
    "one-parameter": "a one-parameter world",
    "network": "a world with a policy network",
    "gymnasium": "a Gymnasium environment that is not built in",
}


def make_settings(overrides: Mapping[str, Any]) -> Settings:
    overrides = {name: value for name, value in overrides.items() if value is not None}
    world = find_world(str(overrides.get("env", WORLD_NAMES[0])))
    method = str(Settings.normalize_value("method", overrides.get("method", world.default_method)))
    try:
        defaults = world.get_defaults(get_method_info(method))
    except BadInputError as error:
        raise BadInputError(f"Invalid --method {method!r:.60}. {error}", setting="method") from None
    if "batch" in overrides:  # an explicit batch size is exact
        defaults["min_steps"] = 0
    if world.derive_defaults:
        defaults |= world.derive_defaults(overrides)
    settings = Settings.from_values({**defaults, **overrides, "env": world.name, "method": method})
    _validate_scopes(settings, world)
    return settings


def get_method_switch_values(settings: Settings, method: str) -> dict[str, Any]:
    """Return the changes that switch `settings` to `method`.

    Each setting that equals the default of `settings.method` is set to the default of `method`.
    """
    old_defaults = get_default_settings(settings.env, settings.method)
    new_defaults = get_default_settings(settings.env, method)
    unchanged_names = [
        name
        for name in RESETTABLE_SETTINGS
        if getattr(settings, name) == getattr(old_defaults, name)
    ]
    method_setting_names = [
        name for name in new_defaults.method_info.knobs if name not in (settings.model_extra or {})
    ]
    return {name: getattr(new_defaults, name) for name in (*unchanged_names, *method_setting_names)}


def get_reset_values(settings: Settings) -> dict[str, Any]:
    """Return the changes that reset every hyperparameter of `settings`, including the method."""
    defaults = get_default_settings(settings.env)
    method_defaults = {name: METHOD_KNOBS[name].default for name in settings.model_extra or {}}
    return get_resettable_values(defaults) | method_defaults


def get_resettable_values(settings: Settings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in RESETTABLE_SETTINGS}


def get_default_settings(env: str, method: str | None = None) -> Settings:
    return make_settings({"env": env, "method": method})


def _validate_scopes(settings: Settings, world: World) -> None:
    """Raise `BadInputError` if `settings` has a non-default value that `world` does not support."""
    is_tabular = world.is_one_parameter or world.make_initial_logits
    for name in Settings.model_fields:
        if settings.is_field_default(name):
            continue
        scope = get_metadata(name).scope
        is_unsupported_by_table = (
            is_tabular and name in select_settings(Trait.NON_TABULAR) and getattr(settings, name)
        )
        if scope not in world.kinds or is_unsupported_by_table:
            requirement = SCOPE_DESCRIPTIONS.get("network" if is_unsupported_by_table else scope)
            raise BadInputError(
                f"{format_flag(name)} requires {requirement or f'--env {scope}'}, "
                f"got --env {world.name}.",
                setting=name,
            )
