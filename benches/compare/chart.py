"""Draws the headline chart: how many times as long each peer takes as quickwood."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from .figures import Rows, best_peer, is_peer, ratio

OURS = "#1b7f4b"
STYLES = (("#e69f00", "o"), ("#0072b2", "s"), ("#d55e00", "D"), ("#cc79a7", "^"), ("#666666", "P"))


def draw(rows: Rows, path: Path) -> None:
    figure = Figure(figsize=(10, 1.7 + 0.36 * len(rows)), layout="constrained")
    peers = dict.fromkeys(name for engines in rows.values() for name in engines if is_peer(name))
    styles = dict(zip(peers, STYLES, strict=False))
    for axes, metric in zip(figure.subplots(1, 2, sharey=True), ("fit", "predict"), strict=True):
        for row, engines in enumerate(rows.values()):
            for name, (colour, marker) in styles.items():
                if found := ratio(engines, name, metric):
                    axes.plot(
                        found.value, row, marker=marker, color=colour, mfc="none" if found.bound else colour
                    )
            if best := best_peer(engines, metric):
                axes.hlines(row, 1, best[0].value, color=OURS, linewidth=5, alpha=0.35)
                axes.annotate(
                    str(best[0]), (1, row), (-5, 0), textcoords="offset points", ha="right", va="center"
                )
        axes.axvline(1, color=OURS)
        axes.set(xscale="log", title=metric.capitalize(), xlabel="Time, as a multiple of quickwood's")
        low, high = axes.get_xlim()
        axes.set(xlim=(min(low, high**-0.24), high), ylim=(len(rows) - 0.5, -0.5))
        axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_locator=NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}×"))
        axes.set_yticks(range(len(rows)), list(rows))
        axes.tick_params(left=False)
        axes.grid(axis="x", color="#e8e8e8")
        axes.spines[["left", "top", "right"]].set_visible(False)
    keys = [Line2D([], [], color=OURS, label="quickwood")]
    keys += [Line2D([], [], color=c, marker=m, linestyle="", label=name) for name, (c, m) in styles.items()]
    keys += [Line2D([], [], color="black", marker="o", mfc="none", linestyle="", label="hollow: at least")]
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
    print(f"wrote {path}")
