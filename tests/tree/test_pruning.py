"""Each way of pruning a tree."""

from dataclasses import replace

import numpy as np
import pytest
from samples import CRITERIA, assert_same_trees, forest_for, is_for_classes, output, table, tree_for
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.utils.class_weight import compute_sample_weight

import quickwood as qw

# rpart 4.1.19 on table("squared_error", 200, seed=1): rpart(y ~ ., cp = 0, xval = (0:199) %% 10 + 1)$cptable
RPART = np.array(
    [
        # CP, nsplit, rel error, xerror, xstd
        [0.2386049002, 0, 1.00000000, 1.00565858, 0.19083391],
        [0.0694199200, 1, 0.76139510, 0.80640178, 0.14433593],
        [0.0540232528, 2, 0.69197518, 0.85878060, 0.15082691],
        [0.0311653846, 3, 0.63795193, 0.83043767, 0.13925400],
        [0.0287841710, 5, 0.57562116, 0.85871262, 0.14067639],
        [0.0210957847, 7, 0.51805282, 0.89858775, 0.14549932],
        [0.0179505107, 8, 0.49695703, 0.89676030, 0.14057878],
        [0.0101434977, 9, 0.47900652, 0.86060784, 0.13620772],
        [0.0054520349, 11, 0.45871952, 0.87364290, 0.13574916],
        [0.0015721171, 13, 0.44781546, 0.87582236, 0.13640031],
        [0.0015291031, 14, 0.44624334, 0.87110283, 0.13631735],
        [0.0013051705, 15, 0.44471423, 0.86891250, 0.13635249],
        [0.0000000000, 16, 0.44340906, 0.87058209, 0.13615671],
    ]
)


def like_rpart(**options):
    tree = qw.DecisionTreeRegressor(min_samples_split=20, min_samples_leaf=7, **options)
    return tree.fit(*table("squared_error", 200, seed=1))


def losses(criterion, y, predicted):
    if is_for_classes(criterion):
        return y != predicted
    if criterion == "poisson":
        return y * np.log(y / predicted) - y + predicted
    return np.abs(y - predicted) ** (2 if criterion == "squared_error" else 1)


def test_the_table_equals_rparts():
    found = like_rpart(ccp_alpha="cv", cv=np.arange(200) % 10).pruning_table_
    errors = np.array([found.alpha, found.train_error, found.cv_error, found.std_error]).T
    np.testing.assert_allclose(errors / found.train_error[0], RPART[:, [0, 2, 3, 4]], atol=1e-8)
    np.testing.assert_array_equal(found.n_leaves - 1, RPART[:, 1])


def test_cp_prunes_as_rpart_does():
    assert [like_rpart().prune(cp=cp).get_n_leaves() for cp in (0.05, 0.02, 0.01)] == [4, 9, 12]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_the_table_equals_refitting_each_fold(criterion):
    X, y = table(criterion, missing=0.1)
    weights, folds = np.random.default_rng(0).uniform(0.5, 2, len(y)), KFold(3)
    tree = tree_for(criterion, min_samples_leaf=15, ccp_alpha="cv", cv=folds)
    found = tree.fit(X, y, weights).pruning_table_
    for row in range(1, len(found) - 1):
        alpha, predicted = np.sqrt(found.alpha[row - 1] * found.alpha[row]), np.empty(len(y))
        fixed = clone(tree).set_params(ccp_alpha=alpha)
        for train, test in folds.split(X):
            predicted[test] = fixed.fit(X[train], y[train], weights[train]).predict(X[test])
        assert found.cv_error[row] == pytest.approx(
            np.average(losses(criterion, y, predicted), weights=weights)
        )
        own = losses(criterion, y, fixed.fit(X, y, weights).predict(X))
        assert found.train_error[row] == pytest.approx(np.average(own, weights=weights))
        assert found.n_leaves[row] == fixed.get_n_leaves()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_rule_picks_its_row(criterion):
    X, y = table(criterion, 800)
    for rule, margin in (("cv", 1), ("cv_min", 0)):
        tree = tree_for(criterion, ccp_alpha=rule).fit(X, y)
        found = tree.pruning_table_
        best = found.cv_error.argmin()
        row = np.argmax(found.cv_error <= found.cv_error[best] + margin * found.std_error[best] + 1e-12)
        assert (found.chosen, tree.ccp_alpha_) == (row, found.alpha[row])
        assert 1 < tree.get_n_leaves() == found.n_leaves[row] < found.n_leaves[-1] / 3
        assert_same_trees(tree, tree_for(criterion, ccp_alpha=tree.ccp_alpha_).fit(X, y))


