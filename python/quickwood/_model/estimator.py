"""What every estimator shares: checked parameters, the fitted columns, and a fit that is all or nothing."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._table import Matrix, Schema, Use
from .checks import check
from .docstrings import Attribute
from .parameters import UNSEEN, parameters_of


def native(matrix: Matrix) -> Any:
    """A matrix as the core takes it: a dense array as it is, and a sparse one in parts."""
    if type(matrix) is np.ndarray or not sparse.issparse(matrix):
        return matrix
    parts: Any = matrix
    # The indices are copies, so no other thread can change them once they are checked.
    starts = parts.indptr.astype(np.uintp)
    indices = parts.indices.astype(np.uint32)
    return parts.shape, parts.format == "csr", starts, indices, np.ascontiguousarray(parts.data)


def sparse_rows(values: np.ndarray, indices: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn's `sparse_interface` asks for those."""
    layout = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return layout((values, indices, starts), shape=shape)


class Estimator(BaseEstimator):
    """An estimator that is fitted on a table. `parameters.py` shows how a subclass declares parameters."""

    _attributes: ClassVar[tuple[Attribute, ...]] = (
        Attribute("n_features_in_", "int", "The number of columns of X."),
        Attribute(
            "feature_names_in_",
            "ndarray of shape (n_features,)",
            "The column names of X. It is set only if X had names that are all strings.",
        ),
        Attribute("feature_types_", "list of str"),
        Attribute("categories_", "list of ndarray or None"),
        Attribute(
            "is_categorical_",
            "ndarray of shape (n_features,) or None",
            "True for each column that is an unordered category, or None if there is no such column.",
        ),
        Attribute("n_outputs_", "int", "The number of columns of y."),
    )
    # Private attributes that a new fit discards, along with all whose names end in an underscore.
    _fitted_privates: ClassVar[tuple[str, ...]] = ()

    unseen: str

    _schema: Schema
    # The native trees.
    _model: Any
    # The classes of each output, or None for a regressor.
    _labels: list[np.ndarray] | None

    n_features_in_: int
    feature_names_in_: np.ndarray
    n_outputs_: int
    classes_: Any
    n_classes_: Any

    def _check_params(self) -> None:
        estimator_class: type = type(self)
        for name, parameter in parameters_of(estimator_class).items():
            if parameter.accepts:
                check(estimator_class.__name__, name, getattr(self, name), parameter.accepts)

    def _adopt(self, schema: Schema, labels: list[np.ndarray] | None, n_outputs: int, **state: Any) -> None:
        """Replace the fitted state. A fit calls this last, so that a failed fit changes nothing."""
        state.update(_schema=schema, _labels=labels, n_features_in_=schema.n_features, n_outputs_=n_outputs)
        state["is_categorical_"] = None
        if schema.unordered:
            state["is_categorical_"] = np.zeros(schema.n_features, bool)
            state["is_categorical_"][schema.unordered] = True
        if (names := schema.names) is not None:
            state["feature_names_in_"] = names
        if labels is not None:
            n_classes = [len(classes) for classes in labels]
            state.setdefault("classes_", labels[0] if n_outputs == 1 else labels)
            state["n_classes_"] = n_classes[0] if n_outputs == 1 else np.array(n_classes)
        # The new state goes in first, so that another thread never finds the model unfitted.
        self.__dict__.update(state)
        for name in list(vars(self)):
            is_public_result = name.endswith("_") and not name.startswith("_")
            if name not in state and (is_public_result or name in self._fitted_privates):
                self.__dict__.pop(name, None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def _not_fitted_error(self) -> NotFittedError:
        return NotFittedError(
            f"This {type(self).__name__} instance is not fitted yet. "
            "Call 'fit' with appropriate arguments before using this estimator."
        )

    def _fitted_schema(self) -> Schema:
        try:
            return self._schema
        except AttributeError:
            raise self._not_fitted_error() from None

    def _fitted_model(self) -> Any:
        try:
            return self._model
        except AttributeError:
            raise self._not_fitted_error() from None

    def _use(self) -> Use:
        """What the fitted trees need of a table."""
        check(type(self).__name__, "unseen", self.unseen, UNSEEN.accepts)
        return Use(self._fitted_model().uses, self.unseen)

    def _encode(self, X: Any) -> Any:
        """Rows to predict, as the core takes them."""
        schema = self._fitted_schema()
        if schema.is_encoded(X):
            return X
        return native(schema.encode(X, owner=type(self).__name__, use=self._use()))

    def _predict_values(self, X: Any) -> np.ndarray:
        """Shape (rows, channels). A channel is one output of a regressor, or one class of one output."""
        raise NotImplementedError

    def _predict_class_indices(self, X: Any) -> np.ndarray:
        """The index in `classes_` of each prediction, flat, with the outputs of a row side by side."""
        raise NotImplementedError

    def _without_training_data(self) -> dict[str, Any]:
        """The attributes as `__getstate__` gives them, without what they hold for each training row."""
        state: Any = self.__getstate__()
        return dict(state)

    @property
    def feature_types_(self) -> list[str]:
        """How each column was read: "number", "boolean", "category", "ordered" (an ordered category),
        "datetime", "date" or "duration".
        """
        return self._fitted_schema().feature_types

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """The levels of each categorical column, and None for every other column."""
        return self._fitted_schema().categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
