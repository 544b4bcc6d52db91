"""The `pgviz tour --check` command, which runs cards headless and verifies their claims."""

import math
from collections.abc import Sequence
from functools import partial

import click

from pgviz.app.app import App
from pgviz.app.drawing import get_window_areas
from pgviz.app.loop import Loop
from pgviz.app.screens.plain import PlainScreen
from pgviz.app.tour import Tour
from pgviz.cli.card_runner import describe_missing_glyphs, open_headless_tour, run_card
from pgviz.cli.checks import print_check_result
from pgviz.lessons.markup import describe_markup_errors
from pgviz.ui.canvas import DESIGN_SIZE
from pgviz.views.panels.card import TEXT_WIDTH
from pgviz.views.panels.equations import MIN_EQUATION_SIZE, measure_equation_width


def check_tour(tour: Tour, card_indices: Sequence[int]) -> int:
    """Check the cards at `card_indices`, and return the exit status."""
    failure_count = 0
    with open_headless_tour(tour, DESIGN_SIZE) as loop:
        for index in card_indices:
            tour.show_card(loop.app, index)
            if tour.chapter.name and index == tour.chapter.card_indices[0]:
                click.secho(tour.chapter.name, bold=True)
            click.echo(f"{index + 1}. {tour.card.label if tour.card.spec.title else ''}")
            for is_true, description in _check_card(loop, tour):
                print_check_result(is_true, description)
                failure_count += not is_true
    click.echo(f"{failure_count} false." if failure_count else "Every claim holds.")
    return int(failure_count > 0)


def _find_truncated_parts(loop: Loop, tour: Tour) -> list[str]:
    """Return the names of the truncated text fields and equations in the current card of `tour`."""
    equations_width: float = TEXT_WIDTH
    title, question, text = tour.layout.title, tour.layout.question, tour.layout.text
    if isinstance(screen := loop.app.screen, PlainScreen):
        canvas = loop.draw()
        body = get_window_areas(canvas, loop.app).body
        title, question = screen.compute_layout(canvas, body, tour.is_asking)[:2]
        layout = screen.compute_layout(canvas, body, is_asking=False)
        text, equations_width = layout.text, layout.equations_box.width * tour.magnification
    parts = {"the title": title, "the text": text}
    if tour.is_asking:
        parts["the question"] = question
    return [name for name, paragraph in parts.items() if not paragraph.is_complete] + [
        f"line {number} of the maths"
        for number, line in enumerate(tour.content.equations, 1)
        if measure_equation_width(line) * MIN_EQUATION_SIZE > equations_width
    ]


def _get_metric(app: App, name: str) -> float:
    """Return the metric `name`, or NaN if the metric is undefined. NaN fails every claim."""
    metrics = app.screen.compute_metrics(is_first=name.startswith("first "))
    value = metrics.get(name.removeprefix("first "))
    return math.nan if value is None else float(value)


def _check_card(loop: Loop, tour: Tour) -> list[tuple[bool, str]]:
    """Check the current card, and return (is_true, description) for each claim and layout problem."""
    app, card = loop.app, tour.card
    truncated_parts = _find_truncated_parts(loop, tour)
    run_card(loop, tour, card.spec.claims_after if card.claims else None)
    loop.draw()
    if app.failure:
        return [(False, f"the card failed to run: {app.failure}")]
    results = [
        (False, f"{tour.format_location(tour.index)}: {error}") for error in tour.content.errors
    ]
    results += [(False, f"truncated card: {part} is too long") for part in truncated_parts]
    results += [(False, f"unused setting: {warning}") for warning in card.unused_setting_warnings]
    results += [(False, warning) for warning in describe_missing_glyphs(card)]
    for text in card.spec.texts.values():
        results += [(False, f"invalid maths: {error}") for error in describe_markup_errors(text)]
    for claim in card.claims:
        is_true, values_text = claim.evaluate(partial(_get_metric, app))
        results.append((is_true, f"{claim.text} ({values_text})"))
    return results
