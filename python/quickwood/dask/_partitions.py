"""Cuts X, y and the weights into partitions that hold the same rows."""

import math
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.delayed import Delayed

_NAMES = ("X", "y", "sample_weight")


def by_rows(values: Any, name: str) -> Any:
    """A Dask collection whose partitions hold whole rows."""
    if isinstance(values, dd.DataFrame | dd.Series):
        return values
    if not isinstance(values, da.Array):
        raise TypeError(f"{name} must be a Dask array or data frame, but is a {type(values).__name__}.")
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, but has the shape {values.shape}.")
    return values.rechunk({1: -1}) if values.ndim == 2 and values.numblocks[1] > 1 else values


def partitions(X: Any, y: Any, sample_weight: Any) -> list[Delayed]:
    """For each partition, a lazy tuple of its X, its y and, if there are any, its weights."""
    X = by_rows(X, "X")
    given = [X, _like(X, y, "y")]
    if sample_weight is not None:
        given.append(_like(X, sample_weight, "sample_weight"))
    if not any(isinstance(values, da.Array) for values in given):
        _check_counts([frame.npartitions for frame in given])
        # Optimised as one expression. Apart, X and y could be shuffled or regrouped in different ways.
        together = dd.map_partitions(
            _pack,
            *given,
            meta=X._meta,
            align_dataframes=False,
            enforce_metadata=False,
            transform_divisions=False,
        )
        return list(together.to_delayed())
    apart = list(map(_blocks, given))
    _check_counts([len(parts) for parts in apart])
    return [dask.delayed(_pack)(*parts) for parts in zip(*apart, strict=True)]


def _blocks(values: Any) -> list[Delayed]:
    # Not optimised, so that the tasks that X and y have in common run once.
    blocks = values.to_delayed(optimize_graph=False)
    return list(blocks.flat if isinstance(values, da.Array) else blocks)


def _pack(*parts: Any) -> tuple[Any, ...]:
    return parts


def _like(X: Any, values: Any, name: str) -> Any:
    """`values` as a Dask collection, cut as X is where X's lengths are known."""
    is_known = isinstance(X, da.Array) and not math.isnan(X.shape[0])
    if not dask.is_dask_collection(values):
        if not is_known or np.ndim(values) == 0:
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions, such as a "
                f"column of the frame that X came from. Got {type(values).__name__}."
            )
        values = da.from_array(np.asarray(values), chunks=-1, name=False)
    values = by_rows(values, name)
    if not is_known or not isinstance(values, da.Array) or math.isnan(values.shape[0]):
        return values
    if len(values) != len(X):
        raise ValueError(f"X has {len(X)} rows, but {name} has {len(values)}. It needs one for each row.")
    return values.rechunk({0: X.chunks[0]})


def _check_counts(counts: list[int]) -> None:
    for name, count in zip(_NAMES, counts, strict=False):
        if count != counts[0]:
            raise ValueError(
                f"X has {counts[0]} partitions, but {name} has {count}. Take them from the same Dask frame, "
                "or repartition them alike."
            )
