"""What a fitted booster offers besides predictions: explanations, exports and its file.

All of it is the code that forests use. That works on an ensemble's *channels*, which are its outputs or
classes, and this module turns those into the booster's scores.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from .._explain.shap import ExplainsPredictions, Explanation
from .._file import SavesToFile
from .._interop import ExportsOnnx, scikit_learn
from .._show import ShowsBooster
from .fitted import Boosted


class BoostingResults(ShowsBooster, ExplainsPredictions, ExportsOnnx, SavesToFile, Boosted):
    """Gives a booster SHAP values, ONNX, partial dependence, its file and its notebook form."""

    def _require_whole_model(self, result: str, advice: str) -> None:
        """Raise if an `init` estimator makes part of each prediction, which the trees know nothing of."""
        self._fitted_model()
        if self._init is not None:
            raise ValueError(
                f"This {type(self).__name__} adds its trees to the predictions of a "
                f"{type(self._init).__name__}, given as init, which {result} would leave out. {advice}"
            )

    def _decision_scores(self, channels: np.ndarray) -> np.ndarray:
        """An array whose last axis is the channels, with the scores of `decision_function` in their place."""
        if channels.shape[-1] == self._n_scores:
            return channels
        return channels[..., 1:] * self._score_scale  # The first of two classes has no trees.

    def _by_output(self, channels: np.ndarray) -> Any:
        return channels[..., 0][()] if self._n_scores == 1 else channels

    def _expected_channels(self) -> np.ndarray:
        if self._init is not None:
            # This is the error of a property, which `hasattr` and notebooks must be able to ask for.
            raise AttributeError("A model that starts from an init estimator has no expected_value_.")
        return self._decision_scores(super()._expected_channels())

    def _shap_channels(self, rows: Any) -> np.ndarray:
        self._require_whole_model("SHAP values", "Use shap.Explainer(model.predict, X), or fit without init.")
        return self._decision_scores(super()._shap_channels(rows))

    def _targets(self) -> list[Any] | None:
        if self._sorts_rows:
            return list(self._quantiles)
        targets = super()._targets()
        return None if targets is None else targets[-self._n_scores :]

    def _explanation(self, data: np.ndarray) -> Explanation:
        explanation = super()._explanation(data)
        if self._sorts_rows:
            return replace(explanation, _target_noun="quantile")
        model = self._fitted_model()
        _, _, link = model.head()
        if link == "identity":
            return explanation
        predictions = model.predict(data, False, self.n_jobs)[:, -self._n_scores :]
        return replace(explanation, scale=self._scale_name(), predictions=self._by_output(predictions))

    def _scale_name(self) -> str:
        """What the scores are, in a model that has a link."""
        if self._labels is None:
            return "log"
        if self.n_classes_ != 2:
            return "logit"
        return "log-odds" if self._score_scale == 1 else "half log-odds"

    def _onnx_options(self) -> dict[str, bool]:
        self._require_whole_model("an ONNX model", "Use pickle or joblib, or fit without init.")
        return {"sorts_rows": self._sorts_rows}

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """What `sklearn.inspection.partial_dependence` calls for `method="recursion"`, in raw scores."""
        self._require_whole_model('method="recursion"', 'Use method="brute".')
        return self._decision_scores(scikit_learn.dependence(self, grid, target_features).T).T
