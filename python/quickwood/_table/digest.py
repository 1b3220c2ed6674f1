"""Learns the schema of a table that comes in parts, from a short digest of each part's columns."""

import contextlib
from collections import Counter
from collections.abc import Collection, Iterator, Sized
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .cells import CellError, named, quote
from .column import NUMBER, Column
from .containers import Table
from .inference import infer
from .learning import categorical_rules
from .levels import find_levels
from .matrix import has_huge_integers
from .names import read_names, subject
from .raw import Coded, Raw, Typed, as_coded
from .schema import Schema
from .union import unite_orders, unite_zones

# Beyond this a column is an identifier, and its levels would be as large as the rows themselves.
MOST_LEVELS = 1_000_000
# Numbers and times that stand for all those of a part: enough to count as many when text is judged.
_KEPT = 32


class _Tally(Coded):
    """Cells without their rows, as `infer` reads them: `codes` holds how many rows each cell has."""

    def counts(self) -> np.ndarray:
        return self.codes

    def used(self) -> Coded:
        return self


@dataclass
class Digest:
    """Enough of a column to tell its kind."""

    rows: Counter[Any] = field(default_factory=Counter)
    """How many rows hold each cell."""
    is_whole: bool = True
    """If not, a few numbers or times stand for the rest."""
    is_declared: bool = False
    orders: set[tuple[Any, ...]] = field(default_factory=set)
    """The levels of each part that has an ordered dtype."""
    zones: set[str | None] = field(default_factory=set)
    """The time zones of the parts that have a datetime dtype."""

    def add(self, other: "Digest") -> None:
        """Take in another part of the column."""
        self.rows.update(other.rows)
        self.is_whole &= other.is_whole
        self.is_declared |= other.is_declared
        self.orders |= other.orders
        self.zones |= other.zones
        if len(self.rows) > MOST_LEVELS:
            raise CellError(
                f"has more than {MOST_LEVELS:,} levels, too many to agree on across partitions. "
                "Drop it if it is an identifier, or group its rare levels."
            )

    def column(self, categorical: bool | None) -> Column:
        """What `infer` would make of all the parts together."""
        if self.orders and categorical is not False:
            # A cell from a part with another dtype must find its place in the order too.
            orders = [*self.orders, *([cell] for cell in self.rows)]
            return Column("ordered", tuple(unite_orders([find_levels(o, ordered=True) for o in orders])))
        tally = _Tally(np.array(list(self.rows.values())), list(self.rows))
        column = infer(tally, True if self.is_declared and categorical is None else categorical)
        if column.kind == "datetime" and self.zones:
            return replace(column, zone=unite_zones(self.zones))
        return column


@dataclass
class Digests:
    """The digest of each column of a table, with its `categorical_features` as `infer` takes them."""

    names: list[str] | None
    rules: list[bool | None]
    columns: list[Digest]

    @staticmethod
    def of(table: Table, categorical_features: Any, whole: Collection[int]) -> "Digests":
        """The digests of one part, with every cell of the columns in `whole`."""
        names = read_names(table.labels)
        digests = Digests(names, categorical_rules(categorical_features, table.shape[1], names), [])
        with digests._naming(digests.columns):
            for index, raw in enumerate(table.columns()):
                digests.columns.append(_digest(raw, digests.rules[index], index in whole))
        return digests

    def add(self, other: "Digests") -> None:
        """Take in another part of the table."""
        if self.names != other.names or len(self.columns) != len(other.columns):
            first, second = (quote(one.names or len(one.columns)) for one in (self, other))
            raise ValueError(f"The partitions of X differ in their columns: {first} and {second}.")
        done: list[Digest] = []
        with self._naming(done):
            for own, theirs in zip(self.columns, other.columns, strict=True):
                own.add(theirs)
                done.append(own)

    def schema(self) -> Schema:
        """The table's schema. It lacks levels for any columns that `unfinished` then lists."""
        columns: list[Column] = []
        with self._naming(columns):
            for digest, rule in zip(self.columns, self.rules, strict=True):
                columns.append(digest.column(rule))
        special = {index: column for index, column in enumerate(columns) if column != NUMBER}
        return Schema(len(columns), self.names, special)

    def unfinished(self, schema: Schema) -> set[int]:
        """The columns with levels that some part took for numbers or times, and so left cells out of."""
        pairs = enumerate(zip(self.columns, schema.columns, strict=True))
        return {
            index for index, (digest, column) in pairs if column.labels is not None and not digest.is_whole
        }

    @contextlib.contextmanager
    def _naming(self, done: Sized) -> Iterator[None]:
        """Names the column that comes after those done in any error about its cells."""
        try:
            yield
        except CellError as error:
            raise named(error, subject(self.names, len(done))) from None


def _digest(raw: Raw, categorical: bool | None, is_whole: bool) -> Digest:
    digest = Digest()
    if isinstance(raw, Coded) and raw.declared and categorical is not False:
        digest.is_declared = is_whole = True
        if raw.declared == "ordered":
            digest.orders.add(tuple(raw.cells))
    is_whole = is_whole or bool(categorical)
    if isinstance(raw, Typed) and not is_whole:
        present = raw.present()
        if len(present) and present.dtype.kind == "M":
            digest.zones.add(raw.zone)
        if len(present) > _KEPT and present.dtype.kind not in "Mm" and not has_huge_integers(present):
            # Any few plain numbers tell the kind, so there is no need to sort them.
            _share(digest, list(dict.fromkeys(present[:_KEPT].tolist())), len(present))
            return digest
        if len(present) > _KEPT:
            distinct = np.unique(present)
            kept = distinct[
                _landmarks(distinct.astype(np.int64) if distinct.dtype.kind in "Mm" else distinct)
            ]
            _share(digest, as_coded(Typed(kept)).cells, len(present))
            return digest
    coded = as_coded(raw)
    counts = coded.counts()
    if (
        not is_whole
        and len(coded.cells) > _KEPT
        and (values := _as_quantities(coded, categorical)) is not None
    ):
        present = np.flatnonzero(~np.isnan(values))
        order = present[np.argsort(values[present])]
        _share(
            digest, [coded.cells[index] for index in order[_landmarks(values[order])]], counts[present].sum()
        )
    else:
        digest.add(Digest(Counter(dict(zip(coded.cells, counts.tolist(), strict=True)))))
    return digest


def _as_quantities(coded: Coded, categorical: bool | None) -> np.ndarray | None:
    """The value of each cell, if they are numbers or times."""
    try:
        column = infer(coded, categorical)
    except CellError:
        return None  # only the whole column can show whether these cells are at fault
    if column.labels is not None:
        return None
    values = column.encode(Coded(np.arange(len(coded.cells)), coded.cells))
    return None if np.isnan(values).all() else values


def _landmarks(rising: np.ndarray) -> np.ndarray:
    """Places among sorted values: evenly spread ones, and the closest neighbours, which a float may merge."""
    with np.errstate(invalid="ignore", over="ignore"):
        closest = np.argsort(np.diff(rising), kind="stable")[:_KEPT]
    return np.unique(
        np.concatenate([np.linspace(0, len(rising) - 1, _KEPT).astype(np.intp), closest, closest + 1])
    )


def _share(digest: Digest, cells: list[Any], n_rows: int) -> None:
    """Lets these cells stand for this many rows."""
    digest.rows.update(dict.fromkeys(cells, max(1, int(n_rows) // len(cells))))
    digest.is_whole = False
