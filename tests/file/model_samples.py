"""Small models of every kind. `python tests/file/model_samples.py` saves them and their answers in `models/`.

Once a format version is released its files must never be written again: they stand for users' files.
Those of version 1 were written by commit fa0bd61.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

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


def fit_samples():
    """Between them, the models have every kind of node, sampling and fitted attribute."""
    rng, n = np.random.default_rng(0), 90
    size, colour = rng.uniform(0, 10, n).round(2), rng.integers(0, 4, n)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, n), "D")
    X = pd.DataFrame(
        {"size": np.where(rng.random(n) < 0.1, np.nan, size), "colour": np.take(COLOURS, colour)}
    )
    X["day"] = day
    y = size + 3 * (colour % 2 == 0) + rng.normal(size=n).round(1)
    labels, weights = np.array(["low", "middle", "high"])[np.digitize(y, [4.5, 8])], rng.uniform(0.5, 2, n)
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
        "id3": (qw.ID3Classifier(max_depth=2), X, labels),
        "c45": (qw.C45Classifier(), X, labels),
        "chaid": (qw.CHAIDRegressor(), X, y),
        "quest": (qw.QUESTClassifier(), X, labels),
        "cruise": (qw.CRUISEClassifier(), X, labels),
        "m5": (qw.M5Regressor(), X, y),
    }
    for name, (model, *data) in models.items():
        yield (
            name,
            model.set_params(**{"random_state": 0} if hasattr(model, "random_state") else {}).fit(*data),
        )


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Some inputs do not have OOB")
    FOLDER.mkdir(parents=True, exist_ok=True)
    lines = []
    for name, model in fit_samples():
        model.save(FOLDER / f"{name}.qw")
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        lines.append(f'"{name}": {json.dumps(answers(model), allow_nan=False)}')
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
