"""The first pass over a Dask collection: its size, and the columns and classes that all trees will share."""

import contextlib
import copy
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import Client
from scipy import sparse

from .._table import Schema, learn, read_labels, read_numbers
from .._table.containers import check_shape, open_table
from .._table.digest import Digests
from .._table.targets import read_some_weights
from .._table.union import unite_classes
from ._cluster import Sealed, cancelling

# How many partitions' findings one task puts together.
_FAN_IN = 16
# The dtypes whose cells are sure to be encoded as float32.
_NARROW = frozenset(["float32", "float16", "int16", "uint16", "int8", "uint8", "bool", "category"])


@dataclass
class ReadOptions:
    """How a forest reads its rows."""

    owner: str
    has_classes: bool
    categorical_features: Any


@dataclass
class Survey:
    """What is known of some partitions, none of it as large as their rows."""

    counts: list[int]
    """The rows with any weight in each."""
    cell_bytes: int = 0
    """The size of all those rows, once encoded."""
    n_cells: int = 0
    columns: Digests | Schema | None = None
    """Digests until all the partitions are in. Sparse ones have a schema from the start."""
    labels: list[np.ndarray] | None = None
    n_outputs: int = 0

    def add(self, other: "Survey") -> None:
        """Take in the partitions that follow."""
        self.counts += other.counts
        self.cell_bytes = self.cell_bytes + other.cell_bytes
        self.n_cells = self.n_cells + other.n_cells
        if other.columns is None:
            return
        if self.columns is None:
            self.columns = copy.deepcopy(other.columns)
            self.labels = other.labels
            self.n_outputs = other.n_outputs
            return
        if isinstance(self.columns, Digests) and isinstance(other.columns, Digests):
            self.columns.add(other.columns)
        elif self.columns != other.columns:
            raise ValueError("The partitions of X differ in their columns, or only some are sparse.")
        if self.labels is not None and other.labels is not None:
            self.labels = [unite_classes(pair)[0] for pair in zip(self.labels, other.labels, strict=True)]


def survey(client: Client, parts: list[Delayed], options: ReadOptions) -> tuple[Survey, Schema]:
    """Read every partition once, or twice if a column is all numbers in some and has levels in others."""
    found = _gather(client, parts, options, ())
    if found.columns is None:
        raise ValueError(f"X has no rows, while a minimum of 1 is required by {options.owner}.")
    if not any(found.counts):
        raise ValueError("Every sample_weight is zero. Give start least one row a positive weight.")
    if isinstance(found.columns, Schema):
        return found, found.columns
    schema = found.columns.schema()
    if unfinished := found.columns.unfinished(schema):
        again = _gather(client, parts, options, unfinished).columns
        assert isinstance(again, Digests)
        schema = again.schema()
    return found, schema


def _gather(client: Client, parts: list[Delayed], options: ReadOptions, in_full: Collection[int]) -> Survey:
    job = Sealed((options, in_full))
    found = [dask.delayed(_inspect)(part, partition, job) for partition, part in enumerate(parts)]
    while len(found) > 1:
        found = [
            dask.delayed(_combine)(*found[start : start + _FAN_IN]) for start in range(0, len(found), _FAN_IN)
        ]
    with cancelling(client, client.compute(found)) as (future,):
        result: Survey = future.result()
    return result


def _combine(*surveys: Survey) -> Survey:
    total = Survey([])
    for one in surveys:
        total.add(one)
    return total


@contextlib.contextmanager
def in_partition(partition: int) -> Iterator[None]:
    """Says where bad input was found, since messages count rows from the start of the partition."""
    try:
        yield
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In partition {partition}: {error}") from None


def _inspect(part: tuple[Any, ...], partition: int, job: Sealed) -> Survey:
    X, y, *weights = part
    options, in_full = job.open()
    with in_partition(partition):
        table = open_table(X)
        n_rows = table.shape[0]
        if n_rows == 0 and y.shape[0] == 0:
            return Survey([0])
        check_shape(table, options.owner)
        if options.has_classes:
            labels, targets = read_labels(y, n_rows, owner=options.owner)
        else:
            labels = None
            targets = read_numbers(y, n_rows, owner=options.owner)
        counted = int(np.count_nonzero(read_some_weights(weights[0], n_rows))) if weights else n_rows
        for name, other in zip(("y", "sample_weight"), (y, *weights), strict=False):
            if hasattr(X, "iloc") and hasattr(other, "iloc") and not X.index.equals(other.index):
                raise ValueError(
                    f"X and {name} differ in their index, so their rows may not match. "
                    "Take them from the same Dask frame."
                )
        columns: Digests | Schema
        if sparse.issparse(X):
            columns = learn(X, options.categorical_features, owner=options.owner)[0]
            n_cells = X.nnz
            bytes_per_cell = 16
        else:
            columns = Digests.of(table, options.categorical_features, in_full)
            dtypes = X.dtypes if hasattr(X, "iloc") else [X.dtype]
            is_narrow = all(dtype.name in _NARROW for dtype in dtypes)
            n_cells = n_rows * table.shape[1]
            bytes_per_cell = 4 if is_narrow else 8
    n_cells = n_cells * counted // n_rows
    return Survey([counted], n_cells * bytes_per_cell, n_cells, columns, labels, targets.shape[1])
