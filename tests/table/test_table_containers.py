"""Every container gives the same schema and matrix, and malformed ones are refused."""

import json
import pickle
import subprocess
import sys
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from quickwood._file.columns import schema_from_json, schema_to_json
from quickwood._table import learn

NAN = np.nan
COLUMNS = {
    "float": [0.5, None, -2.0, 0.1],
    "int": [3, 1, None, 2**40],
    "flag": [True, None, False, True],
    "word": ["pear", " apple ", None, "fig"],
    "day": [date(1970, 1, 2), None, date(1969, 12, 31), date(1970, 1, 1)],
    "moment": [datetime(1970, 1, 1, 0, 1, 0, 250_000), None, datetime(1970, 1, 1), datetime(1970, 1, 2)],
    "span": [timedelta(hours=1), timedelta(seconds=-1.5), None, timedelta(0)],
    "empty": [None] * 4,
}
KINDS = ["number", "number", "boolean", "category", "date", "datetime", "duration", "number"]
ENCODED = [
    [0.5, 3, 1, 2, 86_400, 60.25, 3600, NAN],
    [NAN, 1, NAN, 0, NAN, NAN, -1.5, NAN],
    [-2, NAN, 0, NAN, -86_400, 0, NAN, NAN],
    [0.1, 2**40, 1, 1, 0, 86_400, 0, NAN],
]


def records(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def chunked(columns):
    table = pa.table(columns)
    return pa.concat_tables([table.slice(0, 1), table.slice(1, 0), table.slice(1)])


CONTAINERS = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow chunks": chunked,
    "arrow batch": pa.record_batch,
    "dict": dict,
    "records": records,
}


def fit(X, categorical_features="from_dtype"):
    return learn(X, categorical_features, owner="Forest")


def encode(schema, X):
    return schema.encode(X, owner="Forest")


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_learns_the_same(container):
    schema, matrix = fit(CONTAINERS[container](COLUMNS))
    assert schema.feature_types == KINDS
    assert schema.names.tolist() == list(COLUMNS) and schema.names.dtype == object
    assert schema.unordered == [3]
    assert schema.categories[3].tolist() == ["apple", "fig", "pear"] and schema.categories[0] is None
    assert schema == fit(COLUMNS)[0]
    assert_array_equal(matrix, ENCODED)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_columns", [2, 4, 8])
@pytest.mark.parametrize("rows", [[0], [1], [2], [0, 1, 2, 3], [3, 2, 1, 0] * 10])
def test_every_container_encodes_the_same_at_any_size(container, n_columns, rows):
    columns = dict(list(COLUMNS.items())[:n_columns])
    batch = {name: [cells[row] for row in rows] for name, cells in columns.items()}
    matrix = encode(fit(columns)[0], CONTAINERS[container](batch))
    assert_array_equal(matrix, np.array(ENCODED)[rows, :n_columns])


@pytest.mark.parametrize("wrap", [list, tuple, lambda rows: np.array(rows, dtype=object)])
def test_rows_keep_the_type_of_each_cell(wrap):
    schema, matrix = fit(wrap([list(row.values()) for row in records(COLUMNS)]))
    assert schema.names is None and schema.feature_types == KINDS
    assert_array_equal(matrix, ENCODED)


def test_structured_and_text_arrays():
    schema, matrix = fit(np.array([(1.5, "b"), (2.5, "a")], dtype=[("x", "f8"), ("c", "U1")]))
    assert schema.names.tolist() == ["x", "c"]
    assert_array_equal(matrix, [[1.5, 1], [2.5, 0]])
    assert_array_equal(fit(np.array([["1.5", "b"], ["2.5", "a"]]))[1], matrix)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype):
    X = np.arange(24, dtype=dtype).reshape(6, 4)
    for view in (X, np.asfortranarray(X), X[::-2], pd.DataFrame(X, copy=False)):
        schema, matrix = fit(view)
        assert np.shares_memory(matrix, view) and np.shares_memory(encode(schema, view), view)


