"""Numbers as people write them: `1,889.5`, `1.889,5`, `($12)`, `15%`, `12 kg`."""

import re
from typing import NamedTuple

from .cells import as_number, has_plain_case, parse_number
from .date_text import MONTH_NUMBERS
from .notation import Notation

# No written number is longer, and the patterns below need not be run over whole sentences.
_LONGEST = 60
_MONEY = r"[A-Z]{0,2}\$|[¢£¥\u20a0-\u20c0]|USD|EUR|GBP|CHF|JPY|INR|Rs\.?"
_SIGN = r"[-+\u2212\u2013]"
_LETTER = r"[^\W\d_]"
# These make an ordinal, a time of day or a date of the digits before them.
_NOT_UNITS = rf"(?i:st|nd|rd|th|[ap]\.?m|{'|'.join(MONTH_NUMBERS)})\.?$"
_WORD = rf"(?!{_NOT_UNITS})(?:{_LETTER}|[°/])(?:[/. ]?{_LETTER}){{0,11}}\.?"
_WRITTEN = re.compile(
    rf"'?(?P<before>\(?{_SIGN}?)(?:(?P<prefix>{_MONEY})\s?(?P<between>{_SIGN}?\(?))?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'\u2019\s]*[0-9])?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf"(?:(?P<space>\s?)(?:(?P<symbol>[%‰]|{_MONEY})|(?P<word>{_WORD})))?(?P<after>[-)]?)"
)
_THOUSANDS = r"[1-9][0-9]{{0,2}}(?P<separator>[{}'\u2019\s])[0-9]{{3}}(?:(?P=separator)[0-9]{{3}})*"
_LAKHS = r"[1-9][0-9]?(?:,[0-9][0-9])+,[0-9]{3}"
_DIGITS_BY_MARK = {
    ".": re.compile(rf"(?P<whole>[0-9]*|{_THOUSANDS.format(',')}|{_LAKHS})(?:\.(?P<fraction>[0-9]+))?"),
    ",": re.compile(rf"(?P<whole>[0-9]*|{_THOUSANDS.format('.')})(?:,(?P<fraction>[0-9]+))?"),
}


class WrittenNumber(NamedTuple):
    """A number taken apart. Its value may depend on which mark is the decimal one."""

    by_mark: dict[str, int | float]
    """Its value under each decimal mark that fits it."""
    unit: str = ""
    has_word: bool = False
    """Whether the unit holds a word, and not only a symbol such as `$` or `%`."""
    is_like_code: bool = False
    """Whether it is digits and one letter with nothing between, as in the seat `12A`."""


def split_number(cell: object) -> WrittenNumber | None:
    """The parts of a clean cell, if it is a number under some decimal mark."""
    match = _WRITTEN.fullmatch(cell) if type(cell) is str and len(cell) <= _LONGEST else None
    if match is None:
        number = as_number(cell)
        return None if number is None else WrittenNumber({".": number, ",": number})
    signs = match["before"] + (match["between"] or "") + match["after"]
    if signs not in ("", "+", "-", "\u2212", "\u2013", "()"):
        return None
    sign = "" if signs in ("", "+") else "-"
    by_mark = {}
    for mark, pattern in _DIGITS_BY_MARK.items():
        if digits := pattern.fullmatch(match["digits"]):
            whole = re.sub(r"[^0-9]", "", digits["whole"])
            fraction = f".{digits['fraction']}" if digits["fraction"] else ""
            number = parse_number(sign + whole + fraction + (match["exponent"] or ""))
            if number is not None:
                by_mark[mark] = number
    if not by_mark:
        return None
    word = match["word"] or ""
    unit = (match["prefix"] or "") + (match["symbol"] or "") + _unit_of(word)
    is_like_code = len(word) == len(unit) == 1 and not match["space"] and match["digits"].isdigit()
    return WrittenNumber(by_mark, unit, bool(word), is_like_code)


def _unit_of(word: str) -> str:
    """One spelling for `kg`, `KG` and `kgs.`. `mW` is not `MW`, and `ms` is not `m`."""
    word = (word.lower() if has_plain_case(word) else word).removesuffix(".")
    return word.removesuffix("s") if len(word) > 2 else word


def read_number(cell: object, notation: Notation | None) -> int | float | None:
    """A clean cell of a column of numbers: NaN if it is missing, and None if it cannot be read for sure."""
    if notation is None:
        number = as_number(cell)
        if number is not None or (written := split_number(cell)) is None:
            return number
        # Training may have held no value large enough for a separator. Another decimal mark is another file.
        number = written.by_mark.get(".")
        return number if not written.unit and written.by_mark.get(",", number) == number else None
    written = split_number(cell)
    if written is None or written.unit not in ("", notation.unit):
        return None
    values = {written.by_mark[mark] for mark in notation.readings if mark in written.by_mark}
    return values.pop() if len(values) == 1 else None
