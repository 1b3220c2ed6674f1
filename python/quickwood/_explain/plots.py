"""Draws reports, importances and explanations. Users' text is never read as mathematics."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.stats import rankdata

from .._show.listing import format_number
from .._show.names import printable, shorten
from .._show.numbers import fixed, places_for
from .._show.plots import pyplot

plt = pyplot()

_BLUE = "#2f6fb0"
_RED = "#d1495b"
_GREY = "#a9adb3"
_INK = "#30343a"
_SCALE = plt.matplotlib.colors.LinearSegmentedColormap.from_list(
    "low to high", [_BLUE, "#9a6fb0", _RED]
).with_extremes(bad=_GREY)
_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
# Longer labels would squeeze the plot out of its figure.
_LONGEST_LABEL = 48


def _short(label: Any) -> str:
    return shorten(printable(label), _LONGEST_LABEL)


def _frame(ax: Any, height: float, title: str, label: str) -> Any:
    """Axes, made if need be, with a title and a label below."""
    if ax is None:
        ax = plt.subplots(figsize=(7.5, height), layout="constrained")[1]
    ax.set_title(printable(title), loc="left", fontweight="bold", **_TEXT)
    ax.set_xlabel(printable(label), **_TEXT)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_axisbelow(True)
    return ax


def _lines(ax: Any, names: Iterable[Any], title: str, label: str) -> Any:
    """Axes with a line for each name, from the top down."""
    labels = list(map(_short, names))
    ax = _frame(ax, 1.4 + 0.32 * max(len(labels), 4), title, label)
    ax.set_yticks(range(len(labels)), labels, **_TEXT)
    ax.set_ylim(len(labels) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="x", color=_GREY, alpha=0.3)
    return ax


def two_axes(n_classes: int) -> Any:
    """A figure's axes for a curve and a confusion matrix."""
    side = float(np.clip(0.3 * n_classes, 3.8, 8))
    return plt.subplots(1, 2, figsize=(5.5 + side, side), width_ratios=[5, side], layout="constrained")[1]


def sentence(words: str) -> str:
    """With a capital first letter, and the others as they are."""
    return words[:1].upper() + words[1:]


