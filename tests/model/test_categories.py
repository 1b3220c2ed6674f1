"""Category splits find real signal, and many levels of noise do not mislead them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import quickwood as qw


def as_codes(frame):
    """Levels as numbers in random order. Sorted codes would tell which tickets were sold together."""
    rng = np.random.default_rng(0)

    def shuffled(column):
        return column.cat.reorder_categories(rng.permutation(column.cat.categories)).cat.codes

    return frame.apply(lambda c: shuffled(c).where(c.notna()) if c.dtype == "category" else c)


def with_noise(frame, levels):
    rows = len(frame)
    codes = np.arange(rows) if levels is None else np.random.default_rng(1).integers(levels, size=rows)
    return frame.assign(noise=pd.Categorical(codes))


def scores(X, y, *, seeds=2, trees=50, **options):
    """The mean held-out R2, AUC or accuracy; and how far the out-of-bag score is above the held-out one."""
    results = []
    for seed in range(seeds):
        train = np.random.default_rng(seed).random(len(y)) < 0.7
        forest = qw.RandomForestRegressor if y.dtype.kind == "f" else qw.RandomForestClassifier
        model = forest(trees, oob_score=True, random_state=seed, **options).fit(X[train], y[train])
        best = plain = model.score(X[~train], y[~train])
        if len(getattr(model, "classes_", ())) == 2:
            best = roc_auc_score(y[~train], model.predict_proba(X[~train])[:, 1])
        results.append((best, model.oob_score_ - plain))
    return np.mean(results, axis=0)


def numeric_problem(rows, classes):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 6)), columns=list("abcdef"))
    y = X["a"] * X["b"] + X["c"] + rng.normal(scale=0.7, size=rows)
    return X, pd.qcut(y, classes, labels=False) if classes else y


@pytest.mark.parametrize(
    ("classes", "criterion"), [(0, "squared_error"), (2, "gini"), (2, "entropy"), (4, "gini")]
)
def test_a_noise_column_costs_little_however_many_its_levels(classes, criterion):
    X, y = numeric_problem(8000, classes)
    clean, _ = scores(X, y, criterion=criterion)
    for levels in (30, 250, None):
        noisy, optimism = scores(with_noise(X, levels), y, criterion=criterion)
        assert noisy > clean - 0.015
        assert optimism < 0.025


@pytest.mark.parametrize(
    ("classes", "criterion"),
    [(0, "squared_error"), (0, "absolute_error"), (2, "gini"), (5, "entropy"), (20, "gini")],
)
def test_signal_in_200_levels_is_found_better_than_through_codes(classes, criterion):
    rng = np.random.default_rng(0)
    level = rng.integers(200, size=4000)
    X = pd.DataFrame(rng.normal(size=(4000, 5)), columns=list("abcde")).assign(z=pd.Categorical(level))
    if classes:
        is_true = rng.random(4000) < 0.7
        y = np.where(is_true, rng.integers(classes, size=200)[level], rng.integers(classes, size=4000))
    else:
        y = rng.normal(size=200)[level] + rng.normal(scale=0.5, size=4000)
    native, ordinal = (
        scores(frame, y, seeds=1, trees=30, criterion=criterion)[0] for frame in (X, as_codes(X))
    )
    assert native > ordinal + 0.05


@pytest.mark.parametrize("classes", [0, 2])
def test_twelve_levels_get_the_best_subset_of_one_target(classes):
    rng = np.random.default_rng(3)
    level = rng.integers(12, size=300)
    y = rng.normal(size=12)[level] + rng.normal(size=300)
    y = (y > 0).astype(int) if classes else y

    def error(left):
        return left.sum() * y[left].var() + (~left).sum() * y[~left].var()

    subsets = itertools.chain.from_iterable(itertools.combinations(range(12), size) for size in range(1, 7))
    stump = (qw.DecisionTreeClassifier if classes else qw.DecisionTreeRegressor)(
        max_depth=1, categorical_features=[0]
    )
    leaves = stump.fit(level[:, None], y).apply(level[:, None])
    assert error(leaves == 1) == pytest.approx(min(error(np.isin(level, subset)) for subset in subsets))


def test_a_level_that_a_warm_start_does_not_see_goes_with_the_missing_values():
    forest = qw.RandomForestRegressor(1, bootstrap=False, warm_start=True).fit({"w": list("abc")}, [0, 1, 9])
    forest.set_params(n_estimators=2).fit({"w": list("aab")}, [0, 0, 1])
    assert forest[1].predict({"w": ["b", "c", None]}).tolist() == [1, 0, 0]


def read(real_data, name):
    frame = real_data(name).dropna(subset="target")
    frame = frame.sample(min(len(frame), 50_000), random_state=0).reset_index(drop=True)
    y = frame.pop("target").to_numpy(float if name in ("diamonds", "flights") else None)
    return frame.apply(lambda c: c if pd.api.types.is_numeric_dtype(c) else c.astype("category")), y


@pytest.mark.external_data
@pytest.mark.parametrize("name", ["diamonds", "telco_churn", "adult"])
def test_noise_columns_on_public_data(real_data, name):
    X, y = read(real_data, name)
    clean, _ = scores(X, y)
    for levels in (30, 250, None):
        noisy, optimism = scores(with_noise(X, levels), y)
        assert noisy > clean - 0.01
        assert abs(optimism) < 0.015


@pytest.mark.external_data
@pytest.mark.parametrize("name", ["adult", "diamonds", "titanic", "soybean", "mushroom", "flights"])
def test_native_categories_are_no_worse_than_codes_on_public_data(real_data, name):
    X, y = read(real_data, name)
    # One seed's score varies by about 0.015 on the small sets.
    seeds, noise = (20, 0.01) if len(y) < 1000 else (1, 0.005)
    assert scores(X, y, seeds=seeds)[0] > scores(as_codes(X), y, seeds=seeds)[0] - noise


def test_poisson_finds_the_best_subset_when_a_level_has_only_zeros():
    X, y = {"c": ["zero"] * 10 + ["big"] * 30 + ["tiny", "top"]}, [0] * 10 + [5] * 30 + [6, 7]
    stump = qw.DecisionTreeRegressor(criterion="poisson", max_depth=1).fit(X, y)
    assert stump.predict({"c": ["zero", "tiny"]}) == pytest.approx([6 / 11, 6 / 11])


@pytest.mark.parametrize("cells", [[True, False], [1, 0], [1.0, np.nan]])
def test_codes_in_the_place_of_words_are_refused(cells):
    tree = qw.DecisionTreeRegressor().fit({"partner": ["Yes", "No"]}, [1, 0])
    for repeats in (1, 20):
        with pytest.raises(ValueError, match=r"partner.*held words.*not codes"):
            tree.predict(pd.DataFrame({"partner": cells * repeats}))


def test_the_order_of_the_rows_does_not_sway_a_split_of_many_levels_and_classes():
    for seed in range(30):
        rng, tree = (
            np.random.default_rng(seed),
            qw.DecisionTreeClassifier(max_depth=1, categorical_features=[0]),
        )
        X, y = rng.integers(0, 15, (24, 1)), rng.integers(0, 8, 24)
        nodes = [tree.fit(X[order], y[order]).tree_ for order in (slice(None), slice(None, None, -1))]
        assert np.ptp([one.impurity[1:] @ one.n_node_samples[1:] for one in nodes]) < 1e-9
