"""Cuts X, y and the weights into partitions that hold the same rows."""

import itertools
import math
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.delayed import Delayed
from distributed import Client, futures_of

_NAMES = ("X", "y", "sample_weight")


def by_rows(values: Any, name: str) -> Any:
    """A Dask collection whose partitions hold whole rows."""
    if isinstance(values, dd.DataFrame | dd.Series):
        return _with_true_partitions(values)
    if not isinstance(values, da.Array):
        raise TypeError(f"{name} must be a Dask array or data frame, but is a {type(values).__name__}.")
    if values.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, but has the shape {values.shape}.")
    return values.rechunk({1: -1}) if values.ndim == 2 and values.numblocks[1] > 1 else values


def _with_true_partitions(frame: Any) -> Any:
    """In Dask 2026.11, a persisted frame claims the partitions that it had before small files were fused."""
    futures = [] if frame.expr.dependencies() else futures_of(frame)
    if not 0 < len(futures) < frame.npartitions:
        return frame
    return dd.from_delayed(
        sorted(futures, key=lambda future: future.key), meta=frame._meta, verify_meta=False
    )


def partitions(client: Client, X: Any, y: Any, sample_weight: Any) -> list[Delayed]:
    """For each partition, a lazy tuple of its X, its y and, if there are any, its weights."""
    X = by_rows(X, "X")
    given = [X, _like(X, y, "y")]
    if sample_weight is not None:
        given.append(_like(X, sample_weight, "sample_weight"))
    if _are_columns_of_one_frame(given):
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
    # Dask fuses small files into partitions by the columns that are read, so the cuts may differ.
    blocks = list(map(_blocks, given))
    lengths = client.compute(dask.delayed(list(map(_lengths, given, blocks))), sync=True)
    for name, own in zip(_NAMES, lengths, strict=False):
        if sum(own) != sum(lengths[0]):
            raise ValueError(
                f"X has {sum(lengths[0])} rows, but {name} has {sum(own)}. It needs one for each row."
            )
    cut = [_recut(parts, own, lengths[0]) for parts, own in zip(blocks, lengths, strict=True)]
    return [dask.delayed(_pack)(*parts) for parts in zip(*cut, strict=True)]


def _are_columns_of_one_frame(given: list[Any]) -> bool:
    if any(isinstance(values, da.Array) for values in given):
        return False
    sources = {
        frozenset(step._name for step in frame.expr.walk() if not step.dependencies()) for frame in given
    }
    return len(sources) == len({frame.npartitions for frame in given}) == 1


def _lengths(values: Any, blocks: list[Delayed]) -> list[Any]:
    """The rows in each block, lazily where they are not known."""
    if isinstance(values, da.Array) and not math.isnan(values.shape[0]):
        return list(values.chunks[0])
    return [block.shape[0] for block in blocks]


def _recut(blocks: list[Delayed], lengths: list[int], wanted: list[int]) -> list[Delayed]:
    """The same rows in the same order, in blocks of the wanted lengths."""
    if lengths == wanted:
        return blocks
    starts = np.cumsum([0, *lengths])
    parts = []
    for low, high in itertools.pairwise(np.cumsum([0, *wanted])):
        first = min(int(np.searchsorted(starts, low, "right")) - 1, len(blocks) - 1)
        end = max(int(np.searchsorted(starts, high)), first + 1)
        parts.append(dask.delayed(_rows_of)(blocks[first:end], int(low - starts[first]), int(high - low)))
    return parts


def _rows_of(blocks: list[Any], skipped: int, n_rows: int) -> Any:
    """`n_rows` of these blocks' rows, after the first `skipped`."""
    rows = slice(skipped, skipped + n_rows)
    return pd.concat(blocks).iloc[rows] if hasattr(blocks[0], "iloc") else np.concatenate(blocks)[rows]


def _blocks(values: Any) -> list[Delayed]:
    # Not optimised, so that the tasks that X and y have in common run once.
    blocks = values.to_delayed(optimize_graph=False)
    return list(blocks.flat if isinstance(values, da.Array) else blocks)


def _pack(*parts: Any) -> tuple[Any, ...]:
    return parts


def _like(X: Any, values: Any, name: str) -> Any:
    """`values` as a Dask collection. An array in memory will do if the lengths of X are known."""
    is_known = isinstance(X, da.Array) and not math.isnan(X.shape[0])
    if not dask.is_dask_collection(values):
        if not is_known or np.ndim(values) == 0:
            raise TypeError(
                f"X is a Dask collection, so {name} must be one too, with the same partitions, such as a "
                f"column of the frame that X came from. Got {type(values).__name__}."
            )
        values = np.asarray(values)
        values = da.from_array(values, chunks={0: X.chunks[0]} if len(values) == len(X) else -1, name=False)
    return by_rows(values, name)
