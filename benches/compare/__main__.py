"""The command line: runs the chosen workloads and saves their results, or writes the report."""

import argparse
import json
import os
import platform
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import datasets, figures, overview, runner
from .workloads import BOOSTING_SUITES, FOREST_SUITES, SUITES, VARIANTS, Workload

ROOT = Path(__file__).parents[2]
GROUPS = {"all": SUITES, "all_forests": FOREST_SUITES, "all_boosting": BOOSTING_SUITES}


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benches.compare", description="Compare quickwood with its peers."
    )
    add = parser.add_argument
    choices = ", ".join([*GROUPS, *SUITES])
    add("suites", nargs="*", metavar="SUITE", help=f"any of: {choices} (default: headline)")
    add("--data", type=Path, help="a folder of Parquet files (default: generated data)")
    add("--workload", default="", metavar="REGEX", help="only the workloads whose title matches")
    add("--engine", default="", metavar="REGEX", help="only the engines whose name matches")
    add("--peers-only", action="store_true", help="leave quickwood out")
    add("--limit", type=float, metavar="SECONDS", help="for one timed call (default: the workload's own)")
    add("--results", type=Path, default=ROOT / "benches/results.json", help="the JSON file to merge into")
    add("--scratch", type=Path, default=Path.home() / ".cache/quickwood-compare", help="for prepared data")
    add("--report", action="store_true", help="run nothing; rewrite the docs' tables and chart")
    options = parser.parse_args()
    options.suites = [suite for name in options.suites or ["headline"] for suite in GROUPS.get(name, [name])]
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"no suite named {', '.join(unknown)}; choose from {choices}")
    if options.data and not options.data.is_dir():
        parser.error(f"--data {options.data} is not a folder")
    if options.report and not options.results.exists():
        parser.error(f"{options.results} does not exist; run a suite first")
    return options


def hardware() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{names[0]}, {os.cpu_count()} cores, {memory:.0f} GiB, Linux, Python {platform.python_version()}"


def measure(w: Workload, rows: dict[str, Any], options: argparse.Namespace) -> None:
    """Runs a workload's engines, merges their records into its suite's `rows`, and prints them."""
    source = datasets.resolve(w.data, options.data)
    title = w.title(options.data)
    names = [name for name in ("quickwood", *w.peers) if re.search(options.engine, name, re.IGNORECASE)]
    names = [name for name in names if figures.is_peer(name) or not options.peers_only]
    if not names or not re.search(options.workload, title, re.IGNORECASE):
        return
    print(title, flush=True)
    if isinstance(source, Path) and not source.exists():
        print(f"    skipped: {source} does not exist")
        return
    records = rows.setdefault(title, {})
    for name in names:
        engine, _, variant = name.partition(", ")
        run = VARIANTS[variant](replace(w, limit=options.limit or w.limit))
        cache = datasets.prepare(datasets.resolve(run.data, options.data), run.form, options.scratch)
        start = time.perf_counter()
        conditions = {"hardware": hardware(), "threads": run.threads, "date": time.strftime("%Y-%m-%d")}
        records[name] = runner.run(engine, run, cache) | conditions
        print(
            f"    {name:<31}{figures.line(records[name])}  [{time.perf_counter() - start:.0f} s]", flush=True
        )
    for metric in (*figures.TIMES, *figures.SIZES):
        ratios = [
            (figures.ratio(records, name, metric), name) for name in records if not figures.is_peer(name)
        ]
        if found := [pair for pair in (figures.best_peer(records, metric), *ratios) if pair and pair[0]]:
            print(f"    => {metric}: " + "; ".join(f"{ratio} {name}" for ratio, name in found), flush=True)


def main() -> None:
    options = arguments()
    results = json.loads(options.results.read_text()) if options.results.exists() else {}
    if options.report:
        from .report import write

        write(results, ROOT)
        return
    # Engines that ignore their thread setting still get two cores.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    options.scratch.mkdir(parents=True, exist_ok=True)
    for suite in options.suites:
        print(f"== {suite}")
        start, rows = time.perf_counter(), results.setdefault(suite, {})
        for w in SUITES[suite]:
            measure(w, rows, options)
            options.results.with_suffix(".part").write_text(json.dumps(results, indent=1, ensure_ascii=False))
            options.results.with_suffix(".part").replace(options.results)
        for metric in ("fit", "predict"):
            best = [
                figures.best_peer(row, metric) for row in figures.current(rows, suite, options.data).values()
            ]
            if mean := figures.mean([pair and pair[0] for pair in best]):
                print(f"{metric} against the fastest peer, geometric mean: {mean}")
        print(f"{suite} took {time.perf_counter() - start:.0f} s", flush=True)
    if set(options.suites) & set(BOOSTING_SUITES):
        print(overview.table({name: figures.current(results[name], name, options.data) for name in results}))


if __name__ == "__main__":
    main()
