"""Out-of-bag importances against their definitions, against noise and against ranger."""

import numpy as np
import pandas as pd
import pytest
from explain_cases import CASES, CLASSIFIERS, case, messy
from numpy.testing import assert_allclose, assert_array_equal
from public_data import external
from scipy.stats import spearmanr

import quickwood as qw

KINDS = ["permutation", "impurity"]


def trials(c):
    """Each tree, its out-of-bag rows and their shares of the weight."""
    for tree, is_out in zip(c.forest, c.is_out(), strict=True):
        rows = np.flatnonzero(is_out & (c.weights > 0))
        yield tree, rows, c.weights[rows] / c.weights[rows].sum()


@pytest.mark.parametrize("name", CASES)
def test_impurity_importance_is_its_definition(name):
    c, falls = case(name), []
    y = c.y.reshape(len(c.y), -1)
    for tree, rows, shares in trials(c):
        nodes, passes = tree.tree_, tree.decision_path(c.X).toarray()[rows]
        targets = np.eye(nodes.max_n_classes)[y[rows]] if name in CLASSIFIERS else y[rows, :, None]
        residuals = np.einsum("r,rn,roc->noc", shares, passes, targets - nodes.value[0])
        splits = np.flatnonzero(nodes.feature >= 0)
        gains = sum(
            ((nodes.value[child] - nodes.value[splits]) * residuals[child]).sum(axis=2).mean(axis=1)
            for child in (nodes.children_left[splits], nodes.children_right[splits])
        )
        falls.append(np.bincount(nodes.feature[splits], gains, 5))
    found = c.forest.oob_importances(c.X, c.y, kind="impurity")
    assert_allclose(found.mean, np.mean(falls, axis=0), atol=1e-12)
    assert_allclose(found.std_error, np.std(falls, axis=0, ddof=1) / np.sqrt(len(falls)), atol=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_permutation_importance_is_within_chance_of_the_mean_over_shuffles(name):
    c, rng, rises, repeats = case(name), np.random.default_rng(0), [], 30
    y = c.y.reshape(len(c.y), -1)
    for tree, rows, shares in trials(c):
        cells = np.tile(c.cells[rows], (6, repeats, 1, 1))
        for feature in range(5):
            cells[feature, :, :, feature] = rng.permuted(cells[feature, :, :, feature], axis=1)
        values = tree.tree_.value[tree.tree_.apply(cells.reshape(-1, 5))].reshape(
            6, repeats, *y[rows].shape, -1
        )
        losses = values.argmax(axis=-1) != y[rows] if name in CLASSIFIERS else (values[..., 0] - y[rows]) ** 2
        losses = losses.mean(axis=-1) @ shares
        rises.append(losses[:5] - losses[5])
    luck = np.sqrt(np.var(rises, axis=2).mean(axis=0) / len(rises))
    found = c.forest.oob_importances(c.X, c.y)
    assert (np.abs(found.mean - np.mean(rises, axis=(0, 2))) <= 4 * luck + 1e-12).all()


@pytest.mark.parametrize("kind", KINDS)
def test_the_standard_error_is_the_spread_over_seeds(kind):
    X, y = messy()
    found = [
        qw.RandomForestRegressor(20, random_state=s).fit(X, y).oob_importances(X, y, kind) for s in range(60)
    ]
    spread = np.std([one.mean for one in found], axis=0)
    assert_allclose(np.mean([one.std_error**2 for one in found], axis=0) ** 0.5, spread, rtol=0.3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [qw.RandomForestClassifier, qw.RandomForestRegressor])
def test_a_weak_two_valued_signal_outranks_noise_that_fools_plain_impurity(make, seed):
    rng, n = np.random.default_rng(seed), 2000
    X = pd.DataFrame({"signal": rng.integers(2, size=n), "continuous": rng.normal(size=n)})
    X["levels"], X["coin"] = pd.Categorical(rng.integers(40, size=n)), rng.integers(2, size=n)
    y = rng.random(n) < 0.38 + 0.24 * X.signal
    forest = make(100, random_state=0).fit(X, y)
    assert forest.feature_importances_[0] < forest.feature_importances_[1:3].min()
    for kind in KINDS:
        mean = forest.oob_importances(X, y, kind).mean
        assert mean[0] > 1.5 * mean[1:].max()


@pytest.mark.parametrize("kind", KINDS)
def test_the_offset_and_scale_of_y_and_the_weights_change_only_the_unit(kind):
    (X, y), weights = messy(), np.arange(240) % 3 + 1.0

    def measured(y, weights):
        return qw.RandomForestRegressor(10, random_state=0).fit(X, y, weights).oob_importances(X, y, kind)

    plain, large = measured(y.round(), weights), measured(y.round() * 2.0**400, weights * 2.0**1020)
    assert_allclose(measured(y.round() + 1e9, weights).mean, plain.mean, atol=1e-5)
    assert_allclose([large.mean, large.std_error], np.array([plain.mean, plain.std_error]) * 2.0**800)


def test_a_feature_that_is_never_tested_has_none():
    X, y = messy()
    X = X.assign(same=1)
    found = qw.RandomForestRegressor(5, random_state=0).fit(X, y).oob_importances(X, y)
    assert (found.names.tolist(), found.mean[-1], found.std_error[-1]) == (list(X), 0, 0)
    assert [line.split()[0] for line in repr(found).splitlines()[2:]] == list(
        X.columns[np.argsort(-found.mean)]
    )


def test_the_training_data_is_known_in_another_container():
    c = case("numbers")
    again = c.forest.oob_importances(c.X.astype({"few": object, "flag": float}), c.y.tolist())
    assert_array_equal(again.mean, c.forest.oob_importances(c.X, c.y).mean)


@pytest.mark.parametrize("name", ["two classes", "weights"])
def test_other_data_is_refused(name):
    c = case(name)
    nudged = c.X.assign(x=c.X.x + 1e-9 * (np.arange(len(c.y)) == 7))
    for X, y in (
        (c.X[1:], c.y[1:]),
        (c.X[::-1], c.y[::-1]),
        (nudged, c.y),
        (c.X, np.roll(c.y, 1)),
        (c.X, c.y + 5),
    ):
        with pytest.raises(ValueError, match="the X and y that the forest was fitted on"):
            c.forest.oob_importances(X, y)


def test_what_cannot_be_measured_is_refused():
    X, y = messy()
    with pytest.raises(ValueError, match="every tree saw every row"):
        qw.ExtraTreesRegressor(3).fit(X, y).oob_importances(X, y)
    forest = qw.RandomForestRegressor(3, warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=r"'kind' parameter.*'gini'"):
        forest.oob_importances(X, y, kind="gini")
    with pytest.raises(ValueError, match="grown on the same rows"):
        forest.set_params(n_estimators=5).fit(X, -y).oob_importances(X, -y)


def test_a_cut_forest_is_measured_as_the_smaller_forest():
    X, y = messy()
    small, cut = (qw.RandomForestRegressor(n, random_state=0).fit(X, y) for n in (4, 9))
    del cut.estimators_[4:]
    assert_array_equal(cut.oob_importances(X, y).mean, small.oob_importances(X, y).mean)


# ranger 0.14.1, on the rows and with the `max_features` (mtry) of the test below:
# ranger(target ~ ., rows, num.trees = 100, mtry = mtry, min.node.size = 1,
#        importance = "permutation", seed = 1)
RANGER = {
    "spambase": """
        0.000875 0.00186 0.00273 0.000246 0.0133 0.0027 0.0379 0.00604 0.0017 0.00244 0.00625 0.00522
        0.00052 0.000385 0.000706 0.025 0.00777 0.00334 0.0115 0.00257 0.0178 0.00203 0.0102 0.012 0.0418
        0.0138 0.0207 0.00487 0.000875 0.00231 0.00128 0.000835 0.000927 0.000428 0.00216 0.00207 0.00867
        0.000129 0.00104 0.000712 0.000373 0.00359 0.000831 0.000497 0.00562 0.0113 1.34e-05 0.000312
        0.00108 0.00379 0.000782 0.042 0.0363 0.001 0.0331 0.0454 0.0307
    """,
    "airfoil": "63.6 13.1 18.8 4.74 40.3",
    "bike_sharing": "1510 6870 1510 38600 20 1800 5950 638 6430 6320 3090 279",
}


@pytest.mark.parametrize(
    ("name", "forest_class", "max_features"),
    [
        ("spambase", qw.RandomForestClassifier, 7),
        ("airfoil", qw.RandomForestRegressor, 3),
        external("bike_sharing", qw.RandomForestRegressor, 7),
    ],
)
def test_permutation_importance_agrees_with_ranger(real_data, name, forest_class, max_features):
    table = real_data(name)
    if len(table) > 4000:
        table = table.sample(4000, random_state=0)
    X, y = table.drop(columns="target"), table.target
    theirs = np.array(RANGER[name].split(), float)
    forest = forest_class(100, max_features=max_features, random_state=0).fit(X, y)
    ours, by_impurity = (forest.oob_importances(X, y, kind).mean for kind in KINDS)
    print(name, spearmanr(ours, theirs)[0], spearmanr(by_impurity, theirs)[0], ours.sum() / theirs.sum())
    assert spearmanr(ours, theirs)[0] > 0.95
    assert spearmanr(by_impurity, theirs)[0] > 0.85
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.2)
