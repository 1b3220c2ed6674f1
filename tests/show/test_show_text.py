"""Trees as text and as rules."""

import re

import multiway
import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import quickwood as qw
import quickwood.tree
from quickwood._file.columns import schema_from_json, schema_to_json
from quickwood._show.numbers import round_threshold
from quickwood._table import Schema, learn

EXPORTS = [qw.export_text, qw.export_rules, qw.export_graphviz, qw.plot_tree]
GRADES = ["poor", "fair", "good", "fine", "best"]


def fit(x, y, **options):
    return qw.DecisionTreeClassifier(random_state=0, **options).fit(pd.DataFrame({"x": x}), y)


def conditions(tree, **options):
    return re.findall(r"^if (.*) then", qw.export_rules(tree, **options), re.MULTILINE)


@pytest.mark.parametrize("kind", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_depth": 0}, {"max_depth": 1, "spacing": 1}, {"show_weights": True, "decimals": 4}],
    ids=str,
)
def test_text_is_scikit_learns_on_plain_numbers(kind, options):
    X, y = load_iris(return_X_y=True)
    ours, theirs = (getattr(module, kind)(max_depth=3).fit(X[:, 3:], y) for module in (qw, sklearn.tree))
    assert quickwood.tree.export_text(ours, **options) == sklearn.tree.export_text(theirs, **options)


def messy_table(rng, n_rows):
    table = pd.DataFrame(
        {
            "number": rng.normal(size=n_rows),
            "town": rng.choice([f"t{i}" for i in range(30)], n_rows),
            "pair": rng.choice(["on", "off"], n_rows),
            "grade": pd.Categorical(rng.choice(GRADES, n_rows), GRADES, ordered=True),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(50, size=n_rows), "D"),
        }
    )
    return table.mask(rng.random(table.shape) < 0.15)


def passes(test, table):
    """Which rows pass one condition of a rule, read as a person would."""
    test = test.strip("()")
    lower, name, relation, operand, or_missing = re.fullmatch(
        r"(?:(.+) < )?(\w+) (<=|>|=|not in|in|is) (.+?)( or missing)?", test
    ).groups()
    cells, is_missing = table[name], table[name].isna()
    read = {"number": float, "day": pd.Timestamp}.get(name, str)
    if relation == "is":
        return {"missing": is_missing, "not missing": ~is_missing}[operand]
    if relation in ("<=", ">"):
        found = cells <= read(operand) if relation == "<=" else cells > read(operand)
    else:
        found = cells.astype(str).isin(operand.strip("{}").split(", ")) ^ (relation == "not in")
    if lower:
        found &= cells > read(lower)
    return found.where(~is_missing, bool(or_missing))


@pytest.mark.parametrize("seed", range(6))
def test_each_row_meets_the_rule_of_its_leaf_and_no_other(seed):
    rng = np.random.default_rng(seed)
    X, fresh = messy_table(rng, 400), messy_table(rng, 400)
    tree = qw.DecisionTreeClassifier(random_state=0, splitter=["best", "random"][seed % 2], max_leaf_nodes=60)
    tree.fit(X, rng.choice(["a", "b", "c"], 400))
    rules = re.findall(r"if (.*) then (\w)  \[(\d+) row", qw.export_rules(tree))
    leaves, reached, predicted = (
        np.flatnonzero(tree.tree_.feature < 0),
        tree.apply(fresh),
        tree.predict(fresh),
    )
    for leaf, (tests, label, n_rows) in zip(leaves, rules, strict=True):
        tests = tests.split(" and ")
        assert len({re.search("|".join(X), test)[0] for test in tests}) == len(tests)
        met = np.all([passes(test, fresh) for test in tests], axis=0)
        assert (met == (reached == leaf)).all() and (predicted[met] == label).all()
        assert int(n_rows) == tree.tree_.n_node_samples[leaf]


def test_missing_values_against_the_rest_read_as_missing():
    for cell in (5.0, "a", True, pd.Timestamp("2024-01-01")):
        tree = fit([cell, cell, None, None], [0, 0, 1, 1])
        present, absent = conditions(tree)
        assert absent == "x is missing" and present in ("x is not missing", "x = a")
        assert "x is missing" in qw.export_text(tree)


