"""What a fit on a Dask collection works out without a cluster: the shared schema, and the samples."""

import numpy as np
import pandas as pd
import pytest

import quickwood as qw
from quickwood._table import digest, learn
from quickwood._table.containers import open_table
from quickwood.dask._cluster import Worker
from quickwood.dask._plan import Plan, make_plan
from quickwood.dask._survey import Survey


def agree(parts, categorical="from_dtype"):
    def united(whole):
        first, *rest = (digest.Digests.of(open_table({"c": part}), categorical, whole) for part in parts)
        for other in rest:
            first.add(other)
        return first

    found = united(())
    return united(found.unfinished(found.schema())).schema()


def ordered(*levels):
    return pd.Categorical(levels[:1], levels, ordered=True)


DIGITS = [str(number) for number in range(100, 400)]
DATES = pd.date_range("2024-01-01", periods=200)
PARTS = {
    "a decimal mark that one part settles": [["1,234", "5,678"], ["1,5", "?"]],
    "an order of day and month that one part settles": [["01/02/2021", "03/04/2021"], ["23/01/2021"]],
    "a unit": [["1 kg", "2 kg"], ["3 kg", "-"]],
    "spellings that differ in case": [["Male", "Female"], ["MALE", "male"]],
    "digits": [DIGITS[:100], [" "] * 5, DIGITS[100:]],
    "digits and words": [DIGITS, [f"w{number}" for number in range(60)]],
    "a few words among few digits": [["1", "2"] * 50, ["3+"]],
    "leading zeros": [DIGITS, ["007"]],
    "leading zeros and decimals": [[*DIGITS[:150], "250.5", *DIGITS[151:]], ["007"]],
    "missing values and words": [np.full(50, np.nan), ["a", "NA"], ["NA"]],
    "words for missing and numbers": [["NA", "null"], np.arange(99.5)],
    "only missing values": [[None], np.full(40, np.nan)],
    "booleans": [np.arange(99) > 5, [None], ["true"]],
    "dates as text": [DATES.strftime("%Y-%m-%d").tolist(), [None]],
    "datetimes": [DATES[:100], np.full(3, np.nan), DATES[100:]],
    "zoned": [DATES.tz_localize("Europe/Paris"), [None]],
    "durations": [DATES - DATES[0], DATES[:3] - DATES[0]],
}


@pytest.mark.parametrize("categorical", ["from_dtype", ["c"]])
@pytest.mark.parametrize("name", PARTS)
def test_partitions_agree_on_the_schema_of_the_whole(name, categorical):
    whole = [cell for part in PARTS[name] for cell in list(part)]
    if name in ("zoned", "datetimes", "durations"):
        whole = pd.Series(whole)
    expected = learn({"c": whole}, categorical, owner="test")[0]
    assert agree(PARTS[name], categorical) == agree(PARTS[name][::-1], categorical) == expected


@pytest.mark.parametrize("start", [np.int64(2**60), np.datetime64("2024-01-01", "ns")])
def test_values_that_float64_would_merge_stay_apart(start):
    steps = np.sort(np.append(np.arange(500) * 10**6, 377 * 10**6 + 1))
    values = start + steps
    schema = agree([values[:200], values[200:]])
    assert (np.diff(schema.encode({"c": values}, owner="test")[:, 0]) > 0).all()


def test_categories_that_each_partition_declares_are_united():
    assert agree([pd.Categorical([3, 1], [1, 3, 9]), pd.Categorical([2])]).columns[0].labels == (1, 2, 3)
    column = agree([ordered("low", "mid"), ordered("mid", "high"), ordered("low", "high")]).columns[0]
    assert (column.kind, column.labels) == ("ordered", ("low", "mid", "high"))
    assert agree([ordered(1, 5), ordered(2, 10)]).columns[0].labels == (1, 2, 5, 10)


@pytest.mark.parametrize(
    ("parts", "reason"),
    [
        ([DIGITS, ["soon"]], "'c' is nearly all numbers, but also holds 'soon'"),
        ([np.arange(1000.0), ["soon"]], "nearly all numbers"),
        ([ordered("a", "b"), ordered("b", "a")], "'c' is ordered, but its parts disagree"),
        ([ordered("low", "high"), ordered("low", "mid")], "none of its parts gives the order"),
        ([DATES, DATES.tz_localize("Asia/Tokyo")], "time zone Asia/Tokyo in one part"),
        ([[f"{part}{row}" for row in range(600)] for part in "ab"], "'c' has more than 1,000 levels"),
    ],
)
def test_columns_that_cannot_be_agreed_are_refused(parts, reason, monkeypatch):
    monkeypatch.setattr(digest, "MAX_LEVELS", 1000)
    with pytest.raises(ValueError, match=reason):
        agree(parts)


@pytest.mark.parametrize("seed", range(20))
def test_samples_have_their_size_and_take_every_partition_in_proportion(seed):
    rng = np.random.default_rng(seed)
    counts = [*(rng.integers(0, 200, 12) * rng.integers(0, 2, 12)).tolist(), 1]
    plan = Plan(counts, int(rng.integers(1, sum(counts) + 1)), 6, 20, seed)
    for sample in range(6):
        sizes = np.array([len(set(plan.rows(sample, place))) for place in range(13)])
        assert sizes.sum() == plan.sample_rows
        assert np.abs(sizes - np.array(counts) * plan.sample_rows / sum(counts)).max() < 1
    assert [tree for sample in range(6) for tree in range(*plan.trees(sample))] == list(range(20))


def test_samples_cover_the_rows_evenly():
    plan = Plan([1200], 400, 6, 6, 0)
    assert set(np.bincount(np.concatenate([plan.rows(sample, 0) for sample in range(6)]))) == {2}


def test_samples_follow_the_smallest_worker_and_the_size_of_the_trees():
    found = Survey([10**7] * 100, 200 * 10**9, 50 * 10**9, n_outputs=1)

    def rows(*limits, **params):
        team = [Worker("", 8, limit * 10**9) for limit in limits]
        return make_plan(qw.RandomForestRegressor(1000, **params), found, team, None, 0).sample_rows

    assert rows(64, 8) == rows(8, 8) < rows(64, 64) < rows(64, 64, max_depth=10) < 64e9 / 200 / 3
    assert rows(10_000, 10_000) == 10**9
