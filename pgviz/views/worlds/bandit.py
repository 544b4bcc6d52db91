"""The bandit view: the robot moves to one of two slot machines and pulls the lever."""

from abc import abstractmethod

from pgviz.records import Episode
from pgviz.ui.canvas import Canvas
from pgviz.ui.geometry import Box, Point
from pgviz.ui.number_format import format_number
from pgviz.views import robot
from pgviz.views.panels.objective import draw_objective_panel
from pgviz.views.scene import LiveEpisode, Playhead, Scene, WorldView
from pgviz.views.slot_machine import SlotMachine, compute_player_pose, draw_player
from pgviz.worlds.bandit import RULES


class SlotMachinesView(WorldView):
    """The base class for a stage with one slot machine per action."""

    goal_text = "Win as many coins as it can"

    @abstractmethod
    def make_machines(self, box: Box) -> list[SlotMachine]: ...

    def get_home_x(self, box: Box) -> float:
        """Return the robot's x-coordinate between episodes."""
        return box.centre[0]

    def get_agent_position(self, box: Box, episode: Episode, step_count: int) -> Point:
        machine = self.make_machines(box)[episode.actions[0]]
        return machine.robot_x, machine.position[1] - 35 * machine.scale

    def get_reward_origin(self, box: Box, episode: Episode, step_count: int) -> Point:
        machine = self.make_machines(box)[episode.actions[0]]
        return machine.robot_x, machine.position[1] - 80 * machine.scale - 18

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        machine = self.make_machines(box)[playhead.action]
        return [compute_player_pose(machine, self.get_home_x(box), playhead).bounds]

    def draw_background(self, canvas: Canvas, box: Box) -> None:
        for machine in self.make_machines(box):
            machine.draw_cabinet(canvas)

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        machines = self.make_machines(box)
        for machine in machines:
            machine.draw_moving_parts(canvas, playhead)
        draw_player(canvas, machines, self.get_home_x(box), playhead, clock)

    def describe_step_outcome(self, playhead: Playhead) -> str:
        return f" and won {format_number(playhead.episode.score)}"


class BanditView(SlotMachinesView):
    intro_lines = (
        "Win coins. The left machine pays 1 a pull, and the right one pays 3.",
        "The robot does not know that. It can only learn how often to choose right.",
    )
    play_instructions = "Press ← or → to pull a lever.\nEach pull is a whole episode."
    player_goal_text = "Win as many coins as you can"
    typical_weight = 2.5

    def make_machines(self, box: Box) -> list[SlotMachine]:
        scale = round(min(box.height / 172, box.width / 490), 2)
        return [
            SlotMachine(
                action,
                payout,
                int(payout),
                (box.centre[0] + (2 * action - 1) * 180 * scale, box.bottom - 14 * scale),
                scale,
                lever_direction=1 - 2 * action,
            )
            for action, payout in enumerate(RULES.rewards[0])
        ]

    def draw_foreground(
        self, canvas: Canvas, box: Box, playhead: Playhead | None, clock: float
    ) -> None:
        super().draw_foreground(canvas, box, playhead, clock)
        if playhead:
            robot.draw_probability_bubble(
                canvas, playhead, *self._get_bubble_position_and_scale(box)
            )

    def list_agent_boxes(self, box: Box, playhead: Playhead) -> list[Box]:
        bubble = robot.get_bubble_box(*self._get_bubble_position_and_scale(box))
        return [*super().list_agent_boxes(box, playhead), bubble]

    def _get_bubble_position_and_scale(self, box: Box) -> tuple[Point, float]:
        machine = self.make_machines(box)[0]
        return (box.centre[0], machine.position[1] - 112 * machine.scale), machine.scale

    def draw_live_foreground(self, canvas: Canvas, box: Box, live_episode: LiveEpisode) -> None:
        self.draw_foreground(canvas, box, None, 0)  # the pull is animated in the episode's replay

    def draw_panel(self, canvas: Canvas, box: Box, scene: Scene) -> None:
        draw_objective_panel(canvas, box, scene)

    def describe_termination(self, episode: Episode) -> str:
        return f"The {self.world.actions[episode.actions[0]]} machine paid out"
