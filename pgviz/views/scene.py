"""The inputs of panels: immutable scenes, the `WorldView` interface, and mouse targets.

`Scene` and `WorldView` reference each other, so both are defined in this module.
"""

# The empty methods of `WorldView` are optional hooks.
# ruff: noqa: B027

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from pgviz.lessons.lesson import PanelMode
from pgviz.records import Array, Episode, Pick, TrainState, Triple, Update
from pgviz.runs.changes import Change
from pgviz.runs.history import History
from pgviz.runs.run import Run
from pgviz.settings import Settings
from pgviz.ui.bindings import Binding
from pgviz.ui.caching import cache_snapshot
from pgviz.ui.canvas import CENTRE, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box, Point, clamp, ease_in_out
from pgviz.ui.number_format import format_count, format_signed_number
from pgviz.ui.sprites import Sprite
from pgviz.ui.ternary import TernaryPlot
from pgviz.ui.theme import Colour, Theme
from pgviz.ui.typeset import FormulaImage
from pgviz.ui.widgets import draw_sign_symbol
from pgviz.views.corner_counts import count_corner_updates
from pgviz.views.formulas import Formula
from pgviz.worlds.world import World

Tone = Literal["text", "muted", "goal", "error"]
NO_EPISODE_MESSAGE = "No episode is on stage."
REWARD_LEAD_STEPS = 0.2
"""The interval between the display of a reward and the end of the step, as a fraction of a step."""
ARROW_DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
"""Screen-space unit vectors, keyed by the action names that are drawn as arrows."""
CaptionStyle = Literal["sentence", "pushes", "numbers", "plain"]
"""The stage panel's caption style: one sentence on the step's weight or on its term of Δθ, a numeric
explanation, or only the action taken.
"""
FormulaLines = tuple[tuple[Formula, FormulaImage | None], ...]
"""A tuple of (formula, image) pairs. An image is None until the formula is typeset."""


@dataclass(frozen=True)
class Playhead:
    """The displayed episode and the playback position within that episode."""

    update: Update
    pick: Pick
    position: float
    """The position in steps. Step k spans k to k + 1, and the end animation spans one more unit."""
    is_fast: bool = False
    """Whether playback is too fast for per-step text to be readable."""
    is_human: bool = False
    """Whether the user, instead of the policy, selected the episode's actions."""
    has_visible_weights: bool = True
    """Whether the stage panel shows step weights. False until a lesson introduces weights."""
    frame: Sprite | str | None = None
    """The image or text rendered by an environment that has no built-in view."""
    frame_error: str = ""
    """The error message if rendering `frame` failed, otherwise ""."""

    @property
    def episode(self) -> Episode:
        return self.update.picks[self.pick]

    @cached_property
    def step(self) -> int:
        return int(clamp(math.ceil(self.position) - 1, 0, len(self.episode) - 1))

    @property
    def action(self) -> Any:
        """The current action: an index, or a vector if actions are continuous."""
        action = self.episode.actions[self.step]
        return action if action.ndim else int(action)

    @property
    def observation(self) -> Any:
        """The observation before the current step."""
        return self.episode.trajectory[self.step]

    @property
    def progress(self) -> float:
        """The completed fraction of the current step."""
        return clamp(self.position - self.step)

    @property
    def completed_step_count(self) -> int:
        return self.step + 1 if self.progress == 1 else self.step

    @property
    def reward_position(self) -> float:
        """`position` plus `REWARD_LEAD_STEPS`, so that a reward is displayed before the step ends."""
        return self.position + REWARD_LEAD_STEPS

    @property
    def rewarded_step_count(self) -> int:
        return min(int(self.reward_position), len(self.episode))

    @property
    def end_progress(self) -> float:
        """The completed fraction of the end-of-episode animation."""
        return clamp(self.position - len(self.episode))

    @property
    def update_progress(self) -> float:
        """The interpolation factor between the policies before and after the update."""
        return ease_in_out((self.end_progress - 0.5) / 0.35)


@dataclass(frozen=True)
class Notice:
    text: str
    tone: Tone = "text"
    """The name of the theme colour for the text."""
    hint: str = ""
    """Additional text, such as key bindings and file paths, that is omitted from exports."""
    replaces_caption: bool = False
    """Whether the run screen shows the text, of at most two lines, in the caption's area."""


