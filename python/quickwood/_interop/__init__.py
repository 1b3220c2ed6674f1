"""Lets other libraries read, or take over, a fitted tree or forest."""

from typing import TYPE_CHECKING, Any

import numpy as np

from . import scikit_learn

if TYPE_CHECKING:
    import onnx

__all__ = ["Interoperable"]


class Interoperable:
    """What CART trees and their forests offer to other libraries."""

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # `isinstance` reads this first, which is the last moment to register with scikit-learn's classes.
        # Doing so when quickwood is imported would make everyone import those classes.
        scikit_learn.register(type(self))
        return type(self)

    def _compute_partial_dependence_recursion(self: Any, grid: Any, target_features: Any) -> np.ndarray:
        return scikit_learn.dependence(self, grid, target_features)

    def to_sklearn(self: Any) -> Any:
        """The scikit-learn estimator of the same name, with these trees.

        It predicts the same on every float32 input. Raises ValueError if no such estimator exists: when a
        tree splits a column of levels or times, or splits between training values that float32 merges.
        """
        return scikit_learn.convert(self)

    def to_onnx(self: Any) -> "onnx.ModelProto":
        """An ONNX model that predicts the same, gaps and categories included. Needs the onnx package.

        Fitted on an array, it has one input, `X`: float32 if the training array was, and otherwise double.
        Fitted on a table, it has a (rows, 1) input for each column: string for levels other than numbers, and
        otherwise double, with times in seconds. The outputs are `prediction` and, for classifiers,
        `probabilities`.
        """
        try:
            from .onnx_model import convert
        except ModuleNotFoundError as error:
            raise ImportError("to_onnx needs the onnx package: pip install onnx") from error
        return convert(self)
