"""The sentences that explain a round of an `AimLevel`, and a failed attempt."""

from collections.abc import Sequence

from pgviz.lessons.levels.aim.rounds import Round
from pgviz.ui.number_format import format_number, format_signed_number

REVERSED_DEGREES = 135
"""The error above which an aim is described as the opposite direction."""


def format_arm(arm: int) -> str:
    return f"arm\N{NO-BREAK SPACE}{arm + 1}"


def format_weight(weight: float) -> str:
    symbol = "▲ " if weight > 0 else "▼ " if weight < 0 else ""
    return symbol + format_signed_number(weight)


def explain_update(round_: Round) -> str:
    if len(round_.pulls) > 1:
        terms = [_format_direction(*item) for item in round_.arm_weights.items() if item[1]]
        return f"The pulls’ arrows add up: {', '.join(terms)}."
    pull = round_.pulls[0]
    direction = _format_direction(pull.arm, pull.weight)
    if not pull.baseline:
        return f"With no baseline, even a payout of {pull.payout} moves the dot {direction}."
    text = (
        f"The payout {pull.payout} is {'above' if pull.weight > 0 else 'below'} the baseline "
        f"{format_number(pull.baseline)}, so the dot moves {direction}"
    )
    is_best = pull.payout == max(round_.payouts)
    if is_best and pull.weight < 0:
        return f"{text}, though it pays the most."
    if not is_best and pull.weight > 0:
        return f"{text}, though another pays more."
    return f"{text}."


def explain_misses(rounds: Sequence[Round], errors: Sequence[int], tolerance: int) -> str:
    """Describe the commonest kind of miss among `errors`, the degrees for each of `rounds`."""
    miss_count = sum(error > tolerance for error in errors)
    reversed_count = sum(error > REVERSED_DEGREES for error in errors)
    if not miss_count:
        return "Every arrow hit, but the next star needs a closer aim."
    if len(rounds[0].pulls) > 1:
        return (
            f"{miss_count} of your arrows missed: every pull counts, in proportion to its weight."
        )
    if 2 * reversed_count >= miss_count:
        return (
            f"{reversed_count} of your arrows pointed backwards: "
            "▲ is towards the pulled arm, and ▼ is away from it."
        )
    return (
        f"{miss_count} of your arrows missed: the dot moves in line with the pulled arm’s corner."
    )


def _format_direction(arm: int, weight: float) -> str:
    return f"{'towards' if weight > 0 else 'away from'} {format_arm(arm)}"
