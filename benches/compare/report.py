"""Fills in the tables of the README and the benchmark pages from the stored results.

A page asks for a table with the comments `<!-- table:NAME -->` and `<!-- /table -->`, and everything between
them is replaced. NAME is a suite, or one of the summaries in `all_tables`.
"""

import re
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from . import chart, overview
from .figures import (
    FACTS,
    LOSS,
    SIZES,
    TIMES,
    Ratio,
    Record,
    Rows,
    best_peer,
    current,
    figure,
    markdown,
    mean,
    ratio,
    stop,
)
from .workloads import BOOSTING_SUITES, FOREST_SUITES, SUITES, UNCOUNTED

PAGES = ("README.md", "docs/performance.md", "docs/benchmarks/*.md")
REGION = re.compile(r"(<!-- table:(\w+) -->).*?(<!-- /table -->)", re.DOTALL)
# How many workloads the table of weakest results shows for each measure. More would not fit a short page.
N_WEAKEST = 3
# A boosting peer whose trees differ in size from quickwood's by more than this share gets a note.
SIZE_TOLERANCE = 0.05


def best_column(rows: Rows, metric: str) -> list[str]:
    """Each row's ratio to its best peer, then their geometric mean."""
    best = [best_peer(engines, metric) for engines in rows.values()]
    return [*(f"**{pair[0]}** {pair[1]}" if pair else "" for pair in best), mean([p and p[0] for p in best])]


def metric_table(rows: Rows, metric: str) -> str:
    """One metric, with a row for each workload and a column for each engine. Empty if none measured it."""

    def concerns(record: Record) -> bool:
        return metric in record or record.get("over", {}).get("step") == metric

    rows = {title: engines for title, engines in rows.items() if any(map(concerns, engines.values()))}
    if not rows:
        return ""
    columns = {metric.capitalize(): [*rows, "Geometric mean"]}
    for name in dict.fromkeys(["quickwood", *(name for engines in rows.values() for name in engines)]):
        if not any(concerns(engines.get(name, {})) for engines in rows.values()) and name != "quickwood":
            continue  # the notes under the tables say why
        ratios = {title: ratio(engines, name, metric) for title, engines in rows.items() if name in engines}
        cells = [
            figure(engines.get(name, {}), metric) + (f" ({ratios[title]})" if ratios.get(title) else "")
            for title, engines in rows.items()
        ]
        columns[name] = [*cells, mean(list(ratios.values()))]
    if any(best := best_column(rows, metric)):
        columns["Over the fastest peer" if metric in TIMES else "Over the smallest peer"] = best
    body = [list(line) for line in zip(*columns.values(), strict=True)]
    return markdown(list(columns), body if any(body[-1][1:]) else body[:-1])


def notes(rows: Rows) -> str:
    """Every run that stopped early, grouped by engine and reason."""
    stopped: dict[str, list[str]] = {}
    for title, engines in rows.items():
        for name, record in engines.items():
            if reason := stop(record):
                stopped.setdefault(f"{name}, {reason}", []).append(title)
    return "\n".join(f"- {reason} ({'; '.join(titles)})" for reason, titles in stopped.items())


def loss_table(rows: Rows) -> str:
    """quickwood's test loss beside LightGBM's. Empty if neither was measured."""
    rows = overview.having(rows, LOSS)
    shares = {title: overview.loss_share(engines) for title, engines in rows.items()}
    body = [
        [
            title.removesuffix(f", {LOSS}"),
            *(figure(engines.get(name, {}), LOSS) for name in ("quickwood", "LightGBM")),
            f"{shares[title].value:.3f}" if shares[title] else "",
        ]
        for title, engines in rows.items()
    ]
    known = [share.value for share in shares.values() if share]
    if known and len(known) == len(rows):
        body.append(["Geometric mean", "", "", f"{geometric_mean(known):.3f}"])
    return markdown(["Test loss", "quickwood", "LightGBM", "quickwood over LightGBM"], body) if body else ""


def size_notes(rows: Rows) -> str:
    """Every peer that grew smaller or larger trees than quickwood, and so did other work."""
    lines = []
    for title, engines in rows.items():
        for name in engines:
            ours, theirs = engines.get("quickwood", {}).get("nodes"), engines[name].get("nodes")
            if ours and theirs and name not in UNCOUNTED and abs(theirs / ours - 1) > SIZE_TOLERANCE:
                lines.append(f"- {name}, grew {theirs / ours:.0%} as many nodes as quickwood ({title})")
    return "\n".join(lines)


def suite(rows: Rows, is_boosting: bool) -> str:
    """All the tables of one suite."""
    timed = [metric_table(rows, metric) for metric in (*TIMES, *SIZES[1:])]
    rest = "\n\n".join(filter(None, [metric_table(rows, metric) for metric in (SIZES[0], *FACTS)]))
    folded = rest and f"<details><summary>Memory, scores and sizes</summary>\n\n{rest}\n\n</details>"
    remarks = "\n".join(filter(None, [notes(rows), is_boosting and size_notes(rows)]))
    return "\n\n".join(filter(None, [*timed, loss_table(rows), remarks, folded]))


