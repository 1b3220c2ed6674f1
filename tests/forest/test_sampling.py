"""How a forest draws its rows, and the out-of-bag scores that follow."""

import numpy as np
import pytest
from samples import assert_same_trees, forest_for, output, table, tree_for
from sklearn.metrics import balanced_accuracy_score, r2_score

import quickwood as qw

X = np.arange(100.0)[:, None]
RARE = (np.arange(100) % 20 == 0).astype(int)
SAMPLINGS = [
    {},
    {"max_samples": 0.3},
    {"max_samples": 2.0},
    {"replace": False},
    {"class_weight": "balanced"},
    {"class_weight": "balanced", "replace": False},
    {"class_weight": "balanced_subsample"},
    {"class_sampling": "under"},
    {"class_sampling": "under", "replace": False},
    {"class_sampling": "over"},
    {"class_sampling": "stratified"},
    {"class_sampling": {0: 50, 1: 400}},
    {"class_sampling": "under", "voting": "hard"},
]


def draws(forest, rows):
    """How often each tree drew each row."""
    return np.array([np.bincount(drawn, minlength=rows) for drawn in forest.estimators_samples_])


@pytest.mark.parametrize("criterion", ["gini", "squared_error", "absolute_error"])
def test_each_tree_is_grown_on_its_bag(criterion):
    x, y = table(criterion)
    forest = forest_for(criterion, max_features=None, max_depth=2).fit(x, y)
    for tree, counts in zip(forest, draws(forest, len(y)), strict=True):
        assert counts.sum() == len(y)
        assert_same_trees(
            tree, tree_for(criterion, max_depth=2, random_state=tree.random_state).fit(x, y, counts)
        )
    np.testing.assert_allclose(output(forest, x), np.mean([output(tree, x) for tree in forest], axis=0))


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
def test_out_of_bag_predictions_come_from_the_other_trees(sampling):
    x, y = table(classes=5)
    y = (y == 0).astype(int)
    forest = forest_for("gini", 80, oob_score=True, min_samples_leaf=3, **sampling).fit(x, y)
    is_out, shares = (
        draws(forest, len(y))[..., None] == 0,
        np.array([tree.predict_proba(x) for tree in forest]),
    )
    if "voting" in sampling:
        shares = np.eye(2)[shares.argmax(axis=2)]
    expected = (shares * is_out).sum(axis=0) / is_out.sum(axis=0)
    np.testing.assert_allclose(forest.oob_decision_function_, expected)
    assert forest.oob_score_ == (forest.oob_decision_function_.argmax(axis=1) == y).mean()


@pytest.mark.parametrize("sampling", SAMPLINGS, ids=str)
@pytest.mark.parametrize("grouped", [False, True])
def test_coin_flips_score_one_half(sampling, grouped):
    rng = np.random.default_rng(0)
    x, y = rng.random((1500, 4)), (rng.random(1500) < 0.2).astype(int)
    forest = forest_for("gini", 80, oob_score=balanced_accuracy_score, **sampling)
    forest.fit(x, y, groups=np.arange(1500) // 3 if grouped else None)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.05)


def test_rows_never_left_out_are_not_scored():
    y = 100 + (X[:, 0] >= 37)
    with pytest.warns(UserWarning, match="drawn by every tree") as caught:
        forest = forest_for("squared_error", 2, oob_score=True).fit(X, y)
    assert caught[0].filename == __file__
    is_scored = (draws(forest, 100) == 0).any(axis=0)
    np.testing.assert_array_equal(np.isnan(forest.oob_prediction_), ~is_scored)
    assert forest.oob_score_ == r2_score(y[is_scored], forest.oob_prediction_[is_scored]) > 0.8


@pytest.mark.parametrize("sampling", [s for s in SAMPLINGS if "max_samples" not in s], ids=str)
def test_every_row_is_left_out_of_a_fifth_of_the_trees(sampling):
    forest = forest_for("gini", 500, **sampling).fit(X, RARE)
    assert (draws(forest, 100) == 0).mean(axis=0).min() > 0.14


def test_scoring_does_not_change_the_model():
    scored, plain = (
        forest_for("gini", 60, class_weight="balanced", oob_score=on).fit(X, RARE) for on in (True, False)
    )
    assert_same_trees(scored, plain)
    assert not np.isnan(scored.oob_decision_function_).any()
    assert not hasattr(plain, "oob_score_")
    assert not hasattr(scored.set_params(oob_score=False).fit(X, RARE), "oob_score_")


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_out_of_bag_with_several_outputs(criterion):
    x, y = table(criterion, outputs=2)
    forest = forest_for(criterion, 40, oob_score=lambda y, found: np.mean(y == found)).fit(x, y)
    is_out = draws(forest, len(y))[:, 0] == 0
    expected = np.mean(
        [output(tree, x[:1]) for tree in forest],
        axis=0,
        where=is_out.reshape(-1, *[1] * (3 if criterion == "gini" else 2)),
    )
    found = forest.oob_decision_function_[0].T if criterion == "gini" else forest.oob_prediction_[0]
    np.testing.assert_allclose(found, expected.squeeze())


def test_several_outputs_of_many_classes_need_a_score_of_their_own():
    with pytest.raises(ValueError, match="Pass oob_score a function"):
        forest_for("gini", 40, oob_score=True).fit(*table(outputs=2))
    assert 0.4 < forest_for("gini", 40, oob_score=True).fit(*table(outputs=2, classes=2)).oob_score_ < 0.8


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"max_samples": 0.5}, 50),
        ({"max_samples": 0.29}, 29),
        ({"max_samples": 17}, 17),
        ({"max_samples": 1.5}, 150),
        ({"max_samples": 1e-9}, 1),
        ({"replace": False}, 63),
        ({"replace": False, "max_samples": 0.5}, 50),
    ],
)
@pytest.mark.parametrize("weights", [None, np.full(100, 0.01), np.linspace(1, 2, 100) / 150])
def test_the_size_of_a_bag(options, size, weights):
    counts = draws(forest_for("gini", **options).fit(X, RARE, weights), 100)
    assert set(counts.sum(axis=1)) == {size}
    assert options.get("replace", True) or counts.max() == 1


