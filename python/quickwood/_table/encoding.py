"""Encodes the cells of a later table by the fitted columns, and reports levels that training never saw."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .cells import CellError, quote
from .column import TIME_KINDS, Column, Unseen
from .containers import InputTable
from .matrix import FLOAT32, narrow, stack
from .names import column_name, each_column
from .rarity import Rarity
from .warning import warn

# Up to this many rows, reading cell by cell beats the fixed cost of handling each column as an array.
_FEW_ROWS = 16


class Use(NamedTuple):
    """What a model needs of a table."""

    splits: Callable[[int], bool]
    """Whether any tree tests a column. One that no tree tests may hold anything."""
    unseen: str = "ignore"
    """The estimator's parameter."""
    shows_cells: bool = False
    """Whether the levels of the other columns are wanted all the same, for display."""


ALL_COLUMNS = Use(splits=lambda index: True)


class Encoder:
    """Turns the cells of a dense table into the matrix that the core takes."""

    def __init__(self, columns: Sequence[Column], names: list[str] | None) -> None:
        self._columns = columns
        self._names = names
        # Python's own datetimes would drop nanoseconds.
        self._reads_rows = not any(column.kind in TIME_KINDS for column in columns)
        self._cell_readers = list(map(_cell_reader, columns))

    def encode(self, table: InputTable, use: Use) -> tuple[np.ndarray, dict[int, Unseen]]:
        """The matrix, and by column the unseen levels, which it holds as NaN."""
        if table.shape[0] <= _FEW_ROWS and self._reads_rows and (rows := table.rows()) is not None:
            try:
                return self._by_rows(rows)
            except CellError:
                pass  # The columns tell whether it matters, and of every other fault.
        return self._by_columns(table, use)

    def _by_rows(self, rows: Sequence[Sequence[Any]]) -> tuple[np.ndarray, dict[int, Unseen]]:
        values = [read(cell) for row in rows for read, cell in zip(self._cell_readers, row, strict=True)]
        width = len(self._columns)
        unseen = {}
        if None in values:
            for index in sorted({place % width for place, value in enumerate(values) if value is None}):
                codes = values[index::width]
                n_present = sum(code is None or not math.isnan(code) for code in codes)
                unseen[index] = Unseen(codes.count(None), n_present, rows[codes.index(None)][index])
        return narrow(np.array(values, np.float64).reshape(len(rows), width)), unseen

    def _by_columns(self, table: InputTable, use: Use) -> tuple[np.ndarray, dict[int, Unseen]]:
        unseen = {}
        all_missing = np.broadcast_to(FLOAT32.type("nan"), table.shape[0])

        def encode_column(index: int) -> np.ndarray:
            column = self._columns[index]
            try:
                if not column.may_meet_unseen:
                    return column.encode(table.column(index))
                if not (use.shows_cells or use.splits(index)):
                    return all_missing
                codes, found = column.encode_levels(table.column(index))
            except CellError:
                if use.splits(index):
                    raise
                return all_missing
            if found is not None:
                unseen[index] = found
            return codes

        return stack(each_column(len(self._columns), self._names, encode_column)), unseen


def _cell_reader(column: Column) -> Callable[[Any], float | None]:
    """The function that encodes one cell of a column, and gives None for an unseen level."""
    if column.labels is not None:
        return column.codes.find
    return column.find_number if column.may_meet_unseen else column.encode_cell


def report_unseen(
    unseen: dict[int, Unseen],
    columns: Sequence[Column],
    rarities: dict[int, Rarity],
    names: list[str] | None,
    use: Use,
) -> None:
    """Raise or warn about unseen levels, as `use.unseen` asks."""
    if use.unseen == "ignore":
        return
    findings = []
    for index, (n_unseen, n_present, example) in unseen.items():
        # A model from format 1 has no counts, so only a batch that is nearly all unseen surprises it.
        is_surprising = rarities.get(index, Rarity()).is_surprised_by
        reports_any = use.unseen == "error" or columns[index].labels is None
        if use.splits(index) and (reports_any or is_surprising(n_unseen, n_present)):
            findings.append(
                f"{column_name(names, index)} holds levels that were not seen at fit, such as "
                f"{quote(example)}, in {n_unseen:,} of {n_present:,} rows."
            )
    if not findings:
        return
    if use.unseen == "error":
        raise ValueError(
            " ".join([*findings, 'Correct them, or set unseen="warn" to treat them as missing.'])
        )
    advice = 'They are treated as missing. Check their spelling, or set unseen="ignore" if they are expected.'
    warn(" ".join([*findings, advice]))
