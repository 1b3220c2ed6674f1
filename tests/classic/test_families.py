"""What the estimators of the other tree families have in common: the API, messy input and the exports."""

import pickle
import zlib

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.utils.estimator_checks import check_estimator

import quickwood as qw
from quickwood import _core

MODELS = [
    qw.ID3Classifier(),
    qw.C45Classifier(),
    qw.CHAIDClassifier(),
    qw.CHAIDRegressor(),
    qw.QUESTClassifier(random_state=0),
    qw.CRUISEClassifier(random_state=0),
    qw.CRUISEClassifier(selection="2d", random_state=0),
    qw.M5Regressor(),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


def table(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n),
            "town": rng.choice(["Ayr", "Bath", "Cork", "Deal"], n),
            "grade": pd.Categorical.from_codes(rng.integers(3, size=n), ["low", "mid", "top"], ordered=True),
            "member": rng.random(n) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n), "D"),
        }
    )
    y = (X["size"] > 0.3) * 1 + X["town"].isin(["Ayr", "Cork"])
    return X.mask(rng.random(X.shape) < [0.05, 0.05, 0.05, 0, 0.05]), y.to_numpy()


def answers(model, X):
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)


def test_passes_scikit_learns_checks(model):
    """One of them takes a weight for a count of rows."""
    check_estimator(model.set_params(frequency_weights=True), on_skip=None)


def test_learns_from_a_frame_with_missing_values(model):
    model.fit(*table())
    assert model.score(*table(seed=1)) > 0.7
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert model.get_n_leaves() == sum(not node.children for node in model.nodes_) > model.get_depth() >= 2


def test_results_do_not_depend_on_threads_or_batches(model):
    X, y = table(2000)
    expected = answers(clone(model).set_params(n_jobs=1).fit(X, y), X)
    np.testing.assert_array_equal(answers(model.set_params(n_jobs=3).fit(X, y), X), expected)
    np.testing.assert_array_equal(answers(model, X[7:8]), expected[7:8])


def test_apply_finds_the_training_rows_of_each_leaf(model):
    X, y = table()
    X, y = X.dropna(), y[X.notna().all(axis=1)]
    counts = np.bincount(model.fit(X, y).apply(X), minlength=len(model.nodes_))
    assert counts.tolist() == [0 if node.children else node.weight for node in model.nodes_]


@pytest.mark.filterwarnings("ignore:.*not seen at fit")
def test_an_unseen_level_is_a_missing_value(model):
    X, y = table()
    model.fit(X, y)
    np.testing.assert_array_equal(answers(model, X.assign(town="Eton")), answers(model, X.assign(town=None)))


def test_an_identifier_is_ignored(model):
    X, y = table()
    named = X.assign(name=[f"person {row}" for row in range(len(X))])
    np.testing.assert_array_equal(answers(clone(model).fit(named, y), named), answers(model.fit(X, y), X))


def test_thousands_of_levels(model):
    codes = np.random.default_rng(0).integers(5000, size=40_000)
    X, y = codes[:, None], codes % 2
    assert model.set_params(categorical_features=[0]).fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize(("scale", "offset"), [(1, 1.7e9), (1e-12, 0), (1e300, 0), (1e-300, 0)])
def test_the_scale_of_a_feature_does_not_matter(model, scale, offset):
    x, y = np.arange(100.0)[:, None], np.arange(100) >= 40
    assert model.fit(x * scale + offset, y).score(x * scale + offset, y) > 0.9


@pytest.mark.parametrize("model", [qw.CHAIDRegressor(), qw.M5Regressor()], ids=repr)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-8, 0), (1e100, 0)])
def test_the_scale_of_the_target_does_not_matter(model, scale, offset):
    X, y = table()
    y = y + np.random.default_rng(0).normal(size=len(y))
    found = (clone(model).fit(X, y * scale + offset).predict(X) - offset) / scale
    np.testing.assert_allclose(found, clone(model).fit(X, y).predict(X), atol=1e-4)


def test_tables_with_nothing_to_learn_give_one_leaf(model):
    for X, y in [([[1.0]], [3]), ([[1.0], [2.0]] * 20, [3] * 40), ([[5.0, np.nan]] * 40, [2, 3, 3, 3] * 10)]:
        assert model.fit(X, y).get_n_leaves() == 1
        assert model.predict(X)[0] == (3 if is_classifier(model) else np.mean(y))


