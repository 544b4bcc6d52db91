"""The titles of a race's two runs: the settings that differ, and the presets that they match."""

from functools import lru_cache
from typing import Any

from pgviz.lessons.presets import load_presets
from pgviz.settings import Settings
from pgviz.ui.canvas import Canvas
from pgviz.views.scene import RunSnapshot
from pgviz.views.setting_labels import format_setting_change, list_setting_differences
from pgviz.worlds.defaults import get_resettable_values, make_settings


@lru_cache(maxsize=8)
def get_preset_values(env: str) -> dict[str, dict[str, Any]]:
    """Return the hyperparameter values of each preset for `env`, by preset name."""
    return {
        name: get_resettable_values(settings)
        for name, preset in load_presets().items()
        if (settings := make_settings(preset.settings)).env == env
    }


def _find_matching_presets(settings: Settings) -> list[str]:
    knob_values = get_resettable_values(settings)
    return [
        name
        for name, preset_values in get_preset_values(settings.env).items()
        if preset_values == knob_values
    ]


def format_titles(
    canvas: Canvas,
    initial_run: RunSnapshot,
    a: RunSnapshot,
    b: RunSnapshot,
    should_name_presets: bool,
) -> tuple[str, str]:
    """Return titles for `a` and `b` that list the settings in which the two runs differ."""
    a_differences = list_setting_differences(a.settings, b.settings)
    b_differences = list_setting_differences(b.settings, a.settings)
    for change in b.changes:
        if change.setting == "p" and change not in a.changes:
            a_differences = [f"p {initial_run.p:.3g}", *a_differences]
            b_differences = [f"p {change.value:.3g}", *b_differences]
        if change.setting == "probs" and change not in a.changes:
            a_differences = [format_setting_change("probs", initial_run.probs), *a_differences]
            b_differences = [format_setting_change("probs", change.value), *b_differences]
    unchanged_text = "the same" + canvas.filter_hint(", until you turn a knob")
    title_a = ", ".join(a_differences) or "your run"
    title_b = ", ".join(b_differences) or unchanged_text
    if should_name_presets:
        title_a = ": ".join([*_find_matching_presets(a.settings), title_a])
        title_b = ": ".join([*_find_matching_presets(b.settings), title_b])
    return title_a, title_b
