"""Numbers that break other tree libraries."""

import pickle

import numpy as np
import pandas as pd
import pytest
from samples import CRITERIA, FORESTS, TREES, assert_same_trees, forest_for, output, table, tree_for
from scipy import sparse

import quickwood as qw

X = np.arange(100.0)[:, None]
STEP = (X[:, 0] >= 37).astype(float)
NUMERIC = ["squared_error", "absolute_error", "poisson"]
LARGEST = np.finfo(float).max


def test_the_worked_gini_value():
    x = [[0]] * 6 + [[1]] * 8
    y = ["yes"] * 3 + ["no"] * 3 + ["yes"] * 2 + ["no"] * 6
    nodes = qw.DecisionTreeClassifier().fit(x, y).tree_
    assert nodes.impurity[1:].tolist() == pytest.approx([0.5, 0.375])
    assert round(np.average(nodes.impurity[1:], weights=nodes.n_node_samples[1:]), 3) == 0.429


@pytest.mark.parametrize("criterion", NUMERIC)
@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (1e-8, 0), (1e-100, 0), (1e100, 0)])
def test_offset_and_scale_of_y_never_matter(criterion, scale, offset):
    # Poisson deviance depends on the offset by definition: at 1e9 a step of 1 is below its rounding error.
    y = (STEP + 1) * scale + (min(offset, 1e6) if criterion == "poisson" else offset)
    tree = tree_for(criterion).fit(X, y)
    assert tree.tree_.threshold.tolist() == [36.5, -2, -2]
    np.testing.assert_allclose(tree.predict(X), y, rtol=1e-14)
    assert tree.feature_importances_.tolist() == [1]


@pytest.mark.parametrize("criterion", NUMERIC)
def test_constant_y_is_one_leaf(criterion):
    weights = np.random.default_rng(0).random(100)
    tree = tree_for(criterion).fit(X, np.full(100, 1234.567), weights)
    assert tree.get_n_leaves() == 1
    assert tree.predict(X[:1]) == pytest.approx(1234.567, rel=1e-15)


def test_timestamps_stay_distinct():
    assert qw.DecisionTreeRegressor().fit(1.7e9 + X, X[:, 0]).get_n_leaves() == 100


@pytest.mark.parametrize("kind", TREES)
@pytest.mark.parametrize(
    "pair",
    [
        (0, 1e-7),
        (0, 5e-324),
        (1, np.nextafter(1, 2)),
        (np.nextafter(1, 0), 1),
        (np.nextafter(LARGEST, 0), LARGEST),
        (-LARGEST, LARGEST),
        (LARGEST, np.inf),
        (-np.inf, -LARGEST),
        (-np.inf, np.inf),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
    ],
)
def test_close_or_extreme_values_are_split(kind, pair):
    x = np.array(pair)[:, None]
    tree = kind(random_state=0).fit(x, [0, 1])
    assert float(pair[0]) <= tree.tree_.threshold[0] < float(pair[1])
    assert tree.predict(x).tolist() == [0, 1]


