"""What a single cell means: a missing value, a number or a piece of text."""

import math
import re
import string
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

TIME_TYPES = (date, time, timedelta, np.datetime64, np.timedelta64)
# The types that a class label or a level can have.
LABEL_TYPES = frozenset([str, bytes, bool, int, float, date, datetime, time, timedelta])
TRUTHS = {"false": 0, "true": 1}

# The words that pandas.read_csv turns into missing values, and polars.read_csv does not.
PANDAS_MISSING_WORDS = frozenset(
    [
        "NA",
        "N/A",
        "n/a",
        "#N/A",
        "#N/A N/A",
        "#NA",
        "<NA>",
        "NaN",
        "nan",
        "-NaN",
        "-nan",
        "NULL",
        "null",
        "None",
    ]
)
_SPREADSHEET_ERRORS = ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]
# These mean a missing value only among numbers, booleans or dates. Among words, "NA" may be Namibia and
# "None" an answer.
MISSING_WORDS = frozenset(
    [*map(str.lower, PANDAS_MISSING_WORDS), *_SPREADSHEET_ERRORS, "nat", "\\n", "?", "-", "\u2013", "\u2014"]
)
_MISSING_TYPES = frozenset(["NoneType", "NAType", "NaTType", "MaskedConstant"])
# Stricter than float(), which also takes "1_000". Group 1 is an integer within the range of a float.
_NUMBER = re.compile(
    r"([+-]?\d{1,300})|[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE
)


class UnsupportedError(ValueError, NotImplementedError):
    """Bad input, which scikit-learn reports as not implemented."""


class CellError(ValueError):
    """A fault in one column. The message continues a sentence that opens with the column's name."""


class CellTypeError(CellError):
    """A cell of a type that no column can hold."""


def named(error: CellError, subject: str) -> Exception:
    """The error to show the user, once the name of the column is known."""
    return (TypeError if isinstance(error, CellTypeError) else ValueError)(f"{subject} {error}")


def quote(cell: Any) -> str:
    """A cell as a message shows it."""
    text = repr(cell)
    return text if len(text) <= 80 else f"{text[:77]}..."


def is_missing(cell: Any) -> bool:
    """Whether a cell is None, NaN, NA, NaT, masked or blank."""
    if isinstance(cell, str | bytes):
        return not cell.strip()
    return type(cell).__name__ in _MISSING_TYPES or (cell != cell) is True or (cell != cell) is np.True_


def is_missing_word(cell: Any) -> bool:
    """Whether a clean cell is one of the ways that programs write a missing value."""
    return type(cell) is str and cell.lower() in MISSING_WORDS


def plain_cases(text: str) -> tuple[str, ...]:
    """Text in lower case, upper case and capitalised, as people vary it without meaning anything."""
    return text.lower(), text.upper(), text.capitalize(), text.title(), string.capwords(text)


def has_plain_case(text: str) -> bool:
    """Whether text is in one of its `plain_cases`."""
    return text in plain_cases(text)


def clean(cell: Any) -> Any:
    """A cell as None (if it is missing), stripped text, a bool, an int, a float or one of `TIME_TYPES`."""
    if isinstance(cell, str):
        return str.strip(cell) or None
    if is_missing(cell):
        return None
    if type(cell) in (float, bool) or isinstance(cell, TIME_TYPES):
        return cell
    if isinstance(cell, np.bool_):
        return bool(cell)
    if isinstance(cell, int | np.integer):
        if int(cell).bit_length() > 1000:
            raise CellError("holds an integer too large for a float. Rescale it, or convert it to text.")
        return int(cell)
    if isinstance(cell, Decimal):
        return parse_number(str(cell))
    if isinstance(cell, Real):
        return float(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace").strip()
    if isinstance(cell, complex | np.complexfloating):
        raise complex_error()
    # Intervals, UUIDs and enum members are known by how they print; an address in memory is no label.
    if isinstance(cell, tuple) or type(cell).__hash__ is None or type(cell).__repr__ is object.__repr__:
        raise type_error(cell)
    return str(cell)


def complex_error() -> CellError:
    """The error for complex numbers, in scikit-learn's words."""
    return CellError("holds complex numbers. Complex data not supported: use the real and imaginary parts.")


def type_error(cell: Any) -> CellTypeError:
    """The error for a nested or opaque cell, in words that scikit-learn's checks know."""
    return CellTypeError(
        f"holds {quote(cell)}: each cell of the argument must be a string, a number or a date, "
        f"not {type(cell).__name__!r}. Flatten the column or drop it."
    )


def parse_number(text: str) -> int | float | None:
    """The number that stripped text spells, if any. Integers stay exact."""
    match = _NUMBER.fullmatch(text)
    if match is None:
        return None
    return int(text) if match.lastindex else float(text)


def as_number(cell: Any) -> int | float | None:
    """A clean cell as a number: NaN if it is missing, and None if it is something else."""
    if type(cell) is str:
        number = parse_number(cell)
        if number is None:
            return math.nan if is_missing_word(cell) else TRUTHS.get(cell.lower())
        return number
    if cell is None:
        return math.nan
    return cell if isinstance(cell, int | float) else None


def builtin(cell: Any) -> Any:
    """A NumPy or pandas scalar as the equal Python value, where there is one."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        micro = cell.astype(f"{cell.dtype.kind}8[us]")
        return micro.item() if micro == cell and not isinstance(micro.item(), int) else cell
    if isinstance(cell, np.generic):
        return cell.item()
    if isinstance(cell, datetime) and getattr(cell, "nanosecond", None) == 0:
        return datetime.combine(cell.date(), cell.timetz())
    if isinstance(cell, timedelta) and getattr(cell, "nanoseconds", None) == 0:
        return timedelta(cell.days, cell.seconds, cell.microseconds)
    return cell


def object_array(cells: Any) -> np.ndarray:
    """A 1-D object array of these cells, whatever they are."""
    return np.fromiter(cells, dtype=object, count=len(cells))
