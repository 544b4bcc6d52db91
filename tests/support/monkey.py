"""Monkey testing: random key presses, mouse events and resizes. Also used by the benchmarks."""

import random

import pygame

MOUSE_EVENT_TYPES = (
    pygame.MOUSEMOTION,
    pygame.MOUSEBUTTONDOWN,
    pygame.MOUSEBUTTONUP,
    pygame.MOUSEWHEEL,
)
RARE_ACTIONS = ("Export", "Start or stop recording", "Save", "Blank", "Copy", "Start the script")
"""Help text prefixes of the bindings that are slow or block other input, and so are rarely pressed."""


def send_random_input(pilot, event_count, seed):
    """Send up to `event_count` random events to `pilot`, and assert that no job fails."""
    rng, app = random.Random(seed), pilot.app
    for _ in range(event_count):
        sample = rng.random()
        if sample < 0.65:
            binding = rng.choice(app.bindings)
            if not binding.help.startswith(RARE_ACTIONS) or rng.random() < 0.02:
                _post_key_events(rng.choice(binding.keys), should_release=rng.random() < 0.9)
        elif sample < 0.995:
            width, height = pilot.window.surface.size
            position = rng.uniform(-20, width + 20), rng.uniform(-20, height + 20)
            fields = {
                "pos": position,
                "button": rng.choice([1] * 9 + [3]),
                "y": rng.choice([-1, 1]),
            }
            pygame.event.post(pygame.Event(rng.choice(MOUSE_EVENT_TYPES), fields))
        else:
            pilot.window.resize((rng.randint(1024, 1700), rng.randint(576, 1100)))
        pilot.run_frames(rng.choice([0, 0, 1]), 0.1)
        assert not app.failure, app.failure


def _post_key_events(key, should_release):
    fields = {
        "key": key.code,
        "unicode": key.symbol,
        "mod": pygame.KMOD_LSHIFT * key.shift | pygame.KMOD_LCTRL * key.control,
    }
    for event_type in (pygame.KEYDOWN, pygame.KEYUP)[: 1 + should_release]:
        pygame.event.post(pygame.Event(event_type, fields))
