"""Turns torch modules into ONNX graphs that can be chained, and whose weights share one file.

Each kind of module is traced once, with its weights as inputs, and then stamped out for each instance. The
float32 graph of a large model, which would pass protobuf's limit of 2 GB, never has to exist.
"""

import logging
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, BinaryIO

import onnx
import torch
from torch import Tensor, nn

from speechconf.engines.ort.session import WEIGHTS

OPSET = 23
# ONNX Runtime maps weights instead of reading them where they are aligned.
_ALIGNMENT_BYTES = 4096


class _WeightsAsInputs(nn.Module):
    def __init__(self, module: nn.Module, names: Sequence[str]) -> None:
        super().__init__()
        self.call = lambda inputs, weights: torch.func.functional_call(
            module, dict(zip(names, weights, strict=True)), tuple(inputs)
        )

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Any:
        return self.call(inputs, weights)


class GraphMaker:
    """Makes a graph of each module, and appends the module's weights to `weights_file`."""

    def __init__(self, weights_file: BinaryIO) -> None:
        self._file = weights_file
        self._templates: dict[str, onnx.GraphProto] = {}
        self._count = 0

    def make(self, module: nn.Module, example: Sequence[Tensor], axis: int) -> onnx.GraphProto:
        """The graph of `module(*example)`, for inputs of any size along `axis`."""
        weights = dict(module.named_parameters()) | dict(module.named_buffers())
        kind = repr((type(module), [(name, weight.shape) for name, weight in weights.items()]))
        if kind not in self._templates:
            self._templates[kind] = _trace(module, example, weights, {axis: torch.export.Dim.DYNAMIC})
        self._count += 1
        graph = onnx.compose.add_prefix_graph(self._templates[kind], f"{self._count}.")
        for value, weight in zip(graph.input[len(example) :], weights.values(), strict=True):
            graph.initializer.append(self._store(value.name, weight))
        del graph.input[len(example) :]
        return graph

    def _store(self, name: str, weight: Tensor) -> onnx.TensorProto:
        array = weight.contiguous().numpy()
        self._file.write(bytes(-self._file.tell() % _ALIGNMENT_BYTES))
        tensor = onnx.TensorProto(
            name=name,
            dims=array.shape,
            data_type=onnx.helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=onnx.TensorProto.EXTERNAL,
        )
        for key, value in (("location", WEIGHTS), ("offset", self._file.tell()), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self._file.write(array.data)
        return tensor


def _trace(module: nn.Module, example: Sequence[Tensor], weights: dict[str, Tensor], dynamic: Any) -> onnx.GraphProto:
    # The exporter reports on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WeightsAsInputs(module, list(weights)).eval(),
            (list(example), [weight.detach() for weight in weights.values()]),
            dynamic_shapes=([dynamic] * len(example), [None] * len(weights)),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto.graph
    # Stack traces name paths on this machine, and symbolic sizes would clash between templates.
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param:
                dim.ClearField("dim_param")
    return graph


def chain(graphs: Sequence[onnx.GraphProto], inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    """One model that feeds each graph's output to the next, with these names at its two ends."""
    renames = {before.output[0].name: after.input[0].name for before, after in pairwise(graphs)}
    renames |= {value.name: name for value, name in zip(graphs[0].input, inputs, strict=True)}
    renames |= {value.name: name for value, name in zip(graphs[-1].output, outputs, strict=True)}
    whole = onnx.helper.make_graph(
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
    opsets = [onnx.helper.make_opsetid("", OPSET), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(whole, opset_imports=opsets, ir_version=11, producer_name="speechconf")