def test_noise_is_pruned_to_the_root():
    X, _ = table(rows=1000)
    assert tree_for("gini", ccp_alpha="cv").fit(X, np.arange(1000) % 3 == 0).get_n_leaves() == 1


def test_every_form_of_folds_agrees():
    forms = [
        KFold(4),
        list(KFold(4).split(range(200))),
        np.arange(200) // 50,
        (np.arange(200.0) // 50).tolist(),
    ]
    forms.append([(np.arange(200) // 50 != fold, np.arange(200) // 50 == fold) for fold in range(4)])
    assert len({repr(like_rpart(ccp_alpha="cv", cv=cv, random_state=0).pruning_table_) for cv in forms}) == 1


@pytest.mark.parametrize(
    "cv", [1, 2.5, "ten", [], [0, 1], [0] * 200, [([0], [999])], [([0, 1], [])], [([0.5], [1])], [0.5] * 200]
)
def test_bad_folds_are_refused(cv):
    with pytest.raises(ValueError, match="cv"):
        like_rpart(ccp_alpha="cv", cv=cv)


def test_too_many_folds_are_refused():
    with pytest.raises(ValueError, match="cv gives 20000 folds; the most for 20000 rows is 5000"):
        tree_for("gini", ccp_alpha="cv", cv=20_000).fit(*table(rows=20_000))


def test_cross_validation_takes_every_kind_of_data():
    X, y = table(outputs=2, missing=0.1)
    X[:, 0] = np.round(X[:, 0] * 2)
    tree = tree_for("gini", ccp_alpha="cv_min")
    assert_same_trees(clone(tree).fit(X, y), clone(tree).fit(sparse.csr_array(X), y))
    assert 1 < clone(tree).set_params(categorical_features=[0], max_bins=8).fit(X, y).get_n_leaves() < 50
    assert clone(tree).fit([[0], [1], [2]], ["a", "b", "c"]).get_n_leaves() == 1


def test_the_table_prints_the_choice():
    tree = tree_for("squared_error", ccp_alpha="cv").fit(*table("squared_error"))
    header, *lines = repr(tree.pruning_table_).splitlines()
    assert header.split() == ["alpha", "leaves", "train", "error", "cv", "error", "std", "error"]
    assert [int(line.split()[1]) for line in lines if "chosen" in line] == [tree.get_n_leaves()]
    assert len(lines) < 30 < len(tree.pruning_table_)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_pruning_by_alpha_equals_refitting(criterion):
    X, y = table(criterion, missing=0.1)
    whole = tree_for(criterion).fit(X, y)
    before = output(whole, X)
    for alpha in whole.cost_complexity_pruning_path(X, y).ccp_alphas[::15]:
        pruned = whole.prune(ccp_alpha=alpha)
        assert_same_trees(pruned, tree_for(criterion, ccp_alpha=alpha).fit(X, y))
        assert_same_trees(pruned, clone(pruned).fit(X, y))
    np.testing.assert_array_equal(output(whole, X), before)


def test_pruning_to_a_size():
    whole = like_rpart()
    assert [whole.prune(n_leaves=n).get_n_leaves() for n in range(1, 20)] == [*range(1, 18), 17, 17]
    for cp, splits in RPART[:, :2]:
        assert_same_trees(whole.prune(n_leaves=int(splits) + 1), whole.prune(cp=cp + 1e-9))


def test_pruned_trees_can_be_pruned_again():
    tree = tree_for("gini", ccp_alpha="cv_min").fit(*table())
    again = tree.prune(n_leaves=3).prune(ccp_alpha=1.0)
    assert again.get_n_leaves() == 1
    assert not hasattr(again, "pruning_table_")


@pytest.mark.parametrize("criterion", CRITERIA)
def test_pruning_against_rows_finds_the_best_subtree(criterion):
    tree = tree_for(criterion, max_depth=4).fit(*table(criterion, missing=0.1))
    X, y = table(criterion, 100, seed=1, missing=0.1)
    nodes, passes = tree.tree_, tree.decision_path(X).toarray().astype(bool)
    guesses = nodes.value[:, 0].argmax(axis=1) if is_for_classes(criterion) else nodes.value[:, 0, 0]

    def subtrees(node):
        """The loss and leaves of every pruning of a node's branch."""
        found = [(losses(criterion, y[passes[:, node]], guesses[node]).sum(), 1)]
        if nodes.feature[node] >= 0:
            left, right = subtrees(nodes.children_left[node]), subtrees(nodes.children_right[node])
            found += [(a + b, m + n) for a, m in left for b, n in right]
        return found

    loss, leaves = min(subtrees(0), key=lambda subtree: (round(subtree[0], 9), subtree[1]))
    pruned = tree.prune(X, y)
    assert losses(criterion, y, pruned.predict(X)).sum() == pytest.approx(loss)
    assert pruned.get_n_leaves() == leaves


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 20}], ids=str)
def test_pruning_against_rows_weighs_them_as_a_fit_does(class_weight):
    X, y = table("squared_error", 4000)
    y = (y > np.quantile(y, 0.95)).astype(int)
    tree = tree_for("gini", class_weight=class_weight, max_depth=4).fit(X[:2000], y[:2000])
    X, y = X[2000:], y[2000:]
    weights = compute_sample_weight(class_weight, y)
    pruned = tree.prune(X, y)
    assert pruned.score(X, y, weights) >= tree.score(X, y, weights) > 0.6
    assert_same_trees(pruned, tree.set_params(class_weight=None).prune(X, y, sample_weight=weights))
    assert tree.prune(X, y).get_n_leaves() < pruned.get_n_leaves()


def test_a_whole_weight_on_a_validation_row_is_that_many_copies():
    tree = tree_for("squared_error").fit(*table("squared_error"))
    (X, y), times = table("squared_error", seed=1), np.arange(300) % 4
    assert_same_trees(tree.prune(X, y, sample_weight=times), tree.prune(X.repeat(times, 0), y.repeat(times)))


def test_poisson_needs_counts_to_prune_against():
    X, y = table("poisson")
    with pytest.raises(ValueError, match="negative"):
        tree_for("poisson").fit(X, y).prune(X, -y)


def test_a_forests_trees_are_pruned():
    X, y = table()
    whole, pruned = (forest_for("gini", ccp_alpha=alpha).fit(X, y) for alpha in (0.0, 0.01))
    for one, other in zip(whole, pruned, strict=True):
        assert_same_trees(one.prune(ccp_alpha=0.01), other)
        assert other.get_n_leaves() < one.get_n_leaves()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one"),
        ({"cp": 0.1, "n_leaves": 2}, "exactly one"),
        ({"X_val": [[0] * 5]}, "exactly one"),
        ({"cp": 0.1, "sample_weight": 1}, "only with X_val"),
        ({"cp": -1}, "'cp'"),
        ({"ccp_alpha": "cv"}, "'ccp_alpha'"),
        ({"n_leaves": 0}, "'n_leaves'"),
        ({"X_val": [[0] * 5], "y_val": ["zero"]}, "none of the tree's classes"),
        ({"X_val": [[0] * 4], "y_val": [0]}, "4 features"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(NotFittedError):
        tree_for("gini").prune(**arguments)
    with pytest.raises(ValueError, match=message):
        tree_for("gini").fit(*table()).prune(**arguments)


def test_the_size_chosen_does_not_depend_on_the_scale_of_y():
    X = np.random.default_rng(0).normal(size=(300, 3))
    tree = qw.DecisionTreeRegressor(ccp_alpha="cv", random_state=0)
    leaves = [tree.fit(X, (3 * X[:, 1] + X[:, 2]) * scale).get_n_leaves() for scale in (1, 1e-100, 1e100)]
    assert leaves[0] == leaves[1] == leaves[2] < 150


def test_the_printed_table_shows_its_best_row():
    X, y = table("squared_error", 3000)
    pruning = qw.DecisionTreeRegressor(ccp_alpha="cv", random_state=0).fit(X, y).pruning_table_
    errors = np.where(np.arange(len(pruning)) == len(pruning) // 2, 0, pruning.cv_error)
    best = [line for line in repr(replace(pruning, cv_error=errors)).splitlines() if "lowest" in line]
    assert [int(line.split()[1]) for line in best] == [pruning.n_leaves[len(pruning) // 2]]
