"""What each kind of workload times, written once for all engines."""

import os
import tempfile
import time
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from joblib.externals.loky import get_reusable_executor
from sklearn import metrics
from sklearn.model_selection import GridSearchCV

from . import engines, foreign
from .engines import Engine
from .meter import Meter, memory, settled_memory

WARM_UP_ROWS = 500
# Small batches differ from call to call, and are too many for a CPU to learn their branches by heart.
MAX_BATCHES = 1_000
N_SPLITS = 3
# Relative to the spread of the raw scores. It allows for the peers whose probabilities are float32.
SHAP_TOLERANCE = 1e-2


def take(X: Any, rows: Any) -> Any:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def targets(engine: Engine, y: np.ndarray) -> np.ndarray:
    """Output k is the target with k tenths of its rows taken from other rows."""
    if engine.w.outputs == 1:
        return y
    return np.column_stack(
        [np.where(np.arange(len(y)) % 10 < k, np.roll(y, k), y) for k in range(engine.w.outputs)]
    )


def training(engine: Engine, rows: slice = slice(None)) -> Any:
    X, y = take(engine.data.X, rows), targets(engine, engine.data.y[rows])
    return engine.training(
        X, y, np.random.default_rng(0).uniform(0.5, 2, len(y)) if engine.w.weighted else None
    )


def warmed_up(engine: Engine) -> Any:
    """The training data, after a small fit has started the engine's threads and loaded its code."""
    engine.warm_up(training(engine, slice(WARM_UP_ROWS * (10 if engine.data.y.mean() < 0.01 else 1))))
    return training(engine)


def score(engine: Engine, meter: Meter, predicted: Any) -> None:
    """R², accuracy, or balanced accuracy where one class holds 99% of the rows."""
    truth, found = targets(engine, engine.data.y_test), engine.answers(predicted)
    if not engine.data.classes:
        meter.record("score", float(metrics.r2_score(truth, found)))
    elif np.bincount(engine.data.y).max() > 0.99 * len(engine.data.y):
        meter.record("score", float(metrics.balanced_accuracy_score(truth, found)))
    else:
        meter.record("score", float(np.mean(truth == found)))


def timed_fit(engine: Engine, meter: Meter) -> Any:
    data = warmed_up(engine)
    return meter.time("fit", lambda: engine.fit(data), pid=engine.pid)


def fit(engine: Engine, meter: Meter) -> None:
    model = timed_fit(engine, meter)
    if not isinstance(engine, engines.Chaid):  # that package cannot predict new rows
        score(engine, meter, engine.predict(model, engine.rows(engine.data.X_test)))
    if engine.w.trees:
        meter.record("nodes", engine.nodes(model))
    else:
        meter.record(
            "leaves", int(model.get_n_leaves() if hasattr(model, "get_n_leaves") else engine.leaves(model))
        )


def fit_and_predict(engine: Engine, meter: Meter) -> None:
    model = engine.fit(training(engine)) if engine.serves_only else timed_fit(engine, meter)
    engine.predict(model, engine.rows(take(engine.data.X_test, slice(10))))
    rows = engine.rows(engine.data.X_test)
    score(engine, meter, meter.time("predict", lambda: engine.predict(model, rows)))
    if not engine.serves_only:
        meter.record("nodes", engine.nodes(model))


def serve(engine: Engine, meter: Meter) -> None:
    model, X, size = engine.fit(training(engine)), engine.data.X_test, engine.w.batch
    score(engine, meter, engine.predict(model, engine.rows(X)))
    rng, batches, spent = np.random.default_rng(0), [], 0.0
    while len(batches) < MAX_BATCHES and spent < meter.enough / 4:
        batches.append(engine.rows(take(X, rng.integers(len(X), size=size))))
        start = time.perf_counter()
        engine.predict(model, batches[-1])
        spent += time.perf_counter() - start
    meter.time("predict", lambda: [engine.predict(model, rows) for rows in batches], calls=len(batches))


def pruning_path(engine: Engine, meter: Meter) -> None:
    X, y, _ = warmed_up(engine)
    meter.time("time", lambda: engine.estimator().cost_complexity_pruning_path(X, y))


def cross_validated_pruning(engine: Engine, meter: Meter) -> None:
    X, y, _ = data = warmed_up(engine)

    def search() -> Any:
        alphas = engine.estimator().cost_complexity_pruning_path(X, y).ccp_alphas.clip(0)
        grid = {"ccp_alpha": np.quantile(alphas, np.linspace(0, 0.95, 10))}
        with joblib.parallel_config("threading"):
            return GridSearchCV(engine.estimator(), grid, cv=10, n_jobs=engine.w.threads).fit(X, y)

    built_in = isinstance(engine, engines.Quickwood)
    model = meter.time("time", (lambda: engine.fit(data, ccp_alpha="cv_min")) if built_in else search)
    score(engine, meter, model.predict(engine.data.X_test))


