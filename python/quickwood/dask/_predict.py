"""Lazy predictions over Dask arrays and data frames."""

import math
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, clone

from .._core import Model
from .._forest import Forest
from .._model.estimator import Estimator
from .._table.names import check_names, read_names
from ._cluster import unique
from ._partitions import by_rows


def predict(forest: Any, X: Any) -> Any:
    """`forest.predict`, lazily, with the partitions of X. Each worker fetches the model once.

    A Dask array gives a Dask array. A Dask data frame gives a series with its index or, for several outputs,
    a frame.
    """
    return _Predictor(forest, "predict").over(X)


def predict_proba(forest: Any, X: Any) -> Any:
    """`forest.predict_proba`, lazily, with the partitions of X. Each worker fetches the model once.

    A Dask array gives a Dask array. A Dask data frame gives a frame with its index and a column for each
    class. Several outputs give a list of those.
    """
    if not isinstance(forest, ClassifierMixin):
        raise TypeError(f"predict_proba needs a quickwood classifier. Got {type(forest).__name__}.")
    shares = _Predictor(forest, "predict_proba").over(X)
    if forest.n_outputs_ == 1:
        return shares
    ends = np.cumsum(forest.n_classes_).tolist()
    spans = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    if isinstance(shares, da.Array):
        return [shares[:, span] for span in spans]
    return [
        shares[list(shares.columns[span])].rename(columns=dict(enumerate(classes, span.start)))
        for span, classes in zip(spans, forest.classes_, strict=True)
    ]


class _Predictor:
    """One method of a model as it is now, without what the model keeps of its training rows."""

    def __init__(self, forest: Any, method: str) -> None:
        if not isinstance(forest, Estimator):
            raise TypeError(f"{method} needs a quickwood forest or tree. Got {type(forest).__name__}.")
        trees = forest._fitted_model()
        schema = forest._schema
        if isinstance(trees, Model):
            trees = trees.without_origins()
        # One thread, since a worker runs as many tasks at once as it has threads.
        self.model = clone(forest).set_params(n_jobs=1)
        self.method = method
        state = {"classes_": forest.classes_} if isinstance(forest, ClassifierMixin) else {}
        if isinstance(forest, Forest):
            state.update(
                _seed=vars(forest)["_seed"], _next_tree=vars(forest)["_next_tree"], _fingerprint=None
            )
        self.model._adopt(schema, forest._labels, forest.n_outputs_, _model=trees, **state)
        missing_row = np.full((1, schema.n_features), math.nan)
        example = self._call(
            missing_row if schema.names is None else pd.DataFrame(missing_row, columns=schema.names)
        )
        self.empty = example[:0]
        # Dask cannot tell from an empty column of objects that it is text, and could not then save it.
        is_text = all(isinstance(cell, str) for cell in example.flat)
        dtype = object if example.dtype.kind == "S" else example.dtype
        self.frame_dtype = "string" if is_text else dtype

    def _call(self, X: Any) -> np.ndarray:
        result = getattr(self.model, self.method)(X)
        return np.hstack(result) if isinstance(result, list) else result

    def over(self, X: Any) -> Any:
        """The lazy predictions for a Dask collection."""
        if not dask.is_dask_collection(X):
            raise TypeError(
                f"X must be a Dask array or data frame, but is a {type(X).__name__}. "
                f"For rows in memory, call the model's own {self.method}."
            )
        X = by_rows(X, "X")
        schema = self.model._schema
        owner = type(self.model).__name__
        if isinstance(X, dd.DataFrame) and schema.names is not None:
            check_names(schema.names.tolist(), read_names(X.columns.tolist()), owner)
        if X.ndim != 2:
            raise ValueError(
                "X has one dimension, but must be a table. For one column, pass frame[['name']]."
            )
        if (found := X.shape[1]) != schema.n_features:
            raise ValueError(
                f"X has {found} features, but {owner} is expecting {schema.n_features} as input."
            )
        # As a task of its own, the model is sent to each worker once, and not with each partition.
        shared = dask.delayed(self, name=unique("model"), traverse=False)
        if isinstance(X, dd.DataFrame):
            return X.map_partitions(_predict_frame, shared, meta=_predict_frame(X._meta, self))
        chunks = (X.chunks[0], *((width,) for width in self.empty.shape[1:]))
        dropped = 1 if self.empty.ndim == 1 else None
        return X.map_blocks(_predict_array, shared, chunks=chunks, drop_axis=dropped, meta=self.empty)


def _predict_array(X: Any, predictor: _Predictor) -> np.ndarray:
    return predictor._call(X) if X.shape[0] else predictor.empty


def _predict_frame(X: pd.DataFrame, predictor: _Predictor) -> pd.Series | pd.DataFrame:
    values = _predict_array(X, predictor)
    dtype = predictor.frame_dtype
    if values.ndim == 1:
        return pd.Series(values, X.index, dtype)
    has_classes = predictor.method == "predict_proba" and predictor.model.n_outputs_ == 1
    return pd.DataFrame(values, X.index, predictor.model.classes_ if has_classes else None, dtype)