def test_missing_values_are_mentioned_where_the_data_had_some():
    assert conditions(fit([1, 2, 3, None], [0, 1, 1, 1])) == ["x <= 1.5", "x > 1.5 or missing"]
    assert conditions(fit([1, 2, 3], [0, 1, 1])) == ["x <= 1.5", "x > 1.5"]
    assert conditions(fit([1, 2, 3], [0, 0, 1]), show_missing=True) == ["x <= 2.5 or missing", "x > 2.5"]


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, pd.DataFrame, sparse.csr_array, list])
def test_the_schema_keeps_which_columns_had_missing_values(form):
    schema = learn(form(np.array([[0, np.nan, 0, np.inf, 1], [0, 1, 0, -np.inf, np.nan]])), owner="test")[0]
    assert (
        schema.columns_with_missing == schema_from_json(schema_to_json(schema)).columns_with_missing == (1, 4)
    )
    assert schema == Schema(5)


def test_levels_never_show_as_codes():
    graded = fit(pd.Categorical(GRADES, GRADES, ordered=True), [0, 0, 1, 1, 2])
    assert conditions(graded) == ["x <= fair", "fair < x <= fine", "x = best"]
    assert conditions(fit(["off", "on"], [0, 1])) == ["x = off", "x = on"]
    assert conditions(fit([False, True], [0, 1])) == ["x = False", "x = True"]
    assert '{"a, b", "missing"}' in qw.export_text(fit(["a, b", "missing", "c"], [0, 0, 1]))


def test_only_levels_that_reach_a_node_are_listed():
    tree = fit(list("aabbccddee"), [0, 0, 0, 0, 1, 1, 1, 1, 2, 2])
    assert sorted(conditions(tree)) == ["x = e", "x in {a, b}", "x in {c, d}"]


def test_a_long_set_is_named_by_what_it_lacks():
    tree = fit([f"v{i}" for i in range(200)] * 3, [i < 2 for i in range(200)] * 3)
    assert conditions(tree) == ["x in {v0, v1}", "x not in {v0, v1}"]


@pytest.mark.parametrize(
    "pair",
    [
        (0, 1e-7),
        (1.7e9, 1.7e9 + 1),
        (0.12, 0.13),
        (0.9999999, 1),
        (1.7e9, 1.7e9 + 0.001),
        (-1e-300, 0),
        (1e300, 2e300),
    ],
    ids=str,
)
def test_a_shown_threshold_parts_the_values(pair):
    tree = fit(pair, [0, 1])
    dot = qw.export_graphviz(tree).replace("&lt;", "<")
    for text in (qw.export_text(tree), qw.export_rules(tree), qw.export_rules(tree, decimals=0), dot):
        assert pair[0] < float(re.search(r"<= (\S+)", text)[1]) < pair[1]


def test_rounding_drops_noise_and_keeps_the_order_of_a_path():
    assert round_threshold(0.800000011920929, 2, np.inf) == 0.8
    assert round_threshold(3.0355499999999997, 3, np.inf) == 3.03555
    assert round_threshold(0.123456789, 2, np.inf) == 0.12
    tree = fit(0.123456789 + 1e-7 * np.arange(8), np.arange(8))
    for lower, upper in re.findall(r"(\S+) < x <= (\S+)", qw.export_rules(tree, decimals=1)):
        assert float(lower) < float(upper)
    assert len(set(re.findall(r"<= (\S+)", qw.export_text(tree)))) == 7


@pytest.mark.parametrize("y", [(1e-8, 3e-8), (1e9, 1e9 + 0.001), (-1.5e100, 1e100)], ids=str)
def test_predictions_can_be_told_apart_at_any_scale(y):
    text = qw.export_text(qw.DecisionTreeRegressor().fit([[0], [1]], y))
    assert [float(value) for value in re.findall(r"\[(.*)\]", text)] == list(y)


def test_names_come_from_the_fit_or_the_caller():
    forest = qw.RandomForestClassifier(2, bootstrap=False).fit(pd.DataFrame({"age": [1, 2]}), ["no", "yes"])
    tree = forest.estimators_[0]
    assert qw.export_rules(tree).startswith("if age <= 1.5 then no  [1 row, 100% right]\n")
    for names in (np.array(["stay", "yes"]), {"no": "stay"}, iter(["stay", "yes"])):
        assert "years <= 1.5 then stay" in qw.export_rules(tree, feature_names=["years"], class_names=names)
    with pytest.warns(UserWarning, match="class_names has 1 names, but the tree has 2") as caught:
        assert "then yes" in qw.export_rules(tree, class_names=["stay"])
    assert caught[0].filename == __file__
    with pytest.raises(ValueError, match="not in class_names"):
        qw.export_text(tree, class_names={"No": "stay"})