def grid_search(engine: Engine, meter: Meter) -> None:
    X, y, _ = warmed_up(engine)
    grid = {"max_features": [2, 8], "min_samples_leaf": [1, 5]}
    search = meter.time("time", lambda: GridSearchCV(engine.estimator(), grid, error_score="raise").fit(X, y))
    score(engine, meter, engine.check(search.best_estimator_).predict(engine.data.X_test))


def parallel_grid_search(engine: Engine, meter: Meter) -> None:
    """A search with a process for each core, in which each fit has the workload's threads."""
    # This process skips Python's exit handlers, so joblib would warn of folders that the runner removes.
    os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
    X, y, _ = training(engine)
    grid = {"learning_rate": [0.05, 0.1], "max_leaf_nodes": [15, 31]}
    search = GridSearchCV(engine.estimator(), grid, cv=3, n_jobs=-1, refit=False, error_score="raise")
    search.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])  # starts the processes
    meter.time("time", lambda: search.fit(X, y))
    meter.record("score", float(search.best_score_))
    get_reusable_executor(reuse=True).shutdown()


def loss_on_splits(engine: Any, meter: Meter) -> None:
    """The mean test log loss or squared error, over splits whose test rows do not overlap."""
    data, losses = engine.data, []
    X, y = np.concatenate([data.X, data.X_test]), np.concatenate([data.y, data.y_test])
    for split in range(N_SPLITS):
        train, test = np.split(np.roll(np.arange(len(y)), split * len(data.y_test)), [len(data.y)])
        model = engine.fit(engine.training(X[train], y[train], None))
        found = engine.expected(engine.predict(model, engine.rows(X[test])))
        if data.classes:
            losses.append(metrics.log_loss(y[test], found, labels=range(data.classes)))
        else:
            losses.append(metrics.mean_squared_error(y[test], found))
    meter.record("test loss", float(np.mean(losses)))


def shap_values(engine: Any, meter: Meter) -> None:
    model, rows = engine.fit(training(engine)), engine.data.X_test[: engine.w.batch]
    explain = engine.explainer(model)
    explain(rows[:1])
    values = meter.time("time", lambda: explain(rows))
    if engine.w.is_boosting:
        check_shap_sums(engine.shap_sums(values), engine.expected(engine.predict(model, rows)))
        meter.record("nodes", engine.nodes(model))


def check_shap_sums(sums: np.ndarray, expected: np.ndarray) -> None:
    """Raises unless each row's SHAP values add up to its raw score, less a constant."""
    sums = sums.reshape(len(sums), -1)
    if expected.ndim == 1:
        raw = expected[:, None]
    elif expected.shape[1] == 2:
        raw = np.log(expected[:, 1:] / expected[:, :1])
    else:  # Probabilities give only the differences between the classes' scores.
        raw, sums = np.log(expected / expected[:, :1]), sums - sums[:, :1]
    is_constant = (sums - raw).std(axis=0).max() <= SHAP_TOLERANCE * raw.std()
    if not is_constant:
        raise ValueError("the SHAP values do not add up to the predictions")


def permutation_importance(engine: Engine, meter: Meter) -> None:
    data = warmed_up(engine)
    if isinstance(engine, foreign.Ranger):  # which computes it only during a fit
        meter.time("plain fit", lambda: engine.fit(data))
        plain = meter.best
        meter.time("fit with importance", lambda: engine.fit(data, importance="permutation"))
        meter.record("time", max(meter.best - plain, 0))
    else:
        model = engine.fit(data)
        meter.time("time", lambda: model.oob_importances(engine.data.X, engine.data.y))


def quantiles(engine: Any, meter: Meter) -> None:
    data = warmed_up(engine)
    found = meter.time("time", lambda: engine.quantiles(data, engine.data.X_test, [0.05, 0.5, 0.95]))
    score(engine, meter, found[:, 1])


def save_and_load(engine: Engine, meter: Meter) -> None:
    model, path = engine.fit(training(engine)), Path(tempfile.gettempdir(), "model")
    rows = engine.rows(engine.data.X_test[:10])
    engine.predict(model, rows)
    meter.time("save", lambda: engine.save(model, path))
    meter.record("file size", path.stat().st_size)
    before = settled_memory(engine.pid)
    loaded = engine.load(path)
    engine.predict(loaded, rows)  # counts whatever an engine builds on first use
    settled_memory(engine.pid)
    meter.record("loaded memory", memory(engine.pid) - before)
    meter.time("load", lambda: engine.load(path))
    score(engine, meter, engine.predict(loaded, engine.rows(engine.data.X_test)))


def onnx_export(engine: Any, meter: Meter) -> None:
    engine.to_onnx(engine.fit(training(engine, slice(50))))
    model = engine.fit(training(engine))
    meter.time("time", lambda: engine.to_onnx(model))
