"""Rare levels must not bias a model. Accuracy and AUC would hide it, so these tests judge the predictions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import log_loss

import quickwood as qw

FORESTS = [
    qw.RandomForestClassifier(40, random_state=0),
    qw.RandomForestClassifier(40, criterion="entropy", random_state=0),
    qw.ExtraTreesClassifier(40, random_state=0),
    qw.RandomForestRegressor(40, random_state=0),
    qw.ExtraTreesRegressor(40, random_state=0),
]
TREES = [
    qw.DecisionTreeClassifier(random_state=0),
    qw.ExtraTreeClassifier(random_state=0),
    qw.DecisionTreeRegressor(random_state=0),
    qw.DecisionTreeRegressor(criterion="poisson", random_state=0),
]
N_ROWS = 6000


class Quality(NamedTuple):
    mean: float
    squared_error: float
    """For classes, the Brier score."""
    log_loss: float


def quality(model, X, y):
    """Fit on seven tenths of the rows, which are in random order, and judge on the others."""
    cut = len(y) * 7 // 10
    model, truth = clone(model).fit(X[:cut], y[:cut]), y[cut:]
    if not is_classifier(model):
        predicted = model.predict(X[cut:])
        return Quality(predicted.mean(), np.mean((predicted - truth) ** 2), log_loss=0)
    shares = model.predict_proba(X[cut:])[:, 1]
    return Quality(
        shares.mean(), np.mean((shares - truth) ** 2), log_loss(truth, shares.clip(1e-3, 1 - 1e-3))
    )


def problem(model, all_columns):
    """A skewed target, whose commonest outcome is far from its mean."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan": rng.integers(5, size=N_ROWS)})
    rate = 0.12 + 0.06 * X["plan"]
    if all_columns:
        X["age"], X["region"] = rng.normal(size=N_ROWS), rng.choice(list("NESW"), N_ROWS)
        rate = rate * (1 + np.tanh(X["age"]) / 2)
    return X, (rng.random(N_ROWS) < rate).to_numpy() if is_classifier(model) else rng.exponential(rate)


def labels(codes):
    return [f"id-{code}-x" for code in codes]


def as_codes(X):
    """Each text column as numbers in random order, which is how scikit-learn's users would give it."""
    rng = np.random.default_rng(1)
    codes = {name: pd.factorize(X[name])[0] for name in X if not pd.api.types.is_numeric_dtype(X[name])}
    return X.assign(**{name: rng.permutation(code.max() + 1)[code] for name, code in codes.items()})


