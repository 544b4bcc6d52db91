"""Compact number formats for display, with the Unicode minus sign."""


def format_number(value: float) -> str:
    """Format a setting or tick `value` without trailing zeros: 0.002, −12, 1,000."""
    text = f"{value + 0.0:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value + 0.0:.4g}"
    return text.replace("-", "−")


def format_rounded_number(value: float, sign: str = "") -> str:
    """Format `value` to about three significant digits: −7, 4.25, 87.2, 0.0031."""
    magnitude = abs(value)
    if magnitude == 0:
        return "0"
    format_spec = ",.0f" if 100 <= magnitude < 1e6 else ".3g" if 0.1 <= magnitude < 100 else ".2g"
    return f"{value:{sign}{format_spec}}".replace("-", "−")


def format_signed_number(value: float) -> str:
    return format_rounded_number(value, "+")


def format_fixed_number(value: float, decimal_count: int, sign: str = "") -> str:
    """Format `value` for a column of numbers with aligned decimal points: −2.00, 4.25."""
    return f"{value:{sign}z,.{decimal_count}f}".replace("-", "−")


def format_percent(fraction: float, decimals: int = 1) -> str:
    return f"{fraction:.{decimals}%}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
