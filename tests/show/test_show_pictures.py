"""Trees as matplotlib figures, as DOT, and in notebooks."""

import inspect
import io
import itertools
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import multiway
import numpy as np
import pandas as pd
import pydotplus
import pytest
import sklearn
import sklearn.tree
from matplotlib.transforms import Bbox
from sklearn.datasets import load_iris

import quickwood as qw
import quickwood.tree
from quickwood._show.cards import Deck, Style
from quickwood._show.outline import Limit, Outline
from quickwood._show.scene import Scene
from quickwood._show.subject import Subject
from quickwood._show.svg import measure

IRIS = load_iris()
needs_dot = pytest.mark.skipif(shutil.which("dot") is None, reason="Graphviz is not installed")


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def iris():
    return qw.DecisionTreeClassifier(random_state=0).fit(IRIS.data, IRIS.target)


def noisy_tree(seed, n_rows=300, **options):
    rng = np.random.default_rng(seed)
    towns = rng.choice([f"town {i}" for i in range(40)], n_rows)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "a much longer name": rng.random(n_rows), "town": towns})
    tree = qw.DecisionTreeClassifier(random_state=0, **options)
    return tree.fit(X.mask(rng.random(X.shape) < 0.1), rng.integers(2 + seed, size=n_rows))


def svg_texts(markup):
    svg = ElementTree.fromstring(re.search(r"<svg.*</svg>", markup, re.DOTALL)[0])
    return [text.text.strip() for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def plotted(tree, **options):
    return [label.get_text() for label in qw.plot_tree(tree, **options)]


def rendered(dot):
    return subprocess.run(
        ["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True
    ).stdout.decode()


def assert_apart(boxes):
    assert not any(one.fully_overlaps(other) for one, other in itertools.combinations(boxes, 2))


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_every_argument_of_scikit_learns_is_taken(name):
    ours, theirs = (
        inspect.signature(getattr(module, name)).parameters for module in (quickwood.tree, sklearn.tree)
    )
    assert all(ours[key].kind == parameter.kind for key, parameter in theirs.items())


@pytest.mark.parametrize("seed", range(8))
def test_no_boxes_or_texts_overlap(seed):
    tree = noisy_tree(seed, max_leaf_nodes=25) if seed else multiway.classifier()
    scene = Scene(Deck(Outline(Subject(tree, "test"), None, Limit(0, 0)), Style()), measure)
    frames = [Bbox.from_bounds(*box[:4]) for box in scene.boxes if box.border]
    outside = [
        Bbox.from_bounds(text.x - width / 2, text.y - 0.8, width, 1)
        for text in scene.texts
        if text.color is None and (width := measure(text.text, text.is_bold) * text.size)
    ]
    assert len(frames) == (49 if seed else 7)
    assert_apart(frames + outside)
    assert all(0 <= b.x0 < b.x1 <= scene.width and 0 <= b.y0 < b.y1 <= scene.height for b in frames + outside)


@pytest.mark.parametrize("fontsize", [None, 6, 40])
def test_drawn_text_stays_apart_and_inside_when_the_figure_shrinks(iris, fontsize):
    figure, ax = plt.subplots(figsize=(14, 10))
    labels = qw.plot_tree(iris, fontsize=fontsize)
    if fontsize == 6:
        assert max(label.get_fontsize() for label in labels) == pytest.approx(6)
    for size in ((14, 10), (9, 8)):
        figure.set_size_inches(size)
        figure.canvas.draw()
        boxes = [label.get_window_extent().padded(-1) for label in labels]
        assert_apart(boxes)
        assert all(ax.bbox.contains(*box.min) and ax.bbox.contains(*box.max) for box in boxes)


def test_a_node_gives_its_figures(iris):
    texts = plotted(iris, class_names=IRIS.target_names, node_ids=True)
    assert texts[:5] == ["setosa", "value = [50, 50, 50]", "samples = 150 (100%)", "gini = 0.667", "node #0"]
    texts = plotted(iris, label="root", proportion=True, impurity=False)
    assert texts[:3] == ["0", "value = [33%, 33%, 33%]", "samples = 100%"]
    assert "100% · 0% · 0%" in texts and not any("gini" in text for text in texts)


def test_the_tutorial_plot_with_arrays_of_names_even_one_short(iris):
    names, options = np.array(IRIS.feature_names), {"filled": True, "fontsize": 6}
    texts = plotted(iris, feature_names=names, class_names=IRIS.target_names, **options)
    assert {"petal width (cm)", "virginica"} <= set(texts)
    with pytest.warns(UserWarning, match="feature_names has 3 names") as caught:
        texts = plotted(iris, feature_names=names[:-1], class_names=IRIS.target_names, **options)
    assert len(caught) == 1 and {"petal length (cm)", "feature_3"} <= set(texts)


@needs_dot
@pytest.mark.filterwarnings("ignore:::pydotplus.parser")
def test_the_tutorial_graph_through_pydotplus(iris):
    file = io.StringIO()
    options = {"filled": True, "rounded": True, "special_characters": True, "max_depth": 1}
    assert qw.export_graphviz(iris, out_file=file, class_names=IRIS.target_names, **options) is None
    svg = pydotplus.graph_from_dot_data(file.getvalue()).create_svg().decode()
    assert svg.count('class="node"') == 3
    assert {"setosa", "… 8 leaves", "Shown to depth 1 of 5. The tree has 9 leaves."} <= set(svg_texts(svg))
    assert any(text.startswith("≤") for text in svg_texts(svg))


@needs_dot
def test_graph_files_and_layouts(iris, tmp_path):
    for path in (tmp_path / "a.dot", str(tmp_path / "b.dot")):
        qw.export_graphviz(iris, path, rotate=True, leaves_parallel=True, fontname='a "font"', rounded=False)
    dot = (tmp_path / "a.dot").read_text()
    assert dot == (tmp_path / "b.dot").read_text() and "rankdir=LR" in dot and "rank=same" in dot
    assert rendered(dot).count('class="node"') == iris.tree_.node_count


@pytest.mark.parametrize("form", ["notebook", "matplotlib", pytest.param("dot", marks=needs_dot)])
@pytest.mark.parametrize("name", ['<b>"a" & $x$\\n', '<b>"a" & $x$\n', "\\N ]]> &amp; é\\", "$\\frac$ \x00"])
def test_names_stay_text(form, name):
    tree = qw.DecisionTreeClassifier().fit(
        pd.DataFrame({name: [0, 1]}), pd.Series([name + "!", "z"], dtype=object)
    )
    if form == "matplotlib":
        labels = qw.plot_tree(tree)
        plt.gcf().canvas.draw()
        assert not any(label.get_parse_math() for label in labels)
        texts = [label.get_text() for label in labels]
    else:
        texts = svg_texts(tree._repr_html_() if form == "notebook" else rendered(qw.export_graphviz(tree)))
    shown = name.replace("\n", "\\n").replace("\x00", "\\x00")
    assert {shown, shown + "!"} <= set(texts)


def test_fills_follow_class_and_value(iris):
    def fills(tree, **options):
        return [
            bytes.fromhex(c) for c in re.findall(r'fillcolor="#(\w+)"', qw.export_graphviz(tree, **options))
        ]

    assert set(fills(iris, filled=False)) == {b"\xff\xff\xff"}
    for fill, shares in zip(
        fills(iris, fill_colors=["red", (0, 1, 0), "#00f"]), iris.tree_.value, strict=True
    ):
        assert np.argmax(list(fill)) == shares.argmax()
    root, low, high = map(sum, fills(qw.DecisionTreeRegressor().fit([[0], [1]], [3, 9])))
    assert low > root > high
    with pytest.raises(ValueError, match="fill_colors has 1 colours, but this tree takes 3"):
        qw.plot_tree(iris, fill_colors=["red"])


def test_large_trees_are_cut_to_the_space_and_say_so():
    tree, depths = noisy_tree(1, 2000), []
    ending = f" of {tree.get_depth()}. The tree has {tree.get_n_leaves():,} leaves."
    for size in ((5, 4), (30, 12)):
        texts = plotted(tree, ax=plt.subplots(figsize=size)[1])
        assert texts[-1].endswith(ending)
        depths.append(int(texts[-1].split()[3]))
    assert depths[0] < depths[1]
    assert ending in tree._repr_html_() and ending in qw.export_graphviz(tree)
    cut = [
        int(n.replace(",", ""))
        for n in re.findall(r"([\d,]+) leaves</td>", qw.export_graphviz(tree, max_depth=3))
    ]
    shown = (tree.tree_.feature < 0) & (tree.tree_.compute_node_depths() <= 4)
    assert sum(cut) + shown.sum() == tree.get_n_leaves()


def test_a_very_wide_split_keeps_its_largest_branches():
    texts = svg_texts(multiway.fan(1000)._repr_html_())
    assert "t0999" in texts and "t0000" not in texts and "without the 936 smallest branches" in texts[-1]


def test_nothing_recurses_on_a_chain():
    tree = multiway.chain(1500)
    assert qw.export_graphviz(tree, max_depth=None).count(" -> ") == 3000
    scene = Scene(Deck(Outline(Subject(tree, "test"), None, Limit(0, 0)), Style()), measure)
    assert len(scene.curves) == 3000


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (multiway.classifier(), {"p = 0.003", "fog, rain", "or missing", "branches share missing"}),
        (multiway.regressor(), {"- 2e-05 * wind", "+ 3 * [sky in {rain, snow}]"}),
        (qw.DecisionTreeClassifier().fit([[5], [np.nan]], [0, 1]), {"missing", "not missing"}),
        (qw.DecisionTreeClassifier().fit([[0], [1]], [["a", "x"], ["b", "y"]]), {"a", "b", "x", "y"}),
        (qw.DecisionTreeRegressor().fit([[0], [1]], [[1, 200], [3, 400]]), {"3.00", "400"}),
        (qw.DecisionTreeRegressor().fit([[0]], [1234.567]), {"1,235"}),
    ],
)
def test_every_kind_of_tree_is_drawn_alike_in_both_forms(tree, expected):
    assert expected <= set(svg_texts(tree._repr_html_())) & set(plotted(tree))
    plt.gcf().canvas.draw()


