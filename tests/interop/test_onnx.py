"""`to_onnx`, evaluated by ONNX Runtime."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_serving import feed, serve
from public_data import external
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError

import quickwood as qw

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen at fit")

MODELS = [
    qw.DecisionTreeClassifier(),
    qw.DecisionTreeRegressor(),
    qw.ExtraTreeClassifier(max_depth=4),
    qw.RandomForestClassifier(12),
    qw.RandomForestClassifier(12, min_samples_leaf=3),
    qw.RandomForestClassifier(12, max_depth=3, voting="hard"),
    qw.RandomForestRegressor(12),
    qw.ExtraTreesClassifier(12),
    qw.ExtraTreesRegressor(12, min_samples_leaf=2),
]


def assert_same(model, X, inputs=None):
    session = serve(model)
    prediction, *shares = session.run(None, inputs or feed(session, X))
    if not is_classifier(model):
        return assert_allclose(prediction, model.predict(X), rtol=1e-13, atol=1e-13, strict=True)
    assert prediction.tolist() == model.predict(X).tolist()
    expected = model.predict_proba(X)
    for found, wanted in zip(shares, expected if model.n_outputs_ > 1 else [expected], strict=True):
        assert_array_equal(found, wanted)


def numbers(rng, n_rows, dtype):
    X = rng.normal(size=(n_rows, 4)).round(1).astype(dtype)
    for odd in (np.nan, np.inf, -np.inf):
        X[:, :3][rng.random((n_rows, 3)) < 0.08] = odd
    return X


def table(rng, n_rows, n_levels):
    def draw(levels):
        return rng.choice(np.array([*levels, None], object), n_rows)

    return pd.DataFrame(
        {
            "number": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(size=n_rows)),
            "word": draw(f"w{level}" for level in range(n_levels)),
            "pair": draw(["no", "yes"]),
            "code": pd.Categorical(draw(np.arange(n_levels) / 10)),
            "size": pd.Categorical(draw("SML"), list("SML"), ordered=True),
            "flag": rng.random(n_rows) < 0.5,
        }
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_arrays_with_missing_values_and_infinities(model, dtype):
    rng = np.random.default_rng(0)
    X = numbers(rng, 300, dtype)
    model.set_params(random_state=0).fit(X, rng.integers(3, size=300) + np.isnan(X[:, 0]))
    rows = numbers(rng, 500, dtype)
    rows[::7, 3] = np.nan  # a missing value where training had none
    rows[::3] += dtype(0.05)  # on or beside thresholds
    assert_same(model, np.vstack([X, rows]))
    assert_same(model, rows[:1])


@pytest.mark.parametrize("n_levels", [3, 31, 70, 400])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_tables_with_unseen_levels(model, n_levels):
    rng = np.random.default_rng(n_levels)
    X = table(rng, 1500, n_levels)
    y = (X["word"].factorize()[0] % 3 + X["code"].cat.codes % 2 + (rng.random(1500) < 0.3)).to_numpy()
    model.set_params(random_state=0).fit(X, y)
    assert_same(model, table(rng, 600, n_levels + 2))


def test_nested_splits_of_one_category_keep_their_classes():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.choice(list("abcdefghijklmnop"), 60) for name in "uv"}).drop_duplicates()
    assert_same(qw.ExtraTreesClassifier(5, random_state=0).fit(X, rng.integers(6, size=len(X))), X)


def test_merged_forests():
    rng = np.random.default_rng(4)
    parts = [
        qw.RandomForestClassifier(4, random_state=0).fit(table(rng, 200, n), rng.integers(n, size=200))
        for n in (2, 3, 9)
    ]
    assert_same(qw.merge(parts), table(rng, 500, 10))


def test_text_is_matched_as_predict_matches_it():
    X = pd.DataFrame({"city": [" São Paulo", "New York ", "Oslo", None] * 5})
    model = qw.DecisionTreeRegressor().fit(X, [1, 2, 3, 4] * 5)
    cells = ["Sa\u0303o Paulo", "  New York  ", "New\u00a0York", "Oslo ", "oslo", " ", ""]
    assert model.predict(pd.DataFrame({"city": cells})).tolist() == [1, 2, 2, 3, 3, 4, 4]
    for some in (cells, [""], [" ", ""]):
        assert_same(model, pd.DataFrame({"city": some}))


def test_text_is_matched_in_other_formats_of_numbers_and_missing_values():
    levels = pd.Categorical(["(0, 30]", "2.50", "None", "other", "other"] * 5)
    model = qw.DecisionTreeRegressor().fit(pd.DataFrame({"x": levels}), [1, 2, 3, 4, 4] * 5)
    X = pd.DataFrame({"x": ["(0.0, 30.0]", "2.5", "?", "#DIV/0!", ""]})
    assert model.predict(X).tolist() == [1, 2, 3, 3, 3]
    assert_same(model, X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_categories_in_an_array(dtype):
    rng = np.random.default_rng(1)
    X = (rng.integers(12, size=(400, 2)) / 10).astype(dtype)
    model = qw.RandomForestRegressor(5, categorical_features=[1], random_state=0).fit(X, rng.random(400))
    assert_same(model, np.vstack([X, X + dtype(0.5), X * dtype("nan")]))


def test_rows_of_words_get_an_input_for_each_column():
    X = np.array([[1.0, "a"], [2.0, "b"], [3.0, "c"], [1.0, "c"]], object)
    model = qw.DecisionTreeClassifier().fit(X, [0, 1, 0, 1])
    assert_same(model, X, {"x0": X[:, :1].astype(float), "x1": X[:, 1:]})


def test_times_are_seconds():
    seconds = 1.7e9 + np.arange(100.0)
    X = pd.DataFrame({"at": pd.to_datetime(seconds, unit="s"), "wait": pd.to_timedelta(seconds % 7, "s")})
    model = qw.RandomForestRegressor(5, max_features=1, random_state=0).fit(X, seconds % 11)
    assert_same(model, X, {"at": seconds[:, None], "wait": seconds[:, None] % 7})


def test_the_input_has_the_training_float_type():
    X, y = np.arange(8).reshape(4, 2), [0, 1, 0, 1]
    single = X.astype(np.float32)
    for given, kind in [
        (single, "float"),
        (sparse.csr_array(single), "float"),
        (X / 1, "double"),
        (X, "double"),
    ]:
        forest = qw.RandomForestClassifier(2).fit(given, y)
        for model in (forest, forest[0]):
            assert [(entry.name, entry.type) for entry in serve(model).get_inputs()] == [
                ("X", f"tensor({kind})")
            ]
        assert pickle.loads(pickle.dumps(forest._schema)).precision == forest._schema.precision


def test_doubles_that_float32_merges_stay_apart():
    X = 1.7e9 + np.arange(100.0)[:, None]
    assert_same(qw.DecisionTreeRegressor().fit(X, 1e9 + np.arange(100)), X)


@pytest.mark.parametrize(
    "classes",
    [
        [-5, 2**62],
        [False, True],
        [1.0, 3.0],
        ["é", "no"],
        *(np.array([1, 7], t) for t in ("u1", "u8", "f4", "f2")),
    ],
)
def test_labels_keep_their_type(classes):
    X, y = np.arange(6.0)[:, None], np.repeat(classes, 3)
    (prediction, _) = serve(qw.DecisionTreeClassifier().fit(X, y)).run(None, {"X": X})
    assert prediction.tolist() == y.tolist()
    assert prediction.dtype == (object if y.dtype.kind == "U" else y.dtype)


@pytest.mark.parametrize(
    ("classes", "texts"),
    [
        ([b"a", b"b"], ["a", "b"]),
        ([datetime.date(2024, 1, 1), datetime.date(2024, 3, 1)], ["2024-01-01", "2024-03-01"]),
        (np.array(["2024-01-01", "2024-03-01"], "M8[D]"), ["2024-01-01", "2024-03-01"]),
        ([datetime.timedelta(hours=1), datetime.timedelta(hours=2)], ["1:00:00", "2:00:00"]),
    ],
)
def test_other_labels_are_text(classes, texts):
    X = np.arange(2.0)[:, None]
    assert serve(qw.DecisionTreeClassifier().fit(X, classes)).run(None, {"X": X})[0].tolist() == texts


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_several_outputs(model):
    rng = np.random.default_rng(2)
    model.set_params(random_state=0).fit(numbers(rng, 200, float), rng.integers([2, 4, 1], size=(200, 3)))
    assert_same(model, numbers(rng, 200, float))


@pytest.mark.parametrize("n_classes", [2, 3, 90])
def test_near_ties_fall_as_in_predict(n_classes):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(600, 3))
    model = qw.RandomForestClassifier(150, min_samples_leaf=3, random_state=0)
    assert_same(model.fit(X, rng.integers(n_classes, size=600)), X)
    assert_same(model, X[:1])


def test_lone_leaves_and_deep_trees():
    X = np.arange(2000.0)[:, None]
    assert_same(qw.DecisionTreeClassifier().fit(X, np.arange(2000) % 2), X)
    assert_same(qw.DecisionTreeClassifier().fit(X, np.zeros(2000)), X)
    assert_same(qw.DecisionTreeClassifier().fit(X * 0, np.arange(2000) % 3), X)
    assert_same(qw.RandomForestRegressor(20, random_state=0).fit(X[:3], [0, 0, 5]), X)


def test_columns_may_have_the_names_of_outputs():
    X = pd.DataFrame(np.eye(3), columns=["prediction", "probabilities", "Concat0"])
    model = qw.DecisionTreeClassifier().fit(X, [0, 1, 2])
    assert [entry.name for entry in serve(model).get_outputs()] == ["prediction_", "probabilities_"]
    assert_same(model, X)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (pd.DataFrame({"id": [2**60, 2**60 + 1]}), [0, 1], "column 'id', whose values are too fine"),
        (pd.DataFrame({"": [0, 1]}), [0, 1], "name is empty"),
        ([[0], [1]], pd.DataFrame({"a": [0, 1], "b": ["x", "y"]}), "one type"),
        (np.arange(2100)[:, None], np.arange(2100) % 2, "depth 2099"),
        ([[0], [1]], [b"a", b"\xff"], "UTF-8"),
    ],
)
def test_what_onnx_cannot_express_is_refused(X, y, message):
    with pytest.raises(ValueError, match=message):
        qw.DecisionTreeClassifier().fit(X, y).to_onnx()


def test_a_model_must_be_fitted():
    with pytest.raises(NotFittedError):
        qw.RandomForestClassifier().to_onnx()


@pytest.mark.parametrize(
    "name", ["german_credit", "hypothyroid", *map(external, ["titanic", "telco_churn", "soybean"])]
)
def test_real_tables(real_data, name):
    X = real_data(name)
    y = X.pop("target")
    assert_same(qw.RandomForestClassifier(10, random_state=0).fit(X[::2], y[::2]), X)


@pytest.mark.parametrize("seed", range(20))
def test_no_root_can_be_taken_for_a_leaf(seed):
    """Up to 1.23, ONNX Runtime does so when a root's children have equal ids, though one is a leaf's."""
    X, y = load_iris(return_X_y=True)
    assert_same(qw.RandomForestClassifier(10, random_state=seed).fit(X, y), X)
