"""`pruning_table_`: the errors of each size of a tree in cross-validated pruning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._model.docstrings import Attribute
from .._show import colors
from .._show.listing import align_columns
from .._show.numbers import plural
from .._show.plots import pyplot

PRUNING_ATTRIBUTES = (
    Attribute(
        "ccp_alpha_",
        "float",
        'The cost of a leaf that cross-validation chose. It needs `ccp_alpha="cv"` or `"cv_min"`.',
    ),
    Attribute(
        "pruning_table_",
        "PruningTable",
        "The training and cross-validated error of each size of the tree. Print it, or call its `plot()`. It "
        'needs `ccp_alpha="cv"` or `"cv_min"`.',
    ),
)
_MAX_PRINTED_ROWS = 40


@dataclass(frozen=True, eq=False, repr=False)
class PruningTable:
    """The errors of every size of a pruned tree, from the root alone upwards.

    Each array has one entry for each size. Errors are mean losses per row. Print the table, or call `plot`.
    """

    alpha: np.ndarray
    """The least `ccp_alpha` that prunes to this size."""
    n_leaves: np.ndarray
    """The number of leaves."""
    train_error: np.ndarray
    """The error on the training rows."""
    cv_error: np.ndarray
    """The cross-validated error."""
    std_error: np.ndarray
    """The standard error of `cv_error`."""
    chosen: int
    """The index of the size that was kept."""

    @staticmethod
    def from_rows(rows: list[tuple[float, int, float, float, float]], alpha: float) -> "PruningTable":
        """The table of the core's rows, in which the tree was pruned at `alpha`."""
        alphas, leaves, train, held_out, errors = map(np.array, zip(*rows, strict=True))
        return PruningTable(alphas, leaves, train, held_out, errors, int(np.argmax(alphas == alpha)))

    def plot(self, ax: Any = None) -> Any:
        """Draw the errors against the number of leaves, on `ax` or a new figure, and return the axes."""
        return _plot(self, ax)

    def __len__(self) -> int:
        return len(self.alpha)

    def _printed_rows(self, best: int) -> list[int]:
        """All rows of a short table. Otherwise its ends, and the rows around the chosen and the best."""
        size = len(self)
        if size <= _MAX_PRINTED_ROWS:
            return list(range(size))
        rows = {
            *range(12),
            size - 2,
            size - 1,
            *range(self.chosen - 5, self.chosen + 6),
            *range(best - 2, best + 3),
        }
        return sorted(row for row in rows if 0 <= row < size)

    def __repr__(self) -> str:
        best = int(np.argmin(self.cv_error))
        rows = self._printed_rows(best)
        cells = [["alpha", "leaves", "train error", "cv error", "std error"]]
        for row in rows:
            errors = (self.train_error[row], self.cv_error[row], self.std_error[row])
            cells.append(
                [f"{self.alpha[row]:.5g}", str(self.n_leaves[row]), *(f"{error:.5g}" for error in errors)]
            )
        heading, *aligned = align_columns(cells, has_row_names=False)

        notes = {best: "  <- lowest cv error", self.chosen: "  <- chosen"}
        lines = [heading]
        previous = -1
        for row, line in zip(rows, aligned, strict=True):
            if row > previous + 1:
                lines.append(f"... {row - previous - 1} more sizes")
            lines.append(line + notes.get(row, ""))
            previous = row
        return "\n".join(lines)


def _plot(table: PruningTable, ax: Any) -> Any:
    """Draw the errors of a pruning table against the number of leaves."""
    if ax is None:
        ax = pyplot().subplots(figsize=(6.4, 4), layout="constrained")[1]
    from matplotlib import ticker

    blue, orange = colors.class_colors(2, None, "plot")
    leaves = table.n_leaves
    error = table.cv_error
    spread = table.std_error
    best = error.argmin()
    marker = "o" if len(table) <= _MAX_PRINTED_ROWS else ""
    ax.fill_between(leaves, error - spread, error + spread, color=blue, alpha=0.2, linewidth=0)
    ax.plot(leaves, error, color=blue, marker=marker, markersize=4, label="cross-validated ± 1 std. error")
    ax.plot(
        leaves, table.train_error, color=colors.LINE, marker=marker, markersize=3, label="training", zorder=1
    )
    ax.axhline(error[best] + spread[best], color=blue, linestyle=":", label="lowest + 1 std. error")
    size = leaves[table.chosen]
    alpha = table.alpha[table.chosen]
    chosen = f"chosen: {plural(size, 'leaf', 'leaves')}, alpha = {alpha:.3g}"
    ax.plot(size, error[table.chosen], "o", color=orange, markersize=9, label=chosen)
    if leaves.max() > 20:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if leaves.max() < 2000 else (1,)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="leaves", ylabel="mean loss")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
