"""Messy tables, end to end through the estimators."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from public_data import external, external_folder
from scipy import sparse

import quickwood as qw

STEP = np.arange(100) >= 37


def forest(**params):
    return qw.RandomForestClassifier(**{"n_estimators": 10, "random_state": 0, **params})


def tree(**params):
    return qw.DecisionTreeClassifier(random_state=0, **params)


def fitted_probabilities(frame):
    X = frame[[name for name in frame.columns if name != "Churn"]]
    return forest().fit(X, frame["Churn"]).predict_proba(X)


@pytest.fixture(scope="module")
def generated():
    """A small table shaped like the Telco churn file."""
    rng = np.random.default_rng(0)
    tenure = rng.integers(0, 40, 600)
    monthly = rng.uniform(20, 110, 600).round(2)
    contract = rng.choice(["Month-to-month", "One year", "Two year"], 600)
    risk = (contract == "Month-to-month") + monthly / 100 - tenure / 40 + rng.normal(0, 0.2, 600)
    return pd.DataFrame(
        {
            "customerID": [f"{i:04}-ABCDE" for i in rng.permutation(600)],
            "gender": rng.choice(["Female", "Male"], 600),
            "tenure": tenure,
            "Contract": contract,
            "MonthlyCharges": monthly,
            "TotalCharges": np.where(tenure > 0, (tenure * monthly).round(2), np.nan),
            "Churn": np.where(risk > 0.6, "Yes", "No"),
        }
    )


@pytest.fixture(scope="module", params=["generated", external("telco")])
def churn(request):
    if request.param == "generated":
        return request.getfixturevalue("generated")
    return pd.read_csv(external_folder() / "telco_churn_raw.csv", na_values=" ")


def read_pandas(text, separator=",", decimal_comma=False):
    return pd.read_csv(io.StringIO(text), sep=separator, decimal="," if decimal_comma else ".")


def read_polars(text, separator=",", decimal_comma=False):
    return pl.read_csv(
        text.encode(), separator=separator, decimal_comma=decimal_comma, infer_schema_length=None
    )


@pytest.mark.external_data
def test_the_raw_telco_file_just_works():
    raw = pd.read_csv(external_folder() / "telco_churn_raw.csv")
    model = forest().fit(raw.drop(columns="Churn"), raw["Churn"])
    kinds = dict(zip(model.feature_names_in_, model.feature_types_, strict=True))
    assert (kinds["TotalCharges"], kinds["Contract"]) == ("number", "category")
    clean = raw.assign(TotalCharges=pd.to_numeric(raw["TotalCharges"], errors="coerce"))
    assert_array_equal(fitted_probabilities(raw), fitted_probabilities(clean))


@pytest.mark.parametrize("read", [read_pandas, read_polars])
class TestSavedFiles:
    @pytest.mark.parametrize("spelling", ["", " ", "NA", "NULL", "#N/A", "?", "-", "#VALUE!"])
    def test_spellings_of_missing_give_the_same_model(self, churn, read, spelling):
        frame = read(churn.to_csv(index=False, na_rep=spelling))
        assert_array_equal(fitted_probabilities(frame), fitted_probabilities(churn))

    @pytest.mark.parametrize("spelling", ["missing", "Ask Billing"])
    def test_other_words_are_named(self, churn, read, spelling):
        with pytest.raises(ValueError, match="'TotalCharges' is nearly all numbers") as caught:
            fitted_probabilities(read(churn.to_csv(index=False, na_rep=spelling)))
        assert repr(spelling) in str(caught.value)

    def test_padded_cells_give_the_same_model(self, churn, read):
        header, body = churn.to_csv(index=False).split("\n", 1)
        frame = read(f"{header}\n{body.replace(',', ' , ')}")
        assert_array_equal(fitted_probabilities(frame), fitted_probabilities(churn))

    def test_decimal_commas(self, churn, read):
        text = churn.to_csv(index=False, sep=";", decimal=",")
        assert_array_equal(fitted_probabilities(read(text, ";", True)), fitted_probabilities(churn))
        assert_array_equal(fitted_probabilities(read(text, ";")), fitted_probabilities(churn))

    @pytest.mark.parametrize(
        "spell",
        [
            "${:,.2f}".format,
            "{:,.2f} USD".format,
            lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,")),
        ],
    )
    def test_amounts_as_a_spreadsheet_shows_them(self, churn, read, spell):
        shown = churn.assign(TotalCharges=churn["TotalCharges"].map(spell, na_action="ignore"))
        assert_array_equal(fitted_probabilities(read(shown.to_csv(index=False))), fitted_probabilities(churn))

    @pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%d"])
    def test_dates_as_a_spreadsheet_shows_them(self, churn, read, form):
        dated = churn.assign(tenure=pd.Timestamp("2024-06-01") - pd.to_timedelta(churn["tenure"] * 17, "D"))
        frame = read(dated.to_csv(index=False, date_format=form))
        assert_array_equal(fitted_probabilities(frame), fitted_probabilities(dated))

    def test_words_typed_in_any_case(self, churn, read):
        cases = np.random.default_rng(0).choice([str.lower, str.upper, str], len(churn))
        typed = churn.assign(
            Contract=[case(word) for case, word in zip(cases, churn["Contract"], strict=True)]
        )
        assert_array_equal(fitted_probabilities(read(typed.to_csv(index=False))), fitted_probabilities(churn))


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"Contract": "category"}),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
    ],
)
def test_every_container_gives_the_same_model(generated, convert):
    X = convert(generated.drop(columns="Churn"))
    assert_array_equal(forest().fit(X, generated["Churn"]).predict_proba(X), fitted_probabilities(generated))


def test_sparse_input_predicts_as_dense():
    X = sparse.random_array((200, 30), density=0.2, rng=0, format="csr")
    y = X[:, [0]].toarray().ravel() > 0
    model = tree().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.predict(X.toarray()), y)


def test_an_identifier_column_changes_nothing(churn):
    assert_array_equal(fitted_probabilities(churn), fitted_probabilities(churn.drop(columns="customerID")))


def test_digits_stay_labels_when_marked():
    digits = pd.Series(["1", "2", "10", "2"])
    X = pd.DataFrame({"a": digits, "b": digits.str.zfill(2), "c": digits.astype("category"), "d": digits})
    model = tree(categorical_features=["d"]).fit(X, [0, 1, 0, 1])
    assert list(model.feature_types_) == ["number", "category", "category", "category"]
    assert list(model.categories_[1]) == ["01", "02", "10"]


def test_one_error_names_every_bad_column():
    X = pd.DataFrame({name: [*map(str, range(99)), f"Not {name}"] for name in "abcdef"})
    with pytest.raises(ValueError, match="nearly all numbers") as caught:
        tree().fit(X, STEP)
    assert all(f"'{name}'" in str(caught.value) and f"'Not {name}'" in str(caught.value) for name in X)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y"])
def test_dates_kept_as_text(form):
    days = pd.date_range("2024-01-01", periods=100)
    model = tree().fit(pd.DataFrame({"day": days.strftime(form)}), STEP)
    later = pd.to_datetime(["1999-01-01", "2024-01-03", "2024-03-01", "2030-01-01"]).strftime(form)
    assert model.predict({"day": list(later)}).tolist() == [False, False, True, True]


def test_tickets_read_as_integers_at_predict():
    X = pd.DataFrame({"Ticket": ["347082", "PC 17599", "1601", "113803"] * 25})
    model = tree().fit(X, X["Ticket"] == "347082")
    for tickets in ([347082, 1601], [347082.0, 1601.0], ["347082", "1601"]):
        assert model.predict(pd.DataFrame({"Ticket": tickets})).tolist() == [True, False]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_split_by_their_order(library):
    order = ["Fair", "Good", "Very Good", "Premium", "Ideal"]
    if library == "pandas":
        X = pd.DataFrame({"cut": pd.Categorical(order * 20, order, ordered=True)})
    else:
        X = pl.DataFrame({"cut": pl.Series(order * 20, dtype=pl.Enum(order))})
    y = [0, 0, 10, 8, 12] * 20
    stump = qw.DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert stump.predict({"cut": order}).tolist() == pytest.approx([0, 0, 10, 10, 10])
    rising = qw.DecisionTreeRegressor(monotonic_cst=[1]).fit(X, y).predict({"cut": order})
    assert (np.diff(rising) >= 0).all() and rising[0] < rising[-1]


def test_levels_match_by_label_alone_and_in_a_batch(generated):
    X = generated.drop(columns="Churn").astype({"Contract": "category"})
    model = forest().fit(X, generated["Churn"])
    batch = model.predict_proba(X)
    reordered = X.assign(
        Contract=X["Contract"].cat.reorder_categories(["Two year", "Month-to-month", "One year"])
    )
    assert_array_equal(model.predict_proba(reordered), batch)
    for row in range(10):
        assert_array_equal(model.predict_proba(reordered.iloc[[row]]), batch[[row]])
        assert_array_equal(model.predict_proba(X.iloc[row].to_dict()), batch[[row]])


def test_missing_values_and_unseen_levels_go_where_missing_values_were_learnt():
    cells = ["red"] * 50 + ["blue"] * 30 + [None, np.nan, pd.NA, "", " "] * 4
    model = tree().fit(pd.DataFrame({"c": pd.Series(cells, dtype=object)}), [0] * 50 + [1] * 50)
    assert list(model.categories_[0]) == ["blue", "red"]
    assert model.predict({"c": ["red", "green", None, " "]}).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("heavier", ["red", "blue"])
def test_an_unseen_level_follows_the_heavier_child(heavier):
    cells = ["red", "blue"] * 30 + [heavier] * 40
    assert tree().fit({"c": cells}, cells).predict({"c": ["green", None]}).tolist() == [heavier] * 2


def test_a_level_absent_from_a_node_goes_the_way_of_a_missing_value():
    # The root splits on x. Below it, on the left, c is only ever "a" or "b".
    X = pd.DataFrame({"x": [0] * 60 + [1] * 90, "c": ["a"] * 20 + ["b"] * 40 + ["a", "b", "z"] * 30})
    model = qw.DecisionTreeRegressor().fit(X, [0] * 20 + [1] * 40 + [100] * 90)
    assert model.predict({"x": [0] * 3, "c": ["a", "z", None]}).tolist() == pytest.approx([0, 1, 1])


@pytest.mark.parametrize("n_levels", [100, 100_000])
def test_many_levels(n_levels):
    rows = np.arange(max(2 * n_levels, 2000))
    X = pd.DataFrame({"level": [f"L{row % n_levels}" for row in rows], "x": rows})
    y = rows >= len(rows) // 2
    model = forest(n_estimators=3, max_features=None).fit(X, y)
    assert len(model.categories_[0]) == n_levels and model.score(X, y) > 0.99


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["a"], "missing:\n- b"),
        (["a", "b", "c"], "unseen at fit time:\n- c"),
    ],
)
def test_other_columns_at_predict_are_named(columns, message):
    X = pd.DataFrame({"a": np.arange(100), "b": "word", "c": 0})
    with pytest.raises(ValueError, match=message):
        tree().fit(X[["a", "b"]], STEP).predict(X[columns])


@pytest.mark.parametrize("n_rows", [1, 100])
def test_words_in_a_numeric_column_are_named(n_rows):
    model = tree().fit(pd.DataFrame({"name": "Ann", "age": np.arange(100)}), STEP)
    with pytest.raises(ValueError, match="'age' held numbers at fit, but now holds 'old'"):
        model.predict(pd.DataFrame({"name": "Ann", "age": ["old"] * n_rows}))


def test_times_in_another_unit_or_zone():
    moments = pd.Series(pd.date_range("2024-01-01", periods=100, freq="s", tz="Europe/Paris", unit="ns"))
    spans = moments - moments[0]
    days = pd.Series(pd.date_range("2024-01-01", periods=100))
    for trained, given in [
        (moments, moments.dt.as_unit("s").dt.tz_convert("America/Lima")),
        (spans, spans.dt.as_unit("ms")),
        (days.dt.date, days),
    ]:
        model = tree().fit(trained.to_frame("t"), STEP)
        assert_array_equal(model.predict(given.to_frame("t")), STEP)
        assert_array_equal(model.predict(pl.from_pandas(given.to_frame("t"))), STEP)
