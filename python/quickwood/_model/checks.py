"""The values that a parameter may take, and the error that lists them."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

# Counts go to Rust as machine integers.
_MAX_INT = 2**63 - 1


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class Constraint(NamedTuple):
    """One form that a parameter may take, such as "a bool"."""

    text: str
    accepts: Callable[[Any], bool]


def is_int(value: Any) -> bool:
    """Whether a value has an integer type. A bool does not count."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def integers(low: int, high: int = _MAX_INT) -> Constraint:
    """The integers from `low` to `high`, both included."""
    end = "inf)" if high == _MAX_INT else f"{high}]"
    return Constraint(
        f"an int in the range [{low}, {end}", lambda value: is_int(value) and low <= value <= high
    )


def floats(low: float, high: float, *, closed: str, or_int: bool = True) -> Constraint:
    """The numbers from `low` to `high`.

    `closed` says which ends are included: "left", "right", "both" or "neither". `or_int=False` is for
    parameters to which an integer means something else, such as a count instead of a fraction.
    """
    includes_low = closed in ("left", "both")
    includes_high = closed in ("right", "both")

    def accepts(value: Any) -> bool:
        if not isinstance(value, float | np.floating) and not (or_int and is_int(value)):
            return False
        return bool(
            low < value < high or (includes_low and value == low) or (includes_high and value == high)
        )

    opening = "[" if includes_low else "("
    closing = "]" if includes_high else ")"
    return Constraint(f"a float in the range {opening}{low}, {high}{closing}", accepts)


def one_of(*options: str) -> Constraint:
    """Any of these strings."""
    text = f"a str among {{{', '.join(map(repr, options))}}}"
    return Constraint(text, lambda value: isinstance(value, str) and value in options)


NONE = Constraint("None", lambda value: value is None)
BOOL = Constraint("a bool", lambda value: isinstance(value, bool | np.bool_))
DICT = Constraint("a dict", lambda value: isinstance(value, Mapping))
LIST = Constraint(
    "a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str | Mapping)
)
NOT_NEGATIVE = floats(0.0, math.inf, closed="left")
POSITIVE = floats(0.0, math.inf, closed="neither")


def check(owner: str, name: str, value: Any, constraints: tuple[Constraint, ...]) -> None:
    """Raise ParameterError unless `value` takes one of these forms. `owner` is the class or function."""
    for constraint in constraints:
        if constraint.accepts(value):
            return
    *others, last = (constraint.text for constraint in constraints)
    allowed = f"{', '.join(others)} or {last}" if others else last
    message = f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead."
    if is_int(value) and value > _MAX_INT:
        message += " Ints must be below 2**63."
    raise ParameterError(message)


def seed_from(random_state: Any) -> int:
    """A 32-bit seed. As in scikit-learn, None draws from NumPy's global generator."""
    if is_int(random_state):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")