def curves(ax: Any, errors_by_rows: dict[str, np.ndarray], *, title: str, step: str) -> Any:
    """Errors against the number of trees or rounds, for one or two sets of rows. A set may have no name."""
    ax = _frame(ax, 3.8, title, step)
    highest_end = max(errors[-1] for errors in errors_by_rows.values())
    for (rows, errors), colour in zip(errors_by_rows.items(), (_BLUE, _RED), strict=False):
        steps = np.arange(1, len(errors) + 1)
        ax.plot(steps, errors, color=colour, marker="o", markevery=[-1], markersize=5, label=f"{rows} rows")
        # The lower curve's value goes under it, so that the two never overlap.
        lift = -16 if errors[-1] < highest_end else 8
        last = len(errors), errors[-1]
        ax.annotate(
            format_number(errors[-1]), last, (0, lift), textcoords="offset points", ha="right", color=colour
        )
    if all(errors_by_rows):
        ax.legend(frameon=False)
        ax.margins(y=0.12)
    ax.xaxis.set_major_locator(plt.MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    ax.grid(axis="y", color=_GREY, alpha=0.3)
    return ax


def confusion(ax: Any, counts: np.ndarray, classes: np.ndarray, title: str) -> None:
    """Counts of rows, shaded by their share of the true class."""
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    places = range(len(classes))
    labels = list(map(_short, classes))
    size = float(np.clip(160 / len(classes), 5, 10))
    _frame(ax, 0, title, "Predicted class").imshow(shares, cmap="Blues", vmin=0, vmax=1)
    slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if len("".join(labels)) > 30 else {}
    ax.set_xticks(places, labels, **slant, **_TEXT)
    ax.set_yticks(places, labels, **_TEXT)
    ax.set_ylabel("True class")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    for true, predicted in np.argwhere(counts):
        colour = "white" if shares[true, predicted] > 0.55 else _INK
        ax.text(
            predicted, true, f"{counts[true, predicted]:,}", ha="center", va="center", color=colour, size=size
        )


def bars(
    ax: Any, names: np.ndarray, sizes: np.ndarray, errors: np.ndarray | None, *, title: str, label: str
) -> Any:
    """A bar for each name. `label` goes on the axis."""
    ax = _lines(ax, names, title, label)
    whiskers = {"ecolor": _INK, "elinewidth": 1, "capsize": 2}
    ax.barh(range(len(names)), sizes, height=0.66, color=_BLUE, xerr=errors, error_kw=whiskers)
    ax.axvline(0, color=_INK, linewidth=0.8)
    return ax


def swarms(ax: Any, names: list[str], values: np.ndarray, cells: np.ndarray, subject: str) -> Any:
    """For each feature a dot for each row, at its SHAP value, coloured by the rank of its cell."""
    ax = _lines(ax, names, f"What moves the {subject}", "SHAP value")
    ax.axvline(0, color=_INK, linewidth=0.8, zorder=1)
    # Rows are drawn in a fixed random order, so that sorted data hides no colour.
    mixed = np.random.default_rng(0).permutation(len(values))
    bins = ((values[mixed] - values.min()) / (np.ptp(values) or 1) * 100).astype(int)
    for line in range(len(names)):
        # Dots in one bin take turns above and below the line.
        turns = rankdata(bins[:, line], "ordinal") - rankdata(bins[:, line], "min")
        offsets = (turns + 1) // 2 * (-1.0) ** turns
        heights = line + offsets * min(0.08, 0.4 / max(np.abs(offsets).max(), 1))
        ranks = rankdata(cells[mixed, line], nan_policy="omit")
        low = np.fmin.reduce(ranks)
        high = np.fmax.reduce(ranks)
        shades = (ranks - low) / (high - low) if high > low else ranks * 0 + 0.5
        style = {"s": 10, "linewidths": 0, "rasterized": len(values) > 1000, "plotnonfinite": True}
        dots = ax.scatter(values[mixed, line], heights, c=shades, cmap=_SCALE, vmin=0, vmax=1, **style)
    scale = ax.figure.colorbar(dots, ax=ax, aspect=40, pad=0.02)
    scale.set_ticks([0, 1], labels=["low", "high"])
    scale.set_label("Value (grey: category or missing)", labelpad=-14)
    scale.outline.set_visible(False)
    return ax


def waterfall(
    ax: Any, labels: list[str], steps: np.ndarray, expected: float, subject: str, aside: str
) -> Any:
    """Bars that lead from the expected value, at the bottom, to the prediction. `aside` is a subtitle."""
    ends = expected + np.cumsum(steps[::-1])[::-1]
    label = f"Bars add up from the expected value, {format_number(expected)} (dashed)"
    # Rounding must not show a certain 0 as 1e-17.
    prediction = 0.0 if abs(ends[0]) < 1e-12 * abs(expected) else ends[0]
    ax = _lines(ax, labels, f"{sentence(subject)}: {format_number(prediction)}", label)
    if aside:
        ax.set_title(f"{ax.get_title('left')}\n{aside}", loc="left", fontweight="bold", **_TEXT)
    lines = np.arange(len(steps))
    colours = np.where(steps > 0, _RED, _BLUE)
    ax.use_sticky_edges = False
    ax.barh(lines, steps, left=ends - steps, height=0.66, color=colours)
    ax.vlines(ends[1:], lines[:-1], lines[1:], color=_GREY, linewidth=0.8, zorder=0.9)
    ax.axvline(expected, color=_GREY, linestyle="--", linewidth=1, zorder=0.9)
    ax.axvline(ends[0], color=_INK, linestyle=":", linewidth=1, zorder=0.9)
    decimals = places_for(np.abs(steps).max(), 3)
    for line, step, right, colour in zip(lines, steps, np.maximum(ends, ends - steps), colours, strict=True):
        text = ("+" if step > 0 else "") + fixed(step, decimals, ",")
        backing = {"facecolor": ax.get_facecolor(), "linewidth": 0, "pad": 1}
        ax.annotate(
            text, (right, line), (4, 0), textcoords="offset points", va="center", color=colour, bbox=backing
        )
    ax.margins(x=0.16)
    return ax
