"""Checks that the benchmark tables in the README and the manual are those of the stored results."""

import importlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture
def report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module("benches.compare.report")


def test_pages_show_the_stored_results(report):
    results = report.reported(json.loads((ROOT / "benches/results.json").read_text("utf-8")))
    pages = report.filled_pages(results, ROOT)

    stale = [path.name for path, text in pages.items() if text != path.read_text("utf-8")]
    assert stale == [], "Run `python -m benches.compare --report`."
    shown = {name for text in pages.values() for _, name, _ in report.REGION.findall(text)}
    assert shown >= {*results, *report.SUITES, "weakest", "machine", "boosting_overview", "boosting_machine"}


def test_weakest_results_are_against_the_best_peer(report):
    rows = {
        "won": {"quickwood": {"fit": 1.0}, "slow": {"fit": 9.0}, "fast": {"fit": 2.0}},
        "lost": {"quickwood": {"fit": 4.0}, "slow": {"fit": 8.0}, "fast": {"fit": 1.0}},
        "no peer": {"quickwood": {"fit": 4.0}, "quickwood, array": {"fit": 1.0}},
    }
    lines = report.weakest({"suite": rows}).splitlines()

    assert lines[2:5] == [
        f"| Fit | lost | 4 s | 1 s, fast | 0.25{TIMES} |",
        f"| Fit | won | 1 s | 2 s, fast | 2.00{TIMES} |",
        "",
    ]
    assert "1 of 2 for fit" in lines[-1]


def run(**figures):
    return {"version": "9.9", "hardware": "a CPU", "date": "2030-01-02", **figures}


def test_boosting_results_leave_the_forest_tables_alone(report):
    forests = {"headline": {"a": {"quickwood": run(fit=1.0), "YDF": run(fit=3.0)}}}
    boosting = {"boosting": {"b": {"quickwood": run(fit=2.0), "LightGBM": run(fit=1.0)}}}
    before, after = report.all_tables(forests), report.all_tables(forests | boosting)

    changed = {name for name in before if before[name] != after[name]}
    assert changed == {"boosting", "boosting_summary", "boosting_overview", "boosting_machine"}
    assert "LightGBM 9.9" in after["boosting_machine"]
    assert "2030-01-02" in after["boosting_machine"]


def test_boosting_overview_counts_neither_catboost_nor_quickwood_as_a_peer(report):
    def row(lightgbm):
        times = {"quickwood": 1.0, "quickwood, avx2": 2.0, "LightGBM": lightgbm, "CatBoost": 0.1}
        return {name: run(fit=seconds) for name, seconds in times.items()}

    lines = report.overview.table({"boosting": {"easy": row(16.0), "hard": row(4.0)}}).splitlines()

    assert lines[2:] == [
        f"| Fit, nine datasets | hard | 4.0{TIMES} | 8.0{TIMES} |",
        f"| The same, with AVX2 only | hard | 2.00{TIMES} | 4.0{TIMES} |",
    ]


def test_the_worst_test_loss_is_the_highest_over_lightgbms(report):
    def row(ours):
        return {"quickwood": {"test loss": ours}, "LightGBM": {"test loss": 2.0}}

    lines = report.overview.table({"boosting_loss": {"better": row(1.28), "worse": row(2.0)}}).splitlines()

    assert lines[2].endswith(f"| worse | 1.000{TIMES} | 0.800{TIMES} |")


def test_a_peer_with_trees_of_another_size_gets_a_note(report):
    nodes = {"quickwood": 1000, "LightGBM": 990, "XGBoost": 500, "CatBoost": 100}
    rows = {"a": {name: {"nodes": count} for name, count in nodes.items()}}

    assert report.size_notes(rows) == "- XGBoost, grew 50% as many nodes as quickwood (a)"
