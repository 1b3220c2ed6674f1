"""Adapters for the libraries that fit boosted trees, at matched settings.

`fit` starts from the raw table, so it includes binning. `predict` returns probabilities for classes.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from .datasets import text_columns
from .engines import Engine
from .meter import Absent

LEAVES, BINS, LEARNING_RATE, L2, LEAF_ROWS = 31, 255, 0.1, 1.0, 20
# scikit-learn's and LightGBM's least sum of Hessians in a leaf.
LEAF_HESSIAN = 1e-3
TWEEDIE_POWER = 1.5
WARM_UP_ROUNDS = 2


def squared_error(y: np.ndarray, raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradients and Hessians for the workloads with `loss="callable"`."""
    return raw - y, np.ones_like(raw)


def squared_error_of_dataset(raw: np.ndarray, dataset: Any) -> tuple[np.ndarray, np.ndarray]:
    """`squared_error`, as LightGBM and XGBoost call it."""
    return squared_error(dataset.get_label(), raw)


class Booster(Engine):
    """What the adapters share: the workload's settings, and one form for their answers."""

    @property
    def loss(self) -> str:
        """scikit-learn's name for the loss, with log loss told apart as "binary" or "multiclass"."""
        default = {0: "squared_error", 2: "binary"}.get(self.data.classes, "multiclass")
        return self.w.params.get("loss", default)

    def own_loss(self, names: dict[str, Any]) -> Any:
        """The library's name for the workload's loss."""
        if self.loss not in names:
            raise Absent(f"has no {self.loss} loss")
        return names[self.loss]

    def huber_delta(self) -> float:
        """The peers' fixed delta: the one that quickwood, which adapts it, has in its first round."""
        y = self.data.y
        return float(np.quantile(np.abs(y - np.median(y)), self.w.params["quantile"]))

    def leaf_hessian(self) -> float:
        """For a library that cannot count a leaf's rows: under squared error, the Hessians count them."""
        return LEAF_ROWS if self.loss in ("squared_error", "callable") else LEAF_HESSIAN

    def rows(self, X: Any) -> Any:
        return sparse.csr_matrix(X) if sparse.issparse(X) else X

    def settings(self) -> dict[str, Any]:
        """The workload's settings, in the library's own names."""
        raise NotImplementedError

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        weights = None if weights is None else weights.astype(np.float32)
        return self.rows(X), y.astype(np.float32), weights, self.settings()

    def warm_up(self, training: Any) -> None:
        brief = copy.copy(self)
        brief.w = replace(self.w, trees=WARM_UP_ROUNDS)
        brief.fit(training)

    def expected(self, predicted: Any) -> np.ndarray:
        """The predicted numbers, or probabilities with a column for each class."""
        values = np.asarray(predicted, np.float64)
        return np.column_stack([1 - values, values]) if self.data.classes and values.ndim == 1 else values

    def answers(self, predicted: Any) -> np.ndarray:
        values = self.expected(predicted)
        return values.argmax(axis=1) if self.data.classes else values

    def shap_sums(self, values: np.ndarray) -> np.ndarray:
        """Each row's SHAP values, summed over the features."""
        return values.sum(axis=1)


