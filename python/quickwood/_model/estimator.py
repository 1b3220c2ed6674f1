"""What every estimator shares: checked parameters, the fitted columns, and a fit that is all or nothing."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from .._table import Matrix, Schema, Use
from .checks import UNSEEN, Rules, check


def native(matrix: Matrix) -> Any:
    """A matrix as the core takes it: a dense array as it is, and a sparse one in parts."""
    if type(matrix) is np.ndarray or not sparse.issparse(matrix):
        return matrix
    parts: Any = matrix
    # The indices are copies, so no other thread can change them once they are checked.
    starts, indices = parts.indptr.astype(np.uintp), parts.indices.astype(np.uint32)
    return parts.shape, parts.format == "csr", starts, indices, np.ascontiguousarray(parts.data)


def sparse_rows(values: np.ndarray, indices: np.ndarray, starts: np.ndarray, shape: tuple[int, int]) -> Any:
    """A CSR matrix, or a CSR array if scikit-learn's `sparse_interface` asks for those."""
    layout = sparse.csr_array if get_config()["sparse_interface"] == "sparray" else sparse.csr_matrix
    return layout((values, indices, starts), shape=shape)


class Estimator(BaseEstimator):
    """An estimator that is fitted on a table."""

    _rules: ClassVar[Rules] = {}
    # Private attributes that a new fit discards, with all those whose names end in an underscore.
    _fitted_privates: ClassVar[tuple[str, ...]] = ()

    unseen: str

    _schema: Schema
    # The labels of each output, or None for numbers.
    _labels: list[np.ndarray] | None

    n_features_in_: int
    feature_names_in_: np.ndarray
    n_outputs_: int
    classes_: Any
    n_classes_: Any

    def _check_params(self) -> None:
        for name, kinds in self._rules.items():
            check(type(self).__name__, name, getattr(self, name), kinds)

    def _adopt(self, schema: Schema, labels: list[np.ndarray] | None, n_outputs: int, **state: Any) -> None:
        """Replace the fitted state. Nothing that can fail comes after this in a fit."""
        state.update(_schema=schema, _labels=labels, n_features_in_=schema.n_features, n_outputs_=n_outputs)
        state["is_categorical_"] = None
        if schema.unordered:
            state["is_categorical_"] = np.zeros(schema.n_features, bool)
            state["is_categorical_"][schema.unordered] = True
        if (names := schema.names) is not None:
            state["feature_names_in_"] = names
        if labels is not None:
            state.setdefault("classes_", labels[0] if n_outputs == 1 else labels)
            state["n_classes_"] = len(labels[0]) if n_outputs == 1 else np.array([len(one) for one in labels])
        # The new state goes in first, so that another thread never finds the model unfitted.
        self.__dict__.update(state)
        for name in list(vars(self)):
            if name not in state and (name in self._fitted_privates or (name[-1] == "_" and name[0] != "_")):
                self.__dict__.pop(name, None)

    def __sklearn_is_fitted__(self) -> bool:
        return "_schema" in vars(self)

    def _fitted_schema(self) -> Schema:
        try:
            return self._schema
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            ) from None

    def _fitted_model(self) -> Any:
        """The native trees."""
        raise NotImplementedError

    def _use(self) -> Use:
        """What the fitted trees need of a table."""
        check(type(self).__name__, "unseen", self.unseen, UNSEEN)
        return Use(self._fitted_model().uses, self.unseen)

    def _encode(self, X: Any) -> Any:
        """Rows to predict, as the core takes them."""
        schema = self._fitted_schema()
        if schema.is_encoded(X):
            return X
        return native(schema.encode(X, owner=type(self).__name__, use=self._use()))

    def _without_training_data(self) -> dict[str, Any]:
        """The attributes as `__getstate__` gives them, less what they hold for each training row."""
        state: Any = self.__getstate__()
        return dict(state)

    @property
    def feature_types_(self) -> list[str]:
        """What each column became: number, boolean, ordered, category, datetime, date or duration."""
        return self._fitted_schema().feature_types

    @property
    def categories_(self) -> list[np.ndarray | None]:
        """The levels of each column, or None where it has none."""
        return self._fitted_schema().categories

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
