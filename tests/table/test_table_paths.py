"""One table gives one answer, whatever holds it and however many rows come at once."""

import datetime
import decimal
import uuid

import narwhals
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

WORDS = ["ash", "Birch ", "cedar", "élm"]
WHOLE = [1, 5, 20, 100]
FRACTIONS = [0.1, 0.25, 1.7, 300.5]
MOMENTS = [datetime.datetime(2024, 3, day, 12, 30) for day in (1, 9, 17, 31)]
SPANS = [datetime.timedelta(hours=hours) for hours in WHOLE]
INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
ARROW = [
    *(pa.array(WHOLE, kind) for kind in INTEGER_TYPES),
    *(pa.array(FRACTIONS, kind) for kind in ("float32", "float64")),
    *(pa.array(WORDS, kind) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *(pa.array(MOMENTS, pa.timestamp(unit, zone)) for unit in ("ms", "ns") for zone in (None, "Asia/Tokyo")),
    *(pa.array([moment.date() for moment in MOMENTS], kind) for kind in (pa.date32(), pa.date64())),
    *(pa.array(SPANS, pa.duration(unit)) for unit in ("ms", "ns")),
    *(pa.array(cells).dictionary_encode() for cells in (WORDS, WHOLE, FRACTIONS, MOMENTS, SPANS)),
    pa.array(MOMENTS, pa.timestamp("ns")).dictionary_encode(),
    pa.array(SPANS, pa.duration("ns")).dictionary_encode(),
    pa.array([2**60 + number for number in WHOLE]),
    pa.array([2**60 + number for number in WHOLE]).dictionary_encode(),
    pa.array([True, False]),
    pa.array([datetime.time(hour) for hour in (1, 9, 17, 23)]),
    pa.array([decimal.Decimal(str(number)) for number in FRACTIONS]),
    pa.array([word.encode() for word in WORDS]),
    pa.array([uuid.UUID(int=number).bytes for number in WHOLE], pa.uuid()),
]
PANDAS = [
    *(pd.Series(WHOLE, dtype=kind) for kind in [*INTEGER_TYPES, "Int8", "UInt64", "category", object]),
    *(pd.Series(FRACTIONS, dtype=kind) for kind in ["float16", "float32", "Float32", "category", object]),
    *(pd.Series(WORDS, dtype=kind) for kind in ["string[python]", "string[pyarrow]", "category", object]),
    *(pd.Series([True, False], dtype=kind) for kind in [bool, "boolean", "category", object]),
    *(pd.Series(MOMENTS, dtype=kind) for kind in ["M8[s]", "M8[ns, Europe/Paris]", "category", object]),
    *(pd.Series(SPANS, dtype=kind) for kind in ["m8[s]", "category", object]),
    pd.Series(WORDS, dtype=pd.CategoricalDtype(WORDS[::-1], ordered=True)),
    pd.Series(FRACTIONS, dtype=pd.SparseDtype(float, 0.25)),
    pd.Series(pd.period_range("2024-01", periods=4, freq="M")),
    pd.Series(pd.interval_range(0, 4)),
    *(pd.Series([2**60 + number for number in WHOLE], dtype=kind) for kind in ["Int64", "category"]),
    pd.Series(pd.cut(WHOLE, [0, 2, 10, 50, 200])),
    pd.Series([uuid.UUID(int=number) for number in WHOLE]),
    pd.Series(["$1,200.50", "$3", "$7.25", "$900"]),
    pd.Series(["23/01/2021", "01/02/2021", "02/01/2021", "30/12/2021"]),
]


def assert_rows_agree_with_their_batch(X, places):
    model = qw.DecisionTreeRegressor().fit(X, places)
    assert_array_equal(model.predict(X), places)
    for size in (1, 2, 16, 17):
        for start in range(0, 20, size):
            assert_array_equal(model.predict(X[start : start + size]), places[start : start + size])


def arrow_frames(column):
    yield pa.table({"x": column, "other": np.zeros(len(column))})
    yield pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(column), "other": 0})
    if not isinstance(column.type, pa.BaseExtensionType):
        yield pl.DataFrame({"x": pl.from_arrow(column), "other": 0})