def test_weights_are_chances():
    weights = np.tile([0, 1, 2, 3], 25)
    forest = forest_for("gini", 400, max_depth=1, max_samples=30).fit(X, RARE, weights)
    shares = draws(forest, 100).reshape(-1, 4).sum(axis=0) / (400 * 30)
    np.testing.assert_allclose(shares, np.arange(4) / 6, rtol=0.06)
    assert forest[0].tree_.weighted_n_node_samples[0] == 30


def test_without_bootstrap_weights_weigh():
    x, y = table()
    weights = np.random.default_rng(0).random(len(y))
    options = {"max_features": None, "max_depth": 3, "class_weight": {0: 2, 1: 1, 2: 3}}
    forest = forest_for("gini", 1, bootstrap=False, **options).fit(x, y, weights)
    assert_same_trees(forest, tree_for("gini", **options).fit(x, y, weights))


def test_balanced_subsample_balances_each_bag():
    forest = forest_for("gini", class_weight="balanced_subsample").fit(X, np.arange(100) % 5 == 0)
    np.testing.assert_allclose([tree.tree_.value[0, 0] for tree in forest], 0.5)


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({"class_sampling": "under"}, [10, 10, 10]),
        ({"class_sampling": "over"}, [60, 60, 60]),
        ({"class_sampling": "stratified"}, [60, 30, 10]),
        ({"class_sampling": "stratified", "max_samples": 0.5}, [30, 15, 5]),
        ({"class_sampling": "under", "replace": False}, [6, 6, 6]),
        ({"class_sampling": {"c": 4, "a": 25, "b": 0}}, [25, 0, 4]),
    ],
)
def test_classes_are_drawn_apart(options, sizes):
    y = np.repeat(["a", "b", "c"], [60, 30, 10])
    for drawn in forest_for("gini", **options).fit(X, y).estimators_samples_:
        assert [np.count_nonzero(y[drawn] == label) for label in "abc"] == sizes


@pytest.mark.parametrize("replace", [True, False])
def test_groups_are_drawn_whole(replace):
    groups = [f"patient {row % 25}" for row in range(100)]
    counts = draws(forest_for("gini", replace=replace).fit(X, RARE, groups=groups), 100).reshape(5, 4, 25)
    assert (counts == counts[:, :1]).all()
    assert set(counts[:, 0].sum(axis=1)) == {25 if replace else 15}


@pytest.mark.parametrize("sampling", [{}, {"class_sampling": "under"}, {"class_weight": "balanced"}], ids=str)
def test_groups_stop_a_leak(sampling):
    rng = np.random.default_rng(0)
    groups = np.arange(2000) // 5
    x, y = rng.random((400, 4))[groups], rng.integers(0, 2, 400)[groups]
    forest = forest_for("gini", 40, oob_score=True, **sampling)
    assert forest.fit(x, y).oob_score_ > 0.95
    assert forest.fit(x, y, groups=groups).oob_score_ == pytest.approx(0.5, abs=0.07)


def test_hard_voting_counts_the_trees():
    x, y = table()
    forest = forest_for("gini", 9, voting="hard", max_depth=3).fit(x, np.array(list("abc"))[y])
    votes = np.mean([np.eye(3)[tree.predict(x).astype(int)] for tree in forest], axis=0)
    np.testing.assert_allclose(forest.predict_proba(x), votes)
    np.testing.assert_array_equal(forest.predict(x), forest.classes_[votes.argmax(axis=1)])
    assert not np.allclose(forest.set_params(voting="soft").predict_proba(x), votes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"bootstrap": False, "max_samples": 0.5}, "max_sample"),
        ({"bootstrap": False, "replace": False}, "replace=False needs"),
        ({"bootstrap": False, "class_sampling": "under"}, "class_sampling needs"),
        ({"replace": False, "max_samples": 101}, "cannot draw 101 from 100"),
        ({"replace": False, "class_sampling": "over"}, "needs replace=True"),
        ({"max_samples": 10**12}, "the most is"),
        ({"class_sampling": {0: 5}}, r"\[1\], are not in class_sampling"),
        ({"class_sampling": {0: 5, 1: 0.5}}, "class_sampling"),
        ({"class_sampling": {0: 0, 1: 0}}, "draws no rows"),
        ({"class_sampling": {0: 5, 1: 5}, "max_samples": 3}, "max_samples cannot"),
        ({"class_weight": {"0": 5, "1": 1}}, "not in class_weight"),
        ({"class_weight": {0: -1, 1: 1}}, "class_weight"),
        ({"class_weight": [1, 2]}, "class_weight must be a dict"),
        ({"class_weight": {0: 0, 1: 0}}, "not all zero"),
        ({"class_weight": {0: "heavy", 1: 1}}, "class_weight"),
    ],
)
def test_contradictions_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        qw.RandomForestClassifier(**options).fit(X, RARE)


def test_class_weight_and_class_sampling_cannot_both_set_the_draws():
    with pytest.raises(ValueError, match="Give only one"):
        forest_for("gini", class_sampling="under", class_weight={1: 20}).fit(X, RARE)
