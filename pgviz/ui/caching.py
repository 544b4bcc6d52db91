"""Decorators that skip a drawing function while its arguments are unchanged.

A drawing function takes a canvas, a box and data, and produces the same pixels for the same
data. Records compare by identity, so the comparison takes constant time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate
from weakref import WeakKeyDictionary

import pygame

from pgviz.ui.canvas import Canvas, Hotspot, make_opaque_surface
from pgviz.ui.geometry import Box, merge_rects

type DrawFunction[**Data] = Callable[Concatenate[Canvas, Box, Data], None]

MAX_STRIP_HEIGHT = 104
"""The maximum height of a non-zoomable region, such as the header. Taller regions are panels."""


@dataclass
class _Region:
    inputs: object = None
    hotspots: list[Hotspot] = field(default_factory=list)
    drawn_rects: list[pygame.Rect] = field(default_factory=list)
    """The areas drawn over the region's static layer."""


@dataclass
class _Layer:
    pixels: pygame.Surface
    inputs: object = None


def cache_region[**Data](draw: DrawFunction[Data]) -> DrawFunction[Data]:
    """Skip `draw` while its arguments are unchanged. No other function may draw in the same `box`."""

    @wraps(draw)
    def draw_cached(canvas: Canvas, box: Box, /, *args: Any, **kwargs: Any) -> None:
        if box.height > MAX_STRIP_HEIGHT:
            canvas.panels.append(box)
        if canvas.zoomed_panel_index is not None:
            is_zoomed_panel = canvas.panels[canvas.zoomed_panel_index :] == [box]
            if not is_zoomed_panel:
                return
            box = canvas.zoom_to_panel(box)
        previous_region, inputs = canvas.draw_cache.setdefault(box, _Region()), (draw, args, kwargs)
        if inputs == previous_region.inputs:
            canvas.hotspots += previous_region.hotspots
            return
        first_hotspot_index, canvas.drawn_rects = len(canvas.hotspots), []
        with canvas.clip_to_box(box):
            draw(canvas, box, *args, **kwargs)
        drawn_rects = merge_rects(canvas.drawn_rects)
        canvas.draw_cache[box] = _Region(inputs, canvas.hotspots[first_hotspot_index:], drawn_rects)
        canvas.dirty_rects += [*previous_region.drawn_rects, *drawn_rects]

    return draw_cached


def cache_static_layer[**Data](draw: DrawFunction[Data]) -> DrawFunction[Data]:
    """Cache the static layer drawn by `draw`, and restore that layer under the animated content."""

    @wraps(draw)
    def draw_cached(canvas: Canvas, box: Box, /, *args: Any, **kwargs: Any) -> None:
        area = canvas.to_pixel_rect(box).clip(canvas.surface.get_rect())
        # If `box` is also a cached region, only `parent_region.drawn_rects` is restored.
        parent_region: _Region | None = canvas.draw_cache.get(box)
        key = box, "region" if parent_region else draw
        if key not in canvas.draw_cache:
            canvas.draw_cache[key] = _Layer(
                canvas.static_layer_surface.subsurface(area)
                if parent_region and area  # `area` is empty on a VectorCanvas
                else make_opaque_surface(area.size)
            )
        layer, inputs = canvas.draw_cache[key], (draw, args, kwargs)
        if inputs == layer.inputs:
            # Copying entire panels would take most of the frame time at 4K.
            for rect in parent_region.drawn_rects if parent_region else [area]:
                canvas.surface.blit(layer.pixels, rect, rect.move(-area.x, -area.y))
        else:
            draw(canvas, box, *args, **kwargs)
            layer.pixels.blit(canvas.surface, (0, 0), area)
            layer.inputs = inputs
            canvas.dirty_rects.append(area)
        canvas.drawn_rects = [] if parent_region else [*canvas.drawn_rects, area]

    return draw_cached


def cache_drawing_in_static_layer[**Data](draw: DrawFunction[Data]) -> DrawFunction[Data]:
    """Store the output of `draw` in the panel's static layer, for large content that rarely changes.

    `draw` must fill `box`, and be called after the static layer and before any animated content.
    `draw` is skipped while its arguments are unchanged, because the restored static layer includes
    its output.
    """

    @wraps(draw)
    def draw_cached(canvas: Canvas, box: Box, /, *args: Any, **kwargs: Any) -> None:
        area = canvas.to_pixel_rect(box).clip(canvas.surface.get_clip())
        key = ("in_static_layer", draw, box)
        is_overwritten = any(rect.contains(area) for rect in canvas.dirty_rects)
        if is_overwritten or canvas.draw_cache.get(key) != (args, kwargs):
            animated_rects, canvas.drawn_rects = canvas.drawn_rects, []
            with canvas.clip_to_box(box):
                draw(canvas, box, *args, **kwargs)
            canvas.static_layer_surface.blit(canvas.surface, area, area)
            canvas.draw_cache[key], canvas.drawn_rects = (args, kwargs), animated_rects
            canvas.dirty_rects.append(area)

    return draw_cached


def cache_snapshot[Source, Snapshot](
    get_version: Callable[[Any], object],
) -> Callable[[Callable[[Source], Snapshot]], Callable[[Source], Snapshot]]:
    """Cache a function that returns an immutable snapshot of a mutable `source`.

    The same snapshot is returned until `get_version(source)` changes, so `cache_region`
    functions that receive the snapshot are skipped. A snapshot must not reference `source`, or
    `source` is never garbage collected.
    """

    def decorate_function(
        build_snapshot: Callable[[Source], Snapshot],
    ) -> Callable[[Source], Snapshot]:
        cache: WeakKeyDictionary[Source, tuple[object, Snapshot]] = WeakKeyDictionary()

        @wraps(build_snapshot)
        def get_snapshot(source: Source) -> Snapshot:
            version, entry = get_version(source), cache.get(source)
            if entry is None or entry[0] != version:
                entry = cache[source] = version, build_snapshot(source)
            return entry[1]

        return get_snapshot

    return decorate_function
