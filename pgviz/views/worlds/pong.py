"""The Pong view: the point in play, then its reward travelling back along the ball's path."""

import math
from typing import Any

import numpy as np

from pgviz.records import Episode, Update
from pgviz.ui import sprites, widgets
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point, clamp, lerp
from pgviz.ui.number_format import format_signed_number
from pgviz.ui.theme import Colour, Theme
from pgviz.views import effects, pong_court
from pgviz.views.imitation import get_teacher_name
from pgviz.views.panels import pong_critic, pong_pixels
from pgviz.views.pong_court import OPACITY_LEVELS, Court, Opponent, locate_episode
from pgviz.views.scene import LiveEpisode, Playhead, Scene, WorldView
from pgviz.worlds.demonstrations import is_imitation
from pgviz.worlds.pong import HEIGHT, WIDTH, locate_objects

LABEL_ROW_HEIGHT = 50
"""The height above the court that is reserved for the stage panel's labels."""
SELF_PLAY_NOTE = "score: against the scripted opponent"
TRAVEL_START, TRAVEL_END = 0.1, 0.62
"""The interval of `Playhead.end_progress` in which the reward travels back to the first step."""


class PongView(WorldView):
    intro_lines = (
        "Get the ball past the opponent: +1 for winning the point, −1 for losing it.",
        "It sees only pixels, and nobody tells it which of them are the ball.",
    )
    play_instructions = (
        "You have the right paddle. Move it with ↑ and ↓. Time is slowed.\n"
        "With no key down, the paddle moves up and down in turn."
    )
    human_step_seconds = 0.11
    goal_text = "Win the point, from pixels alone"
    player_goal_text = "Get the ball past the opponent"
    has_inset = True
    inset_size = (268, 420)
    has_gallery = True
    has_single_label_row = True
    has_own_reward_animation = True
    step_duration_scale, ending_duration_scale = 0.3, 2.0
    stage_height = 320

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        return make_court(box).get_player_position(1, locate_episode(episode)[step_count, 2, 1])

    def get_action_colour(self, theme: Theme, action: Any) -> Colour:
        return theme.actions[action]

    def get_input_name(self, index: int) -> str:
        return "pixel {:02},{:02}".format(*divmod(index, WIDTH))

    def format_score_note(self, update: Update) -> str:
        return SELF_PLAY_NOTE if update.settings.opponent == "self" else ""

    def describe_termination(self, episode: Episode) -> str:
        return "Won the point" if episode.score > 0 else "Lost the point"

    def describe_truncation(self) -> str:
        return "Out of time"

    def describe_episode(self, episode: Episode) -> str:
        outcome = "won" if episode.score > 0 else "lost" if episode.score else "drawn"
        return f"{outcome} in {len(episode)}"

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        pong_court.draw_court(canvas, make_court(box))

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        court = make_court(box)
        is_self_play = self.settings.opponent == "self" and not (playhead and playhead.is_human)
        opponent: Opponent = "self" if is_self_play else "scripted"
        agent_name = "you" if playhead and playhead.is_human else "the agent"
        if playhead and is_imitation(playhead.update):
            agent_name = get_teacher_name(playhead.update.settings)
        pong_court.draw_player_names(canvas, court, opponent, agent_name)
        if playhead is None:
            rows = (HEIGHT - 1) / 2 + np.array([-3, 3]) * math.cos(1.5 * clock)
            pong_court.draw_players(canvas, court, rows, opponent, clock=clock)
            pong_court.draw_ball(canvas, court, np.array([(11, 8), (15, 10)]), 1)
            return
        positions, episode = locate_episode(playhead.episode), playhead.episode
        start_rows, end_rows = positions[playhead.step : playhead.step + 2, 1:, 1]
        rows = lerp(start_rows, end_rows, playhead.progress)
        if not playhead.end_progress:
            action = None if playhead.is_fast else playhead.action
            pong_court.draw_players(canvas, court, rows, opponent, action=action, clock=clock)
            pong_court.draw_ball(canvas, court, positions[:, 0], playhead.position)
            return
        pong_court.draw_players(canvas, court, rows, opponent, episode.score)
        pong_court.draw_missed_ball(
            canvas, court, positions[:, 0], playhead.end_progress / TRAVEL_START
        )
        if episode.score > 0:
            agent_position = court.get_player_position(1, rows[1])
            effects.draw_sparkles(canvas, agent_position, court.figure_scale, playhead.end_progress)
        _draw_credit_assignment(canvas, court, playhead)

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        court, progress = make_court(box), live_episode.progress
        start, end = locate_objects(
            np.array([live_episode.previous_observation, live_episode.observation])
        )
        rows = lerp(start, end, progress)[1:, 1]
        pong_court.draw_player_names(canvas, court, "scripted", "you")
        pong_court.draw_players(canvas, court, rows, "scripted", live_episode.score)
        # Extrapolate one step backwards, so that the trail's length is constant.
        path = np.array([lerp(start, end, -1), start, end])[:, 0]
        pong_court.draw_ball(canvas, court, path, 1 + progress, trail_steps=1)

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        if playhead := scene.playhead:
            pong_pixels.draw_pixels_panel(canvas, box, playhead.episode, playhead.step)
        else:
            text = scene.loading_message or "The pixels that are the policy's only input."
            widgets.draw_placeholder_panel(canvas, box, pong_pixels.TITLE, text)

    def draw_critic_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        if playhead := scene.playhead:
            pong_critic.draw_critic_path_panel(canvas, box, playhead.episode, playhead.step)
        else:
            widgets.draw_placeholder_panel(canvas, box, pong_critic.TITLE, scene.loading_message)


