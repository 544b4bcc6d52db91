"""Tests for `pgviz.envs.images`."""

import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_array_equal

from pgviz.envs.images import find_images


@pytest.mark.parametrize(
    ("shape", "to_channels"),
    [
        ((6, 7), lambda image: image[None]),
        ((21, 16, 3), lambda image: image.transpose(2, 0, 1)),
        ((4, 4, 16), lambda image: image.transpose(2, 0, 1)),
        ((2, 6, 7), lambda image: image),
        ((12, 8, 8), lambda image: image),
        ((2, 5, 6, 3), lambda image: image.transpose(0, 3, 1, 2).reshape(6, 5, 6)),
    ],
)
def test_nested_image_is_extracted_channel_first(shape, to_channels):
    inner_space = spaces.Dict(a=spaces.Box(0, 1, (2,)), view=spaces.Box(0, 255, shape, np.uint8))
    space = spaces.Tuple([spaces.Discrete(3), inner_space])
    observation = space.sample()
    (image,) = find_images(space)
    extracted = image.extract_images(spaces.flatten(space, observation)[None])[0]
    assert_array_equal(extracted, to_channels(observation[1]["view"]))


def test_multi_discrete_board_has_one_plane_per_value():
    space = spaces.MultiDiscrete(np.full((3, 4), 5))
    board = space.sample()
    planes = find_images(space)[0].extract_images(spaces.flatten(space, board)[None])[0]
    assert_array_equal(planes.argmax(axis=0), board)


@pytest.mark.parametrize(
    "space",
    [spaces.Box(0, 1, (100,)), spaces.Box(-np.inf, np.inf, (4, 4)), spaces.MultiBinary((2, 9))],
)
def test_vectors_and_small_tables_are_not_images(space):
    assert not find_images(space)
