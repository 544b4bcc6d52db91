"""The factories of the challenge screens."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from pgviz.app.screen import AppContext
from pgviz.app.screens.challenges.aim.screen import AimLevelScreen
from pgviz.app.screens.challenges.bug.screen import BugLevelScreen
from pgviz.app.screens.challenges.campaign import Campaign
from pgviz.app.screens.challenges.knobs.screen import KnobLevelScreen
from pgviz.app.screens.challenges.level_screen import LevelScreen
from pgviz.app.screens.challenges.list_screen import LevelListScreen
from pgviz.app.screens.challenges.marks.screen import MarksLevelScreen
from pgviz.app.screens.challenges.rewards.screen import RewardLevelScreen
from pgviz.lessons.levels.aim.level import AimLevel
from pgviz.lessons.levels.bug.level import BugLevel
from pgviz.lessons.levels.knobs.level import KnobLevel
from pgviz.lessons.levels.level import Level
from pgviz.lessons.levels.loader import read_level_file
from pgviz.lessons.levels.marks.level import MarksLevel
from pgviz.lessons.levels.rewards.level import RewardLevel

SCREEN_CLASSES: dict[type[Level[Any]], Callable[[AppContext, Campaign, Any], LevelScreen[Any]]] = {
    KnobLevel: KnobLevelScreen,
    MarksLevel: MarksLevelScreen,
    RewardLevel: RewardLevelScreen,
    AimLevel: AimLevelScreen,
    BugLevel: BugLevelScreen,
}

_campaigns: WeakKeyDictionary[AppContext, Campaign] = WeakKeyDictionary()


def make_level_list(app: AppContext, campaign: Campaign | None = None) -> LevelListScreen:
    """Create the list screen for `campaign` (default: the most recent or the built-in campaign)."""
    _campaigns[app] = campaign = campaign or _campaigns.get(app) or Campaign(read_level_file())
    campaign.sync_stars(app)
    return LevelListScreen(app, campaign)


def make_level_screen(app: AppContext, campaign: Campaign) -> LevelScreen[Any]:
    return SCREEN_CLASSES[type(campaign.level)](app, campaign, campaign.level)


def open_challenges(
    app: AppContext, campaign: Campaign | None = None, level: int | None = None
) -> None:
    """Open the level list of `campaign`, or go directly to `level`, numbered from 1."""
    app.leave_tour()
    app.switch_screen(level_list := make_level_list(app, campaign))
    if level is not None:
        level_list.open_level(level - 1)
