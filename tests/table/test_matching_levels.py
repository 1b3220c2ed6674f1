"""A level is recognised at predict however it is spelt, and what is not recognised is reported."""

import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("error")


def numbering(cells, **options):
    """A tree that predicts the place of each of the cells, which it sees 30 times each."""
    places = np.tile(np.arange(len(cells)), 30)
    return qw.DecisionTreeRegressor(**options).fit(pd.DataFrame({"x": pd.Series(cells).take(places)}), places)


def predict(model, cells):
    """The predictions of a batch, which single records must repeat."""
    batch = model.predict(pd.DataFrame({"x": cells * 20}))[: len(cells)].tolist()
    assert [model.predict([{"x": cell}])[0] for cell in cells] == batch
    return batch


@pytest.mark.parametrize(
    ("cells", "n_levels"),
    [
        (["Male", "male", "MALE", "Female"], 2),
        (["New York", "new york", "NEW YORK", "Oslo"], 2),
        (["AA", "Aa", "aa"], 3),
        (["AaBb", "AABB", "aabb", "cc"], 4),
        (pd.Categorical(["Male", "male", "Female"]), 3),
    ],
)
def test_which_spellings_are_one_level(cells, n_levels):
    assert len(numbering(cells).categories_[0]) == n_levels


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["Yes", "No", "Maybe"], ["YES", "no", "mAyBe"]),
        (pd.Categorical(["Yes", "No", "Maybe"]), ["YES", "no", "MAYBE"]),
        (["02134", "00501", "10001"], ["2134", "501.0", 10001]),
        (pd.cut([10, 40, 70], [0, 30, 60, 90]), ["(0.0, 30.0]", pd.Interval(30.0, 60.0), "(60, 90]"]),
    ],
)
def test_other_spellings_match(trained, given):
    assert predict(numbering(trained, unseen="error"), given) == [0, 1, 2]


@pytest.mark.parametrize(("trained", "given"), [(["02134", "002134"], "2134"), (["AA", "Aa", "aa"], "aA")])
def test_a_spelling_that_fits_two_levels_is_unseen(trained, given):
    with pytest.raises(ValueError, match=f"'x'.*'{given}'"):
        numbering(trained, unseen="error").predict({"x": [given]})


@pytest.mark.parametrize("word", ["None", "NA"])
def test_a_level_that_another_reader_takes_for_missing(word):
    text = "garage,price\n" + f"Attached,3\nAttached,3\nDetached,2\n{word},1\n" * 20
    by_polars, by_pandas = pl.read_csv(text.encode()), pd.read_csv(io.StringIO(text))
    model = qw.DecisionTreeRegressor().fit(by_polars[["garage"]], by_polars["price"])
    assert_array_equal(model.predict(by_pandas[["garage"]]), by_pandas["price"])


def test_a_column_of_other_words_is_reported():
    other = {"x": ["Oui", "Non"] * 20}
    with pytest.warns(UserWarning, match=r"Column 'x'.*'(Oui|Non)'") as caught:
        warned = numbering(["Yes", "No"]).predict(other)
    assert caught[0].filename == __file__
    assert_array_equal(numbering(["Yes", "No"], unseen="ignore").predict(other), warned)
    with pytest.raises(ValueError, match=r"Column 'x'.*'Oui'"):
        numbering(["Yes", "No"], unseen="error").predict({"x": ["Yes"] * 999 + ["Oui"]})


def test_as_many_unseen_levels_as_training_foretold_are_no_surprise():
    codes = np.random.default_rng(0).zipf(1.2, 4000)
    X = pd.DataFrame({"x": [f"product {code}a" for code in codes]})
    model = qw.RandomForestRegressor(5).fit(X[:2000], codes[:2000] % 2)
    assert (~X["x"][2000:].isin(X["x"][:2000])).mean() > 0.2
    with warnings.catch_warnings(record=True) as caught:
        model.predict(X[2000:])
    assert not caught


@pytest.mark.parametrize("trained", [[None, None], [1.5, 1.5], ["a", "a"], pd.to_datetime(["2024"] * 2)])
@pytest.mark.parametrize("cell", ["x", 7, True, pd.Timestamp("2020")])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_a_column_that_no_tree_splits_accepts_any_cell(trained, cell, n_rows):
    model = qw.DecisionTreeRegressor(unseen="error").fit(pd.DataFrame({"a": [1, 2], "c": trained}), [0, 1])
    assert model.predict(pd.DataFrame({"a": 2, "c": [cell] * n_rows})).tolist() == [1] * n_rows


def test_a_warm_start_learns_new_levels():
    first, second = ({"x": [*levels] * 30} for levels in ("bd", "ac"))
    forest = qw.RandomForestRegressor(3, warm_start=True).fit(first, [1, 2] * 30)
    forest.set_params(n_estimators=6).fit(second, [10, 20] * 30)
    assert sorted(forest.categories_[0]) == list("abcd")
    assert forest[0].predict({"x": ["b", "d"]}).tolist() == [1, 2]
    assert forest[5].predict({"x": ["a", "c"]}).tolist() == [10, 20]


def test_a_warm_start_learns_a_level_that_is_spelt_like_a_missing_value():
    forest = qw.RandomForestRegressor(1, warm_start=True).fit({"x": ["EU", "AS"] * 30}, [1, 2] * 30)
    forest.set_params(n_estimators=2).fit({"x": ["EU", "NA", None] * 20}, [1, 5, 9] * 20)
    assert forest[1].predict({"x": ["NA", None]}).tolist() == [5, 9]


@pytest.mark.parametrize("cells", [["a", "b"], ["2024-01-01", "2024-06-01"], ["$1", "$2"]])
def test_a_warm_start_reads_a_column_that_was_empty(cells):
    forest = qw.RandomForestRegressor(1, warm_start=True).fit(
        {"n": [0, 1] * 30, "x": [None] * 60}, [1, 2] * 30
    )
    forest.set_params(n_estimators=2).fit({"n": [0] * 60, "x": cells * 30}, [11, 21] * 30)
    assert forest.predict({"n": [0, 0], "x": cells}).tolist() == [6, 11]


@pytest.mark.parametrize(
    ("first", "second", "given"),
    [
        (["Male", "Female"], ["MALE", "FEMALE"], ["male", "female"]),
        (["02134", "00501"], [2134, 501], ["2134.0", 501]),
    ],
)
def test_merged_forests_match_what_each_part_matched(first, second, given):
    parts = [
        qw.RandomForestRegressor(2, categorical_features=["x"], random_state=seed).fit(
            {"x": cells * 30}, [0, 1] * 30
        )
        for seed, cells in enumerate([first, second])
    ]
    merged = qw.merge(parts)
    assert len(merged.categories_[0]) == 2
    assert predict(merged, first + second + given) == [0, 1] * 3


def test_other_text_among_a_few_numbers_with_a_unit_is_an_unseen_level(tmp_path):
    model = numbering(["1 bed", "2 beds", "4 beds", None])
    model.save(tmp_path / "beds.qw")
    for one in (model, qw.load(tmp_path / "beds.qw")):
        with pytest.warns(UserWarning, match="'x'.*not seen at fit.*'Studio'"):
            assert predict(one, ["Studio", "5 beds", 1]) == [3, 2, 0]
    with pytest.raises(ValueError, match=r"'x'.*'Studio'"):
        model.set_params(unseen="error").predict({"x": ["Studio"]})
    with pytest.raises(ValueError, match=r"'x' held numbers.*'5 lb'"):
        numbering([f"{weight} kg" for weight in range(1, 10)]).predict({"x": ["5 lb"]})
