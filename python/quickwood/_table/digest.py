"""Learns the schema of a table that comes in parts, from a short digest of each part's columns."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .cells import CellError, clean, quote
from .column import NUMBER, Column
from .containers import InputTable
from .date_text import split_date
from .inference import infer, with_missing_level
from .learning import categorical_rules
from .levels import find_levels
from .matrix import has_huge_integers
from .names import each_column, read_names
from .number_text import split_number
from .raw import CodedColumn, RawColumn, TypedColumn, as_coded
from .schema import Schema
from .text_columns import has_leading_zeros
from .union import unite_orders, unite_zones

# Beyond this a column is an identifier, and its levels would be as large as the rows themselves.
MAX_LEVELS = 1_000_000
# Numbers and times that stand for all those of a part: enough to count as many when text is judged.
_N_SAMPLES = 32


class _Tally(CodedColumn):
    """Cells without their rows, as `infer` reads them: `codes` holds how many rows each cell has."""

    def counts(self) -> np.ndarray:
        return self.codes

    def count_missing(self) -> int:
        return 0  # they are the cell None

    def used(self) -> CodedColumn:
        return self


@dataclass
class Digest:
    """Enough of a column to tell its kind."""

    rows: Counter[Any] = field(default_factory=Counter)
    """How many rows hold each cell."""
    is_complete: bool = True
    """If not, a few numbers or times stand for the rest."""
    is_declared: bool = False
    orders: set[tuple[Any, ...]] = field(default_factory=set)
    """The levels of each part that has an ordered dtype."""
    zones: set[str | None] = field(default_factory=set)
    """The time zones of the parts that have a datetime dtype."""

    def add(self, other: "Digest") -> None:
        """Take in another part of the column."""
        self.rows.update(other.rows)
        self.is_complete &= other.is_complete
        self.is_declared |= other.is_declared
        self.orders |= other.orders
        self.zones |= other.zones
        if len(self.rows) > MAX_LEVELS:
            raise CellError(
                f"has more than {MAX_LEVELS:,} levels, too many to agree on across partitions. "
                "Drop it if it is an identifier, or group its rare levels."
            )

    def column(self, categorical: bool | None) -> Column:
        """What `infer` would make of all the parts together."""
        declared = self.is_declared and categorical is not False
        tally = _Tally(np.array(list(self.rows.values())), list(self.rows), "category" if declared else None)
        if self.orders and declared:
            # A cell from a part with another dtype must find its place in the order too.
            orders = [*self.orders, *([cell] for cell in self.rows)]
            labels = unite_orders([find_levels(order, ordered=True) for order in orders])
            return with_missing_level(Column("ordered", tuple(labels)), tally)
        column = infer(tally, categorical)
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
    def of(table: InputTable, categorical_features: Any, in_full: Collection[int]) -> "Digests":
        """The digests of one part, with every cell of the columns in `in_full`."""
        names = read_names(table.labels)
        n_features = table.shape[1]
        rules = categorical_rules(categorical_features, n_features, names)
        columns = each_column(n_features, names, lambda i: _digest(table.column(i), rules[i], i in in_full))
        return Digests(names, rules, columns)

    def add(self, other: "Digests") -> None:
        """Take in another part of the table."""
        if self.names != other.names or len(self.columns) != len(other.columns):
            first, second = (quote(one.names or len(one.columns)) for one in (self, other))
            raise ValueError(f"The partitions of X differ in their columns: {first} and {second}.")
        each_column(len(self.columns), self.names, lambda i: self.columns[i].add(other.columns[i]))

    def schema(self) -> Schema:
        """The table's schema. It lacks levels for any columns that `unfinished` then lists."""
        columns = each_column(len(self.columns), self.names, lambda i: self.columns[i].column(self.rules[i]))
        special = {index: column for index, column in enumerate(columns) if column != NUMBER}
        return Schema(len(columns), self.names, special)

    def unfinished(self, schema: Schema) -> set[int]:
        """The columns with levels that some part took for numbers or times, and so left cells out of."""
        pairs = enumerate(zip(self.columns, schema.columns, strict=True))
        return {
            index for index, (digest, column) in pairs if column.labels is not None and not digest.is_complete
        }


def _digest(raw: RawColumn, categorical: bool | None, is_complete: bool) -> Digest:
    digest = Digest()
    if isinstance(raw, CodedColumn) and raw.declared and categorical is not False:
        digest.is_declared = is_complete = True
        if raw.declared == "ordered":
            digest.orders.add(tuple(raw.cells))
    is_complete = is_complete or bool(categorical)
    if isinstance(raw, TypedColumn) and not is_complete:
        present = raw.present()
        if len(present) and present.dtype.kind == "M":
            digest.zones.add(raw.zone)
        if len(present) > _N_SAMPLES and present.dtype.kind not in "Mm" and not has_huge_integers(present):
            # Any few plain numbers tell the kind, so there is no need to sort them.
            _add_samples(digest, list(dict.fromkeys(present[:_N_SAMPLES].tolist())), len(present))
            return digest
        if len(present) > _N_SAMPLES:
            distinct = np.unique(present)
            kept = distinct[
                _sample_positions(distinct.astype(np.int64) if distinct.dtype.kind in "Mm" else distinct)
            ]
            _add_samples(digest, as_coded(TypedColumn(kept)).cells, len(present))
            return digest
    coded = as_coded(raw)
    counts = coded.counts()
    if (
        not is_complete
        and len(coded.cells) > _N_SAMPLES
        and (values := _as_quantities(coded, categorical)) is not None
    ):
        present = np.flatnonzero(~np.isnan(values))
        order = present[np.argsort(values[present])]
        kept = [coded.cells[index] for index in order[_sample_positions(values[order])]]
        spellings = {_spelling(clean(cell)): cell for cell in coded.cells if type(cell) is str}
        _add_samples(digest, list(dict.fromkeys([*kept, *spellings.values()])), counts[present].sum())
    else:
        digest.add(Digest(Counter(dict(zip(coded.cells, counts.tolist(), strict=True)))))
        if n_missing := coded.count_missing():
            digest.rows[None] += n_missing
    return digest


def _spelling(text: str | None) -> Any:
    """All that a cell's spelling shows of its column's notation. One cell of each spelling is kept."""
    if (number := split_number(text)) is not None:
        return number.unit, *number.by_mark, len(set(number.by_mark.values())), has_leading_zeros([text])
    date = split_date(text)
    return date and (date.order or date.fields, date.rest is None)


def _as_quantities(coded: CodedColumn, categorical: bool | None) -> np.ndarray | None:
    """The value of each cell, if they are numbers or times."""
    try:
        column = infer(coded, categorical)
    except CellError:
        return None  # only the whole column can show whether these cells are at fault
    if column.labels is not None:
        return None
    values = column.encode(CodedColumn(np.arange(len(coded.cells)), coded.cells))
    return None if np.isnan(values).all() else values


def _sample_positions(rising: np.ndarray) -> np.ndarray:
    """Places among sorted values: evenly spread ones, and the closest neighbours, which a float may merge."""
    with np.errstate(invalid="ignore", over="ignore"):
        closest = np.argsort(np.diff(rising), kind="stable")[:_N_SAMPLES]
    return np.unique(
        np.concatenate([np.linspace(0, len(rising) - 1, _N_SAMPLES).astype(np.intp), closest, closest + 1])
    )


def _add_samples(digest: Digest, cells: list[Any], n_rows: int) -> None:
    """Lets these cells stand for this many rows."""
    digest.rows.update(dict.fromkeys(cells, max(1, int(n_rows) // len(cells))))
    digest.is_complete = False
