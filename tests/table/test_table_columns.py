"""What each kind of column becomes, and what is refused rather than misread."""

from datetime import date, datetime, time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickwood._table import learn

NAN = np.nan
NUMBERS = [str(i + 0.5) for i in range(100)]
DAYS = pd.date_range("2024-01-01", periods=60)


def fit(cells, categorical_features="from_dtype"):
    """The column, its encoded values, and a function that encodes other cells."""
    schema, matrix = learn({"x": cells}, categorical_features, owner="Forest")

    def encode(other):
        values = schema.encode({"x": other}, owner="Forest")[:, 0]
        if isinstance(other, list):  # records take the cell-by-cell path
            assert_array_equal([schema.encode({"x": cell}, owner="Forest")[0, 0] for cell in other], values)
        return values

    return schema.columns[0], matrix[:, 0], encode


@pytest.mark.parametrize(
    "spelling",
    [
        "",
        " ",
        "\u00a0",
        None,
        NAN,
        pd.NA,
        pd.NaT,
        "NA",
        "N/A",
        "null",
        "NaN",
        "?",
        "\t?",
        "-",
        "#DIV/0!",
        "#VALUE!",
    ],
)
def test_numbers_kept_as_text_are_numbers(spelling):
    column, values, _ = fit([" 1.5", spelling, "-2e3 ", "0", "0.25", 4, Decimal("0.5"), "inf"])
    assert column.kind == "number"
    assert_array_equal(values, [1.5, NAN, -2000, 0, 0.25, 4, 0.5, np.inf])


def test_missing_values_among_words():
    column, values, _ = fit(["NA", None, NAN, pd.NA, "", "  ", "None", "EU"])
    assert column.levels.tolist() == ["EU", "NA", "None"]
    assert_array_equal(values, [1, NAN, NAN, NAN, NAN, NAN, 2, 0])


def test_booleans_kept_as_text():
    column, values, encode = fit(["TRUE", " false", "", True])
    assert column.kind == "boolean"
    assert_array_equal(values, [1, 0, NAN, 1])
    assert_array_equal(encode([False, 1, "True"]), [0, 1, 1])


@pytest.mark.parametrize("stray", ["unknown", "Not Given", "12abc"])
@pytest.mark.parametrize("count", [1, 300])
def test_a_stray_word_among_numbers_is_named(stray, count):
    with pytest.raises(ValueError, match=r"Column 'x' is nearly all numbers.*na_values") as caught:
        fit(NUMBERS + [stray] * count)
    assert repr(stray) in str(caught.value)


@pytest.mark.parametrize(
    ("form", "meaning"),
    [
        ("1.{:03},5", "1{:03}.5"),
        ("1,{:03}.5", "1{:03}.5"),
        ("${}", "{}"),
        ("$1,{:03}", "1{:03}"),
        ("{},5", "{}.5"),
        ("1 {:03}", "1{:03}"),
        ("{}%", "{}"),
        ("{} €", "{}"),
        ("({})", "-{}"),
        ("\u2212{}", "-{}"),
        ("{} kg", "{}"),
        ("'{}", "{}"),
        ("{}-", "-{}"),
    ],
)
def test_formatted_numbers_are_numbers(form, meaning):
    cells = [form.format(i) for i in range(1, 60)]
    column, values, encode = fit([*cells, "7", " "])
    assert column.kind == "number"
    assert_array_equal(values, [*(float(meaning.format(i)) for i in range(1, 60)), 7, NAN])
    assert_array_equal(encode([form.format(77), 2.5]), [float(meaning.format(77)), 2.5])
    assert len(fit(cells, ["x"])[0].levels) == 59


def test_the_decimal_mark_is_fixed_at_fit():
    assert fit(["1,5", "2,25", "1.000,5"])[2](["1,234", "1.234"]).tolist() == pytest.approx([1.234, 1234])
    assert fit(["1.5", "2.25", "1,000.5"])[2](["1,234", "1.234"]).tolist() == pytest.approx([1234, 1.234])


@pytest.mark.parametrize(
    ("cells", "quoted"),
    [
        ([f"1,{i:03}" for i in range(1, 60)], "'1,001'"),
        ([f"{i}.4 kmpl" for i in range(50)] + [f"{i} km/kg" for i in range(9)], "km/kg'"),
        ([f"{day:02}/{month:02}/2021" for day in range(1, 13) for month in range(1, 13)], "/2021'"),
    ],
)
def test_what_has_two_readings_is_refused(cells, quoted):
    with pytest.raises(ValueError, match=r"Column 'x'.*categorical_features") as caught:
        fit(cells)
    assert quoted in str(caught.value)
    assert fit(cells, ["x"])[0].kind == "category"


