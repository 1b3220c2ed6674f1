"""Turns a workload's records into ratios and text, for the terminal and the docs alike."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from .workloads import SUITES, UNCOUNTED

Record = dict[str, Any]
Rows = dict[str, dict[str, Record]]  # workload title, then engine

TIMES = ("fit", "predict", "time", "save", "load")
SIZES = ("peak memory", "file size", "loaded memory")
FACTS = ("score", "nodes", "leaves", "data size")
LOSS = "test loss"


class Ratio(NamedTuple):
    """Another engine's figure over quickwood's; only a lower bound if that engine passed its time limit."""

    value: float
    bound: bool

    def __str__(self) -> str:
        return f"{'> ' if self.bound else ''}{self.value:.{2 if self.value < 3 else 1}f}×"


def current(rows: Rows, suite: str, folder: Path | None) -> Rows:
    """A suite's rows on the public sets, or on generated ones, so that no mean mixes the two."""
    return {title: rows[title] for w in SUITES[suite] if (title := w.title(folder)) in rows}


def is_peer(engine: str) -> bool:
    return not engine.startswith("quickwood")


def ratio(engines: dict[str, Record], engine: str, metric: str, base: str = "quickwood") -> Ratio | None:
    ours, theirs = engines.get(base, {}).get(metric), engines.get(engine, {})
    if not ours or engine == base or metric in FACTS:
        return None
    if metric in theirs:
        return Ratio(theirs[metric] / ours, False)
    if theirs.get("over", {}).get("step") == metric:
        return Ratio(theirs["over"]["seconds"] / ours, True)
    return None


def best_peer(engines: dict[str, Record], metric: str, base: str = "quickwood") -> tuple[Ratio, str] | None:
    """The ratio to the fastest or leanest peer, and its name."""
    peers = [name for name in engines if is_peer(name) and name not in UNCOUNTED]
    ratios = [(found, name) for name in peers if (found := ratio(engines, name, metric, base))]
    return min(ratios, default=None)


def mean(ratios: list[Ratio | None]) -> str:
    """The geometric mean, which says so when it leaves rows out."""
    known = [each for each in ratios if each and each.value > 0]
    if not known:
        return ""
    text = str(Ratio(geometric_mean(each.value for each in known), any(each.bound for each in known)))
    return text if len(known) == len(ratios) else f"{text} ({len(known)} of {len(ratios)})"


def stop(record: Record) -> str:
    """Why a run stopped early, or nothing."""
    if "over" in record:
        return f"{record['over']['step']} over {record['over']['seconds']:g} s"
    return next((f"{word}: {record[word]}" for word in ("absent", "failed") if word in record), "")


def figure(record: Record, metric: str) -> str:
    if metric not in record:
        return stop(record).split(":")[0].removeprefix(f"{metric} ")
    value = record[metric]
    if metric in TIMES:
        scale, unit = next(pair for pair in ((1, "s"), (1e-3, "ms"), (0, "µs")) if value >= pair[0])
        return f"{float(f'{value / (scale or 1e-6):.3g}'):g} {unit}"
    if metric in (*SIZES, "data size"):
        return f"{value / 1e6:,.1f} MB"
    if metric == LOSS:
        return f"{value:,.0f}" if value >= 10_000 else f"{value:#.4g}"
    return f"{value:.4f}" if metric == "score" else f"{value:,}"


def line(record: Record) -> str:
    """One run, for the terminal."""
    metrics = (*TIMES, *SIZES, *FACTS, LOSS)
    parts = [f"{metric} {figure(record, metric)}" for metric in metrics if metric in record]
    return "  ".join([*parts, stop(record)]).strip()


def markdown(header: list[str], body: list[list[str]], text_columns: int = 1) -> str:
    """A table whose first `text_columns` are aligned left, and whose figures are aligned right."""
    alignments = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    lines = [header, alignments, *body]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)