def summary(rows: Rows, heading: str) -> str:
    """quickwood's fit and predict times, each with its ratio to the fastest peer."""

    def ours(metric: str) -> list[str]:
        return [*(figure(engines.get("quickwood", {}), metric) for engines in rows.values()), ""]

    columns = [[*rows, "Geometric mean"], ours("fit"), best_column(rows, "fit")]
    columns += [ours("predict"), best_column(rows, "predict")]
    header = [heading, "Fit time", "Fit speed-up", "Predict time", "Predict speed-up"]
    table = markdown(header, [list(line) for line in zip(*columns, strict=True)]) if rows else ""
    if any("over" in run and "predict" not in run for engines in rows.values() for run in engines.values()):
        table += "\n\nA library whose fit ran past the time limit is left out of that row's predict speed-up."
    return table


class Contest(NamedTuple):
    """quickwood against the best peer, on one metric of one workload."""

    title: str
    ratio: Ratio
    peer: str
    ours: Record
    theirs: Record


def contests(results: dict[str, Rows], metric: str) -> list[Contest]:
    """Every workload, of any suite, in which both quickwood and a peer have this metric."""
    found = []
    for rows in results.values():
        for title, engines in rows.items():
            if best := best_peer(engines, metric):
                best_ratio, peer = best
                found.append(Contest(title, best_ratio, peer, engines["quickwood"], engines[peer]))
    return found


def weakest(results: dict[str, Rows]) -> str:
    """The workloads in which quickwood does worst against a peer, and how many it loses."""

    def memory_saved(contest: Contest) -> float:
        return float(contest.theirs["peak memory"] - contest.ours["peak memory"])

    body = []
    losses = []
    for metric in ("fit", "predict", "peak memory"):
        found = contests(results, metric)
        # Memory is ranked by bytes, because its worst ratios are between fractions of a megabyte.
        found.sort(key=memory_saved if metric == "peak memory" else lambda contest: contest.ratio.value)
        for contest in found[:N_WEAKEST]:
            ours = figure(contest.ours, metric)
            theirs = f"{figure(contest.theirs, metric)}, {contest.peer}"
            body.append([metric.capitalize(), contest.title, ours, theirs, str(contest.ratio)])
        n_lost = sum(contest.ratio.value < 1 for contest in found)
        losses.append(f"{n_lost} of {len(found)} for {metric}")
    table = markdown(
        ["Measure", "Workload", "quickwood", "Best other library", "Ratio"], body, text_columns=2
    )
    return f"{table}\n\nWorkloads in which another library wins: {', '.join(losses)}."


def machine(results: dict[str, Rows]) -> str:
    """The hardware and the versions that the results come from."""
    runs = [run for rows in results.values() for engines in rows.values() for run in engines.items()]
    versions = {
        f"{name.partition(', ')[0]} {record['version']}"
        for name, record in runs
        if "version" in record and name != "one CART tree"
    }
    hardware = sorted({record["hardware"] for _, record in runs})
    dates = sorted({record["date"] for _, record in runs if "date" in record})
    facts = {
        "Hardware": "; ".join(hardware),
        "Versions": ", ".join(sorted(versions, key=str.lower)),
        "Measured on": ", ".join(dates),
    }
    return "\n\n".join(f"{name}: {text}." for name, text in facts.items() if text)


def all_tables(results: dict[str, Rows]) -> dict[str, str]:
    """The text of every table that a page can ask for. One that has no results is empty."""
    forests = {name: results.get(name, {}) for name in FOREST_SUITES}
    boosting = {name: results.get(name, {}) for name in BOOSTING_SUITES}
    tables = {name: suite(results.get(name, {}), name in BOOSTING_SUITES) for name in SUITES}
    tables["forest_summary"] = summary(forests["headline"], "Dataset and forest")
    tables["boosting_summary"] = summary(boosting["boosting"], "Dataset and boosting rounds")
    tables["weakest"] = weakest(forests)
    tables["machine"] = machine(forests)
    tables["boosting_overview"] = overview.table(boosting)
    tables["boosting_machine"] = machine(boosting)
    return tables


def reported(results: dict[str, Any]) -> dict[str, Rows]:
    """The rows to show: those on the public sets or, if there are none, those on generated stand-ins."""
    public = any(not title.startswith("generated") for rows in results.values() for title in rows)
    return {name: current(rows, name, Path() if public else None) for name, rows in results.items()}


def filled_pages(results: dict[str, Rows], root: Path) -> dict[Path, str]:
    """The text of each page, with its tables made from `results`."""
    tables = all_tables(results)

    def fill(region: re.Match[str]) -> str:
        opening, name, closing = region.groups()
        return f"{opening}\n\n{tables[name] or 'There are no stored results for this table.'}\n\n{closing}"

    paths = [path for pattern in PAGES for path in sorted(root.glob(pattern))]
    return {path: REGION.sub(fill, path.read_text("utf-8")) for path in paths}


def write(results: dict[str, Any], root: Path) -> None:
    """Rewrites the pages and the headline chart under `root`."""
    results = reported(results)
    for path, text in filled_pages(results, root).items():
        path.write_text(text, "utf-8")
        print(f"wrote {path}")
    headline = results.get("headline", {})
    if any(best_peer(engines, "fit") for engines in headline.values()):
        chart.draw(headline, root / "docs/images/speed.png")