def test_infinite_cells_are_extremes():
    x = X.copy()
    x[[0, -1]] = [[-np.inf], [np.inf]]
    tree = qw.DecisionTreeClassifier().fit(x, STEP)
    assert tree.tree_.threshold.tolist() == [36.5, -2, -2]
    assert tree.predict([[np.inf], [-np.inf]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("criterion", "bad"),
    [*(("squared_error", bad) for bad in (np.nan, np.inf)), *(("gini", bad) for bad in (" ", None, pd.NA))],
)
def test_bad_targets_are_counted(criterion, bad):
    y = ["ab"[int(step)] for step in STEP] if criterion == "gini" else list(STEP)
    y[7] = y[50] = bad
    with pytest.raises(ValueError, match="in 2 rows; the first is row 7"):
        forest_for(criterion).fit(X, y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_tiny_weights_keep_statistics_sound(criterion):
    x, y = table(criterion)
    weights = np.random.default_rng(0).choice([1, 1e-18, 0], len(y))
    tree = tree_for(criterion).fit(x, y, weights)
    for values in (tree.tree_.impurity, tree.tree_.value, tree.feature_importances_):
        assert np.isfinite(values).all()
        assert values.min() >= 0
    assert tree.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize("options", [{}, {"min_samples_leaf": 0.03}, {"max_bins": 8}], ids=str)
def test_zero_weight_rows_change_nothing(kind, options):
    x, y = table(missing=0.1)
    weights = np.random.default_rng(0).choice([0, 0.7, 1.9], len(y))
    kept = weights > 0
    options = {"random_state": 0, **options, **({"n_estimators": 3} if kind in FORESTS else {})}
    assert_same_trees(
        kind(**options).fit(x, y, weights), kind(**options).fit(x[kept], y[kept], weights[kept])
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("scale", [1e-200, 1 / 300, 1e200])
def test_the_scale_of_weights_never_matters(criterion, scale):
    x, y = table(criterion)
    weights = np.random.default_rng(0).integers(1, 5, len(y))
    for make in (tree_for, forest_for):
        models = [make(criterion, ccp_alpha=1e-3).fit(x, y, weights * factor) for factor in (1, scale)]
        assert_same_trees(*models, rtol=1e-12)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_whole_weights_are_repeats(criterion):
    x, y = table(criterion, missing=0.1)
    times = np.random.default_rng(0).integers(0, 4, len(y))
    weighted = tree_for(criterion, max_depth=4).fit(x, y, times)
    repeated = tree_for(criterion, max_depth=4).fit(x.repeat(times, axis=0), y.repeat(times))
    np.testing.assert_allclose(output(weighted, x[times > 0]), output(repeated, x[times > 0]))


@pytest.mark.parametrize(("weight", "message"), [(-1, "negative"), (np.nan, "NaN"), (0, "is zero")])
def test_bad_weights_are_refused(weight, message):
    with pytest.raises(ValueError, match=f"sample_weight.*{message}"):
        qw.RandomForestClassifier().fit(X, STEP, np.full(100, weight))


@pytest.mark.parametrize("kind", TREES)
def test_a_missing_value_can_mark_the_class(kind):
    x = np.where(STEP, np.nan, 5)[:, None]
    tree = kind().fit(x, STEP)
    assert tree.get_n_leaves() == 2
    np.testing.assert_array_equal(tree.predict(x), STEP)


@pytest.mark.parametrize(("weights", "side"), [(None, 2), (np.where(STEP, 1, 2), 1)])
def test_a_new_missing_value_follows_the_heavier_child(weights, side):
    tree, missing = qw.DecisionTreeClassifier().fit(X, STEP, weights), [[np.nan]]
    assert tree.predict(missing) == side - 1
    assert tree.apply(missing) == side
    assert tree.decision_path(missing).indices.tolist() == [0, side]


@pytest.mark.parametrize(("rows", "classes"), [(300_000, 40), (3000, 1000)])
def test_many_classes(rows, classes):
    rng = np.random.default_rng(0)
    names, codes = rng.permutation(classes) * 3, np.arange(rows) % classes
    forest = qw.RandomForestClassifier(3, bootstrap=False).fit(codes[:, None], names[codes])
    shares = forest.predict_proba(np.arange(classes)[:, None])
    np.testing.assert_array_equal(shares, forest.classes_ == names[:, None])
    blurred = qw.RandomForestClassifier(3, max_depth=3).fit(rng.random((rows, 1)), names[codes])
    np.testing.assert_allclose(blurred.predict_proba(rng.random((50, 1))).sum(axis=1), 1, rtol=1e-13)


def test_nothing_recurses_on_depth():
    x, y = np.arange(20_000.0)[:, None], np.arange(20_000) % 2
    tree = pickle.loads(pickle.dumps(qw.DecisionTreeClassifier().fit(x, y)))
    assert tree.get_depth() == 19_999
    np.testing.assert_array_equal(tree.predict(x[::97]), y[::97])
    assert tree.decision_path(x[[0, -1]]).nnz == 20_002
    assert tree.prune(n_leaves=5).get_n_leaves() == 5


@pytest.mark.parametrize("kind", TREES + FORESTS)
@pytest.mark.parametrize(
    ("x", "y"), [([[1, 2]], [3]), ([[1, 2], [3, 4]], [3, 3]), ([[1, np.nan]] * 40, [3] * 39 + [4])]
)
def test_nothing_to_split_gives_one_leaf(kind, x, y):
    model = kind(random_state=0).fit(x, y)
    assert not model.apply(x).any()
    assert model.predict([[9, 9]]) == pytest.approx(3, abs=0.1)
    assert model.feature_importances_.tolist() == [0, 0]


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda x: x.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
    "unaligned": unaligned,
    **{
        dtype: lambda x, dtype=dtype: x.astype(dtype) for dtype in (">f8", ">i4", "f4", "f2", "u1", "i8", "?")
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_model(layout):
    x, y = table()
    x = (x > 0).astype(float) if layout == "?" else np.floor(30 * x + 70)
    plain, other = (forest_for("gini").fit(cells, y) for cells in (x, LAYOUTS[layout](x)))
    assert_same_trees(plain, other)
    np.testing.assert_array_equal(other.predict_proba(LAYOUTS[layout](x)), plain.predict_proba(x))


def test_more_cells_than_32_bits_count():
    rows, columns = 70_000, 70_000
    y = np.arange(rows) % 2
    x = sparse.csr_array((y + 1.0, (np.arange(rows), np.full(rows, columns - 1))), shape=(rows, columns))
    tree = qw.DecisionTreeClassifier().fit(x, y)
    assert tree.tree_.feature[0] == columns - 1
    np.testing.assert_array_equal(tree.predict(x), y)


@pytest.mark.parametrize("wild", [1e12, -1e12, 1e100])
def test_one_wild_target_does_not_blunt_absolute_error(wild):
    rng = np.random.default_rng(0)
    X = rng.random((2000, 2))
    y = np.sin(6 * X[:, 0]) + rng.normal(size=2000) / 10
    tree = qw.DecisionTreeRegressor(criterion="absolute_error", min_samples_leaf=20, random_state=0)
    clean, spoilt = (np.abs(tree.fit(X, target).predict(X) - y).mean() for target in (y, np.r_[wild, y[1:]]))
    assert spoilt == pytest.approx(clean, rel=0.03)
