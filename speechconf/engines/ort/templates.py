"""Fills a trace with weights."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from speechconf.engines.ort.graphs import Draft, WeightsFile, as_model
from speechconf.engines.ort.pieces import Piece
from speechconf.engines.ort.products import write_float, write_int8
from speechconf.engines.ort.session import open_session

type Arrays = dict[str, np.ndarray]


class Example(NamedTuple):
    """What a piece makes of some inputs, in float32."""

    inputs: Sequence[np.ndarray]
    outputs: Sequence[np.ndarray]


class Template:
    """A trace, for weights of so many `bits`, or of float32 with `None`.

    Whatever in it depends on the weights alone is computed as it is filled.
    """

    def __init__(self, trace: onnx.ModelProto, bits: int | None) -> None:
        graph, self.bits = trace.graph, bits
        self._inputs = [value for value in graph.input if not value.name.startswith("/")]
        self._weights, self._outputs = graph.input[len(self._inputs) :], graph.output
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
        plain = Draft(graph.node, constants, write_float)
        self._constants, self._nodes = constants | plain.weights, []
        fixed = {"", *self._constants, *(value.name for value in self._weights)}
        given = set(fixed)
        for node in graph.node if bits else plain.nodes:
            if fixed.issuperset(node.input):
                fixed.update(node.output)
            else:
                self._nodes.append(node)
        wanted = {name for node in self._nodes for name in node.input} & fixed - given
        self._fixed = sorted(wanted)
        wanted |= {node.input[0] for node in self._nodes if node.domain == "speechconf"}
        self._wanted = [*(value.name for value in self._outputs), *sorted(wanted)]
        outputs = list(map(helper.make_empty_tensor_value_info, self._wanted))
        tensors = [numpy_helper.from_array(array, name) for name, array in plain.weights.items()]
        whole = as_model(helper.make_graph(plain.nodes, "float32", graph.input, outputs, tensors))
        self._session = open_session(whole.SerializeToString())

    def shapes(self, piece: Piece) -> dict[str, tuple[int, ...]]:
        """Those of the weights that it takes."""
        dims = {piece.prefix + value.name[1:]: value.type.tensor_type.shape.dim for value in self._weights}
        return {name: tuple(dim.dim_value or piece.size or 0 for dim in shape) for name, shape in dims.items()}

    def run(self, piece: Piece, weights: Arrays, inputs: Sequence[np.ndarray]) -> tuple[Example, Arrays]:
        """The example, and the values that `fill` takes."""
        values = {f"/{name.removeprefix(piece.prefix)}": array for name, array in weights.items()}
        values |= {value.name: array for value, array in zip(self._inputs, inputs, strict=True)}
        values |= zip(self._wanted, self._session.run(None, values), strict=True)
        return Example(inputs, [values[value.name] for value in self._outputs]), values

    def fill(self, piece: Piece, values: Arrays, file: WeightsFile) -> onnx.GraphProto:
        names = [*self._fixed, *(value.name for value in self._weights)]
        weights = self._constants | {name: values[name] for name in names}
        if self.bits and piece.kind in ("input", "head"):
            # A matrix that the runtime may pack is summed in another order then. It never packs a stack of one.
            weights |= {node.input[1]: weights[node.input[1]][None] for node in self._nodes if node.op_type == "MatMul"}
        write = partial(write_int8, examples=values, bits=self.bits or 0, is_framewise=piece.is_framewise)
        draft = Draft(self._nodes, weights, write)
        tensors = [file.add(name, array) for name, array in draft.weights.items()]
        graph = helper.make_graph(draft.nodes, piece.kind, self._inputs, self._outputs, tensors)
        return onnx.compose.add_prefix_graph(graph, piece.prefix, inplace=True)
