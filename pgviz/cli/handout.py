"""The `pgviz tour --handout` command, which runs every card and writes the lesson as a PDF."""

from collections.abc import Iterator
from pathlib import Path

from pgviz.api.execution import make_progress_bar
from pgviz.app.card_loader import get_card_loader
from pgviz.app.drawing import draw_body
from pgviz.app.loop import Loop
from pgviz.app.tour import Tour
from pgviz.cli.card_runner import describe_missing_glyphs, open_headless_tour, run_card
from pgviz.lessons.lesson import Card
from pgviz.ui.fonts import get_font_path
from pgviz.ui.number_format import format_count
from pgviz.ui.vector import Drawing, Page, VectorCanvas, render_document
from pgviz.utils.errors import BadInputError, RunError
from pgviz.utils.files import write_atomically
from pgviz.utils.terminal import print_stderr, print_stdout
from pgviz.views.handout import PAGE_BOX, layout_card_pages

WINDOW_SIZE = (1280, 840)
UNCHECKED_UPDATE_COUNT = 30
"""The number of updates to train for the picture of a card without claims."""


def write_handout(tour: Tour, path: Path) -> int:
    with open_headless_tour(tour, WINDOW_SIZE, theme="light") as loop:
        _check_contents(loop, tour)
        document = render_document(
            _iter_pages(loop, tour), PAGE_BOX, get_font_path(), tour.path.stem
        )
    write_atomically(path, document)
    print_stdout(f"Wrote {format_count(len(tour.cards), 'card')} to {path}.")
    return 0


def _check_contents(loop: Loop, tour: Tour) -> None:
    """Raise `BadInputError` with every invalid formula and image, before any card is run."""
    errors = []
    for index, card in enumerate(tour.cards):
        location = tour.format_location(index)
        content = get_card_loader(loop.app.workers.renderer, card).collect_content(should_wait=True)
        errors += [f"{location}: {error}" for error in content.errors]
        for warning in describe_missing_glyphs(card):
            print_stderr(f"{location}: {warning}")
    if errors:
        raise BadInputError("\n".join(errors))


def _iter_pages(loop: Loop, tour: Tour) -> Iterator[Page]:
    with make_progress_bar(len(tour.cards), "cards") as bar:
        for index, card in enumerate(tour.cards):
            tour.show_card(loop.app, index)
            picture = None if card.is_plain else _capture_picture(loop, tour)
            card_number = f"{index + 1} / {len(tour.cards)}"
            yield from layout_card_pages(tour.content, picture, tour.chapter.name, card_number)
            bar.update(1)


def _choose_update_count(card: Card) -> int:
    """Return the number of updates after which the screen of `card` shows its point."""
    spec = card.spec
    if spec.speed == "slow":  # the point is in the first episodes
        return spec.after + 1
    if card.claims or "claims_after" in spec.model_fields_set:
        return spec.claims_after
    return spec.after + UNCHECKED_UPDATE_COUNT


def _capture_picture(loop: Loop, tour: Tour) -> Drawing:
    """Run the current card, and return its panels."""
    app = loop.app
    run_card(loop, tour, _choose_update_count(tour.card))
    if app.failure:
        raise RunError(f"{tour.format_location(tour.index)}: the card failed to run: {app.failure}")
    for playback in app.screen.playbacks:
        playback.seek_step(0.6 * playback.episode_length)
    loop.wait_for_frame()
    app.notices.clear()
    canvas = VectorCanvas(loop.draw())
    body = tour.get_areas(canvas).body
    box = body._replace(width=canvas.box.width - 2 * body.x).trim_margin(-8)
    canvas.draw_rounded_rect(box, canvas.theme.background, 14)
    draw_body(canvas, body, app)
    tour.draw_image(canvas)
    return Drawing(canvas.commands, box)
