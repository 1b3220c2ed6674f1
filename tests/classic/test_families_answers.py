"""Each of the other tree families against outside answers: published trees, Weka, SciPy and scikit-learn."""

import math

import numpy as np
import pandas as pd
import pytest
from public_data import external
from scipy import optimize, stats
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import quickwood as qw

# Quinlan's fourteen Saturday mornings, with the numbers of his later version.
TENNIS = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rainy"}[day] for day in "ssorrrossrsoor"],
        "temperature": [85, 80, 83, 70, 68, 65, 64, 72, 69, 75, 75, 72, 81, 71],
        "humidity": [85, 90, 86, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 91],
        "wind": [{"w": "weak", "s": "strong"}[day] for day in "wswwwsswwwssws"],
    }
)
PLAYS = [{"n": "no", "y": "yes"}[day] for day in "nnyyynynyyyyyn"]


def paths(model):
    """Each leaf's class, by the conditions that lead to it."""
    found, stack = {}, [(model.nodes_[0], ())]
    while stack:
        node, path = stack.pop()
        if not node.children:
            found[" & ".join(path)] = model.classes_[node.value.argmax()]
        for branch, child in enumerate(node.children):
            name, levels = model.feature_names_in_[node.feature], model.categories_[node.feature]
            if node.levels:
                step = f"{name} = {levels[node.levels[branch][0]]}"
            else:
                step = f"{name} {'>' if branch else '<='} {node.cuts[0]:g}"
            stack.append((model.nodes_[child], (*path, step)))
    return found


def tennis_tree(humid, dry):
    return {
        "outlook = overcast": "yes",
        "outlook = rainy & wind = strong": "no",
        "outlook = rainy & wind = weak": "yes",
        f"outlook = sunny & humidity {humid}": "no",
        f"outlook = sunny & humidity {dry}": "yes",
    }


def test_id3_gives_quinlans_tree():
    X = TENNIS.assign(
        temperature=pd.cut(TENNIS.temperature, [0, 69, 79, 99], labels=["cool", "mild", "hot"]).astype(str),
        humidity=np.where(TENNIS.humidity > 80, "high", "normal"),
    )
    assert paths(qw.ID3Classifier().fit(X, PLAYS)) == tennis_tree("= high", "= normal")


