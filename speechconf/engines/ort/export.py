"""Exports a model's own modules to ONNX, and checks the result against them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from speechconf.audio import SAMPLE_RATE
from speechconf.engines.heads import head_of
from speechconf.engines.ort import session
from speechconf.engines.ort.graphs import GraphMaker, chain
from speechconf.engines.ort.int8 import ConvSpectrum, substitute
from speechconf.engines.protocol import MAX_SAMPLES
from speechconf.errors import ModelError
from speechconf.nn import (
    ConformerEncoder,
    ConvolutionModule,
    FeedForward,
    LogMel,
    SelfAttention,
    SpeechModel,
    TdtHead,
)
from speechconf.nn.folding import fold
from speechconf.nn.frontend import PowerSpectrum
from speechconf.system import progress

# A batch goes through one stage at a time, whose weights should stay in the CPU's cache meanwhile.
_STAGE_BYTES = 9_000_000
# The error allowed in a graph's output, as a share of its spread. Rounding to int8 costs a stage about 0.01.
_TOLERANCE = {"int8": 0.1, "float32": 0.002}
# Through a whole encoder the errors add up, and move some of a head's sharp peaks by a frame.
_WHOLE_FACTOR = 4
# An int8 graph leaves out a module that changes the residual stream by a smaller share than rounding would. All four
# of the CTC Parakeet's first block do, since its input is scaled up to some 100,000. The stream must be huge, too: a
# module sees it through a norm, and so is then idle on any speech, and not only on the test signal.
_IDLE_SHARE, _HUGE_SPREAD = 0.01, 1000


class _Input(nn.Module):
    """All that comes before the first block, for one unpadded waveform."""

    def __init__(self, frontend: LogMel, encoder: ConformerEncoder | None) -> None:
        super().__init__()
        self.frontend = frontend
        self.subsampler = encoder.subsampler if encoder else None
        self.scale = encoder.input_scale if encoder else 1.0

    def forward(self, waveform: Tensor) -> Tensor:
        features = self.frontend(waveform)[0]
        return features if self.subsampler is None else self.subsampler(features)[0] * self.scale


@dataclass
class _Piece:
    """A module's graph, with an example of what the float32 module makes of some inputs."""

    graph: onnx.GraphProto
    weight_bytes: int
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]


