"""What each parameter may be, and the error that says so."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

# Counts go to Rust as machine integers.
_LARGEST = 2**63 - 1


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value."""


class Kind(NamedTuple):
    """One form that a parameter may take."""

    text: str
    accepts: Callable[[Any], bool]


Rules = Mapping[str, tuple[Kind, ...]]


def is_int(value: Any) -> bool:
    """Whether a value is a whole number by type. A bool is not."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def whole(least: int, most: int = _LARGEST) -> Kind:
    """Whole numbers in a range."""
    text = f"an int in the range [{least}, {'inf)' if most == _LARGEST else f'{most}]'}"
    return Kind(text, lambda value: is_int(value) and least <= value <= most)


def real(opening: str, low: float, high: float, closing: str, *, or_int: bool = True) -> Kind:
    """Numbers in a range whose ends are written as in mathematics."""

    def accepts(value: Any) -> bool:
        if not isinstance(value, float | np.floating) and not (or_int and is_int(value)):
            return False
        return bool(low < value < high or (opening, value) == ("[", low) or (value, closing) == (high, "]"))

    return Kind(f"a float in the range {opening}{low}, {high}{closing}", accepts)


def words(*options: str) -> Kind:
    """One of some strings."""
    text = f"a str among {{{', '.join(map(repr, options))}}}"
    return Kind(text, lambda value: isinstance(value, str) and value in options)


NONE = Kind("None", lambda value: value is None)
BOOL = Kind("a bool", lambda value: isinstance(value, bool | np.bool_))
DICT = Kind("a dict", lambda value: isinstance(value, Mapping))
LIST = Kind("a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str | Mapping))
NOT_NEGATIVE = real("[", 0.0, math.inf, ")")
N_JOBS = (NONE, Kind("an int other than 0", lambda value: is_int(value) and 0 < abs(value) <= _LARGEST))
UNSEEN = (words("warn", "error", "ignore"),)
RANDOM_STATE = (
    NONE,
    whole(0, 2**32 - 1),
    Kind(
        "a NumPy RandomState or Generator",
        lambda v: isinstance(v, np.random.RandomState | np.random.Generator),
    ),
)


def check(owner: str, name: str, value: Any, kinds: tuple[Kind, ...]) -> None:
    """Raise ParameterError unless `value` takes one of these forms."""
    for kind in kinds:
        if kind.accepts(value):
            return
    *most, last = (kind.text for kind in kinds)
    allowed = f"{', '.join(most)} or {last}" if most else last
    limit = " Ints must be below 2**63." if is_int(value) and value > _LARGEST else ""
    raise ParameterError(
        f"The {name!r} parameter of {owner} must be {allowed}. Got {value!r} instead." + limit
    )


def seed_from(random_state: Any) -> int:
    """A 32-bit seed. As in scikit-learn, None draws from NumPy's global generator."""
    if is_int(random_state):
        return int(random_state)
    source = np.random if random_state is None else random_state
    return int.from_bytes(source.bytes(4), "little")