def test_another_unit_or_decimal_mark_at_predict_is_refused():
    with pytest.raises(ValueError, match=r"'1\.25'"):
        fit(["1,5", "2,25"])[2](["1.25", "1.125"])
    with pytest.raises(ValueError, match="'12 lb'"):
        fit([f"{i} kg" for i in range(30)])[2](["12 lb"])


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3+"],
        ["36 months", "60 months"],
        ["3G", "4G", "5G"],
        ["6 months", "1 year", "2 years"],
        ["02134", "10001"],
        [f"{i:05}" for i in range(100)] + ["abroad"],
        [str(i) for i in range(74)] + [f"PC {i}" for i in range(26)],
        [f"{i}{seat}" for i in range(1, 30) for seat in "ABC"],
        [f"1.{i}.{j}" for i in range(9) for j in range(9)],
        [f"{i}-{i + 9}" for i in range(0, 300, 10)],
        ["Jan", "Feb", "May"],
    ],
)
def test_labels_that_resemble_numbers_stay_labels(cells):
    column, values, _ = fit(cells)
    assert column.kind == "category" and column.levels[values.astype(int)].tolist() == cells


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ"])
def test_year_first_text_is_read_as_dates(form):
    assert_array_equal(fit([*DAYS.strftime(form), ""])[1], [*DAYS.as_unit("s").asi8, NAN])


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y",
        "%d-%b-%y",
        "%B %d, %Y",
        "%a, %d %b %Y %H:%M",
        "%d%b%Y",
        "%d %b %Y",
        "%c",
    ],
)
def test_dates_with_one_reading_are_dates(form):
    _, values, encode = fit([*DAYS.strftime(form), "?"])
    assert_array_equal(values, [*DAYS.as_unit("s").asi8, NAN])
    either_way = pd.Timestamp("2024-03-04")
    assert_array_equal(encode([either_way.strftime(form), either_way]), [either_way.timestamp()] * 2)


def test_times_of_day_kept_as_text_are_refused():
    with pytest.raises(ValueError, match=r"Column 'x' holds dates or times written as text.*to_datetime"):
        fit(list(DAYS.strftime("%H:%M:%d")))


@pytest.mark.parametrize("stray", ["soon", "2024-02-30", "0000-00-00"])
def test_a_stray_among_dates_is_named(stray):
    with pytest.raises(ValueError, match=f"Column 'x'.*'{stray}'"):
        fit([*DAYS.strftime("%Y-%m-%d"), stray])


def test_a_level_is_found_however_its_reader_typed_it():
    column, _, encode = fit(["347082", "PC 17599", "02134", "1.10", "1.1", "true", "2024-03-01"])
    code = column.levels.tolist().index
    assert_array_equal(encode([347082, 347082.0, " 347082", "347082.0"]), [code("347082")] * 4)
    assert_array_equal(encode(np.array([2134, 347082, 5])), [code("02134"), code("347082"), NAN])
    assert_array_equal(encode(["2134", "1.10", 1.1]), [code("02134"), code("1.10"), code("1.1")])
    assert_array_equal(encode([True, date(2024, 3, 1)]), [code("true"), code("2024-03-01")])
    assert_array_equal(fit([0.1, 0.2], ["x"])[2](np.float32([0.2, 0.1])), [1, 0])


def test_text_that_looks_the_same_is_one_level():
    assert_array_equal(fit(["caf\u00e9", "cafe\u0301", "a b", "a\u00a0b", "A b"])[1], [1, 1, 0, 0, 0])


@pytest.mark.parametrize("dtype", ["category", "Int64", "int64[pyarrow]", "Float32", "float32"])
def test_numeric_labels_match_in_short_and_long_frames(dtype):
    labels = [0.1, 0.2] if "32" in dtype else [2**62 + 1, 2**62 + 2]
    frame = pd.DataFrame({"x": pd.Series([*labels, None] * 20, dtype=object).astype(dtype), "y": 0.5})
    if dtype == "category":
        frame["x"] = pd.Categorical.from_codes([0, 1, -1] * 20, labels)
    for X in (frame, frame[["x"]]):
        schema, matrix = learn(X, ["x"], owner="Forest")
        assert_array_equal(matrix[:3, 0], [0, 1, NAN])
        assert_array_equal(schema.encode(X[:3], owner="Forest"), matrix[:3])