def test_id3_gives_each_bin_and_the_missing_values_a_branch():
    x = np.array([*range(100), np.nan])[:, None]
    model = qw.ID3Classifier(max_bins=4).fit(x, [*np.arange(100) // 25 % 2, 2])
    assert (model.nodes_[0].cuts, model.nodes_[0].gaps) == ([24, 49, 74], [4])
    assert model.predict([[-5], [30], [np.nan]]).tolist() == [0, 1, 2]


def test_c45_gives_the_tree_of_j48_and_shares_out_a_missing_value():
    model = qw.C45Classifier().fit(TENNIS, PLAYS)
    assert paths(model) == tennis_tree("> 75", "<= 75")
    # It is played on the 4 overcast days, but not on the 5 sunny (and humid) or 5 rainy (and windy) ones.
    day = {"outlook": [None], "temperature": [70], "humidity": [90], "wind": ["strong"]}
    np.testing.assert_allclose(model.predict_proba(pd.DataFrame(day)), [[10 / 14, 4 / 14]])


def generated(seed=0):
    """Numbers and levels with missing values, and a noisy target. This generator's stream is frozen."""
    rng = np.random.RandomState(seed)
    X = pd.DataFrame(rng.randint(200, size=(1500, 3)), columns=list("abc"))
    X["d"], X["e"] = rng.choice(list("pqrstuvw"), 1500), rng.choice(list("xyz"), 1500)
    y = np.where(X.d < "s", X.a, 200 - X.b) + X.c * (X.e == "x") + rng.randint(90, size=1500)
    return X.mask(rng.rand(1500, 5) < 0.05).assign(target=y)


def split(frame):
    X = frame.drop(columns="target")
    return X.astype({name: "category" for name in X if X[name].dtype.kind not in "iuf"}), frame["target"]


def check_c45(X, y, leaves, mean_probability):
    """The figures are Weka 3.6.14's: the leaves that are not empty, and the mean probability of each training
    row's own class, which almost any change to the tree would move."""
    model = qw.C45Classifier().fit(X, y)
    own = model.predict_proba(X)[np.arange(len(y)), np.searchsorted(model.classes_, y)]
    assert (model.get_n_leaves(), own.mean()) == (leaves, pytest.approx(mean_probability, abs=1e-9))


def validate_m5(X, y):
    """Each tree's leaves, and the RMS error, with row i in fold i % 5."""
    folds, found, sizes = np.arange(len(y)) % 5, np.zeros(len(y)), []
    for fold in range(5):
        model = qw.M5Regressor().fit(X[folds != fold], y[folds != fold])
        found[folds == fold] = model.predict(X[folds == fold])
        sizes.append(model.get_n_leaves())
    return sizes, math.sqrt(np.mean((found - y) ** 2))


def test_c45_and_m5_match_weka_on_generated_data():
    X, y = split(generated())
    check_c45(X, y // 120, 87, 0.6711178571)
    # The second fold keeps one split that M5P prunes.
    assert validate_m5(X, y) == (
        pytest.approx([10, 18, 10, 11, 13], abs=1),
        pytest.approx(44.30922, rel=2e-3),
    )


@pytest.mark.parametrize(
    ("name", "leaves", "mean_probability"),
    [
        ("german_credit", 81, 0.7687537802),
        ("pima_diabetes", 20, 0.761692571),
        ("hepatitis", 11, 0.8728365627),
        ("hypothyroid", 7, 0.9890239758),
        external("votes", 6, 0.9480816973),
        external("soybean", 49, 0.901402684),
    ],
)
def test_c45_matches_j48(real_data, name, leaves, mean_probability):
    check_c45(*split(real_data(name)), leaves, mean_probability)


@pytest.mark.parametrize(
    ("name", "leaves", "error"),
    [
        ("cpu_performance", [5, 5, 4, 4, 5], 55.04357),
        ("airfoil", [50, 43, 46, 44, 50], 2.559869),
        external("california_housing", [181, 206, 173, 191, 234], 54449.35),
        external("bike_sharing", [229, 231, 224, 244, 240], 49.49334),
    ],
)
def test_m5_matches_m5p(real_data, name, leaves, error):
    assert validate_m5(*split(real_data(name))) == (leaves, pytest.approx(error, rel=1e-6))


def test_m5_recovers_and_shows_a_plane():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=300), "b": rng.choice(["p", "p", "q"], 300), "c": rng.random(300)})
    model = qw.M5Regressor().fit(X, 5 + 2 * X.a - 3 * (X.b == "q"))
    assert "5 + 2 * a - 3 * [b = q]" in qw.export_text(model)
    row = pd.DataFrame({"a": [np.nan], "b": [None], "c": [0.0]})
    assert model.predict(row)[0] == pytest.approx(5 + 2 * X.a.mean())


def graded(shares, rows=200):
    """A feature of codes, and two classes in exactly these shares for each code."""
    y = np.concatenate([np.arange(rows) < share * rows for share in shares])
    return np.repeat(np.arange(len(shares), dtype=float), rows)[:, None], y


@pytest.mark.parametrize(
    ("scale", "shares", "groups", "multiplier"),
    [
        ("ordered", [0.2, 0.2, 0.5, 0.2, 0.2], [0, 0, 1, 2, 2], 6),
        ("unordered", [0.2, 0.5, 0.8, 0.2, 0.5], [0, 1, 2, 0, 1], 25),
        ("floating", [0.2, 0.5, 0.5, 0.8, 0.2], [0, 1, 1, 2, 0], 12),
        ("floating", [0.2, 0.2, 0.5, 0.5, 0.8], [0, 0, 1, 1, 2], 12),
    ],
)
@pytest.mark.parametrize("family", [qw.CHAIDClassifier, qw.CHAIDRegressor])
def test_chaid_merges_alike_categories_and_adjusts_scipys_p_value(family, scale, shares, groups, multiplier):
    X, y = graded(shares)
    X[X == 4] = np.nan if scale == "floating" else 4
    model = family(max_depth=1, categorical_features=[0] if scale == "unordered" else None).fit(X, y)
    leaves, root = model.apply(X), model.nodes_[0]
    assert (leaves[::200] - 1).tolist() == groups
    if family is qw.CHAIDClassifier:
        expected = stats.chi2_contingency(pd.crosstab(leaves, y), correction=False)
    else:
        expected = stats.f_oneway(*(y[leaves == leaf] * 1.0 for leaf in root.children))
    assert root.statistic == pytest.approx(expected.statistic, rel=1e-10)
    assert root.log_p_value == pytest.approx(math.log(multiplier * expected.pvalue), rel=1e-10)
    assert f"p = {multiplier * expected.pvalue:.2g}" in qw.export_text(model)


