"""Unites the schemas, orders of levels and classes that were learnt from different tables."""

import itertools
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from .cells import CellError, named, quote
from .column import LEVEL_KINDS, NUMBER, NUMBER_KINDS, Column
from .levels import find_levels, key_of
from .names import column_name
from .notation import Notation
from .precision import Precision
from .rarity import unite_rarities
from .schema import Schema
from .targets import read_labels


def unite_schemas(schemas: Sequence[Schema], is_used: Callable[[int, int], bool]) -> Schema:
    """A schema that can stand for each of these, which have the same names.

    `is_used(schema, column)` says whether a model depends on that column. If not, its kind may give way: a
    column that held only missing values, say, was read as numbers.
    """
    names = None if schemas[0].names is None else schemas[0].names.tolist()
    special = {}
    for index, columns in enumerate(zip(*(schema.columns for schema in schemas), strict=True)):
        try:
            column = _unite_columns(columns)
        except CellError:
            used = [column for place, column in enumerate(columns) if is_used(place, index)]
            try:
                column = _unite_columns(used or [next(column for column in columns if column != NUMBER)])
            except CellError as error:
                raise named(error, column_name(names, index)) from None
        if column != NUMBER:
            special[index] = column
    return unite_notes(Schema(schemas[0].n_features, names, special), schemas)


def unite_notes(schema: Schema, parts: Sequence[Schema]) -> Schema:
    """A schema with the notes that hold for the training rows of all these."""
    rarities = unite_rarities(part.rarities for part in parts)
    return schema.with_notes(
        columns_with_missing=itertools.chain(*(part.columns_with_missing for part in parts)),
        precision=Precision.unite([part.precision for part in parts]),
        rarities={index: rarities[index] for index in schema.level_counts if index in rarities},
    )


def _unite_columns(columns: Sequence[Column]) -> Column:
    columns = [column for column in columns if not column.withheld] or columns[:1]
    if len(set(columns)) == 1:
        return columns[0]
    kinds = {column.kind for column in columns}
    if kinds <= set(LEVEL_KINDS):
        # A level that one model lacks goes the way of its missing values, which no threshold can express.
        return Column("category", _unite_labels(columns), missing_level=_unite_missing(columns))
    if not any(kinds <= set(family) for family in (NUMBER_KINDS, ("date", "datetime"), ("duration",))):
        raise CellError(
            f"is of different kinds in different forests: {' and '.join(sorted(kinds))}. "
            "Fit them with the same dtypes and categorical_features."
        )
    if len({column.origin for column in columns}) > 1:
        raise CellError(
            "is too precise for float64, and the forests measure it from different points. "
            "Fit them with the column rounded to microseconds, or converted to floats."
        )
    if kinds <= set(NUMBER_KINDS):
        kind = "number"
    elif "datetime" in kinds:
        kind = "datetime"
    else:
        kind = kinds.pop()
    zone = unite_zones({column.zone for column in columns})
    return Column(kind, zone=zone, origin=columns[0].origin, notation=_unite_notations(columns))


def _unite_labels(columns: Sequence[Column]) -> tuple[Any, ...]:
    """One label for each level. Spellings that no column tells apart, such as `Male` and `MALE`, are one."""
    labels = find_levels((label for column in columns for label in column.labels or ()), ordered=False)
    label_by_codes: dict[tuple[float | None, ...], Any] = {}
    for label in labels:
        label_by_codes.setdefault(tuple(column.codes.match(label) for column in columns), label)
    return tuple(label_by_codes.values())


def _unite_missing(columns: Sequence[Column]) -> str | None:
    """The level that missing values stand for, if each column sends both the same way."""
    for word in filter(None, (column.missing_level for column in columns)):
        if all(column.missing_level == word or column.codes.match(word) is None for column in columns):
            return word
    return None


def _unite_notations(columns: Sequence[Column]) -> Notation | None:
    notations = [column.notation for column in columns if column.notation is not None]
    if not notations:
        return None
    readings = tuple(
        one for one in notations[0].readings if all(one in other.readings for other in notations)
    )
    units = {notation.unit for notation in notations} - {""}
    if not readings or len(units) > 1:
        raise CellError(
            "is written with different units, decimal marks or orders of day and month in different forests. "
            "Convert it to numbers or dates, and fit them again."
        )
    may_be_labels = all(notation.may_be_labels for notation in notations)
    return Notation(readings, units.pop() if units else "", may_be_labels)


def unite_zones(zones: set[str | None]) -> str | None:
    """The time zone of a column whose parts have these."""
    if None in zones and (local := zones - {None, "UTC"}):
        raise CellError(
            f"has the time zone {min(map(str, local))} in one part and none in another, so its times cannot "
            "be compared. Add or remove the zone, for example with .dt.tz_localize(...)."
        )
    return "UTC" if len(zones) > 1 else next(iter(zones), None)


def unite_orders(orders: Sequence[Sequence[Any]]) -> list[Any]:
    """The one order of levels that agrees with each of these."""
    keyed = [[key_of(label) for label in order] for order in orders]
    labels = {key_of(label): label for label in find_levels(itertools.chain(*orders), ordered=False)}
    places = {key: place for place, key in enumerate(labels)}
    # Where each part is simply sorted, the whole is too, even if no part ties two of its levels together.
    if all(order == sorted(order, key=places.__getitem__) for order in keyed):
        return list(labels.values())
    sorter = TopologicalSorter[Any](dict.fromkeys(labels, ()))
    for low, high in itertools.chain(*map(itertools.pairwise, keyed)):
        sorter.add(high, low)
    fix = "Give it one pandas.CategoricalDtype([...], ordered=True) that lists every level."
    try:
        sorter.prepare()
    except CycleError as error:
        levels = [labels[key] for key in error.args[1][1:]]
        raise CellError(
            f"is ordered, but its parts disagree on the order of {quote(levels)}. {fix}"
        ) from None
    united = []
    while ready := sorter.get_ready():
        if len(ready) > 1:
            levels = [labels[key] for key in ready]
            raise CellError(f"is ordered, but none of its parts gives the order of {quote(levels)}. {fix}")
        united.append(labels[ready[0]])
        sorter.done(*ready)
    return united


def unite_classes(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The sorted classes of one output, and the indices among them of each part's classes."""
    kinds = {part.dtype.kind for part in parts}
    # NumPy would turn numbers into text to suit their neighbours.
    together = np.concatenate(parts, dtype=None if len(kinds) == 1 or kinds <= set("biuf") else object)
    (classes,), places = read_labels(together, len(together), owner="A forest")
    return classes, np.split(places[:, 0], np.cumsum([len(part) for part in parts])[:-1])
