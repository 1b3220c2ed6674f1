"""Numbers as short text that does not mislead."""

import math
from collections.abc import Collection
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

# Past this, fixed notation prints digits that a float does not have.
_HUGE = 1e16
# A midpoint of two short decimals is right to two more digits than this, even where their signs differ.
_TRUSTED_DIGITS = 11
# More than people write in a measurement or a price, yet few enough to read.
_DIGITS_JUST_UNDER = 7


def plural(count: float, one: str, many: str = "") -> str:
    """A count and its noun."""
    return f"{amount(count)} {one if count == 1 else many or one + 's'}"


def amount(count: float, separator: str = ",") -> str:
    """A count or a weight, which may be fractional."""
    if count >= _HUGE or count < 100:
        return f"{count:.3g}"
    return f"{count:{separator}.0f}"


def percent(share: float) -> str:
    """A share, which reads as 0% or 100% only if it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.999 < share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.01 or 0.99 < share <= 0.999 else f"{share:.0%}"


def places_for(scale: float, digits: int) -> int:
    """The decimal places that give a number of this size so many significant digits."""
    return digits - 1 - math.floor(math.log10(abs(scale))) if 0 < abs(scale) < math.inf else 0


def fixed(value: float, places: int, separator: str = "") -> str:
    """A number to so many decimal places, with an exponent if it is tiny or huge."""
    rounded = round(float(value), places) + 0.0
    if abs(rounded) >= _HUGE or (places > 6 and abs(rounded) < 1e-4):
        return repr(rounded).removesuffix(".0")
    return f"{rounded:{separator}.{max(places, 0)}f}"


def brief(value: float, places: int) -> str:
    """A number to so many decimal places or significant digits, whichever says more."""
    return repr(round(float(value), max(places, places_for(value, max(places, 1)))) + 0.0).removesuffix(".0")


def exact_decimals(thresholds: Collection[float], *, is_float32: bool) -> dict[float, float]:
    """For each threshold of one column, a short decimal that parts the column's values just as it does.

    Halfway between 93.65 and 93.7, floats give 93.67500000000001, which is shown as 93.675. If they give a
    little less, 93.675 itself goes right, so a number just under it is shown: 93.67499. That has one more
    decimal than any of the thresholds needs, and at least `_DIGITS_JUST_UNDER` digits.
    """
    if is_float32:
        return {threshold: _shortest_in_float32(threshold) for threshold in thresholds}
    rounded = {threshold: Decimal(f"{threshold:.{_TRUSTED_DIGITS}g}") for threshold in thresholds}
    places = max(
        (-int(short.as_tuple().exponent) for short in rounded.values() if short.is_finite()), default=0
    )

    def shorten(threshold: float, short: Decimal) -> float:
        if not math.isclose(short, threshold, rel_tol=10.0 ** -(_TRUSTED_DIGITS + 2)):
            return threshold
        if float(short) <= threshold:
            return float(short)
        last_place = min(-max(places, 0) - 1, short.adjusted() + 1 - _DIGITS_JUST_UNDER)
        return float(short - Decimal(1).scaleb(last_place))

    return {threshold: shorten(threshold, short) for threshold, short in rounded.items()}


def _shortest_in_float32(threshold: float) -> float:
    """The shortest decimal with the same float32 values on each side, whether or not it is rounded to one."""
    with np.errstate(over="ignore"):
        nearest = np.float32(threshold)
        highest_left = nearest if float(nearest) <= threshold else np.nextafter(nearest, np.float32(-np.inf))
        for digits in range(1, _TRUSTED_DIGITS):
            short = float(Context(digits, ROUND_CEILING).create_decimal(float(highest_left)))
            if np.float32(short) == highest_left:
                return short
    return threshold


def round_threshold(threshold: float, places: int, max_shift: float) -> float:
    """A threshold to at least so many decimal places, moved by less than `max_shift`.

    A threshold lies midway between two training values, and careless rounding lands on one of them. So one
    that is a short decimal keeps all its digits, and no other becomes a rounder number than it is.
    """
    if not abs(threshold) < _HUGE:
        return threshold
    places = max(places, places_for(threshold, 2))
    # The midpoint of two float32 values has few bits, and carries their error.
    is_float32_midpoint = (math.frexp(threshold)[0] * 2**28).is_integer()
    noise = (
        abs(threshold) * float(np.finfo(np.float32).eps) if is_float32_midpoint else 8 * math.ulp(threshold)
    )
    for tolerance in (0.0, noise):
        for short in (round(threshold, more) for more in range(places, places + 3)):
            if abs(short - threshold) <= tolerance and abs(short - threshold) < max_shift:
                return short
    while (rounded := round(threshold, places)) != threshold:
        if abs(rounded - threshold) < max_shift and rounded != round(threshold, places - 1):
            break
        places += 1
    return rounded
