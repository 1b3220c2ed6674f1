"""Checks that the benchmark tables in the README and the manual are those of the stored results."""

import importlib
import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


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
    assert shown == {*results, "summary", "weakest", "machine"}


def test_weakest_results_are_against_the_best_peer(report):
    rows = {
        "won": {"quickwood": {"fit": 1.0}, "slow": {"fit": 9.0}, "fast": {"fit": 2.0}},
        "lost": {"quickwood": {"fit": 4.0}, "slow": {"fit": 8.0}, "fast": {"fit": 1.0}},
        "no peer": {"quickwood": {"fit": 4.0}, "quickwood, array": {"fit": 1.0}},
    }
    lines = report.weakest({"suite": rows}).splitlines()

    assert lines[2:5] == [
        "| Fit | lost | 4 s | 1 s, fast | 0.25\N{MULTIPLICATION SIGN} |",
        "| Fit | won | 1 s | 2 s, fast | 2.00\N{MULTIPLICATION SIGN} |",
        "",
    ]
    assert "1 of 2 for fit" in lines[-1]