@pytest.mark.parametrize(
    ("value", "dtype", "expected"),
    [
        (1, bool, np.float32),
        (7, np.int8, np.float32),
        (2**24, np.int64, np.float32),
        (2**24 + 1, np.int32, np.float64),
        (2**63, np.uint64, np.float32),
        (0.5, np.float16, np.float32),
        (0.1, ">f8", np.float64),
        (1e300, object, np.float64),
        (np.inf, object, np.float32),
    ],
)
def test_other_dtypes_narrow_only_without_loss(value, dtype, expected):
    matrix = fit(np.array([[value], [0]], dtype=dtype))[1]
    assert matrix.dtype == expected and matrix.tolist() == [[value], [0]]


def test_unaligned_masked_and_array_like_input():
    unaligned = np.zeros(33, np.uint8)[1:].view(np.float64).reshape(2, 2)
    unaligned[:] = 0.1
    schema, matrix = fit(unaligned)
    assert matrix.flags.aligned and encode(schema, unaligned).flags.aligned
    for dtype in (int, float, object):
        masked = np.ma.array([[1, 2], [3, 4]], mask=[[0, 1], [0, 0]], dtype=dtype)
        assert_array_equal(fit(masked)[1], [[1, NAN], [3, 4]])
        assert_array_equal(encode(schema, masked), [[1, NAN], [3, 4]])
        assert_array_equal(encode(schema, [masked[0]]), [[1, NAN]])

    class ArrayLike:
        def __array__(self, dtype=None, copy=None):
            return np.eye(2)

    assert_array_equal(fit(ArrayLike())[1], np.eye(2))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, chunked])
def test_float_frames_with_missing_values(frame):
    X = frame({"a": np.float32([9, 0.5, 1]), "b": [9.0, None, 0.1]})[1:]
    assert_array_equal(fit(X)[1], [[0.5, NAN], [1, 0.1]])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_mixed_numeric_frames_lose_nothing(frame):
    columns = {"a": np.float32([0.5, 1]), "b": np.int32([2**24 + 1, 0]), "c": np.uint64([1, 2])}
    assert fit(frame(columns))[1].tolist() == [[0.5, 2**24 + 1, 1], [1, 0, 2]]
    columns["c"] = np.uint64([2**63 + 1, 2**63 + 2])
    assert np.diff(fit(frame(columns))[1][:, 2]) == 1


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("family", [sparse.coo_array, sparse.coo_matrix])
def test_sparse_formats(layout, family):
    X = np.array([[0, 2, 0], [3, 0, 4]])
    schema, matrix = fit(family(X).asformat(layout))
    again = encode(schema, family(X).asformat(layout))
    assert (matrix.format, again.format, matrix.dtype) == ("csc", "csr", np.float32)
    assert_array_equal(matrix.toarray(), X)
    assert_array_equal(again.toarray(), X)


