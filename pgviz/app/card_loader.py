"""Non-blocking typesetting and image decoding of a card, in the renderer process."""

from concurrent.futures import Future
from functools import lru_cache
from pathlib import Path

from pgviz.lessons.images import load_image
from pgviz.lessons.lesson import Card
from pgviz.ui.typeset import SCALABLE_PIXEL_SIZE, typeset_formula
from pgviz.utils.errors import BadInputError
from pgviz.views.card_content import CardAssets, CardContent, build_card_content
from pgviz.workers.worker import Worker


class CardLoader:
    """The content of one card, which is plain text until the renderer's job is done."""

    def __init__(self, renderer: Worker, card: Card) -> None:
        self._content = build_card_content(card)
        sources = [
            *((term.tex, True) for term in card.inline_terms),
            *((term.tex, False) for line in card.maths for term in line),
        ]
        self._job: Future[CardAssets] | None = None
        if sources or card.image_path:
            image_path = card.image_path and card.image_path.absolute()
            self._job = renderer.submit(_load_assets, sources, image_path)

    def collect_content(self, should_wait: bool) -> CardContent:
        """Return the latest content. If `should_wait` is true, block until the job is done."""
        if (job := self._job) and (should_wait or job.done()):
            error, self._job = job.exception(), None
            assets = CardAssets({}, error=str(error)) if error else job.result()
            self._content = build_card_content(self._content.card, assets)
        return self._content


@lru_cache(maxsize=4)
def get_card_loader(renderer: Worker, card: Card) -> CardLoader:
    return CardLoader(renderer, card)


def _load_assets(sources: list[tuple[str, bool]], image_path: Path | None) -> CardAssets:
    formulas = {
        (tex, is_inline): typeset_formula(tex, SCALABLE_PIXEL_SIZE, is_inline)
        for tex, is_inline in sources
    }
    try:
        return CardAssets(formulas, load_image(image_path) if image_path else None)
    except BadInputError as error:
        return CardAssets(formulas, error=str(error))
