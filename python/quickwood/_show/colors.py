"""The colours of classes and values. Fills are pale, so that dark text reads on all of them."""

import colorsys
from typing import Any

import numpy as np

from .._model.checks import LIST, check

INK = "#1b1f24"
BORDER = "#6e7781"
LINE = "#a5adb6"
PAPER = "#ffffff"
# Okabe and Ito's colours, which colour-blind readers can tell apart, and then more for ten digits.
_CLASSES = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9c91f"),
    *("#7a5bd0", "#8c613c", "#7f8c99"),
)
_LOW_TO_HIGH = ("#fffbe0", "#d3eec0", "#8fd3c3", "#5aaad8")
_GOLDEN = (5**0.5 - 1) / 2


def _hex(channels: Any) -> str:
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def _mix(start: str, end: str, share: float) -> str:
    pairs = zip(bytes.fromhex(start[1:]), bytes.fromhex(end[1:]), strict=True)
    return _hex((a + (b - a) * share) / 255 for a, b in pairs)


def class_colors(n_classes: int, given: Any, caller: str) -> list[str]:
    """A colour for each class: those given, in any form that matplotlib knows, or else our own."""
    if given is None:
        more = (colorsys.hls_to_rgb(place * _GOLDEN % 1, 0.45, 0.6) for place in range(n_classes))
        return [*_CLASSES, *map(_hex, more)][:n_classes]
    from matplotlib.colors import to_hex

    check(caller, "fill_colors", given, (LIST,))
    colors = [to_hex(color) for color in given]
    if len(colors) != n_classes:
        raise ValueError(f"fill_colors has {len(colors)} colours, but this tree takes {n_classes}.")
    return colors


def tint(color: str, strength: float) -> str:
    """A fill between nearly white, at 0, and the strongest that keeps text readable, at 1."""
    return _mix(PAPER, color, 0.08 + 0.47 * strength)


def lead_of(shares: np.ndarray) -> float:
    """How clearly the first class wins: 0 for a tie, and 1 if it is alone."""
    second, first = np.sort(np.append(shares, 0.0))[-2:]
    return float((first - second) / (1 - second))


def on_scale(place: float) -> str:
    """The fill of a number, from 0 for the lowest to 1 for the highest."""
    position = place * (len(_LOW_TO_HIGH) - 1)
    step = min(int(position), len(_LOW_TO_HIGH) - 2)
    return _mix(_LOW_TO_HIGH[step], _LOW_TO_HIGH[step + 1], position - step)
