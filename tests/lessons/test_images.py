"""Tests for `pgviz.lessons.images`."""

import os

import numpy as np
import pytest
from PIL import ExifTags, Image

from pgviz.lessons.images import load_image
from pgviz.lessons.lesson import read_lesson
from pgviz.utils.errors import BadInputError
from tests.support.lessons import write_single_card_lesson


def test_photo_is_rotated_and_reduced(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("CMYK", (3000, 750)).save(tmp_path / "a.jpg", exif=exif)
    assert load_image(tmp_path / "a.jpg").pixels.shape == (2048, 512, 3)


def test_16_bit_grey_is_not_clipped(tmp_path):
    Image.fromarray(np.full((4, 4), 32768, np.uint16)).save(tmp_path / "a.png")
    assert load_image(tmp_path / "a.png").pixels.mean() == pytest.approx(128, abs=2)


@pytest.mark.parametrize("colour", ["black", "white"])
def test_transparent_drawing_contrasts_with_its_background(tmp_path, colour):
    image = Image.new("RGBA", (60, 60))
    image.paste(colour, (20, 20, 40, 40))
    image.save(tmp_path / "a.png")
    levels = load_image(tmp_path / "a.png").pixels.mean(axis=2)
    assert abs(levels[30, 30] - levels[0, 0]) > 200


def write_large_file(path):
    path.touch()
    os.truncate(path, 21_000_000)


@pytest.mark.parametrize(
    ("write_image", "expected"),
    [
        (lambda path: None, "not found"),
        (lambda path: path.mkdir(), "not found"),
        (lambda path: path.write_text("<svg/>"), "not a PNG or JPEG"),
        (write_large_file, "21.0 MB; the maximum is 20 MB"),
        (lambda path: Image.new("1", (10_000, 10_000)).save(path), "10000x10000.* 50 megapixels"),
    ],
)
def test_invalid_image_is_reported_at_load(tmp_path, write_image, expected):
    write_image(tmp_path / "a.png")
    path = write_single_card_lesson(tmp_path, "title = 'Hi'\ntext = 'a'\nimage = 'a.png'")
    with pytest.raises(BadInputError, match=rf"lesson.toml, card 1 \(Hi\): .*a.png.*{expected}"):
        read_lesson(path)