@pytest.mark.parametrize("values", ARROW, ids=lambda values: str(values.type))
@pytest.mark.parametrize("with_missing", [False, True])
def test_arrow_types_in_batches_of_any_size(values, with_missing):
    places = np.random.default_rng(0).integers(len(values) + with_missing, size=60)
    missing = pa.nulls(1, values.type)
    column = pa.concat_arrays([values[at : at + 1] if at < len(values) else missing for at in places])
    for X in arrow_frames(column):
        assert_rows_agree_with_their_batch(X, places)


@pytest.mark.parametrize("values", PANDAS, ids=lambda values: str(values.dtype))
@pytest.mark.parametrize("with_missing", [False, True])
def test_pandas_types_in_batches_of_any_size(values, with_missing):
    places = np.random.default_rng(0).integers(len(values) + with_missing, size=60)
    X = values.reindex(places).reset_index(drop=True).to_frame("x")
    assert_rows_agree_with_their_batch(X, places)
    assert_rows_agree_with_their_batch(X.assign(other=0), places)


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"age": rng.normal(size=200), "town": rng.choice(WORDS, 200)})


def fitted(X, frame):
    return qw.DecisionTreeRegressor(random_state=0).fit(X, frame["age"] + (frame["town"] == "ash"))


def test_the_index_of_a_wrapped_frame_is_no_feature(frame):
    shuffled = frame.sample(frac=1, random_state=0)
    model = fitted(narwhals.from_native(shuffled), shuffled)
    assert list(model.feature_names_in_) == ["age", "town"]
    assert_array_equal(model.predict(narwhals.from_native(frame)), fitted(shuffled, shuffled).predict(frame))


@pytest.mark.parametrize("n_rows", [1, 200])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_columns_are_matched_by_name(frame, convert, n_rows):
    model = fitted(frame, frame)
    assert_array_equal(model.predict(convert(frame[["town", "age"]][:n_rows])), model.predict(frame)[:n_rows])


def test_a_series_is_one_row(frame):
    model = fitted(frame, frame)
    assert_array_equal(model.predict(frame.iloc[3][::-1]), model.predict(frame[3:4]))


def test_chunks_whose_dictionaries_together_outgrow_their_index_type():
    words = [[f"{part}{level}" for level in range(100)] * 20 for part in "ab"]
    kind = pa.dictionary(pa.int8(), pa.string())
    X = pa.table({"x": pa.chunked_array([pa.array(part).cast(kind) for part in words])})
    y = np.repeat([0, 1], 2000)
    assert_array_equal(qw.DecisionTreeRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize(
    ("make", "call"),
    [(lambda table: table.to_reader(), "read_all"), (lambda table: pl.from_arrow(table).lazy(), "collect")],
)
def test_what_is_not_yet_read_is_told_the_call_that_reads_it(frame, make, call):
    lazy = make(pa.Table.from_pandas(frame))
    with pytest.raises((TypeError, ValueError), match=call):
        fitted(lazy, frame)
    assert fitted(getattr(lazy, call)(), frame).n_features_in_ == 2


def test_a_sparse_frame_whose_zeros_would_be_missing_is_refused():
    matrix = sparse.random_array((50, 4), density=0.3, rng=0).toarray()
    X = pd.DataFrame(np.where(matrix == 0, np.nan, matrix)).astype(pd.SparseDtype(float, np.nan))
    with pytest.raises(ValueError, match=r"fillna\(0\)"):
        qw.DecisionTreeRegressor().fit(X, matrix[:, 0])
    assert_array_equal(
        qw.DecisionTreeRegressor().fit(X.fillna(0), matrix[:, 0]).predict(matrix), matrix[:, 0]
    )


@pytest.mark.parametrize("labels", [[False, True], [3, 7]])
def test_score_takes_the_object_y_that_fit_takes(frame, labels):
    y = pd.Series([labels[age > 0] for age in frame["age"].tolist()], dtype=object)
    assert qw.DecisionTreeClassifier().fit(frame, y).score(frame, y) == 1
    assert cross_val_score(qw.DecisionTreeClassifier(), frame, y, error_score="raise").min() > 0.9
