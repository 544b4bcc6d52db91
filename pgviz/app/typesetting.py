"""Non-blocking typesetting of formulas in the renderer process."""

from concurrent.futures import Future
from functools import lru_cache

from pgviz.ui.typeset import FormulaImage, typeset_formula
from pgviz.workers.worker import Worker


def request_formula_image(
    renderer: Worker, tex: str, pixel_size: int, should_wait: bool
) -> FormulaImage | None:
    """Return the image of `tex`, or None if the typesetting job failed or is still running.

    If `should_wait` is true, block until the job is done.
    """
    job = _submit_job(renderer, tex, pixel_size)
    return job.result() if (should_wait or job.done()) and not job.exception() else None


@lru_cache(maxsize=128)
def _submit_job(renderer: Worker, tex: str, pixel_size: int) -> Future[FormulaImage]:
    return renderer.submit(typeset_formula, tex, pixel_size)
