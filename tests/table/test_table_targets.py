"""Labels, regression targets, weights and groups, from any container."""

import json
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from quickwood._file.labels import labels_from_json, labels_to_json
from quickwood._table import (
    read_groups,
    read_labels,
    read_numbers,
    read_weights,
)

WORDS = ["b", "a", "c", "a"]
LABELS = [
    WORDS,
    np.array(WORDS, "U9"),
    np.array(WORDS, "S"),
    np.array(WORDS, object),
    pd.Series(WORDS),
    pd.Categorical(WORDS, ["z", "c", "b", "a"], ordered=True),
    pa.array(WORDS),
    [5, -1, 10**12, -1],
    np.int8([0, -128, 127, -128]),
    np.uint64([2**63, 0, 2**64 - 1, 0]),
    [10**30 + 1, 10**30, 10**30 + 2, 10**30],
    np.float32([2, 1, 3, 1]),
    [True, False, True, False],
    pd.Series([2, 1, 3, 1], dtype="category"),
    pl.Series([2, 1, 3, 1], dtype=pl.Int16),
    np.array(["2020-01-02", "2020-01-01", "2020-01-03", "2020-01-01"], "M8[D]"),
    np.array([2, 1, 3, 1], "m8[ns]"),
    [date(2020, 1, day) for day in (2, 1, 3, 1)],
    [timedelta(day) for day in (2, 1, 3, 1)],
    pd.Series([datetime(2020, 1, day, tzinfo=UTC) for day in (2, 1, 3, 1)]),
]


@pytest.mark.parametrize("y", LABELS)
def test_labels_match_numpy_and_survive_json(y):
    [classes], codes = read_labels(y, 4, owner="Forest")
    expected, inverse = np.unique(np.asarray(y), return_inverse=True)
    assert classes.dtype == expected.dtype and classes.tolist() == expected.tolist()
    assert codes.dtype == np.uint32 and codes.tolist() == inverse[:, None].tolist()
    copy = labels_from_json(json.loads(json.dumps(labels_to_json(classes), allow_nan=False)))
    assert copy.dtype == classes.dtype and list(map(repr, copy)) == list(map(repr, classes))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_several_outputs(frame):
    classes, codes = read_labels(frame({"a": WORDS, "b": [1, 1, 0, 0]}), 4, owner="Forest")
    assert [labels.tolist() for labels in classes] == [["a", "b", "c"], [0, 1]]
    assert codes.flags.c_contiguous and codes.tolist() == [[1, 1], [0, 1], [2, 0], [0, 0]]
    numbers = read_numbers(frame({"a": [" 1.5", "2"], "b": [True, False]}), 2, owner="Forest")
    assert numbers.flags.c_contiguous and numbers.tolist() == [[1.5, 1], [2, 0]]


@pytest.mark.parametrize("read", [read_labels, read_numbers])
@pytest.mark.parametrize(
    "y",
    [
        ["1", None, " ", "2"],
        ["1", np.nan, pd.NA, "2"],
        [1, np.nan, np.nan, 2],
        [1, np.inf, -np.inf, 2],
        pd.array([1, None, None, 2]),
        pd.Categorical([1, None, None, 2]),
        pl.Series(["1", None, "", "2"]),
        np.ma.array([1, 1, 1, 2], mask=[0, 1, 1, 0]),
    ],
)
def test_missing_targets_are_counted(read, y):
    with pytest.raises(ValueError, match=r"Input y contains .* in 2 rows; the first is row 1"):
        read(y, 4, owner="Forest")


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [
        (None, ValueError, "Forest requires y to be passed, but the target y is None"),
        ("Churn", ValueError, "y should be a 1d array.*'Churn'"),
        ([0, 1, 0], ValueError, r"inconsistent numbers of samples: \[2, 3\]"),
        ([0.5, 1], ValueError, "Unknown label type: continuous"),
        (np.array([0.5, 1], object), ValueError, "Unknown label type: continuous"),
        ([1, "a"], ValueError, "1 and 'a'. Unknown label type"),
        (pd.cut([1, 2], 2), ValueError, "Unknown label type.*astype"),
        (["Yes", "Yes "], ValueError, "differ only in spaces"),
        (np.array([1j, 2]), ValueError, "Complex data not supported"),
        (sparse.csr_array(np.eye(2)), TypeError, "dense data is required"),
    ],
)
def test_bad_labels(y, error, message):
    with pytest.raises(error, match=message):
        read_labels(y, 2, owner="Forest")


def test_words_are_no_regression_target():
    with pytest.raises(ValueError, match="y must be numbers, but holds 'b'"):
        read_numbers(WORDS, 4, owner="Forest")


def test_weights():
    assert read_weights(None, 2) is None
    assert read_weights(2, 2).tolist() == [2, 2]
    assert read_weights(pl.Series([0, 3]), 2).dtype == np.float64
    mine = np.array([1.0, 1e-18])
    assert_array_equal(read_weights(mine, 2), mine)
    assert not np.shares_memory(read_weights(mine, 2), mine)


@pytest.mark.parametrize(
    "weights", [[1, -1], [1, np.nan], [1, np.inf], [0, 0], 0, [1], np.ones((2, 2)), np.ones((2, 1)), "a"]
)
def test_bad_weights(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        read_weights(weights, 2)


@pytest.mark.parametrize(
    "groups", [WORDS, pl.Series(WORDS), [0.2, 0.1, 7, 0.1], 2**62 + np.array([1, 0, 2, 0])]
)
def test_groups(groups):
    codes = read_groups(groups, 4)
    assert codes.dtype == np.uint32 and codes.tolist() == [1, 0, 2, 0]


def test_missing_groups_are_refused():
    with pytest.raises(ValueError, match=r"groups contains .* row 1"):
        read_groups(["a", None], 2)


@pytest.mark.parametrize(
    "obj",
    [
        [],
        {"dtype": "int8", "values": [300]},
        {"dtype": "int8", "values": ["1"]},
        {"dtype": "float32", "values": [0.1]},
        {"dtype": "V8", "values": []},
        {"dtype": "datetime64[xx]", "values": [1]},
        {"dtype": "str", "values": ["a"]},
        {"dtype": "str", "width": 1, "values": ["ab"]},
        {"dtype": "str", "width": 10**12, "values": ["a"]},
        {"dtype": "object", "values": [[1]]},
        {"dtype": "object", "values": [{"date": "never"}]},
    ],
)
def test_damaged_labels_are_refused(obj):
    with pytest.raises(ValueError, match="Invalid saved label"):
        labels_from_json(obj)
