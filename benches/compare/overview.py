"""Sums up the boosting suites in one table: the mean and the worst result for each kind of work."""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from .figures import LOSS, Ratio, Record, Rows, best_peer, markdown, ratio

Engines = dict[str, Record]


def having(rows: Rows, metric: str) -> Rows:
    """The rows in which some engine has this metric."""
    return {title: row for title, row in rows.items() if any(metric in record for record in row.values())}


def speed_up(engines: Engines, metric: str, base: str = "quickwood") -> Ratio | None:
    best = best_peer(engines, metric, base)
    return best[0] if best else None


def loss_share(engines: Engines) -> Ratio | None:
    return ratio(engines, "quickwood", LOSS, base="LightGBM")


def memory_share(engines: Engines) -> Ratio | None:
    """quickwood's peak memory over that of the leanest way to run LightGBM."""
    names = [name for name in engines if name.startswith("LightGBM")]
    return max(
        filter(None, (ratio(engines, "quickwood", "peak memory", name) for name in names)), default=None
    )


def slowest_variant(engines: Engines) -> Ratio | None:
    ratios = (ratio(engines, name, metric) for name in engines for metric in ("fit", "time"))
    return max(filter(None, ratios), default=None)


class Line(NamedTuple):
    """One line of the overview: a ratio, taken over the workloads of a suite that have `metric`."""

    label: str
    suite: str
    metric: str
    measure: Callable[[Engines], Ratio | None] | None = None  # by default, the speed-up in `metric`
    title_has: str = ""


SPEED_UPS = (
    Line("Fit, nine datasets", "boosting", "fit"),
    Line(
        "The same, with AVX2 only", "boosting", "fit", partial(speed_up, metric="fit", base="quickwood, avx2")
    ),
    Line(
        "The same, without AVX2",
        "boosting",
        "fit",
        partial(speed_up, metric="fit", base="quickwood, portable"),
    ),
    Line("Fit, holdout datasets", "boosting_holdout", "fit"),
    Line("Fit, tall, wide and sparse tables", "boosting_large", "fit"),
    Line("Fit, categories, weights, losses and sampling", "boosting_options", "fit"),
    Line("Fit with exact splits, over scikit-learn", "boosting_exact", "fit"),
    Line("Predict a batch", "boosting", "predict"),
    Line("Predict one row, over ONNX Runtime", "boosting_row", "predict"),
    Line("SHAP values", "boosting_shap", "time"),
)
COSTS = (
    Line("Test loss over LightGBM's, nine datasets", "boosting_loss", LOSS, loss_share),
    Line("Test loss over LightGBM's, holdout datasets", "boosting_holdout", LOSS, loss_share),
    Line("Peak memory over LightGBM's", "boosting_large", "peak memory", memory_share, "10,000,000"),
    Line("Time of a fit with spare threads, over one thread", "boosting_threads", "fit", slowest_variant),
    Line("The same, in a parallel grid search", "boosting_threads", "time", slowest_variant),
    Line(
        "Time with ten times the rows",
        "boosting_scaling",
        "fit",
        partial(ratio, engine="quickwood, 10× rows", metric="fit"),
    ),
)


def cells(line: Line, results: dict[str, Rows], worst: Callable[..., str]) -> list[str]:
    """The line's label, mean, worst ratio and worst workload; or nothing if it has not been measured."""
    measure = line.measure or partial(speed_up, metric=line.metric)
    rows = having(results.get(line.suite, {}), line.metric)
    ratios = {title: measure(engines) for title, engines in rows.items() if line.title_has in title}
    known = {title: found for title, found in ratios.items() if found}
    if not known:
        return []

    def text(found: Ratio) -> str:
        return f"{found.value:.3f}×" if line.metric == LOSS else str(found)

    average = geometric_mean(found.value for found in known.values())
    mean = text(Ratio(average, any(found.bound for found in known.values())))
    if len(known) < len(ratios):
        mean += f" ({len(known)} of {len(ratios)})"
    title = worst(known, key=known.get)
    return [line.label, title.removesuffix(f", {LOSS}"), text(known[title]), mean]


def table(results: dict[str, Rows]) -> str:
    """The speed-ups, where higher is better, and then the costs, where lower is."""
    tables = []
    for heading, lines, worst in (
        ("Speed-up (higher is better)", SPEED_UPS, min),
        ("Cost (lower is better)", COSTS, max),
    ):
        if body := [found for line in lines if (found := cells(line, results, worst))]:
            tables.append(
                markdown([heading, "Worst workload", "Worst", "Geometric mean"], body, text_columns=2)
            )
    return "\n\n".join(tables)
