"""Forests on a Dask cluster: `fit` gives an ordinary fitted forest, and predictions are lazy collections."""

from functools import partial
from typing import Any, TypeVar

from dask import is_dask_collection
from distributed import Client, get_client

from .._forest.base import Forest
from ._predict import predict, predict_proba
from ._replicated import RemoteTraining
from ._sampled import fit_on_samples

__all__ = ["fit", "predict", "predict_proba"]

ForestT = TypeVar("ForestT", bound=Forest)


def fit(
    forest: ForestT,
    X: Any,
    y: Any,
    client: Client | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    sample_rows: int | None = None,
) -> ForestT:
    """Fit `forest` on a cluster, and return it. A fit that fails leaves it as it was.

    If X is in memory, each worker gets one copy, and the result is exactly that of `forest.fit`.

    If X is a Dask array or data frame, its rows stay on the cluster, and each group of trees grows on a
    random sample of all the partitions. `oob_score`, `quantiles`, `n_estimators="auto"`, `max_time`, `groups`
    and `warm_start` then raise ValueError.

    Parameters
    ----------
    forest : a quickwood forest
        Workers use the threads that they were started with, whatever its `n_jobs`.
    X, y, sample_weight, groups
        As in `forest.fit`. With a Dask X, y and the weights are Dask collections with the same partitions.
    client : distributed.Client or None
        By default, the current client.
    sample_rows : int or None
        With a Dask X, the rows in each sample. By default, as many as the workers' memory limit allows.

    Returns
    -------
    forest
        The same object, now an ordinary fitted forest that no longer needs the cluster.
    """
    if not isinstance(forest, Forest):
        raise TypeError(
            f"quickwood.dask.fit shares out the trees of a quickwood forest. Got {type(forest).__name__}."
        )
    client = client or get_client()
    if is_dask_collection(X):
        fit_on_samples(
            client, forest, X, y, sample_weight=sample_weight, groups=groups, sample_rows=sample_rows
        )
        return forest
    for name, value in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
        if is_dask_collection(value):
            raise TypeError(f"X is in memory, but {name} is a Dask collection. Pass {name}.compute().")
    if sample_rows is not None:
        raise ValueError("sample_rows is for a Dask X. With X in memory, set the forest's max_samples.")
    return forest._fit(X, y, sample_weight, groups, partial(RemoteTraining, client, forest))
