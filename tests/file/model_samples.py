"""Small models of every kind, and the script that saved them and their answers in `tests/models/v1`.

The saved files stand for users' files, so the script never writes one again. It must be run with the package
of commit fa0bd61, which wrote format 1.
"""

import io
import json
import pickle
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.model_selection import KFold
from sklearn.pipeline import Pipeline

import quickwood as qw

FOLDER = Path(__file__).parents[1] / "models" / "v1"
COLOURS = ["blue", "green", "red", "white"]
ROWS = pd.DataFrame(
    {
        "size": [9.5, 0.25, np.nan, 4.0, 6.1, 2.7],
        "colour": ["red", "blue", "green", None, "unseen", "white"],
        "day": pd.to_datetime([None, "2024-01-05", "2024-02-20", "2024-01-30", "2025-01-01", "2024-01-17"]),
    }
)


def answers(model):
    """What a model says of `ROWS`, as JSON."""
    found = {"predict": model.predict(ROWS), "importances": model.feature_importances_}
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(ROWS)
        found["predict_proba"] = np.hstack(shares) if isinstance(shares, list) else shares
    if hasattr(model, "estimators_samples_"):
        found["first_rows_drawn"] = model.estimators_samples_[-1][:12]
    if getattr(model, "quantiles", False):
        found["quantiles"] = model.predict_quantiles(ROWS, [0.1, 0.9])
    if hasattr(model, "oob_report_"):
        found["oob_curve"] = model.oob_report_.curve
    if hasattr(model, "pruning_table_"):
        found["cv_error"] = model.pruning_table_.cv_error
    return {name: values.tolist() for name, values in found.items()}


class AnnotatedForest(qw.RandomForestClassifier):
    """A user's subclass, with an attribute of its own."""

    def fit(self, X, y):
        super().fit(X, y)
        self.class_counts_ = pd.Series(y).value_counts().to_dict()
        return self


def training_data():
    """A table, its rows' numbers, labels and weights, and the codes of its colours."""
    rng, n = np.random.default_rng(0), 90
    size, colour = rng.uniform(0, 10, n).round(2), rng.integers(0, 4, n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, n), "D")
    X = pd.DataFrame(
        {"size": np.where(rng.random(n) < 0.1, np.nan, size), "colour": np.take(COLOURS, colour)}
    )
    X["day"] = day
    y = size + 3 * (colour % 2 == 0) + rng.normal(size=n).round(1)
    labels, weights = np.array(["low", "middle", "high"])[np.digitize(y, [4.5, 8])], rng.uniform(0.5, 2, n)
    return X, y, labels, weights, colour