@pytest.mark.parametrize("seed", range(5))
def test_codes_depend_only_on_the_labels(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.integers(-5, 30, 200)
    expected = np.unique(numbers, return_inverse=True)[1]
    text = numbers.astype(str)
    for cells in (
        numbers,
        numbers.astype(float),
        text,
        pd.Categorical(text, categories=[*rng.permutation(np.unique(text)), "unused"]),
        pl.Series(text, dtype=pl.Categorical),
        pa.chunked_array([pa.array(text[:50]).dictionary_encode(), pa.array(text[50:]).dictionary_encode()]),
    ):
        assert_array_equal(fit(cells, ["x"])[1], expected)


@pytest.mark.parametrize(
    "cells",
    [
        pd.Categorical(["high", None, "low"], ["low", "mid", "high"], ordered=True),
        pl.Series(["high", None, "low"], dtype=pl.Enum(["low", "mid", "high"])),
        pa.DictionaryArray.from_arrays(
            pa.array([2, None, 0], pa.uint8()), ["low", "mid", "high"], ordered=True
        ),
    ],
)
def test_ordered_levels_keep_their_order(cells):
    column, values, encode = fit(cells)
    assert (column.kind, column.show(1.5)) == ("ordered", "mid")
    assert_array_equal(values, [2, NAN, 0])
    assert_array_equal(encode(["mid", "other"]), [1, NAN])


@pytest.mark.parametrize("listed", [["a"], [0], [-3], [True, False, False], np.array([0]), pd.Index(["a"])])
def test_listing_categorical_features(listed):
    schema, _ = learn(pd.DataFrame({"a": [5, 9], "b": [1, 2], "c": ["u", "v"]}), listed, owner="Forest")
    assert schema.feature_types == ["category", "number", "category"]


@pytest.mark.parametrize("listed", ["x", "auto", 0, ["y"], [1], [True, False], [0.0], ["x", 0]])
def test_bad_categorical_features(listed):
    with pytest.raises(ValueError, match="categorical_features"):
        fit([1, 2], listed)


def test_no_categories_when_forbidden():
    assert_array_equal(fit(pd.Categorical([30, 10]), None)[1], [30, 10])
    assert_array_equal(fit(["007", "010"], None)[1], [7, 10])
    with pytest.raises(ValueError, match=r"Column 'x' holds 'red'.*from_dtype"):
        fit(["red", "blue"], None)


@pytest.mark.parametrize("wrap", [np.array, list, pd.array, pl.Series, pa.array, lambda v: list(map(str, v))])
def test_huge_integers_stay_distinct(wrap):
    integers = [1_700_000_000_000_000_000 + i for i in range(50)]
    column, values, encode = fit(wrap(integers))
    assert [column.show(value) for value in values] == list(map(str, integers))
    assert_array_equal(encode(integers), values)
    assert_array_equal(encode(np.array(integers, np.uint64)), values)
    assert encode(np.array([-(2**63)]))[0] == float(-(2**63) - column.origin)


def test_integers_that_no_float_can_separate_are_refused():
    integers = np.array([0, 1, 2**62, 2**62 + 1])
    with pytest.raises(ValueError, match="Column 'x' spans too wide a range"):
        fit(integers)
    assert_array_equal(fit(integers, ["x"])[1], [0, 1, 2, 3])


def test_nanoseconds_stay_distinct():
    moments = np.datetime64("2024-03-01T12:00:00", "ns") + np.arange(1, 50).astype("m8[ns]")
    column, values, encode = fit(moments)
    assert (np.diff(values) > 0).all() and column.show(values[0]) == "2024-03-01 12:00:00.000000001"
    for same in (
        list(pd.to_datetime(moments)),
        list(moments.astype(str)),
        pl.Series(moments),
        pa.array(moments),
    ):
        assert_array_equal(encode(same), values)


def test_units_and_zones_do_not_matter():
    moments = pd.Series(pd.date_range("2024-03-30 00:00:00.123", periods=50, freq="h", tz="Europe/Paris"))
    column, values, encode = fit(moments)
    assert column.show(values[0]) == "2024-03-30 00:00:00.123+01:00"
    for unit in ("ms", "us", "ns"):
        other = moments.dt.as_unit(unit).dt.tz_convert("Asia/Tokyo")
        for same in (other, pl.Series(other), pa.array(other), list(other), list(other.astype(str))):
            assert_array_equal(encode(same), values)
    with pytest.raises(ValueError, match="had the time zone Europe/Paris at fit, but now has none"):
        encode(moments.dt.tz_localize(None))
    with pytest.raises(ValueError, match="cannot be put in order"):
        fit(["2024-03-01 10:00", "2024-03-01 10:00Z"])


@pytest.mark.parametrize(
    ("cells", "shift", "text"),
    [
        ([date(2024, 3, 1)], 43_200, "2024-03-01"),
        ([date(9999, 12, 31)], 0, "9999-12-31"),
        ([datetime(1500, 3, 1, 9, 30)], 0.5, "1500-03-01 09:30:00.5"),
        (pd.to_datetime(["2024-03-01"]), 0, "2024-03-01"),
        (pd.period_range("2024-03", periods=1, freq="M"), 0, "2024-03-01"),
        (["2024-03-01 10:00+05:30"], 0, "2024-03-01 10:00:00+05:30"),
        (pd.to_timedelta(["2 days 03:00:00"]), 0, "2 days 03:00:00"),
        (pd.to_timedelta(["-1.25s"]), 0, "-00:00:01.25"),
        (pl.Series([time(9, 5)]), 0, "09:05:00"),
    ],
)
def test_times_are_shown_as_written(cells, shift, text):
    column, values, _ = fit(cells)
    assert column.show(float(values[0]) + shift) == text


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        ([1.5], ["red"]),
        ([1.5], DAYS),
        (DAYS, [3]),
        (DAYS, ["01/02/2024"]),
        (DAYS, DAYS - DAYS[0]),
        ([True], ["y"]),
    ],
)
def test_a_column_keeps_its_kind(trained, given):
    encode = fit(trained)[2]
    with pytest.raises(ValueError, match=r"Column 'x' held \w+ at fit, but now holds"):
        encode(given)
    assert np.isnan(encode(np.array([NAN]))).all() and np.isnan(encode(pd.to_datetime([None]))).all()
