"""What all the explanations share: how they are shown, repeated and kept."""

import hashlib
import io
import pickle

import numpy as np
import pytest
from cpu_paths import call_on
from explain_cases import case, flat, messy

import quickwood as qw

ODD = '<b>"a" & $x_$\n'


def digest(forest, X, y):
    """A checksum of every bit of everything that a forest can say."""
    results = [forest.oob_report_.curve, forest.shap_values(X[:1100]), forest.expected_value_]
    results += [forest.proximity(X[:300]), forest.proximity(X, top_k=3).indices]
    for found in (forest.oob_importances(X, y, kind) for kind in ("permutation", "impurity")):
        results += [found.mean, found.std_error]
    if getattr(forest, "quantiles", False):
        results += [forest.predict_quantiles(X, [0.1, 0.5]), forest.predict_interval(X, 0.8)]
    parts = [flat(result).tobytes() for result in results]
    return hashlib.sha256(b"".join([*parts, repr(forest.oob_report_).encode()])).hexdigest()


def digests(n_jobs):
    X, y = messy(1500)
    options = {
        "n_estimators": 35,
        "oob_score": True,
        "min_samples_leaf": 5,
        "random_state": 0,
        "n_jobs": n_jobs,
    }
    forests = qw.RandomForestRegressor(quantiles=True, **options), qw.RandomForestClassifier(**options)
    return [digest(f.fit(X, y), X, y) for f, y in zip(forests, (y, np.digitize(y, [-1, 1])), strict=True)]


@pytest.fixture(scope="module")
def digests_on_one_thread():
    return digests(n_jobs=1)


@pytest.mark.parametrize(("cpu", "n_jobs"), [("portable", 3), ("avx2", 4), ("avx512", 2)])
def test_results_are_the_same_bits_on_any_threads_and_cpu(digests_on_one_thread, cpu, n_jobs):
    assert call_on(cpu, digests, n_jobs) == digests_on_one_thread


KEPT = ["weighted groups", "hard votes", "several labels", "several numbers", "bins"]


@pytest.mark.parametrize("name", KEPT)
def test_everything_survives_pickling_and_saving(name, tmp_path):
    c = case(name)
    c.forest.save(tmp_path / "forest")
    for copy in qw.load(tmp_path / "forest"), pickle.loads(pickle.dumps(c.forest)):
        assert digest(copy, c.X, c.y) == digest(c.forest, c.X, c.y)


def test_forests_merged_from_the_same_rows_have_the_mean_of_their_importances():
    X, y = messy()
    parts = [qw.RandomForestRegressor(5, random_state=seed).fit(X, y) for seed in (0, 1)]
    *means, merged = (forest.oob_importances(X, y).mean for forest in (*parts, qw.merge(parts)))
    assert merged == pytest.approx(np.mean(means, axis=0))


def test_users_text_stays_text(plt):
    X, y = messy()
    X, y = X.rename(columns={"x": ODD}), np.where(y > 0, ODD + "!", "$")
    X["few"] = X.few.cat.rename_categories(lambda level: f"${level}_$")
    forest = qw.RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    report, importances, explanation = forest.oob_report_, forest.oob_importances(X, y), forest.explain(X)
    for shown in report, importances, explanation:
        assert '<b>"a" & $x_$\\n' in repr(shown)
        assert (
            "&lt;b&gt;&quot;a&quot; &amp; $x_$\\n" in shown._repr_html_() and "<b>" not in shown._repr_html_()
        )
    for ax in report.plot(), importances.plot(), explanation.plot(), explanation.plot(0):
        with plt.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(picture := io.StringIO(), format="svg")
        assert '>&lt;b&gt;"a" &amp; $x_$\\n' in picture.getvalue()


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_the_plot_of_importances_ranks_them(plt):
    c = case("numbers")
    found, given = c.forest.oob_importances(c.X, c.y), plt.subplots()[1]
    order = np.argsort(-found.mean)[:3]
    assert found.plot(top=3, ax=given) is given and labels(given) == list(found.names[order])
    assert [bar.get_width() for bar in given.patches] == list(found.mean[order])


@pytest.mark.parametrize(
    ("name", "target", "column"), [("numbers", None, ...), ("two classes", None, 1), ("four classes", 0, 0)]
)
def test_the_bars_of_one_row_lead_from_the_expected_value_to_its_prediction(name, target, column, plt):
    c = case(name)
    ax = c.forest.explain(c.X[:9]).plot(-1, target=target, top=3)
    predicted = getattr(c.forest, "predict_proba", c.forest.predict)(c.X[8:9])[0][column]
    assert ax.patches[-1].get_x() == pytest.approx(c.forest.expected_value_[column])
    assert ax.patches[0].get_x() + ax.patches[0].get_width() == pytest.approx(predicted)
    assert labels(ax)[-1] == "2 other features" and f"x = {c.X.x[8]:.4g}" in labels(ax)


@pytest.mark.parametrize("name", ["sparse numbers", "four classes", "several labels", "several numbers"])
@pytest.mark.parametrize("n_rows", [1, 40])
def test_every_kind_of_model_is_drawn(name, n_rows, plt):
    c = case(name)
    explanation = c.forest.explain(c.X[:n_rows])
    for ax in (
        explanation.plot(),
        explanation.plot(0),
        explanation.plot(target=(explanation.targets or [None])[0]),
    ):
        assert len(labels(ax)) == 5
    assert list(c.forest.oob_report_.plot().lines[0].get_ydata()) == list(c.forest.oob_report_.curve)


def test_classes_that_are_times_can_be_chosen_and_read(plt):
    X, y = np.arange(20.0)[:, None], np.array(["2020", "2021"], "M8[ns]").repeat(10)
    explanation = qw.DecisionTreeClassifier().fit(X, y).explain(X)
    assert "2020-01-01" in explanation.plot(target=y[0]).get_title("left")


def test_a_float32_score_prints_the_same_once_saved():
    X, file = np.arange(20.0)[:, None], io.BytesIO()
    forest = qw.RandomForestRegressor(30, oob_score=lambda *_: np.float32(1 / 3), random_state=0)
    forest.fit(X, X[:, 0]).save(file)
    file.seek(0)
    assert "0.3333 (" in str(forest.oob_report_) == str(qw.load(file).oob_report_)


def test_bad_requests_for_a_plot_name_their_cause(plt):
    explanation = case("four classes").forest.explain(case("four classes").X[:5])
    for options, message in (
        ({"row": 5}, "'row'"),
        ({"top": 0}, "'top'"),
        ({"target": 7}, r"one of \[0, 1, 2, 3\]"),
    ):
        with pytest.raises(ValueError, match=message):
            explanation.plot(**options)