@pytest.mark.parametrize("model", FORESTS + TREES, ids=repr)
@pytest.mark.parametrize("all_columns", [False, True])
class TestIdentifiers:
    def test_one_that_never_repeats_changes_nothing(self, model, all_columns):
        X, y = problem(model, all_columns)
        assert quality(model, X.assign(customer=labels(range(N_ROWS))), y) == quality(model, X, y)

    @pytest.mark.parametrize("n_customers", [N_ROWS * 10, N_ROWS // 2, N_ROWS // 20])
    def test_one_that_repeats_brings_no_bias(self, model, all_columns, n_customers):
        X, y = problem(model, all_columns)
        with_customers = X.assign(
            customer=labels(np.random.default_rng(2).integers(n_customers, size=N_ROWS))
        )
        found, without = quality(model, with_customers, y), quality(model, X, y)
        # One deep tree predicts single rows, so its mean and its errors are noisy whatever its columns.
        slack = 0.1 if all_columns and model in TREES else 0.05
        assert found.mean == pytest.approx(without.mean, rel=slack)
        coded = quality(model, as_codes(with_customers), y)
        assert found.squared_error <= (1 + slack) * max(without.squared_error, coded.squared_error)
        assert found.log_loss <= (1 + slack) * max(without.log_loss, coded.log_loss)


@pytest.mark.parametrize("model", FORESTS, ids=repr)
def test_a_long_tail_of_levels_that_matter_is_learnt_without_bias(model):
    rng = np.random.default_rng(0)
    product = rng.zipf(1.3, N_ROWS) % 5000
    rate = rng.beta(1, 4, 5000)[product]
    y = rng.random(N_ROWS) < rate if is_classifier(model) else rng.exponential(rate)
    X = pd.DataFrame({"product": labels(product), "plan": rng.integers(5, size=N_ROWS)})
    found, coded = quality(model, X, y), quality(model, as_codes(X), y)
    assert found.mean == pytest.approx(y[: N_ROWS * 7 // 10].mean(), rel=0.05)
    assert found.squared_error < min(coded.squared_error, y.var())
    assert found.log_loss <= coded.log_loss


def test_an_identifier_alone_gives_the_mean():
    y = np.arange(1000) % 4 == 0
    with pytest.warns(UserWarning, match="'id' is ignored as an identifier"):
        model = qw.RandomForestClassifier(5, bootstrap=False).fit({"id": labels(range(1000))}, y)
    assert_array_equal(model.predict_proba({"id": ["id-0-x", "new"]})[:, 1], [0.25, 0.25])


def test_a_table_with_one_counted_row_for_each_level_brings_a_warning():
    X = {"town": labels(range(12)), "coastal": [0, 1] * 6}
    with pytest.warns(UserWarning, match="'town' is ignored as an identifier"):
        qw.DecisionTreeRegressor().fit(X, np.arange(12), sample_weight=[1000] * 12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "estimator_class",
    [qw.DecisionTreeClassifier, qw.RandomForestClassifier, qw.HistGradientBoostingClassifier],
)
def test_whole_class_weights_are_not_taken_for_counts(estimator_class):
    y = np.arange(100) % 2
    X = {"id": labels(range(100)), "coastal": y}
    assert estimator_class(class_weight={0: 1, 1: 3}).fit(X, y).feature_importances_.tolist() == [0, 1]


@pytest.mark.external_data
@pytest.mark.parametrize(
    ("name", "columns", "outcome"),
    [
        ("amazon_access", None, lambda table: table["target"] == table["target"].value_counts().idxmin()),
        (
            "flights",
            ["sched_dep_time", "carrier", "origin", "dest", "distance", "tailnum"],
            lambda table: table["target"] > 15,
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not seen at fit")
def test_public_tables_of_many_rare_levels(real_data, name, columns, outcome):
    table = real_data(name).dropna(subset="target").sample(30_000, random_state=0)
    X, y = table[columns] if columns else table.drop(columns="target"), outcome(table).to_numpy()
    model = qw.RandomForestClassifier(random_state=0)
    found, coded = quality(model, X, y), quality(model, as_codes(X), y)
    assert found.mean == pytest.approx(y[:21_000].mean(), rel=0.05)
    assert found.squared_error <= coded.squared_error and found.log_loss <= coded.log_loss


@pytest.mark.parametrize("model", [FORESTS[0], FORESTS[1], FORESTS[2], TREES[0], TREES[1]], ids=repr)
@pytest.mark.parametrize(("n_levels", "rows_each"), [(20, 5), (12, 3), (300, 4)])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_small_levels_that_decide_among_many_classes_are_learnt(model, n_levels, rows_each):
    y = np.repeat(np.arange(n_levels), rows_each)
    assert clone(model).fit({"code": labels(y)}, y).score({"code": labels(y)}, y) == 1


def test_small_levels_that_decide_many_outputs_are_learnt():
    level = np.repeat(np.arange(20), 5)
    X, y = {"code": labels(level)}, np.eye(20)[level]
    assert_array_equal(qw.DecisionTreeRegressor().fit(X, y).predict(X), y)


@pytest.mark.parametrize("model", FORESTS + TREES[:3], ids=repr)
@pytest.mark.parametrize("rule", [np.equal, lambda a, b: (a + b) % 2 == 0], ids=["equal", "parity"])
def test_columns_that_matter_only_together_are_learnt(model, rule):
    billed, shipped = np.random.default_rng(0).integers(20, size=(2, N_ROWS))
    X, y = pd.DataFrame({"billed": labels(billed), "shipped": labels(shipped)}), rule(billed, shipped)
    assert quality(model, X, y).squared_error < 0.1 * y.var()


@pytest.mark.parametrize("model", [FORESTS[0], FORESTS[1], FORESTS[3], TREES[0], TREES[2]], ids=repr)
def test_one_row_of_a_level_is_trusted_when_the_rows_of_other_levels_agree(model):
    rng = np.random.default_rng(0)
    customer = rng.integers(N_ROWS // 2, size=N_ROWS)
    rate = rng.beta(1, 3, N_ROWS // 2)
    y = (rng.random(len(rate)) < rate if is_classifier(model) else rate)[customer]
    found = quality(model, pd.DataFrame({"customer": labels(customer)}), y)
    # A quarter of the held-out rows are of new customers, and a third are of customers who had one row.
    assert found.squared_error < 0.45 * y.var()
    assert found.mean == pytest.approx(y[N_ROWS * 7 // 10 :].mean(), rel=0.05)
