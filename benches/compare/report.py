"""Rewrites the marked table regions of the docs from the results."""

import re
from pathlib import Path
from typing import Any

from . import chart
from .figures import FACTS, SIZES, TIMES, Record, Rows, best_peer, current, figure, mean, ratio, stop

PAGES = ("README.md", "docs/performance.md")
REGION = re.compile(r"(<!-- table:(\w+) -->).*?(<!-- /table -->)", re.DOTALL)


def markdown(header: list[str], body: list[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *body]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def best_column(rows: Rows, metric: str) -> list[str]:
    """Each row's ratio to its best peer, then their geometric mean."""
    best = [best_peer(engines, metric) for engines in rows.values()]
    return [*(f"**{pair[0]}** {pair[1]}" if pair else "" for pair in best), mean([p and p[0] for p in best])]


def metric_table(rows: Rows, metric: str) -> str:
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


def suite(rows: Rows) -> str:
    timed = [metric_table(rows, metric) for metric in (*TIMES, *SIZES[1:])]
    rest = "\n\n".join(filter(None, [metric_table(rows, metric) for metric in (SIZES[0], *FACTS)]))
    folded = rest and f"<details><summary>Memory, scores and sizes</summary>\n\n{rest}\n\n</details>"
    return "\n\n".join(filter(None, [*timed, notes(rows), folded]))


def summary(rows: Rows) -> str:
    def ours(metric: str) -> list[str]:
        return [*(figure(engines.get("quickwood", {}), metric) for engines in rows.values()), ""]

    columns = [[*rows, "Geometric mean"], ours("fit"), best_column(rows, "fit")]
    columns += [ours("predict"), best_column(rows, "predict")]
    header = ["Workload", "Fit", "Over the fastest peer", "Predict", "Over the fastest peer"]
    table = markdown(header, [list(line) for line in zip(*columns, strict=True)]) if rows else ""
    if any("over" in run and "predict" not in run for engines in rows.values() for run in engines.values()):
        table += (
            "\n\nThe predict ratios leave out peers that passed the time limit before they could predict."
        )
    return table


def machine(results: dict[str, Rows]) -> str:
    runs = [run for rows in results.values() for engines in rows.values() for run in engines.items()]
    versions = {
        f"{name.partition(', ')[0]} {record['version']}"
        for name, record in runs
        if "version" in record and name != "one CART tree"
    }
    hardware = sorted({record["hardware"] for _, record in runs})
    return f"Hardware: {'; '.join(hardware)}.\n\nVersions: {', '.join(sorted(versions, key=str.lower))}."


def write(results: dict[str, Any], root: Path) -> None:
    public = any(not title.startswith("generated") for rows in results.values() for title in rows)
    results = {name: current(rows, name, Path() if public else None) for name, rows in results.items()}
    headline = results.get("headline", {})
    tables = {name: suite(rows) for name, rows in results.items()}
    tables |= {"summary": summary(headline), "machine": machine(results)}
    for path in filter(Path.exists, (root / page for page in PAGES)):
        text = REGION.sub(lambda m: f"{m[1]}\n\n{tables.get(m[2], '')}\n\n{m[3]}", path.read_text())
        path.write_text(text)
        print(f"wrote {path}")
    if any(best_peer(engines, "fit") for engines in headline.values()):
        chart.draw(headline, root / "docs/images/speed.png")
