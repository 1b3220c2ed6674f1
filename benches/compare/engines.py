"""Adapters for the engines that run inside Python. Each imports its library only when it is used."""

import math
import os
import pickle
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn import ensemble, tree

from .datasets import Split, as_array, text_columns
from .meter import Absent
from .workloads import Workload


def write_whole(path: Path, content: bytes) -> None:
    """Writes a cache file that is never seen half written, even if the process is ended."""
    path.with_suffix(".part").write_bytes(content)
    path.with_suffix(".part").replace(path)


def onnx_session(path: Path, threads: int) -> Any:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    return runtime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class Engine:
    """scikit-learn, and the steps of every adapter. `training`, `rows` and `answers` are never timed."""

    package = "sklearn"
    serves_only = False  # True if it predicts with a model that another library has fitted

    def __init__(self, w: Workload, data: Split, cache: Path) -> None:
        self.w, self.data, self.cache = w, data, cache
        self.pid = os.getpid()
        self.library = import_module(self.package)
        self.kind = "Classifier" if data.classes else "Regressor"

    def version(self) -> str:
        return self.library.__version__

    def find(self, name: str) -> Any:
        return getattr(tree if self.w.model == "DecisionTree" else ensemble, name)

    def estimator(self, **extra: Any) -> Any:
        model = self.find(self.w.model + self.kind)()
        shared = {"n_estimators": self.w.trees, "n_jobs": self.w.threads, "random_state": 0}
        if "frame" in self.w.form:
            shared["categorical_features"] = "from_dtype"
        known = {name: value for name, value in shared.items() if name in model.get_params()}
        return model.set_params(**known, **self.w.params, **extra)

    def max_features(self) -> int:
        columns = self.data.X.shape[1]
        return self.w.params.get("max_features", math.isqrt(columns) if self.data.classes else columns)

    def accept(self, *params: str, models: tuple[str, ...] = ("RandomForest",)) -> None:
        """Declares the engine absent unless it has the workload's model and parameters."""
        lacking = [f"{name}={value}" for name, value in self.w.params.items() if name not in params]
        if lacking or self.w.model not in models:
            raise Absent(f"has no {', '.join(lacking) or self.w.model}")

    def rows(self, X: Any) -> Any:
        """X in the form that suits the engine best."""
        if not isinstance(X, pd.DataFrame):
            return X
        if "categorical_features" not in tree.DecisionTreeClassifier().get_params():
            raise Absent("has no categorical splits before 1.10")
        if any(self.data.X[name].nunique() > 255 for name in text_columns(X)):
            raise Absent("takes at most 255 levels")
        return X.astype(dict.fromkeys(text_columns(X), "category"))

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        return self.rows(X), y, weights

    def fit(self, training: Any, **extra: Any) -> Any:
        X, y, weights = training
        return self.check(
            self.estimator(**extra).fit(X, y, **{"sample_weight": weights} if self.w.weighted else {})
        )

    def warm_up(self, training: Any) -> None:
        self.fit(training)

    def check(self, model: Any) -> Any:
        return model

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict(rows)

    def answers(self, predicted: Any) -> np.ndarray:
        return predicted

    def nodes(self, model: Any) -> int:
        return sum(2 * int(each.get_n_leaves()) - 1 for each in getattr(model, "estimators_", [model]))

    def save(self, model: Any, path: Path) -> None:
        with path.open("wb") as file:
            pickle.dump(model, file, protocol=5)

    def load(self, path: Path) -> Any:
        with path.open("rb") as file:
            return pickle.load(file)


class Quickwood(Engine):
    package = "quickwood"

    def find(self, name: str) -> Any:
        return getattr(self.library, name)

    def rows(self, X: Any) -> Any:
        return X

    def save(self, model: Any, path: Path) -> None:
        model.save(path)

    def load(self, path: Path) -> Any:
        return self.library.load(path)

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return model.shap_values

    def quantiles(self, training: Any, rows: Any, levels: list[float]) -> np.ndarray:
        return self.fit(training, quantiles=True).predict_quantiles(rows, levels)

    def to_onnx(self, model: Any) -> Any:
        return model.to_onnx()


class Intelex(Engine):
    package = "sklearnex.ensemble"

    def version(self) -> str:
        return version("scikit-learn-intelex")

    def find(self, name: str) -> Any:
        return getattr(self.library, name)

    def check(self, model: Any) -> Any:
        if not hasattr(model, "_onedal_estimator"):
            raise Absent("hands this fit to scikit-learn; oneDAL did not run")
        return model


