"""Adapters for the libraries that only predict with, or explain, another library's boosted trees."""

from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from typing import Any

import joblib
import numpy as np

from .boosters import Booster, LightGbm, ScikitLearn
from .engines import onnx_session, write_whole

CHECKED_ROWS = 200
# A converter that rounds thresholds to float32 may send a few rows the other way.
LEAST_SHARE_EQUAL = 0.95


class Server(Booster):
    """Serves LightGBM's model. That is fitted once and cached, and the copy is checked against it."""

    serves_only = True

    def convert(self, source: Any) -> Any:
        """LightGBM's model, as a model of this library."""
        raise NotImplementedError

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        return X, y, weights

    def fit(self, training: Any, **extra: Any) -> Any:
        trainer = LightGbm(self.w, self.data, self.cache)
        settings = trainer.settings() | {"num_threads": 0}
        key = joblib.hash((self.cache.name, self.w.trees, settings, trainer.version()))
        self.source_path = self.cache.with_name(f"{key}.txt")
        if not self.source_path.exists():
            write_whole(self.source_path, trainer.fit(trainer.training(*training)).model_to_string().encode())
        source = trainer.library.Booster(model_file=self.source_path)
        model = self.convert(source)

        rows = self.data.X_test[:CHECKED_ROWS]
        wanted = trainer.expected(source.predict(rows, num_threads=1))
        found = self.expected(self.predict(model, self.rows(rows)))
        if np.isclose(found, wanted, rtol=1e-3, atol=1e-4).mean() < LEAST_SHARE_EQUAL:
            raise ValueError("the converted model does not predict as LightGBM's does")
        return model


class Daal4py(Server):
    package = "daal4py"

    def version(self) -> str:
        return version("scikit-learn-intelex")

    def convert(self, source: Any) -> Any:
        self.library.daalinit(self.w.threads)
        return import_module("daal4py.mb").convert_model(source)

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict_proba(rows) if self.data.classes else model.predict(rows)


class Ydf(Server):
    package = "ydf"

    def rows(self, X: Any) -> Any:
        return {f"x{index}": column for index, column in enumerate(np.ascontiguousarray(X.T))}

    def convert(self, source: Any) -> Any:
        model = self.empty_model()
        attributes = {feature.name: feature.column_idx for feature in model.input_features()}
        for tree in source.dump_model()["tree_info"]:
            model.add_tree(self.library.tree.Tree(self.node(tree["tree_structure"], attributes)))
        return model

    def empty_model(self) -> Any:
        """A model for this table and task, with no trees and no bias. YDF makes one only by training."""
        self.library.verbose(0)
        rows = np.unique(self.data.y, return_index=True)[1] if self.data.classes else np.arange(10)
        model = self.library.GradientBoostedTreesLearner(
            label="target",
            task=self.library.Task.CLASSIFICATION if self.data.classes else self.library.Task.REGRESSION,
            num_trees=1,
            validation_ratio=0.0,
        ).train(self.rows(self.data.X[rows]) | {"target": self.data.y[rows]})
        while model.num_trees():
            model.remove_tree(0)
        model.set_initial_predictions([0.0] * len(model.initial_predictions()))
        return model

    def node(self, source: dict[str, Any], attributes: dict[str, int]) -> Any:
        """One of LightGBM's nodes, with all that is below it."""
        tree = self.library.tree
        if "leaf_value" in source:
            return tree.Leaf(tree.RegressionValue(value=source["leaf_value"], num_examples=1))
        # LightGBM asks whether x > threshold, and YDF whether x >= threshold.
        threshold = np.float32(source["threshold"])
        if float(threshold) <= source["threshold"]:
            threshold = np.nextafter(threshold, np.float32("inf"))
        condition = tree.NumericalHigherThanCondition(
            attribute=attributes[f"x{source['split_feature']}"],
            threshold=float(threshold),
            missing=False,
            score=1,
        )
        return tree.NonLeaf(
            condition=condition,
            neg_child=self.node(source["left_child"], attributes),
            pos_child=self.node(source["right_child"], attributes),
        )

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict(rows, num_threads=self.w.threads)


class OnnxRuntime(Server):
    package = "onnxruntime"

    def convert(self, source: Any) -> Any:
        path = self.source_path.with_suffix(".onnx")
        if not path.exists():
            tensor = import_module("onnxmltools.convert.common.data_types").FloatTensorType
            inputs = [("X", tensor([None, self.data.X.shape[1]]))]
            graph = import_module("onnxmltools").convert_lightgbm(source, initial_types=inputs, zipmap=False)
            write_whole(path, graph.SerializeToString())
        session = onnx_session(path, self.w.threads)
        self.output = [session.get_outputs()[-1].name]
        return session

    def predict(self, model: Any, rows: Any) -> Any:
        return model.run(self.output, {"X": rows})[0]

    def expected(self, predicted: Any) -> np.ndarray:
        return super().expected(predicted if self.data.classes else predicted.ravel())


class Shap(ScikitLearn):
    """Explains scikit-learn's model. Given LightGBM's or XGBoost's, shap would call that library's code."""

    package = "shap"

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        explainer = self.library.TreeExplainer(model)
        return lambda rows: explainer.shap_values(rows, check_additivity=False)