def test_chaid_ranks_p_values_that_underflow():
    rng = np.random.default_rng(0)
    y = rng.random(20_000) < 0.5
    X = np.column_stack([y ^ (rng.random(20_000) < noise) for noise in (0.2, 0.1, 0.15)])
    root = qw.CHAIDClassifier(max_depth=1).fit(X, y).nodes_[0]
    assert (root.feature, root.p_value) == (1, 0)
    assert root.log_p_value == pytest.approx(math.log(2) + stats.norm.logsf(root.statistic**0.5), rel=1e-12)


def test_chaid_keeps_its_limits():
    X, y = split(generated())
    model = qw.CHAIDRegressor(min_samples_split=200, min_samples_leaf=0.04, alpha_split=1e-4).fit(X, y)
    assert model.get_depth() > 1 and min(node.weight for node in model.nodes_) >= 60
    assert all(node.weight >= 200 and node.p_value <= 1e-4 for node in model.nodes_ if node.children)


def stump(family, X, y, **params):
    return family(max_depth=1, ccp_alpha=0.0, **params).fit(X, y)


@pytest.mark.parametrize("family", [qw.QUESTClassifier, qw.CRUISEClassifier])
def test_the_tests_that_pick_a_feature_are_scipys(family):
    rng = np.random.default_rng(1)
    y, noise = np.arange(600) % 3, rng.normal(size=600)
    shifted, levels = noise + 0.4 * y, (rng.integers(4, size=600) + y) // 2
    stretched = np.concatenate([noise[:300], -noise[:300]]) * (1 + y)
    for x, is_unordered, expected in [
        (shifted, False, stats.f_oneway(*(shifted[y == k] for k in range(3)))),
        (levels, True, stats.chi2_contingency(pd.crosstab(levels, y), correction=False)),
        (stretched, False, stats.levene(*(stretched[y == k] for k in range(3)), center="mean")),
    ]:
        X = np.column_stack([rng.normal(size=600), x])
        root = stump(family, X, y, categorical_features=[False, is_unordered]).nodes_[0]
        assert (root.feature, root.statistic) == (1, pytest.approx(expected.statistic, rel=1e-10))
        assert root.log_p_value == pytest.approx(math.log(expected.pvalue), rel=1e-9)


def test_quest_cuts_where_the_superclasses_densities_meet():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 900, p=[0.2, 0.3, 0.5])
    x = rng.normal(np.array([0, 0.5, 4])[y], np.array([1, 1, 2])[y])

    def density(at, part):
        return len(part) * stats.norm.pdf(at, part.mean(), part.std(ddof=1))

    expected = optimize.brentq(lambda at: density(at, x[y < 2]) - density(at, x[y == 2]), 0, 4)
    assert stump(qw.QUESTClassifier, x[:, None], y).nodes_[0].cuts == [pytest.approx(expected)]


@pytest.mark.parametrize(("n_levels", "n_classes"), [(12, 2), (12, 4), (4, 7)])
def test_quest_splits_levels_as_it_would_their_discriminant_coordinates(n_levels, n_classes):
    rng = np.random.default_rng(0)
    codes, shares = rng.integers(n_levels, size=2000), rng.dirichlet(np.ones(n_classes), n_levels)
    y = (rng.random(2000)[:, None] > shares.cumsum(axis=1)[codes]).sum(axis=1)
    scores = LinearDiscriminantAnalysis(n_components=1).fit_transform(np.eye(n_levels)[codes, 1:], y)
    found = stump(qw.QUESTClassifier, codes[:, None], y, categorical_features=[0]).apply(codes[:, None])
    assert abs(np.corrcoef(found, stump(qw.QUESTClassifier, scores, y).apply(scores))[0, 1]) > 1 - 1e-9