def test_sparse_input_is_made_canonical_without_being_changed():
    X = sparse.csc_array(([1.0, 2.0, 4.0], [1, 0, 1], [0, 3]), shape=(2, 1))
    X.has_canonical_format = True  # stale, as after an edit in place
    matrix = fit(X)[1]
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([0, 1], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([1, 0, 1], [1, 2, 4])


def test_sparse_input_is_never_made_dense():
    schema, matrix = fit(sparse.eye_array(300_000, format="csr"))
    assert matrix.nnz == len(schema.columns) == 300_000 and len(json.dumps(schema_to_json(schema))) < 100
    frame = pd.DataFrame(np.eye(3)).astype(pd.SparseDtype(float, 0))
    assert_array_equal(fit(frame)[1].toarray(), np.eye(3))


def test_sparse_refusals():
    X = sparse.csr_array(np.eye(3))
    with pytest.raises(ValueError, match="not supported with sparse inputs"):
        fit(X, [0])
    with pytest.raises(
        NotImplementedError, match=r"Categorical features not supported with sparse.* Column 1"
    ):
        encode(fit(np.eye(3), [1])[0], X)
    X.indices[1] = 99
    with pytest.raises(ValueError, match="invalid structure"):
        fit(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (None, ValueError, "Expected 2D array, got None"),
        ("data.csv", ValueError, "'data.csv'"),
        ([1, 2], ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, "dim 3"),
        (np.zeros((0, 3)), ValueError, r"0 sample\(s\)"),
        (pd.DataFrame(index=range(3)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ([[1, 2], [3]], ValueError, r"row 1 is \[3\]"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        ([[1, 2j]], ValueError, "Column 1 of X .* Complex data not supported"),
        ([[1, {"a": 1}]], TypeError, "Column 1 of X .* argument must be .* string.* number"),
        (pd.DataFrame({"a": ["x", [1]]}), TypeError, r"Column 'a' holds \[1\]"),
        (pd.DataFrame({"a": ["x", np.ones(2)]}), TypeError, "Column 'a' holds array"),
        (pl.DataFrame({"a": [[1], [2]]}), TypeError, r"Column 'a' holds \[1\]"),
        ([[object()]], TypeError, "Column 0 of X"),
        ([[10**400]], ValueError, "too large"),
        (pl.LazyFrame({"a": [1]}), TypeError, "collect"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "repeats:\n- a"),
        (pd.DataFrame([[1, 2]], columns=["a", 7]), TypeError, "column named 7"),
        ({"a": [1, 2], "b": [1]}, ValueError, "'b' holds"),
    ],
)
def test_malformed_tables(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)


def test_dicts_are_matched_by_name():
    schema = fit({"a": [1, 2], "b": ["x", "y"]})[0]
    for X in ({"b": "y", "a": 5}, [{"b": "y", "a": 5}], {"b": ["y"], "a": np.array([5])}):
        assert_array_equal(encode(schema, X), [[5, 1]])
    with pytest.raises(ValueError, match="missing:\n- b\nThis is row 1"):
        encode(schema, [{"a": 1, "b": "x"}, {"a": 1}])
    with pytest.raises(ValueError, match="unseen at fit time:\n- c"):
        encode(schema, {"a": 1, "b": "x", "c": 0})
    with pytest.raises(ValueError, match="fitted without feature names"):
        encode(fit(np.eye(2))[0], {"a": 1, "b": 2})


def test_names_on_one_side_warn_and_other_widths_are_refused():
    frame = pd.DataFrame(np.eye(2), columns=["a", "b"])
    with pytest.warns(UserWarning, match="X does not have valid feature names, but Forest"):
        encode(fit(frame)[0], np.eye(2))
    with pytest.warns(UserWarning, match="X has feature names, but Forest"):
        encode(fit(np.eye(2))[0], frame)
    with pytest.raises(ValueError, match="X has 3 features, but Forest is expecting 2 features as input"):
        encode(fit(np.eye(2))[0], np.eye(3))


def test_schema_survives_json_and_pickle():
    frame = pd.DataFrame(COLUMNS).assign(
        huge=2**62 + np.arange(4),
        local=pd.date_range("2024-01-01", periods=4, tz="Asia/Tokyo"),
        band=pd.cut([1, 2, 3, 4], 2),
        mixed=pd.Categorical([1, "a", 2.5, date(2020, 1, 1)]),
        stamp=pd.Categorical(pd.to_datetime([1, 2, 1000, 0])),
    )
    schema, matrix = fit(frame)
    assert not np.isnan(matrix[:, -5:]).any()
    text = json.dumps(schema_to_json(schema), allow_nan=False)
    for copy in (schema_from_json(json.loads(text)), pickle.loads(pickle.dumps(schema))):
        assert copy == schema and json.dumps(schema_to_json(copy)) == text
        assert_array_equal(encode(copy, frame), matrix)
    assert schema != fit(frame.assign(word="other"))[0]


def test_saved_form_of_a_schema():
    assert schema_to_json(fit({"x": [0.5, 1], "c": ["b", "a"]})[0]) == {
        "n_features": 2,
        "names": ["x", "c"],
        "columns": [{"index": 1, "kind": "category", "levels": ["a", "b"]}],
    }


def test_no_frame_library_is_needed():
    code = """
import sys
class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in ("pandas", "polars", "pyarrow"):
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
from quickwood._table import learn, read_labels
schema, _ = learn([[1, "a"], [2, "b"]], owner="Forest")
assert schema.encode([[3, "b"]], owner="Forest").tolist() == [[3, 1]]
assert read_labels(range(2), 2, owner="Forest")[1].tolist() == [[0], [1]]
"""
    subprocess.run([sys.executable, "-c", code], check=True)
