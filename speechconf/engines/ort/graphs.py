"""Builds ONNX graphs that can be chained, and whose weights share one file.

The float32 graph of a large model, which would pass protobuf's limit of 2 GB, never has to exist.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from speechconf.engines.ort.session import WEIGHTS

OPSET = 23
# ONNX Runtime maps weights instead of reading them where they are aligned. Smaller ones stay in the graph.
_ALIGNMENT_BYTES = 4096


class Draft:
    """Copies `nodes`, and has `write` add others in the place of each of our marks."""

    def __init__(
        self,
        nodes: Iterable[onnx.NodeProto],
        weights: Mapping[str, np.ndarray],
        write: Callable[["Draft", onnx.NodeProto], None],
    ) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = dict(weights)
        for node in nodes:
            if node.domain == "speechconf":
                write(self, node)
                self.nodes[-1].output[0] = node.output[0]
            else:
                self.nodes.append(node)
        used = {name for node in self.nodes for name in node.input}
        self.weights = {name: array for name, array in self.weights.items() if name in used}

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a value's name or an array. This gives the output's name."""
        output, names = f"added{len(self.nodes)}", []
        for index, value in enumerate(inputs):
            names.append(value if isinstance(value, str) else f"{output}.{index}")
            self.weights |= {} if isinstance(value, str) else {names[-1]: np.asarray(value)}
        domain, _, name = operator.rpartition("::")
        self.nodes.append(helper.make_node(name, names, [output], domain=domain, **attributes))
        return output


class WeightsFile:
    """Any thread may add to it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._lock = file, threading.Lock()

    def add(self, name: str, array: np.ndarray) -> onnx.TensorProto:
        if array.nbytes < _ALIGNMENT_BYTES:
            return numpy_helper.from_array(array, name)
        with self._lock:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT_BYTES))
            place = {"location": WEIGHTS, "offset": self._file.tell(), "length": array.nbytes}
            self._file.write(np.ascontiguousarray(array).data)
            self._file.flush()
        return onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
            external_data=[onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()],
        )


def chain(graphs: Sequence[onnx.GraphProto], inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """One model that feeds each graph's output to the next, with these names at its two ends."""
    renames = {before.output[0].name: after.input[0].name for before, after in pairwise(graphs)}
    renames |= {value.name: name for value, name in zip(graphs[0].input, inputs, strict=True)}
    renames |= {value.name: name for value, name in zip(graphs[-1].output, outputs, strict=True)}
    whole = helper.make_graph(
        [node for graph in graphs for node in graph.node],
        "speechconf",
        graphs[0].input,
        graphs[-1].output,
        [tensor for graph in graphs for tensor in graph.initializer],
    )
    for value in (*whole.input, *whole.output):
        value.name = renames[value.name]
    for node in whole.node:
        for names in (node.input, node.output):
            names[:] = [renames.get(name, name) for name in names]
    return as_model(whole)


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=11, producer_name="speechconf")
