"""Traces the model's own modules, with their weights as inputs. As a program, it writes the traces that are shipped."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import onnx
import torch
from onnxscript import optimizer
from torch import Tensor, nn

from speechconf.config import CtcConfig, EncoderConfig, ModelConfig, TdtConfig
from speechconf.engines.ort.graphs import OPSET
from speechconf.engines.ort.pieces import TRACES, Piece, pieces_of
from speechconf.engines.ort.stand_ins import substitute
from speechconf.engines.protocol import MAX_SAMPLES
from speechconf.nn import CtcHead, SpeechModel, TdtHead
from speechconf.nn.folding import fold_module
from speechconf.nn.heads import Joint
from speechconf.store import StoredModel
from speechconf.store.weights import load_network

# No other size is this one, so it shows which are `Piece.size`.
_OPEN_SIZE = 4999
_PARAKEET: dict[str, Any] = {"layers": 1, "width": 1024, "heads": 8, "feed_forward_width": 4096, "kernel_size": 9}
_PARAKEET |= {"subsampling": "depthwise8", "subsampling_channels": 256, "conv_norm": "batch"}
_ENGLISH = EncoderConfig(**_PARAKEET, scale_input=True)
_MULTILINGUAL = EncoderConfig(**_PARAKEET, mel_bins=128, bias=False)
_TRACED: dict[Path, onnx.ModelProto] = {}
PRETRAINED = [
    ModelConfig(encoder=_MULTILINGUAL, head=TdtConfig(vocabulary_size=1)),
    ModelConfig(encoder=_ENGLISH, head=TdtConfig(kind="rnnt", vocabulary_size=1)),
    *(ModelConfig(encoder=_ENGLISH, head=CtcConfig(vocabulary_size=1, upsampling=factor)) for factor in (1, 2, 4)),
]


class _Input(nn.Module):
    """All that comes before the first block, for one unpadded waveform."""

    def __init__(self, model: SpeechModel) -> None:
        super().__init__()
        self.frontend, self.encoder = model.frontend, model.encoder
        if self.encoder:
            del self.encoder.blocks

    def forward(self, waveform: Tensor) -> Tensor:
        features = self.frontend(waveform)[0]
        return self.encoder.embed(features)[0] if self.encoder else features


class _Function(nn.Module):
    """A piece as a function of its inputs and its stored weights, so that folding them is part of the trace."""

    def __init__(self, module: nn.Module, max_frames: int) -> None:
        super().__init__()
        self.arguments = module, list(module.state_dict()), max_frames  # In a tuple, torch does not see the module.

    def forward(self, inputs: list[Tensor], weights: list[Tensor]) -> Any:
        module, names, max_frames = self.arguments
        for name, weight in zip(names, weights, strict=True):
            path, _, attribute = name.rpartition(".")
            delattr(layer := module.get_submodule(path), attribute)
            setattr(layer, attribute, weight)
        if isinstance(module, CtcHead):
            module.outputs = module.output.weight.shape[0] // module.upsampling
        elif isinstance(module, Joint):
            module.sizes[0] = module.output.weight.shape[0] - module.sizes[1]
        fold_module(module, max_frames)
        substitute(module)
        return module(*inputs)


def trace(config: ModelConfig, kind: str) -> onnx.ModelProto:
    """The graph of one kind of piece. Its inputs are the module's, and then its weights under their own names."""
    if (known := _TRACED.get(name := _piece(config, kind).trace)) is not None:
        return known
    encoder = config.encoder and config.encoder.model_copy(update={"layers": 1, "feed_forward_width": _OPEN_SIZE})
    head = config.head.model_copy(update={"vocabulary_size": _OPEN_SIZE})
    config = config.model_copy(update={"encoder": encoder, "head": head})
    module, inputs = _module(config, piece := _piece(config, kind))
    shapes = {name: weight.shape for name, weight in module.state_dict().items()}
    open_axes = [[axis for axis, size in enumerate(shape) if size == piece.size] for shape in shapes.values()]
    axes = [[0 if kind in ("predictor", "joint") else 1]] * len(inputs), open_axes
    # The exporter reports on optional packages and on its own deprecations.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _Function(module.eval(), -(-MAX_SAMPLES // (encoder or config).frame_samples)).eval(),
            (inputs, [torch.empty(shape) for shape in shapes.values()]),
            input_names=[*(f"input{index}" for index in range(len(inputs))), *(f"/{name}" for name in shapes)],
            dynamic_shapes=tuple([dict.fromkeys(one, torch.export.Dim.DYNAMIC) for one in part] for part in axes),
            opset_version=OPSET,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    # Tables stay formulas, which keeps a trace small.
    return _TRACED.setdefault(name, _stripped(optimizer.optimize(program.model_proto, output_size_limit=64)))


def _piece(config: ModelConfig, kind: str) -> Piece:
    return next(piece for piece in pieces_of(config) if piece.kind == kind)


def _module(config: ModelConfig, piece: Piece) -> tuple[nn.Module, list[Tensor]]:
    """It has no weights. The inputs are an example."""
    with torch.device("meta"):
        model = SpeechModel(config)
    if piece.kind == "input":
        return _Input(model), [torch.empty(1, 64000)]
    module, rows = model.get_submodule(piece.prefix.removesuffix(".")), 50
    if isinstance(module, TdtHead):
        del module.predictor, module.joint
    head = cast(TdtConfig, config.head)
    if piece.kind == "predictor":
        return module, [torch.zeros(rows, dtype=torch.int64), torch.empty(rows, 2 * head.layers, head.width)]
    if piece.kind == "joint":
        return module, [torch.empty(rows, head.width), torch.empty(rows, head.width)]
    return module, [torch.empty(1, rows, config.encoder.width if config.encoder else config.mel_bins)]


def _stripped(model: onnx.ModelProto) -> onnx.ModelProto:
    """Stack traces name paths on this machine, and symbolic sizes would clash between pieces."""
    graph = model.graph
    del graph.value_info[:]
    for item in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del item.metadata_props[:]
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    return onnx.ModelProto(ir_version=model.ir_version, opset_import=model.opset_import, graph=graph)


@torch.no_grad()
def output_of(stored: StoredModel, waveform: np.ndarray) -> np.ndarray:
    """What the whole model gives, against which new traces are checked."""
    return load_network(stored)(torch.from_numpy(waveform))[0].numpy()


def pretrained_traces() -> Iterator[tuple[Piece, onnx.ModelProto]]:
    distinct = {piece.trace: (config, piece) for config in PRETRAINED for piece in pieces_of(config)}
    return ((piece, trace(config, piece.kind)) for config, piece in distinct.values())


if __name__ == "__main__":
    traces = list(pretrained_traces())
    for path in TRACES.glob("*.onnx"):
        path.unlink()
    for piece, model in traces:
        onnx.save(model, piece.trace)