@dataclass(frozen=True, eq=False)
class RunSnapshot:
    """An immutable copy of a run's state, created by `get_run_snapshot`."""

    world: World
    settings: Settings
    p: float | None
    update_count: int
    changes: tuple[Change, ...]
    history: History
    """A fixed-length view of the run's history. The rows are shared, so creation takes constant time."""
    original_run: RunSnapshot | None
    """The longer run that is being recomputed after a rewind, or None."""
    probs: Triple | None = None
    """The three-armed policy for the next update."""
    has_manual_probs: bool = False
    """Whether a change set `probs` after the latest update."""
    corner_counts: Array | None = None
    """The value of `count_corner_updates` for a three-armed policy."""


@cache_snapshot(
    lambda run: (run.update_count, run.changes, run.settings, run.world, run.original_run is None)
)
def get_run_snapshot(run: Run) -> RunSnapshot:
    original_run = get_run_snapshot(run.original_run) if run.original_run else None
    history = run.history.copy_prefix(run.update_count)
    return RunSnapshot(
        run.world,
        run.settings,
        run.p,
        run.update_count,
        run.changes,
        history,
        original_run,
        None if run.probs is None else tuple(run.probs[0]),
        bool(run.manual_probs),
        None if run.probs is None else count_corner_updates(run.history),
    )


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The inputs of one run's panels for one frame."""

    view: WorldView
    run: RunSnapshot
    playhead: Playhead | None
    stage_playhead: Playhead | None
    """A copy of `playhead` for the stage panel, with the rendered frame and reduced motion applied."""
    clock: float
    """The time in seconds, for idle animation."""
    inactive_branches: tuple[RunSnapshot, ...] = ()
    checkpoints: tuple[TrainState, ...] = ()
    """The run's checkpoints, stored outside `RunSnapshot` so that inactive branches' checkpoints
    can be freed.
    """
    panel_mode: PanelMode = "policy"
    notice: Notice | None = None
    celebration_seconds: float | None = None
    """The seconds since the run was solved, or None when no confetti is shown."""
    next_episode_binding: Binding | None = None
    """The key binding that shows another episode of the batch."""
    caption_style: CaptionStyle = "sentence"
    is_interactive: bool = False
    """Whether mouse input on the stage panel can perturb or edit the environment."""
    narration: str = ""
    """One or two lines of text that replace the generated caption."""
    formulas: FormulaLines = ()
    """The update's formulas, or empty while the formula overlay is closed."""
    loading_message: str = ""
    """The text that panels show instead of policy data while `playhead` is None."""

    @property
    def caption_override(self) -> Notice | None:
        """The notice or narration that replaces the generated caption, if any."""
        if self.notice and self.notice.replaces_caption:
            return self.notice
        return Notice(self.narration) if self.narration else None

    @property
    def has_pushes_panel(self) -> bool:
        """Whether the pushes panel, which the caption describes, replaces the probabilities panel."""
        return self.caption_style == "pushes"

    @property
    def has_initial_policy(self) -> bool:
        """Whether the run has the untrained built-in policy, whose probabilities are known without
        an episode.
        """
        run = self.run
        is_built_in = self.view.world.is_built_in and not run.settings.policy
        return is_built_in and not (run.update_count or self.loading_message)


@dataclass(frozen=True)
class LiveEpisode:
    """The state of an interactive episode, in which the user acts or perturbs the agent."""

    previous_observation: tuple[float, ...]
    observation: tuple[float, ...]
    """The observation after the latest action."""
    action: Any
    """The latest action, or None before the first step."""
    progress: float
    step_count: int
    score: float
    failure_progress: float = 0.0
    """The completed fraction of the failure animation."""
    impulse: float = 0.0
    """The signed strength of the latest perturbation: −1 (left) or +1 (right), decaying to 0."""
    dragged_part: str = ""
    """The name of the part that the mouse is dragging, or ""."""
    mouse_position: Point = (0, 0)