def test_cruise_cuts_as_linear_discriminant_analysis_does_after_box_and_cox():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 3000, p=[0.3, 0.02, 0.38, 0.3])
    x = np.exp(rng.normal(np.array([0, 0.4, 1, 2])[y], 0.4))

    def spread(power):
        moved = pd.Series(stats.boxcox(x / stats.gmean(x), power))
        return ((moved - moved.groupby(y).transform("mean")) ** 2).sum()

    moved = stats.boxcox(x, optimize.minimize_scalar(spread, bounds=(-2, 2)).x)[:, None]
    expected = LinearDiscriminantAnalysis().fit(moved, y).predict(moved)
    model = stump(qw.CRUISEClassifier, x[:, None], y)
    assert model.get_n_leaves() == len(set(expected)) == 3
    assert np.mean(model.predict(x[:, None]) == expected) > 0.998


def test_cruise_cuts_a_spread_on_both_sides():
    noise, y = np.random.default_rng(0).normal(size=400), np.arange(800) % 2
    x = np.concatenate([noise, -noise]) * (1 + 4 * y)
    low, high = stump(qw.CRUISEClassifier, x[:, None], y).nodes_[0].cuts
    assert low == pytest.approx(-high) and 1 < high < 3


def test_only_cruise_2d_sees_a_pure_interaction():
    X = np.random.default_rng(0).integers(2, size=(400, 30))
    y = X[:, 11] ^ X[:, 23]
    params = {"max_depth": 2, "random_state": 0}
    assert qw.CRUISEClassifier(selection="2d", **params).fit(X, y).score(X, y) == 1
    assert qw.CRUISEClassifier(selection="1d", **params).fit(X, y).score(X, y) < 0.7


def unrelated(rng, n=200):
    columns = rng.normal(size=n), rng.exponential(size=n), *(rng.integers(k, size=n) for k in (4, 2, 20))
    return np.column_stack(columns), rng.integers(2, size=n)


@pytest.mark.parametrize(
    ("family", "params"),
    [(qw.QUESTClassifier, {}), (qw.CRUISEClassifier, {}), (qw.CRUISEClassifier, {"selection": "2d"})],
)
def test_no_kind_of_feature_is_favoured(family, params):
    rng, params = np.random.default_rng(0), {"categorical_features": [3, 4], "random_state": 0, **params}
    roots = [stump(family, *unrelated(rng), **params).nodes_[0].feature for _ in range(500)]
    np.testing.assert_allclose(np.bincount(roots) / 500, 0.2, atol=0.06)


def test_exhaustive_search_favours_many_levels():
    def best_gain(x, y):
        order = np.argsort(x)
        size, left = np.arange(1, len(y)), np.cumsum(y[order] - y.mean())[:-1]
        return (left**2 / size / size[::-1])[np.diff(x[order]) > 0].max()

    rng, roots = np.random.default_rng(0), []
    for X, y in (unrelated(rng) for _ in range(200)):
        codes = X[:, 4].astype(int)
        # With two classes, the best set of levels is a cut in the order of their shares.
        X[:, 4] = np.bincount(codes, y)[codes] / np.bincount(codes)[codes]
        roots.append(np.argmax([best_gain(x, y) for x in X.T]))
    assert np.mean(np.equal(roots, 4)) > 0.7


@pytest.mark.parametrize("family", [qw.QUESTClassifier, qw.CRUISEClassifier])
def test_the_pruning_table_matches_refitting_on_each_fold(family):
    X, y = load_iris(return_X_y=True)
    folds = np.arange(150) % 5
    model = family(cv=folds).fit(X, y)
    table = model.pruning_table_
    for row in range(1, len(table)):
        alpha = max(math.sqrt(table.alpha[row - 1] * table.alpha[row]), 1e-12)
        fits = [family(ccp_alpha=alpha).fit(X[folds != k], y[folds != k]) for k in range(5)]
        scores = [fit.score(X[folds == k], y[folds == k]) for k, fit in enumerate(fits)]
        assert table.cv_error[row] == pytest.approx(1 - np.mean(scores))
    assert model.get_n_leaves() == table.n_leaves[table.chosen]
    assert model.score(X, y) == pytest.approx(1 - table.train_error[table.chosen])
