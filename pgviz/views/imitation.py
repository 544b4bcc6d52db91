"""The captions and labels of an imitation update, which has no returns and no baseline."""

from pgviz.settings import Settings
from pgviz.settings.demonstrations import SCRIPT
from pgviz.ui.canvas import TextSpan
from pgviz.ui.number_format import format_count, format_rounded_number
from pgviz.ui.theme import Theme
from pgviz.views.scene import Playhead, WorldView


def get_teacher_name(settings: Settings) -> str:
    return "a script" if settings.demonstrations == SCRIPT else "you"


def describe_episode_source(playhead: Playhead) -> str:
    """Return the stage panel's label, such as "your best of 7"."""
    update, episode_count = playhead.update, len(playhead.update.lengths)
    owner = "script's" if update.settings.demonstrations == SCRIPT else "your"
    return (
        f"{owner} {playhead.pick} of {episode_count:,}" if episode_count > 1 else f"{owner} episode"
    )


def build_imitation_caption(
    theme: Theme, view: WorldView, playhead: Playhead
) -> list[list[TextSpan]]:
    teacher = get_teacher_name(playhead.update.settings).capitalize()
    if playhead.end_progress:
        episode, step_count = playhead.episode, int(playhead.update.lengths.sum())
        score, steps = format_rounded_number(episode.score), format_count(len(episode), "step")
        all_steps = format_count(step_count, "demonstrated step")
        explanation = f"Imitation ignores the score, and fits the {all_steps}."
        return [
            [(f"{teacher} scored {score} in {steps}.", theme.text)],
            [(explanation, theme.text)],
        ]
    if playhead.is_fast:
        event = [(f"{teacher} played this episode.", theme.text)]
        effect = "Every weight is 1, good move or bad, so each step ", "its action"
    else:
        action = view.format_action(playhead.action)
        colour = view.get_action_colour(theme, playhead.action)
        event = [(f"{teacher} chose ", theme.text), (action, colour), (".", theme.text)]
        effect = "Every weight is 1, good move or bad, so this step ", action
    return [event, [(effect[0], theme.text), (f"encourages {effect[1]} ▲", theme.up)]]