def test_several_outputs():
    X, y = [[0], [1], [2]], [["a", "x"], ["a", "y"], ["b", "z"]]
    tree = qw.DecisionTreeClassifier().fit(X, y)
    assert "weights: [[0.00, 1.00], [0.00, 0.00, 1.00]] class: [b, z]" in qw.export_text(
        tree, show_weights=True
    )
    assert "then [B, Z]" in qw.export_rules(tree, class_names=[["A", "B"], {"z": "Z"}])
    assert "value: [5.00, 6.00]" in qw.export_text(
        qw.DecisionTreeRegressor().fit(X, [[1, 2], [3, 4], [5, 6]])
    )


def test_one_leaf():
    tree = fit([1, 2], ["a", "a"])
    assert qw.export_text(tree) == "|--- class: a\n"
    assert qw.export_rules(tree) == "always a  [2 rows, 100% right]\n"


def test_cut_rules_say_what_is_left_out():
    tree = qw.DecisionTreeRegressor().fit(np.arange(2048.0)[:, None], np.arange(2048))
    *rules, last = qw.export_rules(tree).splitlines()
    assert len(rules) == 512 and all(rule.endswith("[4 rows, 4 leaves cut]") for rule in rules)
    assert last == "Shown to depth 9 of 11. The tree has 2,048 leaves."
    assert len(conditions(tree, max_depth=None)) == 2048


def test_a_chain_of_depth_20000():
    tree = multiway.chain(20_000)
    assert qw.export_text(tree, max_depth=None).count("class:") == 20_001
    assert len(conditions(tree, max_depth=None)) == 20_001


def test_multiway_splits_notes_and_shared_missing_values():
    assert qw.export_text(multiway.classifier(), show_weights=True).splitlines() == [
        "|--- sky in {fog, rain} or missing  (p = 0.003)",
        "|   |--- weights: [2.50, 0.00] class: stay",
        "|--- sky = snow",
        "|   |--- weights: [0.00, 0.00] class: play  (no training rows)",
        "|--- sky = sun",
        "|   |--- wind <= 1.50 or a share of missing",
        "|   |   |--- weights: [0.00, 3.25] class: play",
        "|   |--- 1.50 < wind <= 3.50 or a share of missing",
        "|   |   |--- weights: [0.00, 2.75] class: play",
        "|   |--- wind >  3.50 or a share of missing",
        "|   |   |--- weights: [1.50, 0.00] class: stay",
    ]


def test_leaf_equations():
    assert "value: 1.5 - 2e-05 * wind + 3 * [sky in {rain, snow}]" in qw.export_text(multiway.regressor())


@pytest.mark.parametrize("export", EXPORTS)
def test_what_is_not_a_fitted_tree_is_refused(export):
    tree = fit([0, 1], [0, 1])
    wrong = {
        "estimators_": qw.RandomForestClassifier(2).fit([[0], [1]], [0, 1]),
        "last step": make_pipeline(tree),
        "sklearn.tree": sklearn.tree.DecisionTreeClassifier(),
        "the class": qw.DecisionTreeClassifier,
    }
    for hint, model in wrong.items():
        with pytest.raises(TypeError, match=hint):
            export(model)
    with pytest.raises(NotFittedError):
        export(qw.DecisionTreeClassifier())
    for name, value in {"max_depth": -1, "feature_names": "x", "class_names": 3}.items():
        with pytest.raises(ValueError, match=name):
            export(tree, **{name: value})


def test_a_tree_names_the_criterion_that_it_was_grown_with():
    tree = qw.DecisionTreeClassifier(criterion="entropy").fit([[0], [1]], [0, 1]).set_params(criterion="gini")
    assert "entropy = 1" in qw.export_graphviz(tree)


def test_a_threshold_is_printed_without_rounding_noise():
    rules = str(qw.export_rules(qw.DecisionTreeRegressor().fit({"x": [93.65, 93.7]}, [0, 1])))
    assert "93.675" in rules and "93.6750" not in rules


def test_a_threshold_just_under_a_short_decimal_keeps_its_sides():
    tree = qw.DecisionTreeRegressor().fit({"x": [0.1, 0.7]}, [0, 1])
    assert "x <= 0.3999999 " in str(qw.export_rules(tree))
    assert tree.predict({"x": [0.3999999, 0.4]}).tolist() == [0, 1]
