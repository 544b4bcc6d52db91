"""A card's text, equations and image, in the form in which they are drawn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from pgviz.lessons.images import CardImage
from pgviz.lessons.lesson import Card
from pgviz.lessons.markup import Term, TermRole, approximate_tex, split_inline_maths
from pgviz.ui.rich_text import Formula, RichText
from pgviz.ui.theme import Colour, Theme
from pgviz.ui.typeset import FormulaImage

ROLE_COLOURS: dict[TermRole, Callable[[Theme], Colour]] = {
    "goal": attrgetter("goal"),
    "return": attrgetter("text"),
    "baseline": attrgetter("baseline"),
    "weight": attrgetter("up"),
    "policy": lambda theme: theme.actions[1],
}
"""The colour of each role, which matches the panels."""

Equations = tuple[tuple[Formula, ...] | str, ...]
"""Display lines. A line that is not typeset is a plain-text approximation."""


class CardAssets(NamedTuple):
    formulas: Mapping[tuple[str, bool], FormulaImage]
    """The typeset formulas, by (tex, is_inline)."""
    image: CardImage | None = None
    error: str = ""
    """The reason why loading failed, other than invalid TeX."""


NO_ASSETS = CardAssets({})


@dataclass(frozen=True, eq=False)
class CardContent:
    card: Card
    title: RichText
    question: RichText
    text: RichText
    notes: RichText
    equations: Equations
    image: CardImage | None
    errors: tuple[str, ...]

    def get_heading(self, is_asking: bool) -> RichText:
        title = " ".join(self.title.text.split())
        heading = f"Predict: {title}".removesuffix(": ") if is_asking else title
        return self.title._replace(text=heading)


def build_card_content(card: Card, assets: CardAssets = NO_ASSETS) -> CardContent:
    """Return the content of `card`. A term without a valid formula in `assets` becomes plain text."""

    def make_formula(term: Term, is_inline: bool) -> Formula | str:
        image = assets.formulas.get((term.tex, is_inline))
        if image and image.is_valid:
            return Formula(image, ROLE_COLOURS.get(term.role))
        return term.tex if image else approximate_tex(term.tex)

    def make_rich_text(text: str) -> RichText:
        return RichText.from_parts(
            part if isinstance(part, str) else make_formula(part, is_inline=True)
            for part in split_inline_maths(text)
        )

    def make_equation(terms: tuple[Term, ...]) -> tuple[Formula, ...] | str:
        parts = [make_formula(term, is_inline=False) for term in terms]
        formulas = tuple(part for part in parts if isinstance(part, Formula))
        return (
            formulas
            if len(formulas) == len(parts)
            else " ".join(
                part if isinstance(part, str) else approximate_tex(part.image.tex) for part in parts
            )
        )

    spec = card.spec
    title, question, text, notes = map(
        make_rich_text, (spec.title, spec.ask, spec.text, spec.notes)
    )
    errors = [
        f"invalid maths: mathtext cannot parse ${tex}$. {image.error}."
        for (tex, _), image in assets.formulas.items()
        if image.error
    ]
    errors += filter(None, [assets.error])
    equations = tuple(map(make_equation, card.maths))
    return CardContent(card, title, question, text, notes, equations, assets.image, tuple(errors))
