"""Reference values of the three-armed bandit."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pgviz.lessons.reference.comparison import TOLERANCE_STANDARD_ERRORS, Comparison
from pgviz.records import Array, PolicySnapshot, Triple
from pgviz.training.estimates import sample_gradients
from pgviz.worlds.defaults import make_settings
from pgviz.worlds.simplex import SimplexObjective, compute_exact_trail

PROBS = 0.01, 0.09, 0.9
PLAIN = SimplexObjective(payouts=(1, 0.8, 0), reference_probs=PROBS)
NATURAL = replace(PLAIN, damping=0)
GRADIENT = 0.00918, 0.06462, -0.0738
NATURAL_GRADIENT = 0.4, 0.2, -0.6
"""r − J, plus the constant that makes its sum 0."""
SAMPLE_COUNT, BATCH_SIZE = 200, 500


def compare_exact_values() -> Iterator[Comparison]:
    probs = np.array(PROBS)
    yield Comparison(f"J at π = {PROBS}", 0.082, PLAIN.compute_value(probs).item(), 1e-9)
    yield from _compare_arms("∇J", GRADIENT, PLAIN.compute_direction(probs), 1e-9)
    yield from _compare_arms("F⁻¹∇J", NATURAL_GRADIENT, NATURAL.compute_direction(probs), 1e-9)
    for name, start, plain_count, highest_arm_2, natural_count in (
        ("uniform", (1 / 3, 1 / 3, 1 / 3), 31, 0.3615, 11),
        ("0.02, 0.18, 0.8", (0.02, 0.18, 0.8), 862, 0.99, 22),
        ("0.01, 0.49, 0.5", (0.01, 0.49, 0.5), 7771, 0.999, 31),
    ):
        plain, natural = (compute_exact_trail(each, start, 1) for each in (PLAIN, NATURAL))
        assert plain is not None and natural is not None
        yield Comparison(f"from {name}: plain updates", plain_count, len(plain) - 1, 0)
        yield Comparison(f"from {name}: highest arm 2", highest_arm_2, plain[:, 1].max(), 5e-5)
        yield Comparison(f"from {name}: natural updates", natural_count, len(natural) - 1, 0)
    for entropy, optimum in ((0.1, (0.8808, 0.1192, 0)), (0.5, (0.5538, 0.3712, 0.075))):
        optimal_probs = replace(PLAIN, entropy=entropy).optimal_probs
        yield from _compare_arms(f"optimum at entropy {entropy}", optimum, optimal_probs, 5e-5)


def compare_mean_estimates() -> Iterator[Comparison]:
    """Compare the exact gradients with the mean estimates of the built-in methods."""
    for method, expected in {"reinforce": GRADIENT, "natural": NATURAL_GRADIENT}.items():
        values = {"env": "bandit3", "method": method, "start_probs": PROBS, "batch": BATCH_SIZE}
        estimates = sample_gradients(PolicySnapshot(make_settings(values)), SAMPLE_COUNT, 0)
        errors = estimates.std(axis=0, ddof=1) / np.sqrt(SAMPLE_COUNT)
        yield from _compare_arms(
            f"{method}: mean", expected, estimates.mean(axis=0), TOLERANCE_STANDARD_ERRORS * errors
        )


def _compare_arms(
    name: str, published: Triple, computed: Array, tolerance: Array | float
) -> Iterator[Comparison]:
    rows = np.transpose(np.broadcast_arrays(published, computed, tolerance)).tolist()
    return (Comparison(f"{name}, arm {arm}", *row) for arm, row in enumerate(rows, 1))
