"""The view of each built-in world, and a generic view for any Gymnasium environment."""

from functools import lru_cache

from pgviz.settings import Settings
from pgviz.views.scene import WorldView
from pgviz.views.worlds.bandit import BanditView
from pgviz.views.worlds.bandit3 import Bandit3View
from pgviz.views.worlds.cartpole import CartPoleView
from pgviz.views.worlds.corridor import CorridorView
from pgviz.views.worlds.gymnasium_view import GymnasiumView
from pgviz.views.worlds.lake import LakeView
from pgviz.views.worlds.pendulum import PendulumView
from pgviz.views.worlds.pong import PongView
from pgviz.views.worlds.words import WordsView
from pgviz.worlds.world import World

VIEW_CLASSES: dict[str, type[WorldView]] = {
    "corridor": CorridorView,
    "cartpole": CartPoleView,
    "bandit": BanditView,
    "lake": LakeView,
    "pendulum": PendulumView,
    "pong": PongView,
    "words": WordsView,
    "bandit3": Bandit3View,
}
"""The view class of each built-in world, keyed by `World.name`."""


@lru_cache(maxsize=32)
def get_world_view(world: World, settings: Settings) -> WorldView:
    """Return the view of `world` with `settings`, cached because panels compare views by identity."""
    view_class = VIEW_CLASSES[world.name] if world.is_built_in else GymnasiumView
    return view_class(world, settings)