def test_awkward_cells_give_sound_trees(model):
    rng = np.random.default_rng(0)
    cells = [0, 1, 1 + 2**-52, 2, -3, 1e-300, 1.7e308, -1.7e308, np.inf, -np.inf, np.nan]
    model.set_params(min_samples_split=2, categorical_features=[2])
    model.set_params(**{name: 1 for name in ("min_samples_leaf", "alpha_split") if hasattr(model, name)})
    model.set_params(**{"ccp_alpha": 0.0} if hasattr(model, "ccp_alpha") else {})
    for _ in range(150):
        n = rng.integers(2, 60)
        X = np.column_stack(
            [rng.choice(rng.choice(cells, 4), n) for _ in range(2)] + [rng.integers(5, size=n)]
        )
        weights = rng.choice([1, 1, 0.5, 1e-18, 0], n) + (np.arange(n) == 0) if rng.random() < 0.5 else None
        found = answers(model.fit(X, rng.integers(4, size=n), weights), X)
        assert np.isfinite(found).all() and np.isfinite(model.feature_importances_).all()
        np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(model)), X), found)
        if is_classifier(model):
            np.testing.assert_allclose(found.sum(axis=1), 1)


@pytest.mark.parametrize("whole", [False, True])
def test_weights_have_no_scale_and_weightless_rows_no_say(model, whole):
    X, y = table()
    weights = np.random.default_rng(0).uniform(1, 2, len(y))
    if whole:
        weights = np.round(weights * 100_000)  # as a census weighs its rows
    expected = answers(clone(model).fit(X, y, weights), X)
    np.testing.assert_allclose(answers(model.fit(X, y, weights / 1024), X), expected)
    more, others = table(50, seed=2)
    model.fit(pd.concat([X, more]), [*y, *others[::-1]], [*weights, *[0] * 50])
    np.testing.assert_allclose(answers(model, X), expected, atol=1e-9)


def test_bad_input_is_named_and_leaves_the_fitted_tree(model):
    X, y = table()
    expected = answers(model.fit(X, y), X)
    with pytest.raises(ValueError, match="y has 2 columns"):
        model.fit(X, np.column_stack([y, y]))
    with pytest.raises(TypeError, match="toarray"):
        model.fit(sparse.eye(3).tocsr(), [0, 1, 0])
    with pytest.raises(ValueError, match="the weights count rows"):
        clone(model).set_params(frequency_weights=True).fit(X, y, np.full(len(y), 1e300))
    with pytest.raises(ValueError, match="town"):
        model.predict(X.drop(columns="town"))
    for name in model.get_params().keys() - {"categorical_features"}:
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            clone(model).set_params(**{name: -0.5}).fit(X, y)
    np.testing.assert_array_equal(answers(model, X), expected)


def test_too_many_classes_are_refused():
    with pytest.raises(ValueError, match="1001 classes"):
        qw.C45Classifier().fit(np.arange(4004)[:, None], np.arange(4004) % 1001)


def test_the_exports_show_every_leaf(model):
    model.set_params(max_depth=2).fit(*table())
    text = qw.export_text(model)
    assert text.count("class: ") + text.count("value: ") == model.get_n_leaves()
    assert "town" in text and "town" in qw.export_rules(model) and "town" in model._repr_html_()
    assert qw.export_graphviz(model).count("->") == len(model.nodes_) - 1
    assert ("p = " in text or "p < " in text) == type(model).__name__.startswith("CHAID")


def test_altered_bytes_are_refused_or_give_a_sound_tree(model):
    X, y = table()
    (data,) = model.set_params(max_depth=2).fit(X, y)._model.__reduce__()[1]
    rows, rng, refused = model._encode(X[:20]), np.random.default_rng(0), 0
    for place in rng.integers(12, len(data) - 4, size=400):
        body = data[:place] + bytes([rng.choice([0, 1, 2, 3, 127, 255])]) + data[place + 1 : -4]
        try:
            tree = _core.Multiway(body + zlib.crc32(body).to_bytes(4, "little"))
            assert len(tree.predict(rows, 1)) == len([tree.node(node) for node in tree.apply(rows, 1)]) == 20
        except ValueError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("seed", range(10))
def test_the_order_of_very_unevenly_weighted_rows_does_not_sway_m5(seed):
    rng = np.random.default_rng(seed)
    X, weights, order = rng.integers(6, size=(80, 3)), 10 ** rng.uniform(-8, 8, 80), rng.permutation(80)
    y = X[:, 0] * X[:, 1] + rng.normal(size=80)
    expected = qw.M5Regressor().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(qw.M5Regressor().fit(X[order], y[order], weights[order]).predict(X), expected)


def test_large_whole_weights_do_not_make_noise_significant():
    rng = np.random.default_rng(0)
    X, y, weights = table()[0], rng.integers(2, size=600), rng.integers(50_000, 300_000, 600)
    as_shares, as_counts = (qw.CHAIDClassifier(frequency_weights=counts) for counts in (False, True))
    assert as_shares.fit(X, y, weights).get_n_leaves() <= 3 < as_counts.fit(X, y, weights).get_n_leaves()