class WorldView(ABC):
    """The base class for drawing a world's stage panel and world-specific panel, and formatting actions."""

    intro_lines: tuple[str, str]
    """Two lines of introductory text, displayed before the first episode."""
    play_instructions = ""
    """Instructions for a human player, or "" if the world is not playable."""
    human_step_seconds: float | None = None
    """The duration of a step in human play, or None if each step waits for a key press."""
    goal_text = "Collect as much reward as it can"
    """A short description of the agent's goal."""
    player_goal_text = ""
    """The goal as addressed to a human player, or "" to use `goal_text`."""
    mouse_hint = ""
    """Hint text for the mouse interaction that the stage panel supports, or ""."""
    greedy_note = ""
    """A note displayed during an interactive episode with greedy actions."""
    typical_weight: float | None = None
    """The weight magnitude whose triangle is drawn at half the maximum size."""
    has_inset = False
    """Whether the stage view shows the world's panel as an inset."""
    inset_size = (232, 188)
    """The maximum (width, height) of the inset. The stage panel's height also limits the inset's height."""
    has_gallery = False
    """Whether the stage view shows the first layer's weights as images, opposite the inset."""
    has_single_label_row = False
    """Whether the stage panel's status labels are side by side instead of stacked."""
    has_hint_below_labels = False
    """Whether `mouse_hint` is in the stage panel's bottom left corner instead of its top right."""
    has_own_reward_animation = False
    """Whether `draw_foreground` replaces the reward labels and the flying weight triangles."""
    step_duration_scale = 1.0
    """The multiplier of a step's playback duration."""
    ending_duration_scale = 1.0
    """The multiplier of the end-of-episode animation's duration."""
    ground_colour = "ground"
    """The name of the ground's colour in assets/art/colours.toml."""
    stage_height = 266
    """The stage panel's height in the instruments view, out of `layout.COLUMN_HEIGHT`."""
    panel_fraction = 0.575
    """The world panel's fraction of the height that it shares with the learning curve."""

    def __init__(self, world: World, settings: Settings) -> None:
        self.world = world
        self.settings = settings
        """The run's settings. Some settings, such as `pole_length`, affect the drawing."""

    @property
    def objective_fraction(self) -> float:
        """The fraction of the stage view's width for the plot of the objective, or 0 if it has none."""
        return 0.285 if self.world.is_one_parameter else 0

    @property
    def probabilities_height(self) -> float:
        """The probabilities panel's height in the instruments view, out of `layout.COLUMN_HEIGHT`."""
        world = self.world
        has_two_rows = 0 < len(world.actions) <= 2 and not (world.bounds or world.choice_counts)
        return 124 if has_two_rows else 160

    def get_horizon_y(self, box: Box) -> float:
        return box.bottom - min(0.15 * box.height, 60)

    def get_moon_box(self, box: Box) -> Box | None:
        """Return the moon's bounds in `box`, or None to draw no moon."""
        return None

    def get_notice_area(self, box: Box) -> Box:
        return box

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        """Return the agent's centre in `box` after `step_count` steps. The update animation ends at
        this point.
        """
        return box.centre

    def get_update_animation_area(self, box: Box) -> Box:
        """Return the sub-region of `box` used by `effects.draw_weight_flight`."""
        return box

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        """Return the initial position of the reward label displayed after `step_count` steps."""
        x, y = self.get_agent_position(box, episode, step_count)
        return x + 0.3 * box.height, y

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        """Return the current bounds of the agent and its action arrows, which reward labels avoid."""
        return []

    def has_fixed_reward_label(self, box: Box, playhead: Playhead) -> bool:
        """Return whether rewards are shown with the status labels, because a label that rises from
        the agent could not avoid `list_agent_boxes`.
        """
        return False

    def add_hotspots(self, canvas: Canvas, box: Box, observation: Any) -> None:
        """Add the hotspots that `mouse_hint` describes. An `observation` of None means the initial state."""

    def compute_drag_force(self, box: Box, live_episode: LiveEpisode) -> float:
        """Return the force of the mouse on `live_episode.dragged_part`, from −1 to 1."""
        return 0.0

    @abstractmethod
    def draw_background(self, canvas: Canvas, box: Box) -> None:
        """Draw the static elements of the stage panel in `box`."""

    @abstractmethod
    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        """Draw the animated elements of the stage panel. If `playhead` is None, draw the idle agent."""

    @abstractmethod
    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        """Draw the world-specific panel."""

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        """Draw V(s) in the region of the world's panel. Called only for network policies."""
        self.draw_panel(canvas, box, scene)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        """Draw the animated elements of `live_episode`. Called only for playable or draggable worlds."""

    def draw_live_background(self, canvas: Canvas, box: Box) -> None:
        self.draw_background(canvas, box)

    def format_score_note(self, update: Update) -> str:
        """Return a note on the score of `update` for the race screen, or "".

        Override this method if a higher score does not imply a better policy.
        """
        return ""

    def describe_termination(self, episode: Episode) -> str:
        """Return the termination reason of `episode`, such as "Reached the goal"."""
        return "The episode ended"

    def describe_truncation(self) -> str:
        return "Reached the step limit"

    def describe_episode(self, episode: Episode) -> str:
        """Return a short label that distinguishes `episode` from the others in its group."""
        if len(episode) == 1 and not self.world.choice_counts:
            return self.format_action(episode.actions[0])
        return format_count(len(episode), "step")

    def describe_step_outcome(self, playhead: Playhead) -> str:
        """Return the caption suffix for the outcome of `playhead.step`, such as " and hit the
        wall", or "".
        """
        return ""

    def format_action(self, action: Any) -> str:
        if self.world.bounds:
            return f"{self.world.actions[0]} {format_signed_number(round(float(action[0]), 2))}"
        return self.world.actions[action]

    def select_displayed_actions(
        self, probabilities: Sequence[float], action: int
    ) -> tuple[int, ...]:
        """Return the indices of the actions shown in the probabilities panel, or () to show all actions."""
        return ()

    def get_action_label(self, action: int) -> str:
        """Return the label of `action` in the probabilities panel. The label is also the glyph's legend."""
        return self.world.actions[action]

    def get_input_name(self, index: int) -> str:
        """Return the name of element `index` of a flattened observation."""
        return (
            self.world.observation_names[index] if self.world.observation_names else f"s[{index}]"
        )

    def get_action_colour(self, theme: Theme, action: Any) -> Colour:
        """Return the colour of `action`: left or negative, right or positive, or other."""
        if self.world.bounds:
            return theme.actions[int(action[0] > 0)]
        return theme.actions[{"left": 0, "right": 1}.get(self.world.actions[action], 2)]

    def draw_action_glyph(self, canvas: Canvas, point: Point, action: Any, size: float) -> None:
        """Draw a symbol for `action`, centred on `point` and about `size` wide."""
        colour, (x, y) = self.get_action_colour(canvas.theme, action), point
        if self.world.bounds:
            draw_sign_symbol(canvas, point, action[0], colour)
        elif direction := ARROW_DIRECTIONS.get(self.world.actions[action]):
            dx, dy = direction[0] * size / 2, direction[1] * min(size, 18) / 2
            canvas.draw_arrow((x - dx, y - dy), (x + dx, y + dy), colour, 3 + (size > 20))
        elif canvas.measure_text(name := self.world.actions[action]) <= size + 3:
            canvas.draw_text(name, point, colour, align=CENTRE)
        else:
            canvas.draw_circle(point, 2, colour)


