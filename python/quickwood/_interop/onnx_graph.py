"""An ONNX graph under construction."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .._core import __version__

# The first versions with TreeEnsemble, whose sums are doubles. Later ones would only shut out more runtimes.
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10
_ML_OPERATORS = ("TreeEnsemble", "LabelEncoder")
_MAX_BYTES = 2**31 - 1  # The limit of a protocol buffer.


def tensor(array: Any, name: str | None = None) -> onnx.TensorProto:
    """An array as a tensor. Text comes in object arrays."""
    return numpy_helper.from_array(np.asarray(array), name)


class Graph:
    """Adds inputs, operators and outputs straight to a model, so that large attributes are never copied."""

    def __init__(self, name: str, reserved: Iterable[str]) -> None:
        """`reserved` holds the names that the inputs will take."""
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        self._model = onnx.ModelProto(
            ir_version=_IR_VERSION,
            opset_import=opsets,
            producer_name="quickwood",
            producer_version=__version__,
        )
        self._graph = self._model.graph
        self._graph.name = name
        self._taken = set(reserved)
        self._n_bytes = 0

    def _fresh(self, name: str) -> str:
        """Take this name, or one with underscores added if it is in use."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _count(self, n_bytes: int) -> None:
        """Note that the model is about to grow, and raise ValueError if it could no longer be written."""
        self._n_bytes += n_bytes
        if self._n_bytes > _MAX_BYTES:
            raise ValueError(
                "This model is too large for an ONNX file, which holds 2 GB. Use save(), or fit fewer or "
                "smaller trees, for example with min_samples_leaf."
            )

    def input(self, name: str, dtype: Any, width: int) -> str:
        """Declare an input of any number of rows."""
        self._graph.input.append(_declared(name, dtype, [width]))
        return name

    def output(self, name: str, value: str, dtype: Any, row_shape: list[int]) -> None:
        """Declare an output. Its name gains an underscore if an input has it."""
        name = self._fresh(name)
        self._graph.node.add(op_type="Identity", input=[value], output=[name])
        self._graph.output.append(_declared(name, dtype, row_shape))

    def constant(self, array: Any) -> str:
        """Store an array, and give its name."""
        self._count(np.asarray(array).nbytes)
        name = self._fresh(f"constant{len(self._graph.initializer)}")
        self._graph.initializer.append(tensor(array, name))
        return name

    def add(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> str:
        """Apply an operator to named values or to arrays, and give the name of its first result.

        An attribute that is an int64 or bool array becomes a list of ints, and any other array a tensor.
        """
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self._fresh(f"{operator}{len(self._graph.node)}") for _ in range(n_outputs)]
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        node = self._graph.node.add(op_type=operator, domain=domain, input=names, output=outputs)
        for key, value in attributes.items():
            if not isinstance(value, np.ndarray):
                node.attribute.append(helper.make_attribute(key, value))
            elif value.dtype in (np.int64, np.bool_):
                # A tag, and seven bits a byte. `make_attribute` would check each element's type in Python.
                self._count(len(value) * (2 + int(value.max()).bit_length() // 7))
                ints = node.attribute.add(name=key, type=onnx.AttributeProto.INTS).ints
                ints.extend(value.astype(np.int64).tolist())
            else:
                self._count(value.nbytes)
                node.attribute.add(name=key, type=onnx.AttributeProto.TENSOR, t=tensor(value))
        return outputs[0]

    def cast(self, value: str, dtype: Any) -> str:
        """A value in another type."""
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def finish(self) -> onnx.ModelProto:
        """The model."""
        return self._model


def _declared(name: str, dtype: Any, row_shape: list[int]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), ["rows", *row_shape]
    )