@pytest.mark.parametrize("kind", [qw.DecisionTreeClassifier, qw.RandomForestClassifier])
def test_only_a_fitted_model_has_its_own_form_in_a_notebook(kind):
    model = kind()
    assert "sk-top-container" in model._repr_html_()
    html = model.fit(IRIS.data, IRIS.target)._repr_html_()
    assert "sk-top-container" not in html
    assert model._repr_mimebundle_() == {"text/plain": repr(model), "text/html": html}
    with sklearn.config_context(display="text"):
        assert not hasattr(model, "_repr_html_") and "text/html" not in model._repr_mimebundle_()


def test_a_forest_shows_a_summary():
    X = pd.DataFrame(IRIS.data, columns=["a", "b", "<i>c", "d"])
    forest = qw.RandomForestClassifier(20, oob_score=True, random_state=0)
    forest.fit(X, np.array(["<u>", "v", "w"])[IRIS.target])
    texts = list(ElementTree.fromstring(forest._repr_html_()).itertext())
    assert {"20 trees", "<u>, v, w", f"{forest.oob_score_:.4g}"} <= set(texts)
    assert [text for text in texts if text in X] == list(X.columns[np.argsort(-forest.feature_importances_)])


def test_only_plots_need_matplotlib():
    script = """
import sys
sys.modules["matplotlib"] = None
import quickwood as qw
import quickwood.tree
tree = qw.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
print("<svg" in tree._repr_html_(), "digraph" in qw.export_graphviz(tree))
qw.plot_tree(tree)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"] and "pip install matplotlib" in done.stderr


@pytest.mark.parametrize("y", [IRIS.target, np.zeros(150)], ids=["iris", "one leaf"])
def test_the_pruning_plot_shows_the_table(y):
    table = qw.DecisionTreeClassifier(ccp_alpha="cv", random_state=0).fit(IRIS.data, y).pruning_table_
    ax = table.plot()
    ax.figure.canvas.draw()
    held_out, training, _, chosen = (line.get_xydata().T.tolist() for line in ax.lines)
    assert held_out == [table.n_leaves.tolist(), table.cv_error.tolist()]
    assert training[1] == table.train_error.tolist()
    assert chosen == [[table.n_leaves[table.chosen]], [table.cv_error[table.chosen]]]
    assert table.plot(ax) is ax