@dataclass(frozen=True)
class ChartTarget:
    """A mouse target that maps the x-coordinate on `plot` to a value. Each subclass defines the value."""

    plot: Plot


class SeekStep(ChartTarget):
    """A mouse target whose x-coordinate selects a step index in the episode."""


class SeekUpdate(ChartTarget):
    """A mouse target whose x-coordinate selects an update index in the run."""


class SetProbability(ChartTarget):
    """A mouse target whose x-coordinate sets the probability p of a one-parameter policy."""


class SetBaseline(ChartTarget):
    """A mouse target whose x-coordinate sets the constant baseline b."""


@dataclass(frozen=True)
class SetProbs:
    """A mouse target whose position on `plot` sets the probabilities of a three-armed policy."""

    plot: TernaryPlot


@dataclass(frozen=True)
class DragPart:
    """A mouse target that starts dragging the object named `part`, such as "pole"."""

    part: str


@dataclass(frozen=True)
class ToggleHole:
    """A mouse target that toggles lake cell index `cell` between ice and hole."""

    cell: int


@dataclass(frozen=True)
class ExpandKnobs:
    """A mouse target that shows the collapsed hyperparameter controls."""


@dataclass(frozen=True)
class TurnKnob:
    """A mouse target that selects setting `name` and, if `direction` is nonzero, steps the value."""

    name: str
    direction: int = 0
