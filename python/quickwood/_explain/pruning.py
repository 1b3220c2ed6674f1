"""`pruning_table_`: the errors of each size of a tree in cross-validated pruning."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._show import colors
from .._show.numbers import plural
from .._show.plots import pyplot


@dataclass(frozen=True, eq=False, repr=False)
class PruningTable:
    """Every size of a tree, from the root alone up. Errors are mean losses on each row."""

    alpha: np.ndarray
    """The least `ccp_alpha` that prunes to this size."""
    n_leaves: np.ndarray
    train_error: np.ndarray
    cv_error: np.ndarray
    std_error: np.ndarray
    """The standard error of `cv_error`."""
    chosen: int
    """The row of the tree that was kept."""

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

    def __repr__(self) -> str:
        """The smallest trees, those around the chosen one and the best, and the largest."""
        size, best = len(self), int(np.argmin(self.cv_error))
        shown = {*range(12), size - 2, size - 1}
        shown.update(range(self.chosen - 5, self.chosen + 6), range(best - 2, best + 3))
        lines, skipped = (
            [f"{'alpha':>12} {'leaves':>8} {'train error':>12} {'cv error':>12} {'std error':>12}"],
            0,
        )
        for row in range(size):
            if size > 40 and row not in shown:
                skipped += 1
                continue
            lines += [f"{'...':>12} {skipped} more sizes"] * (skipped > 0)
            errors = " ".join(
                f"{column[row]:12.5g}" for column in (self.train_error, self.cv_error, self.std_error)
            )
            lines.append(
                f"{self.alpha[row]:12.5g} {self.n_leaves[row]:8d} {errors}"
                + "  <- chosen" * (row == self.chosen)
                + "  <- lowest cv error" * (row == best != self.chosen)
            )
            skipped = 0
        return "\n".join(lines)


def _plot(table: PruningTable, ax: Any) -> Any:
    """Draw the errors of a pruning table against the number of leaves."""
    if ax is None:
        ax = pyplot().subplots(figsize=(6.4, 4), layout="constrained")[1]
    from matplotlib import ticker

    blue, orange = colors.class_colors(2, None, "plot")
    leaves, error, spread = table.n_leaves, table.cv_error, table.std_error
    best, marker = error.argmin(), "o" if len(table) <= 40 else ""
    ax.fill_between(leaves, error - spread, error + spread, color=blue, alpha=0.2, linewidth=0)
    ax.plot(leaves, error, color=blue, marker=marker, markersize=4, label="cross-validated ± 1 std. error")
    ax.plot(
        leaves, table.train_error, color=colors.LINE, marker=marker, markersize=3, label="training", zorder=1
    )
    ax.axhline(error[best] + spread[best], color=blue, linestyle=":", label="lowest + 1 std. error")
    size, alpha = leaves[table.chosen], table.alpha[table.chosen]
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