class OneCartTree(Engine):
    """A yardstick for the other families: scikit-learn's full tree, on ordinal codes."""

    def estimator(self, **extra: Any) -> Any:
        return tree.DecisionTreeClassifier(random_state=0)

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        return as_array(X), y, weights

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict(as_array(pd.concat([self.data.X, rows]))[len(self.data.X) :])

    def rows(self, X: Any) -> Any:
        return X


class ImbalancedLearn(Engine):
    package = "imblearn"

    def estimator(self, **extra: Any) -> Any:
        forest = import_module("imblearn.ensemble").BalancedRandomForestClassifier
        return forest(self.w.trees, n_jobs=self.w.threads, random_state=0)


class QuantileForest(Engine):
    package = "quantile_forest"

    def find(self, name: str) -> Any:
        return self.library.RandomForestQuantileRegressor

    def quantiles(self, training: Any, rows: Any, levels: list[float]) -> np.ndarray:
        return self.fit(training).predict(rows, quantiles=levels)


class Shap(Engine):
    package = "shap"

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        explainer = self.library.TreeExplainer(model)
        return lambda rows: explainer.shap_values(rows, check_additivity=False)


class Shapiq(Engine):
    package = "shapiq"

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return self.library.TreeExplainer(model, max_order=1, index="SV").explain_X


class Skl2onnx(Engine):
    package = "skl2onnx"

    def to_onnx(self, model: Any) -> Any:
        options = {"zipmap": False} if self.data.classes else None
        return self.library.to_onnx(model, self.data.X[:1], options=options)


class OnnxRuntime(Engine):
    """Serves scikit-learn's forest. Converting it is slow, so the converted model is cached."""

    package = "onnxruntime"
    serves_only = True

    def fit(self, training: Any, **extra: Any) -> Any:
        path = self.cache.with_name(f"{joblib.hash((self.w.trees, self.w.params, training))}.onnx")
        if not path.exists():
            source = Skl2onnx(replace(self.w, threads=2), self.data, self.cache)
            write_whole(path, source.to_onnx(source.fit(training)).SerializeToString())
        session = onnx_session(path, self.w.threads)
        self.output = [session.get_outputs()[0].name]
        return session

    def predict(self, model: Any, rows: Any) -> Any:
        return model.run(self.output, {"X": rows})

    def answers(self, predicted: Any) -> np.ndarray:
        return predicted[0].ravel()


class Ydf(Engine):
    package = "ydf"

    def rows(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame):
            text = text_columns(X)
            return {
                name: X[name].fillna("").to_numpy("S") if name in text else X[name].to_numpy("f")
                for name in X
            }
        return {"x": X}

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        # YDF's classifier always splits by entropy.
        self.accept("max_depth", "min_samples_leaf", "max_features", "criterion" if self.data.classes else "")
        self.library.verbose(0)
        return self.rows(X) | {"target": y} | ({"weight": weights} if self.w.weighted else {})

    def fit(self, training: Any, **extra: Any) -> Any:
        return self.library.RandomForestLearner(
            label="target",
            weights="weight" if self.w.weighted else None,
            task=self.library.Task.CLASSIFICATION if self.data.classes else self.library.Task.REGRESSION,
            num_trees=self.w.trees,
            max_depth=self.w.params.get("max_depth", -2) + 1,  # YDF counts the root, and -1 is no limit
            min_examples=self.w.params.get("min_samples_leaf", 1),
            num_candidate_attributes=self.max_features(),
            compute_oob_performances=False,
            num_threads=self.w.threads,
        ).train(training)

    def predict(self, model: Any, rows: Any) -> Any:
        return model, model.predict(rows, num_threads=self.w.threads)

    def answers(self, predicted: Any) -> np.ndarray:
        model, values = predicted
        if not self.data.classes:
            return values
        best = values.argmax(axis=1) if values.ndim == 2 else (values > 0.5).astype(int)
        return np.array(model.label_classes()).astype(int)[best]

    def nodes(self, model: Any) -> int:
        return model.num_nodes()


class Chaid(Engine):
    package = "CHAID"

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        text = text_columns(X)
        kinds = {name: "nominal" if name in text else "ordinal" for name in X}
        return pd.DataFrame(as_array(X).astype(int), columns=X.columns).assign(target=y), kinds

    def fit(self, training: Any, **extra: Any) -> Any:
        model = self.library.Tree.from_pandas_df(
            *training,
            "target",
            max_depth=self.w.params["max_depth"],
            min_parent_node_size=self.w.params["min_samples_split"],
            min_child_node_size=self.w.params["min_samples_leaf"],
            dep_variable_type="categorical" if self.data.classes else "continuous",
        )
        model.build_tree()
        return model

    def leaves(self, model: Any) -> int:
        return sum(node.is_terminal for node in model.tree_store)
