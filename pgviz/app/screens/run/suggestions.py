"""The activity that the header offers once a world is solved."""

from pgviz.app.screens.run import actions
from pgviz.runs.run import Run
from pgviz.views.panels.header import Shortcut

DEFAULT_SUGGESTION = actions.RACE, "race a variation"
SUGGESTIONS_BY_WORLD = {
    "corridor": (actions.PLAY, "play it yourself"),
    "cartpole": (actions.PLAY, "balance it yourself"),
    "lake": (actions.PLAY, "cross it yourself"),
    "pong": (actions.MATCH, "play against it"),
    "words": (actions.PLAY, "vote on its replies"),
}


def suggest_next_activity(run: Run, is_explored: bool) -> Shortcut:
    """Return an activity in the world of `run`, or the next world if `is_explored`."""
    if is_explored:
        return actions.NEXT_WORLD, "try the next world"
    if run.settings.word_scores:  # voting is disabled
        return DEFAULT_SUGGESTION
    return SUGGESTIONS_BY_WORLD.get(run.world.name, DEFAULT_SUGGESTION)