@torch.no_grad()
def export(model: SpeechModel, folder: Path, *, weight_bits: int | None, stages: bool = False) -> None:
    """Write the graphs of a float32 model, which is used up, into `folder`. `None` keeps float32."""
    model = fold(model, MAX_SAMPLES)
    blocks = model.encoder.blocks if model.encoder else nn.ModuleList()
    modules = [
        _Input(model.frontend, model.encoder),
        *(part for block in blocks for part in block.children()),
        model.head,
    ]
    tolerance = _TOLERANCE["int8" if weight_bits else "float32"]
    waveform = _test_signal()
    expected = model(waveform)[0]
    head = head_of(model.config)
    if head.labels and isinstance(model.frontend.spectrum, PowerSpectrum):
        # In float32 too: the runtime's own transform would take longer than all the rest of a small model.
        model.frontend.spectrum = ConvSpectrum(model.frontend.spectrum)
    with progress.bar("Exporting", len(modules)) as advance, (folder / session.WEIGHTS).open("wb") as weights:
        maker = GraphMaker(weights)
        steps = {}
        if head.is_transducer:
            convert = partial(_convert, axis=0, maker=maker, bits=weight_bits)
            steps = _transducer_steps(cast(TdtHead, model.head), expected[0], convert)
        pieces: list[_Piece] = []
        x = waveform
        for module in modules:
            before, x = x, module(x)
            bits = None if head.labels and module is model.head else weight_bits
            if not (bits and _is_idle(module, before, x)):
                pieces.append(_convert(module, [before], 1, maker, bits))
            advance(1)
    _compare("the order of the modules", [x.numpy()], [expected], _TOLERANCE["float32"])

    def write(name: str, parts: Sequence[_Piece], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        allowed = tolerance * (_WHOLE_FACTOR if len(parts) == len(pieces) else 1)
        onnx.save(chain([part.graph for part in parts], inputs, outputs), folder / name)
        feed = {key: tensor.numpy() for key, tensor in zip(inputs, parts[0].inputs, strict=True)}
        _compare(name, session.open_session(folder / name).run(None, feed), parts[-1].outputs, allowed)

    write(session.ENCODER, pieces, ["waveform"], ["output"])
    if steps:
        write(session.PREDICTOR, [steps["predictor"]], ["tokens", "state"], ["predictions", "new_state"])
        write(session.JOINT, [steps["joint"]], ["frames", "predictions"], ["tokens", "durations"])
    for index, stage in enumerate(_stages(pieces) if stages else []):
        write(session.STAGES.replace("*", f"{index:04}"), stage, ["input"], ["output"])


def _is_idle(module: nn.Module, before: Tensor, after: Tensor) -> bool:
    is_residual = isinstance(module, FeedForward | SelfAttention | ConvolutionModule)
    # Against the spread, which is all that the norms downstream keep of the stream.
    return is_residual and bool(
        (spread := before.var(-1).mean().sqrt()) > _HUGE_SPREAD
        and (after - before).square().mean().sqrt() < _IDLE_SHARE * spread
    )


def _convert(module: nn.Module, inputs: Sequence[Tensor], axis: int, maker: GraphMaker, bits: int | None) -> _Piece:
    normed: dict[nn.Module, Tensor] = {}
    hooks = [
        norm.register_forward_hook(lambda norm, _, output: normed.update({norm: output}))
        for norm in module.modules()
        if isinstance(norm, nn.LayerNorm)
    ]
    outputs = module(*inputs)
    for hook in hooks:
        hook.remove()
    if bits:
        substitute(module, normed, bits)
    graph = maker.make(module, inputs, axis)
    weight_bytes = sum(tensor.nbytes for tensor in module.state_dict().values())
    return _Piece(graph, weight_bytes, inputs, outputs if isinstance(outputs, tuple) else [outputs])


def _transducer_steps(
    head: TdtHead, frames: Tensor, convert: Callable[[nn.Module, list[Tensor]], _Piece]
) -> dict[str, _Piece]:
    tokens = torch.linspace(0, head.predictor.embedding.num_embeddings - 1, len(frames)).long()
    _, state = head.predictor(tokens.flip(0), torch.zeros(len(frames), 2 * len(head.predictor.cells), frames.shape[1]))
    predictor = convert(head.predictor, [tokens, state])
    joint = convert(head.joint, [frames, predictor.outputs[0]])
    del head.predictor, head.joint  # The head's own graph needs neither.
    return {"predictor": predictor, "joint": joint}


def _stages(pieces: Sequence[_Piece]) -> Iterator[list[_Piece]]:
    stage: list[_Piece] = []
    for piece in pieces:
        if stage and sum(part.weight_bytes for part in (*stage, piece)) > _STAGE_BYTES:
            yield stage
            stage = []
        stage.append(piece)
    yield stage


def _test_signal() -> Tensor:
    """Four seconds of a wavering voice-like tone, in syllables, over faint noise: `(1, samples)`."""
    generator = torch.Generator().manual_seed(0)
    seconds = torch.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    cycles = 120 * seconds + 8 * torch.sin(5 * seconds)
    harmonics = torch.sin(2 * torch.pi * torch.arange(1, 30)[:, None] * cycles)
    formants = torch.sin(30 * torch.rand(len(harmonics), 1, generator=generator) * seconds).relu()
    voice = (harmonics * formants).sum(0) * torch.sin(9 * seconds).relu()
    return (0.02 * voice + 0.002 * torch.randn(len(seconds), generator=generator))[None]


def _compare(what: str, found: Sequence[np.ndarray], wanted: Sequence[Tensor], tolerance: float) -> None:
    for array, tensor in zip(found, wanted, strict=True):
        # The floor is for a classifier that finds its labels equally likely, and so has next to no spread.
        error = float(np.linalg.norm(array - tensor.numpy()) / (tensor - tensor.mean()).norm().clamp(min=1))
        if not error <= tolerance:
            raise ModelError(
                f"The ONNX export does not match the model ({what} is off by {error:.1%}). "
                "Run it with --precision float32."
            )
