"""What a library that knows only `number <= threshold` cannot make of a model, in words."""

from typing import Any

import numpy as np

from .._core import Model
from .._table import Schema
from .._table.column import NUMBER_KINDS, TIME_KINDS
from .._table.names import column_name


def name_of(schema: Schema, index: int) -> str:
    """A column, as it is named in the middle of a message."""
    names: Any = schema.names
    return "c" + column_name(names, index)[1:]


def coded_split(schema: Schema, model: Model) -> str | None:
    """A description of a split on a column whose values the trees know by other numbers, if there is one."""
    coded = [index for index, column in enumerate(schema.columns) if not column.is_plain_number]
    for index in filter(model.uses, coded):
        kind = schema.columns[index].kind
        if kind in NUMBER_KINDS:
            holds = "huge integers"
        elif kind in TIME_KINDS:
            holds = f"{kind}s"
        else:
            holds = "categories"
        return f"it splits {name_of(schema, index)}, which holds {holds} rather than plain numbers"
    return None


def merged_split(schema: Schema, model: Model, *, above_share: float = 0.0) -> str | None:
    """A description of a split between training values that float32 merges, if there is one."""
    merged = [index for index, share in schema.precision.merged if share > above_share]
    for index in filter(model.uses, merged):
        return f"it splits {name_of(schema, index)} between values that are equal once rounded to float32"
    return None


def votes(shares: np.ndarray) -> np.ndarray:
    """Class shares along the last axis, as one vote for the first of the highest."""
    ballots: np.ndarray = np.arange(shares.shape[-1]) == shares.argmax(axis=-1, keepdims=True)
    return ballots.astype(np.float64)
