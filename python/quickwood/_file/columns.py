"""A schema as plain data: the `schema` of a file's description.

The crate has checked the types, and which fields a kind of column may have. Only what needs Python's own
reading of a cell is checked here.
"""

from collections.abc import Callable, Sequence
from typing import Any

from .._table import Column, Schema
from .._table.cells import clean, parse_number, quote
from .._table.column import LEVEL_KINDS, NUMBER, NUMBER_KINDS, TIME_KINDS
from .._table.notation import Notation
from .._table.precision import Precision
from .._table.rarity import Rarity
from .labels import label_from_json, label_to_json

ConvertLevels = Callable[[Sequence[Any]], Sequence[Any]]

# Seconds up to this leave room to subtract the origin from a time without overflowing 64 bits.
_MAX_TIME_ORIGIN = 2**62


def schema_to_json(schema: Schema) -> dict[str, Any]:
    """A schema as a model file has it."""
    return describe_schema(schema, lambda levels: list(map(label_to_json, levels)))


def schema_from_json(described: dict[str, Any]) -> Schema:
    """The schema in a description that the crate has checked. Raises ValueError if it is not sound."""
    schema = make_schema(described, lambda levels: list(map(label_from_json, levels)))
    for index, column in schema.special_columns.items():
        if not _is_sound(column):
            raise ValueError(f"the model is damaged: column {index} is not valid: {quote(column)}")
    return schema


def describe_schema(schema: Schema, convert_levels: ConvertLevels = tuple) -> dict[str, Any]:
    """A schema as dicts and lists. A key is left out if there is nothing to say."""
    notes = {
        "missing": list(schema.columns_with_missing),
        "float32": schema.precision.is_float32,
        "merged_in_float32": [[index, share] for index, share in schema.precision.merged],
        "rarities": [[index, rarity.rows, rarity.single_rows] for index, rarity in schema.rarities.items()],
    }
    names = schema.names
    described = {
        "n_features": schema.n_features,
        "names": None if names is None else names.tolist(),
        "columns": [
            {"index": index, **_describe_column(column, convert_levels)}
            for index, column in schema.special_columns.items()
        ],
        "notes": {key: value for key, value in notes.items() if value},
    }
    return {key: value for key, value in described.items() if value}


def make_schema(described: dict[str, Any], convert_levels: ConvertLevels = tuple) -> Schema:
    """The schema that `describe_schema` described."""
    columns = {entry["index"]: _make_column(entry, convert_levels) for entry in described.get("columns", ())}
    notes = described.get("notes", {})
    merged = tuple((index, share) for index, share in notes.get("merged_in_float32", ()))
    return Schema(
        described["n_features"],
        described.get("names"),
        {index: column for index, column in columns.items() if column != NUMBER},
        notes.get("missing", ()),
        Precision(notes.get("float32", False), merged),
        {index: Rarity(rows, single_rows) for index, rows, single_rows in notes.get("rarities", ())},
    )


def _describe_column(column: Column, convert_levels: ConvertLevels) -> dict[str, Any]:
    described: dict[str, Any] = {
        "kind": column.kind,
        "levels": None if column.labels is None else convert_levels(column.labels),
        "missing_level": column.missing_level,
        "withheld": column.withheld,
        # As text, since it may not fit in 64 bits.
        "origin": str(column.origin) if column.origin else None,
        "zone": column.zone,
    }
    if (notation := column.notation) is not None:
        described["notation"] = {
            "readings": list(notation.readings),
            "unit": notation.unit,
            "may_be_labels": notation.may_be_labels,
        }
    return {key: value for key, value in described.items() if value is not None}


def _make_column(described: dict[str, Any], convert_levels: ConvertLevels) -> Column:
    levels = described.get("levels")
    origin = parse_number(described.get("origin") or "0")
    if type(origin) is not int:
        raise ValueError(f"the model is damaged: the origin {quote(described['origin'])} is not an integer")
    notation = described.get("notation")
    if notation is not None:
        notation = Notation(tuple(notation["readings"]), notation["unit"], notation["may_be_labels"])
    return Column(
        described["kind"],
        labels=None if levels is None else tuple(convert_levels(levels)),
        zone=described.get("zone"),
        origin=origin,
        notation=notation,
        missing_level=described.get("missing_level"),
        withheld=described.get("withheld"),
    )


def _is_sound(column: Column) -> bool:
    """Whether a fit could have made this column."""
    if column.kind in LEVEL_KINDS:
        levels = column.labels or ()
        are_distinct = all(clean(level) == level for level in levels) and len(column.codes.by_key) == len(
            levels
        )
        return are_distinct and (column.missing_level is None or column.missing_level in levels)
    if column.kind in NUMBER_KINDS:
        return float(column.origin) == column.origin
    return column.kind in TIME_KINDS and abs(column.origin) < _MAX_TIME_ORIGIN
