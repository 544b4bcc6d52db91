"""The first layer's weights as images, for a policy that maps an image to one of two actions."""

from functools import lru_cache, reduce

import numpy as np

from pgviz.learning.numpy_network import NumpyNetwork
from pgviz.records import Array, Update
from pgviz.ui import art, widgets
from pgviz.ui.caching import cache_region, cache_static_layer
from pgviz.ui.canvas import BODY, CENTRE, Canvas
from pgviz.ui.geometry import Box
from pgviz.ui.theme import Colour, Theme
from pgviz.views.panels.network import can_inspect_policy
from pgviz.views.robot import brighten_colour
from pgviz.views.scene import Scene, WorldView

TITLE = "What it has learned"
IMAGE_GAP, LABEL_HEIGHT = 4, 22
MAX_IMAGES_PER_ACTION = 6
SATURATED_PIXEL_COUNT = 9
"""The number of an image's largest weights that are clipped, so that outliers do not dim the rest."""


def draw_gallery_panel(canvas: Canvas, box: Box, scene: Scene) -> None:
    if not scene.playhead:
        text = scene.loading_message or "The first layer's weights, as pictures."
        widgets.draw_placeholder_panel(canvas, box, TITLE, text)
    elif can_inspect_policy(update := scene.playhead.update):
        _draw_gallery_region(canvas, box, scene.view, update)
    else:
        text = (
            "A network of your own is not drawn."
            if update.settings.policy
            else "This network is too large to draw."
        )
        widgets.draw_placeholder_panel(canvas, box, TITLE, text)


def select_unit_weights(network: NumpyNetwork, count: int) -> list[list[Array]]:
    """Return, for each of two actions, the input weights of up to `count` units that vote for it.

    The units are divided into `count` fixed groups, and each group supplies its strongest voter.
    Unlike in a ranking, one unit that overtakes another then changes one image only.
    """
    (weights, _), *later_layers = network.layers
    if not later_layers:  # only the difference between the logits affects the policy
        difference = weights[:, 0] - weights[:, 1]
        return [[difference], [-difference]]
    # In a deeper network, this is the vote with every later unit active.
    votes = reduce(lambda vector, layer: layer[0] @ vector, later_layers[::-1], np.array([1, -1]))
    if not votes.any():  # the output layer starts at 0
        votes = (-1) ** np.arange(len(votes))
    strengths = votes * np.linalg.norm(weights, axis=0)
    groups = np.array_split(np.arange(len(votes)), min(count, len(votes)))
    return [
        [
            weights[:, unit]
            for group in groups
            if sign * strengths[unit := group[np.argmax(sign * strengths[group])]] > 0
        ]
        for sign in (1, -1)
    ]


@cache_region
def _draw_gallery_region(canvas: Canvas, box: Box, view: WorldView, update: Update) -> None:
    assert update.architecture
    theme, image_layout = canvas.theme, view.world.images[0]
    height, width = image_layout.height, image_layout.width
    network = NumpyNetwork.from_theta(update.theta_before, update.architecture)
    has_hidden_layer, has_votes = len(network.layers) > 1, bool(network.layers[-1][0].any())
    colours = [
        view.get_action_colour(theme, action) if has_votes else theme.muted for action in (0, 1)
    ]
    _draw_static_layer(canvas, box, view, has_hidden_layer, has_votes)
    max_count = MAX_IMAGES_PER_ACTION if has_hidden_layer else 1
    grids = [
        _layout_images(half.trim_edges(top=LABEL_HEIGHT), width / height, max_count)
        for half in _split_halves(box)
    ]
    all_units = select_unit_weights(network, len(grids[0]))
    for units, cells, colour in zip(all_units, grids, colours, strict=True):
        for weights, cell in zip(units, cells, strict=False):
            image = smooth_image(weights.reshape(height, width))
            max_weight = np.sort(np.abs(image), axis=None)[-SATURATED_PIXEL_COUNT] or 1
            indices = (127.5 * (image.T / max_weight + 1)).clip(0, 255).astype(int)
            canvas.draw_image(_make_colour_map(theme, colour)[indices], cell)


@cache_static_layer
def _draw_static_layer(
    canvas: Canvas, box: Box, view: WorldView, has_hidden_layer: bool, has_votes: bool
) -> None:
    theme = canvas.theme
    widgets.draw_card(canvas, box, TITLE)
    _, footer = widgets.get_card_body(box).split_bottom(LABEL_HEIGHT)
    note = (
        "first-layer weights, smoothed"
        if has_hidden_layer
        else "the only layer's weights, smoothed"
    )
    note += "  ·  bright excites the unit" * (has_hidden_layer and box.width > 420)
    canvas.draw_text(note, footer.centre, theme.muted, align=CENTRE)
    for action, half in enumerate(_split_halves(box)):
        x, y = half.centre[0], half.y + LABEL_HEIGHT / 2 - 2
        if has_votes:
            label, colour = (
                f"votes {view.format_action(action)}",
                view.get_action_colour(theme, action),
            )
            left = canvas.draw_text(label, (x + 8, y), colour, BODY, CENTRE).x
            view.draw_action_glyph(canvas, (left - 11, y), action, 15)
        else:
            canvas.draw_text("no vote yet", (x, y), theme.muted, BODY, CENTRE)


def _split_halves(box: Box) -> list[Box]:
    body = widgets.get_card_body(box).trim_edges(bottom=LABEL_HEIGHT)
    return body.split_columns([1, 1], 3 * IMAGE_GAP)


def smooth_image(image: Array) -> Array:
    """Return `image` blurred by a 3 × 3 binomial kernel.

    The first and last columns are not mixed with their neighbours, because they show the paddles.
    """
    smoothed = _blur_columns(image)
    smoothed[:, 1:-1] = _blur_columns(smoothed[:, 1:-1].T).T
    return smoothed


def _blur_columns(image: Array) -> Array:
    padded = np.concatenate([image[:1], image, image[-1:]])
    return (padded[:-2] + 2 * image + padded[2:]) / 4


@lru_cache(maxsize=8)
def _layout_images(area: Box, aspect: float, max_count: int) -> list[Box]:
    """Return the centred grid of up to `max_count` boxes of ratio `aspect` that best fills `area`."""

    def make_grid(column_count: int, row_count: int) -> list[Box]:
        width = min(area.width / column_count, aspect * area.height / row_count)
        grid = Box.from_centre(area.centre, column_count * width, row_count * width / aspect)
        return [
            cell.trim_margin(IMAGE_GAP / 2) for cell in grid.split_grid(column_count, row_count)
        ]

    grids = (
        make_grid(column_count, row_count)
        for column_count in range(1, max_count + 1)
        for row_count in range(1, max_count // column_count + 1)
    )
    # The exponent prefers more images among grids of similar area.
    return max(grids, key=lambda cells: len(cells) ** 1.25 * cells[0].width ** 2)


@lru_cache(maxsize=4)
def _make_colour_map(theme: Theme, tint: Colour) -> Array:
    """Return 256 colours for weights from −1 to 1. Bright is positive in the light theme too."""
    colours, colour = art.get_palette(theme), np.array(brighten_colour(tint))
    stops = np.array([colours["visor"], 0.24 * colour, colour, colours["shell"]])
    levels = np.linspace(-1, 1, 256)
    channels = [np.interp(levels, (-1, 0.1, 0.8, 1.2), channel) for channel in stops.T]
    return np.transpose(channels).astype(np.uint8)
