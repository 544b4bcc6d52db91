"""The strip above the lab's estimates: how far the frozen policy and its critic have been trained."""

from pgviz.app.screens.lab.scene import EstimatesScene
from pgviz.app.seeker import RunPosition
from pgviz.ui import widgets
from pgviz.ui.caching import cache_region
from pgviz.ui.canvas import RIGHT, Canvas
from pgviz.ui.charts import Plot
from pgviz.ui.geometry import Box
from pgviz.ui.number_format import format_count, format_number, format_rounded_number
from pgviz.views.scene import SeekUpdate

STRIP_HEIGHT = 30
POSITION_WIDTH, TEXT_WIDTH = 215, 690
"""The widths reserved on each side of the slider, so that it stays fixed while the text changes."""
MIN_SLIDER_WIDTH = 100


def draw_progress_strip(canvas: Canvas, box: Box, scene: EstimatesScene) -> None:
    settings, diagnostics = scene.estimator.policy_snapshot.settings, scene.diagnostics
    parts = []
    if diagnostics:
        bonus = f", bonus β = {format_number(settings.entropy)}"
        has_bonus = settings.entropy > 0 and settings.is_effective("entropy")
        parts.append(
            f"policy entropy {diagnostics.entropy + 0.0:.2f}{bonus * has_bonus}".replace(" -", " −")
        )
    parts.append(_describe_critic(scene))
    is_untrained = settings.is_critic_used and not scene.position.critic_update_count
    _draw_strip(canvas, box, scene.position, tuple(parts), is_untrained)


def _describe_critic(scene: EstimatesScene) -> str:
    position, diagnostics = scene.position, scene.diagnostics
    if not scene.estimator.policy_snapshot.settings.is_critic_used:
        return "no critic"
    if not (count := position.critic_update_count):
        return "the critic is untrained: V = 0 everywhere"
    text = "critic trained"
    if count < position.update_count:
        text += f" for only {format_count(count, 'update')}"
    if diagnostics and diagnostics.critic_error is not None:
        target = "exact" if scene.estimator.world.make_mdp else "against sampled returns"
        text += f": error {format_rounded_number(diagnostics.critic_error)} ({target})"
    return text


@cache_region
def _draw_strip(
    canvas: Canvas, box: Box, position: RunPosition, parts: tuple[str, ...], is_untrained: bool
) -> None:
    theme, y, inner = (
        canvas.theme,
        box.centre[1],
        box.trim_edges(widgets.PADDING, 0, widgets.PADDING),
    )
    widgets.draw_card(canvas, box)
    count, max_count = position.update_count, position.max_update_count
    label = f"After {format_count(count, 'update')}" if count else "Before training"
    if 0 < count < max_count:
        label = f"After {count:,} of {max_count:,} updates"
    label_box = canvas.draw_text(label, (inner.x, y), theme.text, bold=True)
    if canvas.measure_text("  ·  ".join(parts)) > inner.right - label_box.right - widgets.PADDING:
        parts = parts[-1:]
    spans = [(f"{part}  ·  ", theme.text) for part in parts[:-1]]
    spans.append((parts[-1], theme.error if is_untrained else theme.text))
    canvas.draw_spans(spans, (inner.right, y), align=RIGHT)

    text_width = max(TEXT_WIDTH, canvas.measure_text("  ·  ".join(parts)) + widgets.PADDING)
    slider = Plot(inner.trim_edges(POSITION_WIDTH, 0, text_width), (0, max_count), (0, 1))
    if max_count and slider.box.width >= MIN_SLIDER_WIDTH:
        track = Box(slider.box.x, y - 2, slider.box.width, 4)
        canvas.draw_rounded_rect(track, theme.grid, 2)
        canvas.draw_rounded_rect(
            track._replace(width=slider.map_x(count) - track.x), theme.muted, 2
        )
        canvas.draw_circle((slider.map_x(count), y), 7, theme.text)
        canvas.add_hotspot(slider.box.trim_edges(-8, 0, -8), SeekUpdate(slider))