def make_court(stage_box: Box) -> Court:
    return Court(stage_box.trim_edges(6, LABEL_ROW_HEIGHT, 6, 8))


def _draw_credit_assignment(canvas: Canvas, court: Court, playhead: Playhead) -> None:
    """Draw a label with each step's return, moving from the last step to the first.

    The steps that it has passed get a triangle for their weight. Opacity is proportional to the
    return, so it decays by the discount.
    """
    theme, episode = canvas.theme, playhead.episode
    path = court.to_screen(locate_episode(episode)[:, 0])
    progress = clamp((playhead.end_progress - TRAVEL_START) / (TRAVEL_END - TRAVEL_START))
    position = len(episode) * (1 - progress**1.6)  # slowest where the returns are largest
    first_step = min(int(position), len(episode) - 1)
    opacities = 0.25 + 0.75 * np.abs(episode.returns) / (np.abs(episode.returns).max() or 1)
    if is_imitation(playhead.update):  # imitation has no returns
        opacities[:] = 1
    sizes = court.unit * (0.6 + 1.0 * np.abs(episode.weights) / (episode.max_abs_weight or 1))
    steps = np.arange(math.ceil(position), len(episode))
    # A long rally has few distinct marks, so draw each kind in one call, the faintest first.
    levels = np.rint(opacities * OPACITY_LEVELS) / OPACITY_LEVELS
    marks = np.column_stack([levels, np.rint(sizes) * np.sign(episode.weights)])[steps]
    for opacity, signed_size in sorted(set(map(tuple, marks.tolist()))):
        indices = steps[(marks == (opacity, signed_size)).all(axis=1)]
        colour = pong_court.blend_with_floor(theme, theme.muted, 0.6 * opacity)
        canvas.draw_aliased_segments(path[indices[:, None] + (0, 1)], colour, 1.5)
        if signed_size and playhead.has_visible_weights:
            colour = pong_court.blend_with_floor(theme, theme.get_sign_colour(signed_size), opacity)
            height = round(signed_size * canvas.scale)
            triangle = sprites.make_triangle(abs(height), height, colour)
            canvas.draw_sprites(triangle, np.add(path[indices], (0, signed_size / 2)))
    if episode.returns.any():
        step_return = float(episode.returns[first_step])
        x, y = pong_court.interpolate_path(path, position).tolist()
        centre = x, clamp(y, court.box.y + 18, court.box.bottom - 18)
        font_size = 2 * round(lerp(6.5, 11, opacities[first_step]))
        text = format_signed_number(round(step_return, 2))
        label = effects.RewardLabel(text, centre, font_size, step_return > 0)
        # The players stand behind their paddles.
        min_x, max_x = court.get_paddle_box(0, 0).right, court.get_paddle_box(1, 0).x
        label.clamp_x(canvas, min_x, max_x).draw(canvas)