class ScikitLearn(Booster):
    def estimator(self, **extra: Any) -> Any:
        model = self.find(self.w.model + self.kind)(random_state=0)
        if self.w.model == "GradientBoosting":
            return model.set_params(n_estimators=self.w.trees, **self.settings(), **extra)
        return model.set_params(
            max_iter=self.w.trees,
            max_leaf_nodes=LEAVES,
            max_bins=BINS,
            learning_rate=LEARNING_RATE,
            l2_regularization=L2,
            min_samples_leaf=LEAF_ROWS,
            early_stopping=False,
            **self.settings(),
            **extra,
        )

    def settings(self) -> dict[str, Any]:
        if self.w.model == "HistGradientBoosting":
            if self.loss in ("huber", "tweedie", "callable"):
                raise Absent(f"has no {self.loss} loss")
            if "subsample" in self.w.params:
                raise Absent("has no row sampling")
        return self.w.params

    def rows(self, X: Any) -> Any:
        if sparse.issparse(X):
            raise Absent("takes no sparse input")
        if isinstance(X, pd.DataFrame):
            if any(self.data.X[name].nunique() > BINS for name in text_columns(X)):
                raise Absent(f"takes at most {BINS} levels")
            return X
        # The histogram classes would otherwise make this copy while they are timed.
        return X.astype(np.float64) if self.w.model == "HistGradientBoosting" else X

    def training(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Any:
        return self.rows(X), y, weights

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict_proba(rows) if self.data.classes else model.predict(rows)

    def nodes(self, model: Any) -> int:
        if self.w.model == "GradientBoosting":
            return sum(tree.tree_.node_count for tree in model.estimators_.flat)
        return sum(len(tree.nodes) for trees in model._predictors for tree in trees)


class Quickwood(ScikitLearn):
    package = "quickwood"

    def find(self, name: str) -> Any:
        return getattr(self.library, name)

    def settings(self) -> dict[str, Any]:
        loss = {"loss": squared_error} if self.loss == "callable" else {}
        return self.w.params | loss | {"n_jobs": self.w.threads}

    def rows(self, X: Any) -> Any:
        return X

    def nodes(self, model: Any) -> int:
        trees = model.estimators_.flat if self.w.model == "GradientBoosting" else model[:]
        return sum(2 * int(tree.get_n_leaves()) - 1 for tree in trees)

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return model.shap_values


class LightGbm(Booster):
    package = "lightgbm"

    def settings(self) -> dict[str, Any]:
        objectives = {
            "squared_error": "l2",
            "absolute_error": "l1",
            "callable": squared_error_of_dataset,
            **{name: name for name in ("binary", "multiclass", "quantile", "huber")},
            **{name: name for name in ("poisson", "gamma", "tweedie")},
        }
        settings = {
            "objective": self.own_loss(objectives),
            "num_class": self.data.classes if self.loss == "multiclass" else 1,
            "tweedie_variance_power": TWEEDIE_POWER,
            "num_leaves": LEAVES,
            "max_bin": BINS,
            "learning_rate": LEARNING_RATE,
            "lambda_l2": L2,
            "min_data_in_leaf": LEAF_ROWS,
            "feature_fraction_bynode": self.w.params.get("max_features", 1.0),
            "force_row_wise": True,  # Left to choose, it spends time on trying both layouts.
            "num_threads": self.w.threads,
            "metric": "None",
            "verbose": -1,
        }
        if "subsample" in self.w.params:
            settings |= {"bagging_fraction": self.w.params["subsample"], "bagging_freq": 1}
        if "quantile" in self.w.params:
            settings["alpha"] = self.huber_delta() if self.loss == "huber" else self.w.params["quantile"]
        return settings | self.w.tuning

    def fit(self, training: Any, **extra: Any) -> Any:
        X, y, weights, settings = training
        dataset = self.library.Dataset(X, y, weight=weights)
        # Otherwise `train` ends by writing the model as text and reading it back.
        return self.library.train(settings, dataset, self.w.trees, keep_training_booster=True)

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict(rows, num_threads=self.w.threads)

    def nodes(self, model: Any) -> int:
        lines = model.model_to_string().splitlines()
        return sum(2 * int(line.partition("=")[2]) - 1 for line in lines if line.startswith("num_leaves="))

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return lambda rows: model.predict(rows, pred_contrib=True, num_threads=self.w.threads)

    def shap_sums(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), -1, self.data.X.shape[1] + 1).sum(axis=2)


class XgBoost(Booster):
    package = "xgboost"

    def settings(self) -> dict[str, Any]:
        objectives = {
            "squared_error": "reg:squarederror",
            "callable": "reg:squarederror",
            "absolute_error": "reg:absoluteerror",
            "quantile": "reg:quantileerror",
            "huber": "reg:pseudohubererror",
            "poisson": "count:poisson",
            "gamma": "reg:gamma",
            "tweedie": "reg:tweedie",
            "binary": "binary:logistic",
            "multiclass": "multi:softprob",
        }
        settings = {
            "objective": self.own_loss(objectives),
            "tree_method": "hist",
            "grow_policy": "lossguide",
            "max_leaves": LEAVES,
            "max_depth": 0,
            "max_bin": BINS,
            "learning_rate": LEARNING_RATE,
            "reg_lambda": L2,
            "min_child_weight": self.leaf_hessian(),
            "subsample": self.w.params.get("subsample", 1.0),
            "colsample_bynode": self.w.params.get("max_features", 1.0),
            "nthread": self.w.threads,
            "disable_default_eval_metric": True,
            "verbosity": 0,
        }
        if self.loss == "multiclass":
            settings["num_class"] = self.data.classes
        if self.loss == "quantile":
            settings["quantile_alpha"] = self.w.params["quantile"]
        if self.loss == "huber":
            settings["huber_slope"] = self.huber_delta()
        if self.loss == "tweedie":
            settings["tweedie_variance_power"] = TWEEDIE_POWER
        return settings

    def fit(self, training: Any, **extra: Any) -> Any:
        X, y, weights, settings = training
        matrix = self.library.QuantileDMatrix(
            X, y, weight=weights, max_bin=BINS, nthread=self.w.threads, enable_categorical=True
        )
        objective = squared_error_of_dataset if self.loss == "callable" else None
        return self.library.train(settings, matrix, self.w.trees, obj=objective)

    def predict(self, model: Any, rows: Any) -> Any:
        return model.inplace_predict(rows, validate_features=False)

    def nodes(self, model: Any) -> int:
        return sum(2 * tree.count("leaf=") - 1 for tree in model.get_dump())

    def explainer(self, model: Any) -> Callable[[Any], Any]:
        return lambda rows: model.predict(self.library.DMatrix(rows), pred_contribs=True)

    def shap_sums(self, values: np.ndarray) -> np.ndarray:
        return values.sum(axis=-1)