def fit_samples():
    """Between them, the models have every class, and every kind of node, sampling and fitted attribute."""
    X, y, labels, weights, colour = training_data()
    n = len(X)
    many = X.assign(colour=pd.Categorical(X.colour, [f"a{level}" for level in range(70)] + COLOURS))
    many.iloc[:70, 1] = many.colour.cat.categories[:70]
    models = {
        "tree_classifier": (qw.DecisionTreeClassifier(ccp_alpha="cv", cv=3), X, labels),
        "tree_of_medians": (qw.DecisionTreeRegressor(criterion="absolute_error", max_depth=3), X, y, weights),
        "tree_of_two_outputs": (qw.ExtraTreeClassifier(max_depth=3), X, np.c_[y > 6, colour]),
        "tree_of_many_levels": (qw.ExtraTreeRegressor(max_depth=3), many, y + 9 * (np.arange(n) % 2)),
        "forest_classifier": (qw.RandomForestClassifier(3, oob_score=True), X, labels),
        "forest_of_votes": (
            qw.RandomForestClassifier(3, max_depth=2, voting="hard", class_sampling="under"),
            *(X, labels, weights),
        ),
        "forest_of_quantiles": (
            qw.RandomForestRegressor(3, max_depth=4, quantiles=True, oob_score=True),
            X,
            y,
        ),
        "forest_of_groups": (
            qw.ExtraTreesRegressor(2, bootstrap=True, replace=False, max_samples=0.3),
            *(X, y, None, np.arange(n) // 3),
        ),
        "forest_of_extra_trees": (
            qw.ExtraTreesClassifier(3, max_depth=2, bootstrap=True, oob_score=True),
            *(X, np.c_[y > 6, colour > 1]),
        ),
        "chaid_classifier": (qw.CHAIDClassifier(), X, labels),
        "id3": (qw.ID3Classifier(max_depth=2), X, labels),
        "c45": (qw.C45Classifier(), X, labels),
        "chaid": (qw.CHAIDRegressor(), X, y),
        "quest": (qw.QUESTClassifier(), X, labels),
        "cruise": (qw.CRUISEClassifier(), X, labels),
        "m5": (qw.M5Regressor(), X, y),
    }
    for name, (model, *data) in models.items():
        if hasattr(model, "random_state"):
            model.set_params(random_state=0)
        yield name, model.fit(*data)

    forest = qw.RandomForestClassifier(2, max_depth=2, oob_score=True, random_state=0).fit(X, labels)
    yield "tree_of_a_forest", forest.estimators_[1]
    assert forest.estimators_[0].tree_.value.size > 0
    forest.history = {"reports": [forest.oob_report_]}
    yield "forest_that_was_read", forest


def objects_to_pickle():
    """The other things that users pickle, by name."""
    X, y, labels, _, _ = training_data()
    options = {"max_depth": 2, "random_state": 0}
    forest = qw.RandomForestClassifier(3, oob_score=True, **options).fit(X, labels)
    tree = qw.DecisionTreeRegressor(ccp_alpha="cv", cv=KFold(3), **options).fit(X, y)
    multiway = qw.CHAIDClassifier(max_depth=1).fit(X, labels)
    file = io.BytesIO()
    tree.save(file)
    return {
        "subclass": AnnotatedForest(2, **options).fit(X, labels),
        "pipeline": Pipeline([("keep", "passthrough"), ("forest", forest)]),
        "estimators": forest.estimators_,
        "unfitted": [getattr(qw, name)(max_depth=3) for name in qw.__all__ if name.endswith(("fier", "sor"))],
        "tree_with_a_splitter": tree,
        "tree_without_its_splitter": qw.load(io.BytesIO(file.getvalue())),
        "tree_": tree.tree_,
        "pruning_table": tree.pruning_table_,
        "class_report": forest.oob_report_,
        "number_report": qw.RandomForestRegressor(3, oob_score=True, **options).fit(X, y).oob_report_,
        "importances": forest.oob_importances(X, labels),
        "explanation": forest.explain(ROWS),
        "nodes": multiway.nodes_,
        "node": multiway.nodes_[0],
    }


def answers_of_objects(objects):
    """What each of `objects_to_pickle` holds, as JSON."""
    arrays = {
        "subclass": objects["subclass"].predict_proba(ROWS),
        "subclass_attribute": sorted(objects["subclass"].class_counts_.values()),
        "pipeline": objects["pipeline"].predict_proba(ROWS),
        "estimators": [tree.predict(ROWS) for tree in objects["estimators"]],
        "unfitted": [f"{type(model).__name__} {model.max_depth}" for model in objects["unfitted"]],
        "tree_with_a_splitter": objects["tree_with_a_splitter"].predict(ROWS),
        "splitter": objects["tree_with_a_splitter"].cv.n_splits,
        "tree_without_its_splitter": objects["tree_without_its_splitter"].predict(ROWS),
        "lost_splitter": "KFold" in repr(objects["tree_without_its_splitter"].cv),
        "tree_": objects["tree_"].value,
        "pruning_table": objects["pruning_table"].cv_error,
        "class_report": objects["class_report"].confusion_matrix,
        "number_report": objects["number_report"].rmse,
        "importances": objects["importances"].mean,
        "explanation": objects["explanation"].values,
        "explanation_names": objects["explanation"].names,
        "nodes": [node.weight for node in objects["nodes"]],
        "node": objects["node"].p_value,
    }
    return {name: np.asarray(values).tolist() for name, values in arrays.items()}


def save_missing_samples():
    """Write the samples that `FOLDER` lacks."""
    found = json.loads((FOLDER / "answers.json").read_text())
    for name, model in fit_samples():
        if name not in found:
            model.save(FOLDER / f"{name}.qw")
            (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
            found[name] = answers(model)
    lines = [f'"{name}": {json.dumps(values, allow_nan=False)}' for name, values in found.items()]
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

    if not (FOLDER / "objects.json").exists():
        objects = objects_to_pickle()
        (FOLDER / "objects.pickle").write_bytes(pickle.dumps(objects))
        joblib.dump(objects, FOLDER / "objects.joblib", compress=9)
        (FOLDER / "objects.json").write_text(json.dumps(answers_of_objects(objects), allow_nan=False) + "\n")


if __name__ == "__main__":
    # By way of an import, so that pickles find `AnnotatedForest` in this module and not in `__main__`.
    import model_samples

    if hasattr(qw, "unpickle"):
        raise SystemExit("This package writes a later format. Use that of commit fa0bd61.")
    warnings.filterwarnings("ignore", "Some inputs do not have OOB")
    model_samples.save_missing_samples()
