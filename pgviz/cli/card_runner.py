"""Run a lesson's cards off screen, for `pgviz tour --check` and `--handout`."""

from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager

from pgviz.app.app import App
from pgviz.app.loop import Loop
from pgviz.app.playback import NORMAL, TURBO, SpeedControl
from pgviz.app.state import Appearance
from pgviz.app.tour import Tour
from pgviz.app.window import Window, start_display
from pgviz.app.workers import Workers
from pgviz.lessons.lesson import Card
from pgviz.runs.run_tree import RunTree
from pgviz.ui.fonts import find_missing_characters


@contextmanager
def open_headless_tour(tour: Tour, size: tuple[int, int], theme: str = "dark") -> Iterator[Loop]:
    """Start `tour` in an off-screen window of `size` pixels, and yield the frame loop."""
    start_display(headless=True)
    with closing(Workers()) as workers, closing(Window(size)) as window:
        run_trees = [RunTree(tour.card.create_run())]
        app = App(run_trees, workers, SpeedControl(NORMAL), True, Appearance(theme))
        loop = Loop(app, window)
        app.start_tour(tour)
        yield loop


def run_card(loop: Loop, tour: Tour, update_count: int | None) -> None:
    """Reveal the current card's answer, and run until `update_count` updates or a failure.

    If `update_count` is None, run one frame.
    """
    app = loop.app
    if tour.is_asking:
        tour.advance_card(app, 1)
    loop.run_frame(0.1)
    if update_count is None:
        return
    app.speed_control.set_speed(TURBO)
    app.screen.skip_to_update(max(update_count, tour.card.spec.after))
    while not (app.failure or app.screen.is_finished(update_count)):
        app.advance_time(0.1)
        wait(app.pending_jobs)
        app.collect_results()


def describe_missing_glyphs(card: Card) -> list[str]:
    """Return a message if the fonts lack a character of `card`, or else an empty list."""
    characters = find_missing_characters("".join([card.spec.chapter, *card.spec.texts.values()]))
    return [f"missing glyphs: no font has {characters}"] if characters else []
