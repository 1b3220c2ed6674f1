"""The methods through which an estimator reaches other libraries."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._model.binary_trees import BinaryTrees
from . import scikit_learn

if TYPE_CHECKING:
    import onnx


class ExportsOnnx(BinaryTrees):
    """Gives any model of binary trees `to_onnx`."""

    def to_onnx(self) -> "onnx.ModelProto":
        """Convert to an ONNX model that predicts the same, missing values and categories included.

        It needs the onnx package. A model that was fitted on an array has one input, `X`, which is float32 if
        the training array was and otherwise double. A model that was fitted on a table has an input of shape
        (n_rows, 1) for each column: string for levels that are not numbers, and otherwise double, with times
        in seconds.

        Returns
        -------
        onnx.ModelProto
            Its outputs are `prediction` and, for a classifier, `probabilities`.
        """
        try:
            from .onnx_model import convert
        except ModuleNotFoundError as error:
            raise ImportError("to_onnx needs the onnx package: pip install onnx") from error
        return convert(self, **self._onnx_options())

    def _onnx_options(self) -> dict[str, bool]:
        """What the graph must do besides adding up the trees. Raises ValueError if no graph can."""
        return {}


class ConvertsToScikitLearn(BinaryTrees):
    """For estimators that scikit-learn also has. They are decorated with `counts_as_scikit_learn`."""

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> np.ndarray:
        """What `sklearn.inspection.partial_dependence` calls for `method="recursion"`."""
        return scikit_learn.dependence(self, grid, target_features)

    def to_sklearn(self) -> Any:
        """Convert to the scikit-learn estimator of the same name, which then works without quickwood.

        Returns
        -------
        estimator
            It has the same trees, and predicts the same on every float32 input.

        Raises
        ------
        ValueError
            If scikit-learn cannot express the trees: they split a column of categories or times, or split
            between training values that are equal in float32.
        """
        return scikit_learn.convert(self)
