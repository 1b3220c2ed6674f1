"""An ensemble as an ONNX model, with the same comparisons and sums in doubles as quickwood's own prediction.

The graph encodes its inputs, adds up the trees, and then computes `link(bias + sum / divisor)`. The core
lays the trees out as TreeEnsemble operators (src/ensemble/onnx.rs), and this module joins them into a graph.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import onnx

from .._core import Model
from .._table import Schema
from .._table.cells import object_array, quote
from .limits import name_of
from .onnx_graph import Graph
from .onnx_inputs import FIRST_CODE, input_names, read_inputs


def convert(estimator: Any, *, sorts_rows: bool = False) -> onnx.ModelProto:
    """The body of `to_onnx`."""
    return to_graph(
        estimator._fitted_model(),
        estimator._schema,
        labels=estimator._labels,
        votes_hard=estimator._votes_hard(),
        name=type(estimator).__name__,
        sorts_rows=sorts_rows,
    )


def to_graph(
    model: Model,
    schema: Schema,
    *,
    labels: list[np.ndarray] | None,
    votes_hard: bool,
    name: str,
    sorts_rows: bool = False,
) -> onnx.ModelProto:
    """Any ensemble as an ONNX model. `labels` has the classes of each output, or is None for numbers.

    `sorts_rows` puts each row's numbers in rising order, so that quantiles never cross.
    """
    _reject_origins(schema, model)
    schema = schema.withholding(model.uses)
    first_codes = {i: FIRST_CODE for i, column in enumerate(schema.columns) if column.labels is not None}
    operators = model.onnx_operators(votes_hard, first_codes)
    bias, divisor, link = model.head()

    graph = Graph(name, input_names(schema) or ["X"])
    rows = read_inputs(graph, schema)
    scores = graph.add("Div", _sum_of_trees(graph, rows, operators), np.float64(divisor))
    if bias:
        scores = graph.add("Add", scores, np.array(bias))
    if labels is None:
        _, n_outputs, _ = model.shape()
        if sorts_rows:
            scores = graph.add("TopK", scores, [n_outputs], n_outputs=2, largest=0)
        _add_number_output(graph, _apply_link(graph, scores, link), n_outputs)
    else:
        _add_class_outputs(graph, scores, link, labels)
    return graph.finish()


def _reject_origins(schema: Schema, model: Model) -> None:
    shifted = [index for index, column in enumerate(schema.columns) if column.origin]
    for index in filter(model.uses, shifted):
        raise ValueError(
            f"ONNX cannot express this model: it splits {name_of(schema, index)}, whose values are too fine "
            "for a double input to keep apart. Use save(), or round that column or subtract an offset from "
            "it, and fit again."
        )


def _sum_of_trees(graph: Graph, rows: str, operators: list[tuple[dict[str, Any], np.ndarray | None]]) -> str:
    """The sum over the trees of each channel, with the shape (rows, channels)."""
    total: list[str] = []
    for attributes, leaf_table in operators:
        found = graph.add("TreeEnsemble", rows, **attributes)
        if leaf_table is None:  # Then this is the only operator, and it gives the sums itself.
            return found
        # Each tree gave its leaf's row in the table. Adding those in the trees' order breaks ties as we do.
        leaves = graph.add("Gather", leaf_table, graph.cast(found, np.int64))
        total = [graph.add("ReduceSum", graph.add("Concat", *total, leaves, axis=1), [1])]
    return graph.add("Squeeze", total[0], [1])


def _apply_link(graph: Graph, scores: str, link: str) -> str:
    """Raw scores as predictions. For the softmax, they must be the scores of one output's classes."""
    operator = {"identity": None, "exp": "Exp", "softmax": "Softmax"}[link]
    return scores if operator is None else graph.add(operator, scores)


def _add_number_output(graph: Graph, predictions: str, n_outputs: int) -> None:
    if n_outputs == 1:
        graph.output("prediction", graph.add("Squeeze", predictions, [1]), np.float64, [])
    else:
        graph.output("prediction", predictions, np.float64, [n_outputs])


def _add_class_outputs(graph: Graph, scores: str, link: str, labels: list[np.ndarray]) -> None:
    """The likeliest label of every output together, and then each output's probabilities."""
    tables = list(map(_label_table, labels))
    if len({table.dtype.kind for table in tables}) > 1:
        found = ", ".join(str(classes.dtype) for classes in labels)
        raise ValueError(
            f"An ONNX output has one type, but the columns of y hold {found}. "
            "Use save(), or give them one type and fit again."
        )
    dtype = np.result_type(*tables)
    has_one_output = len(tables) == 1
    bounds = np.cumsum([0, *map(len, tables)], dtype=np.int64)
    by_output = [graph.add("Slice", scores, [start], [end], [1]) for start, end in pairwise(bounds)]

    likeliest = []
    for table, own_scores in zip(tables, by_output, strict=True):
        best = graph.add("ArgMax", own_scores, axis=1, keepdims=int(not has_one_output))
        likeliest.append(graph.add("Gather", table.astype(dtype), best))
    together = graph.add("Concat", *likeliest, axis=-1)
    graph.output("prediction", together, dtype, [] if has_one_output else [len(tables)])

    for index, (table, own_scores) in enumerate(zip(tables, by_output, strict=True)):
        name = "probabilities" if has_one_output else f"probabilities{index}"
        graph.output(name, _apply_link(graph, own_scores, link), np.float64, [len(table)])


def _label_table(classes: np.ndarray) -> np.ndarray:
    """Classes in a type that ONNX has: numbers and booleans as they are, and all else as text."""
    if classes.dtype.kind in "biuf":
        return classes.astype(np.float64) if classes.dtype.itemsize > 8 else classes
    try:
        return object_array([label.decode() if isinstance(label, bytes) else str(label) for label in classes])
    except UnicodeDecodeError as error:
        raise ValueError(
            f"ONNX holds text as UTF-8, which the class {quote(error.object)} is not. Use save(), or decode "
            "the labels and fit again."
        ) from None
