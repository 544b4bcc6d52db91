"""The `pgviz tour` command, which plays, lists, checks or prints a lesson."""

from functools import partial
from pathlib import Path

from pgviz.api import planning
from pgviz.api.options import TourOptions, WindowOptions
from pgviz.app.tour import Tour
from pgviz.cli.handout import write_handout
from pgviz.cli.tour_check import check_tour
from pgviz.cli.window import run_window
from pgviz.lessons.lesson import find_card_index, read_lesson
from pgviz.lessons.markup import to_plain_text
from pgviz.lessons.tables import prefix_errors
from pgviz.utils.terminal import print_stdout


def run_tour(path: Path, options: TourOptions, window_options: WindowOptions) -> int:
    tour = Tour(path, partial(read_lesson, seed=options.seed, trusted_names=options.trusted_code))
    if options.card is not None:
        with prefix_errors(f"{path}: --card"):
            tour.index = find_card_index(tour.cards, options.card)
    if options.list:
        _print_contents(tour)
        return 0
    if options.check:
        return check_tour(tour, [tour.index] if options.card else range(len(tour.cards)))
    if options.handout:
        return write_handout(tour, options.handout)
    tour.on_card_shown = partial(_print_notes, tour)
    setup = planning.make_run_setup({}, (), window_options)
    return run_window(setup, window_options, lambda app: app.start_tour(tour))


def _print_contents(tour: Tour) -> None:
    id_width = max(len(card.name) for card in tour.cards)
    for chapter in tour.chapters:
        if chapter.name:
            print_stdout(chapter.name)
        for index in chapter.card_indices:
            card = tour.cards[index]
            print_stdout(f"{index + 1:4}  {card.name:{id_width}}  {card.label:.80}")


def _print_notes(tour: Tour) -> None:
    """Print the current card's notes and the next card's title, if the lesson has any notes."""
    if any(card.spec.notes for card in tour.cards):
        lines = [
            f"\n[{tour.index + 1}/{len(tour.cards)}] {tour.card.label:.80}",
            to_plain_text(tour.card.spec.notes).strip(),
            *(f"Next: {card.label:.80}" for card in tour.cards[tour.index + 1 : tour.index + 2]),
        ]
        print_stdout("\n".join(filter(None, lines)))
