"""Validate and decode a card's image."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter, ImageOps, UnidentifiedImageError

from pgviz.lessons.tables import prefix_errors
from pgviz.utils.errors import BadInputError

MAX_MEGABYTES, MAX_MEGAPIXELS = 20, 50
MAX_DECODED_SIDE = 2048
"""The maximum width and height of a decoded image. A larger image is reduced."""
LIGHT_BACKGROUND, DARK_BACKGROUND = "#ffffff", "#161b28"


@dataclass(frozen=True, eq=False)
class CardImage:
    pixels: NDArray[np.uint8]
    """The (height, width, RGB) array."""

    @property
    def aspect_ratio(self) -> float:
        return self.pixels.shape[1] / self.pixels.shape[0]


def check_image(path: Path) -> None:
    """Raise `BadInputError` if the size or the header of the file at `path` is invalid."""
    with _open_image(path):
        pass


def load_image(path: Path) -> CardImage:
    """Decode `path` as an upright, opaque image, or raise `BadInputError`."""
    with _open_image(path) as source:
        source.draft(None, (MAX_DECODED_SIDE, MAX_DECODED_SIDE))
        image = ImageOps.exif_transpose(source)
        if image.mode == "I;16":  # `convert` would clip 16-bit grey levels
            image = image.point(lambda level: level / 257)
        image = image.convert("RGBA")
    image.thumbnail((MAX_DECODED_SIDE, MAX_DECODED_SIDE), Image.Resampling.LANCZOS)
    return CardImage(np.array(_flatten_transparency(image).convert("RGB")))


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    too_many_pixels = f"The maximum is {MAX_MEGAPIXELS} megapixels. Reduce the image."
    with prefix_errors(f"image {str(path)!r}"), warnings.catch_warnings(action="ignore"):
        try:
            if not path.is_file():
                raise BadInputError("File not found. The path is relative to the lesson file.")
            if (megabytes := path.stat().st_size / 1e6) > MAX_MEGABYTES:
                raise BadInputError(
                    f"File size is {megabytes:,.1f} MB; the maximum is {MAX_MEGABYTES} MB."
                )
            with Image.open(path, formats=("PNG", "JPEG")) as image:
                if image.width * image.height > MAX_MEGAPIXELS * 1e6:
                    raise BadInputError(f"Size is {image.width}x{image.height}. {too_many_pixels}")
                yield image
        except BadInputError:
            raise
        except Image.DecompressionBombError:
            raise BadInputError(too_many_pixels) from None
        except UnidentifiedImageError:
            raise BadInputError("The file is not a PNG or JPEG. Export it as one.") from None
        except (OSError, SyntaxError, ValueError) as error:  # Pillow raises each for corrupt data
            raise BadInputError(f"Cannot read the file: {error}.") from None


def _flatten_transparency(image: Image.Image) -> Image.Image:
    """Composite `image` on white, or on a dark colour if its outlines are light.

    The theme's colour would hide a black line drawing in the dark theme.
    """
    alpha = image.getchannel("A")
    if np.mean(np.array(alpha) < 128) < 0.001:
        return image
    is_outline = (np.array(alpha) >= 128) & (np.array(alpha.filter(ImageFilter.MinFilter(3))) < 128)
    outline_levels = np.array(image.convert("L"))[is_outline]
    is_light = outline_levels.size and np.median(outline_levels) > 200
    padded = ImageOps.expand(image, max(image.size) // 50, (0, 0, 0, 0))
    background = Image.new("RGBA", padded.size, DARK_BACKGROUND if is_light else LIGHT_BACKGROUND)
    return Image.alpha_composite(background, padded)
