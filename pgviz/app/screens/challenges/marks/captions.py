"""The sentences that describe steps, marks and results in a `MarksLevel`."""

from pgviz.app.screens.challenges.marks.scene import EpisodeScene
from pgviz.lessons.levels.marks.lake import Marks, Trajectory
from pgviz.lessons.levels.marks.level import format_success_rate
from pgviz.lessons.levels.marks.puzzle import History, Puzzle
from pgviz.training.tabular import NEXT_CELLS
from pgviz.ui.number_format import format_count, format_percent
from pgviz.worlds.lake import LAKE

MARK_SYMBOLS = {1: "▲", -1: "▼"}
SATURATED_PROBABILITY = 0.95


def describe_step_outcome(trajectory: Trajectory, step: int) -> str:
    state, next_state = trajectory.states[step : step + 2]
    events = ["slipped"] * trajectory.has_slipped(step)
    if step == len(trajectory) - 1 and trajectory.final_reward:
        events.append("reached the star" if trajectory.final_reward > 0 else "fell in")
    elif state == next_state:
        events.append("hit the edge")
    elif events:
        events = [f"the ice slid it {LAKE.actions[NEXT_CELLS[state].index(next_state)]}"]
    if not events:
        return ""
    return ("but " if trajectory.has_slipped(step) else "and ") + " and ".join(events)


def describe_ending(trajectory: Trajectory) -> str:
    if trajectory.final_reward:
        return "reached the star" if trajectory.final_reward > 0 else "fell in"
    return "ran out of steps"


def describe_mark_effect(episode: EpisodeScene, step: int) -> str:
    """Describe the effect of all of the episode's marks on the probability of the action at `step`."""
    index = episode.trajectory.states[step], episode.trajectory.actions[step]
    before, after = episode.probs_before[index], episode.probs_after[index]
    mark = episode.marks[step]
    text = (
        f"Step {step + 1} {MARK_SYMBOLS.get(mark, 'unmarked')}: “{LAKE.actions[index[1]]}” in that "
        f"cell goes from {format_percent(before, 0)} to {format_percent(after, 0)}."
    )
    if mark < 0 and after > SATURATED_PROBABILITY:
        text += " A nearly certain move is hard to unlearn, but you can undo."
    return text


def count_disagreements(trajectory: Trajectory, marks: Marks) -> int:
    """Return the number of `marks` whose sign is opposite to that of REINFORCE's weight."""
    return sum(mark * trajectory.final_reward < 0 for mark in marks)


def describe_reinforce_marks(trajectory: Trajectory, marks: Marks) -> str:
    opening = f"In this earlier episode it {describe_ending(trajectory)}"
    if not trajectory.final_reward:
        marked_steps = format_count(sum(map(abs, marks)), "step")
        return f"{opening}. With no reward, REINFORCE marks nothing. You marked {marked_steps}."
    sign = 1 if trajectory.final_reward > 0 else -1
    text = f"{opening}, so REINFORCE marks every step {MARK_SYMBOLS[sign]}"
    if count := count_disagreements(trajectory, marks):
        return f"{text}, even the {count if count > 1 else 'one'} that you marked {MARK_SYMBOLS[-sign]}."
    return f"{text}. None of your marks says the opposite."


def find_wrong_mark(puzzle: Puzzle, history: History) -> tuple[int, int] | None:
    """Return the (episode, step) indices of the first mark that is opposite to the reference mark."""
    for index, (trajectory, marks) in enumerate(
        zip(history.trajectories, history.marks, strict=True)
    ):
        for step, expected in enumerate(puzzle.lake.compute_reference_marks(trajectory)):
            if marks[step] == -expected:
                return index, step
    return None


def describe_shortfall(puzzle: Puzzle, history: History) -> str:
    """Describe how the marks in `history` differ from the reference marks."""
    if wrong_mark := find_wrong_mark(puzzle, history):
        index, step = wrong_mark
        mark = history.marks[index][step]
        return (
            f"In episode {index + 1} you marked step {step + 1} {MARK_SYMBOLS[mark]}, "
            f"though it {'aimed' if mark < 0 else 'did not aim'} at ice nearer the star."
        )
    if unmarked_count := sum(marks.count(0) for marks in history.marks):
        return f"You left {format_count(unmarked_count, 'step')} unmarked, with a weight of 0."
    return f"The success rate ended at {format_success_rate(history.success_rates[-1])}."