class Bonsai(Booster):
    package = "bonsai"

    def version(self) -> str:
        return version("bonsai-gbt")

    def settings(self) -> dict[str, Any]:
        objectives = {
            "squared_error": "mse",
            "absolute_error": "mae",
            "binary": "logloss",
            "multiclass": "softmax",
            **{name: name for name in ("quantile", "huber", "poisson")},
        }
        settings = {
            "dispatch.objective_name": self.own_loss(objectives),
            "dispatch.grower_name": "leafwise",
            "tree.max_leaves": LEAVES,
            "tree.max_depth": LEAVES,  # no limit, since a tree has fewer levels than leaves
            "bin_mapper.max_bin": BINS,
            "booster.learning_rate": LEARNING_RATE,
            "tree.lambda_l2": L2,
            "tree.min_data_in_leaf": LEAF_ROWS,
            "tree.min_child_hess": self.leaf_hessian(),
            "tree.feature_fraction": self.w.params.get("max_features", 1.0),
            "parallel.n_threads": self.w.threads,
        }
        if "subsample" in self.w.params:
            settings |= {
                "dispatch.sampler_name": "bernoulli",
                "sampler.subsample": self.w.params["subsample"],
            }
        if self.loss == "multiclass":
            settings["objective.n_classes"] = self.data.classes
        if self.loss == "quantile":
            settings["objective.quantile_alpha"] = self.w.params["quantile"]
        if self.loss == "huber":
            settings["objective.huber_delta"] = self.huber_delta()
        return settings

    def rows(self, X: Any) -> Any:
        if not isinstance(X, np.ndarray):
            raise Absent("takes no sparse input" if sparse.issparse(X) else "has no categorical splits")
        return X

    def fit(self, training: Any, **extra: Any) -> Any:
        X, y, weights, settings = training
        return self.library.train(settings | {"booster.n_iters": self.w.trees}, X, y, sample_weight=weights)

    def predict(self, model: Any, rows: Any) -> Any:
        return model.predict_proba(rows) if self.data.classes else model.predict(rows)

    def nodes(self, model: Any) -> int:
        n_trees = self.w.trees * (self.data.classes if self.loss == "multiclass" else 1)
        return 2 * model.dump().count("leaf=") - n_trees


class CatBoost(Booster):
    package = "catboost"

    def settings(self) -> dict[str, Any]:
        objectives = {
            "squared_error": "RMSE",
            "absolute_error": "MAE",
            "quantile": f"Quantile:alpha={self.w.params.get('quantile')}",
            "huber": f"Huber:delta={self.huber_delta()}" if self.loss == "huber" else "",
            "poisson": "Poisson",
            "tweedie": f"Tweedie:variance_power={TWEEDIE_POWER}",
            "binary": "Logloss",
            "multiclass": "MultiClass",
        }
        settings = {
            "loss_function": self.own_loss(objectives),
            "depth": LEAVES.bit_length(),
            "border_count": BINS - 1,
            "learning_rate": LEARNING_RATE,
            "l2_leaf_reg": L2,
            "rsm": self.w.params.get("max_features", 1.0),
            "boosting_type": "Plain",
            "bootstrap_type": "No",
            "random_strength": 0,
            "leaf_estimation_iterations": 1,
            "max_ctr_complexity": 1,
            "thread_count": self.w.threads,
            "logging_level": "Silent",
            "allow_writing_files": False,
        }
        if "subsample" in self.w.params:
            settings |= {"bootstrap_type": "Bernoulli", "subsample": self.w.params["subsample"]}
        return settings

    def rows(self, X: Any) -> Any:
        if isinstance(X, pd.DataFrame):  # A missing category has to be a level of its own.
            return X.assign(**{name: X[name].cat.codes.astype("category") for name in text_columns(X)})
        return sparse.csc_matrix(X) if sparse.issparse(X) else np.asfortranarray(X)

    def fit(self, training: Any, **extra: Any) -> Any:
        X, y, weights, settings = training
        categories = text_columns(X) if isinstance(X, pd.DataFrame) else None
        model = self.library.CatBoost(settings | {"iterations": self.w.trees})
        baseline = np.full(len(y), np.log(self.data.y.mean())) if self.has_log_link() else None
        return model.fit(X, y, cat_features=categories, sample_weight=weights, baseline=baseline)

    def has_log_link(self) -> bool:
        """With these losses, CatBoost starts from 0 and diverges, unless it is given the mean."""
        return self.loss in ("poisson", "tweedie")

    def predict(self, model: Any, rows: Any) -> Any:
        kind = "Probability" if self.data.classes else "RawFormulaVal"
        predicted = model.predict(rows, kind, thread_count=self.w.threads)
        return self.data.y.mean() * np.exp(predicted) if self.has_log_link() else predicted

    def nodes(self, model: Any) -> int:
        return int((2 * model.get_tree_leaf_counts() - 1).sum())
