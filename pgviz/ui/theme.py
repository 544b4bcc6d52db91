"""Colour themes, with one colour per semantic role."""

import tomllib
from dataclasses import dataclass
from functools import cache

import pygame

from pgviz.utils.files import get_asset_path

THEMES = ("dark", "light", "contrast")

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Theme:
    name: str
    background: Colour
    panel: Colour
    raised: Colour
    grid: Colour
    text: Colour
    muted: Colour
    up: Colour
    down: Colour
    baseline: Colour
    goal: Colour
    error: Colour
    actions: tuple[Colour, ...]
    compared: tuple[Colour, ...]

    def get_sign_colour(self, value: float) -> Colour:
        return self.up if value > 0 else self.down if value < 0 else self.muted

    def fade_colour(self, colour: Colour, opacity: float) -> Colour:
        """Return `colour` blended over the panel colour at `opacity`."""
        return mix_colours(self.panel, colour, opacity)


@cache
def load_theme(name: str = "dark") -> Theme:
    table = tomllib.loads(get_asset_path(f"themes/{name}.toml").read_text(encoding="utf-8"))
    actions, compared = (
        tuple(map(parse_colour, table.pop(role))) for role in ("actions", "compared")
    )
    colours = {role: parse_colour(code) for role, code in table.items()}
    return Theme(name, **colours, actions=actions, compared=compared)


def mix_colours(start: Colour, end: Colour, fraction: float) -> Colour:
    red, green, blue = (round(a + (b - a) * fraction) for a, b in zip(start, end, strict=True))
    return red, green, blue


def parse_colour(code: str) -> Colour:
    colour = pygame.Color(code)
    return colour.r, colour.g, colour.b
