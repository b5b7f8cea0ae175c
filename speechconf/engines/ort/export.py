"""Exports a model to ONNX, piece by piece, and checks the result against float32. Only tracing needs torch."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, cast

import numpy as np
import onnx

from speechconf.audio import SAMPLE_RATE
from speechconf.config import ClassifierConfig, TdtConfig
from speechconf.engines.ort import session
from speechconf.engines.ort.graphs import WeightsFile, chain
from speechconf.engines.ort.pieces import Piece, pieces_of
from speechconf.engines.ort.templates import Example, Template
from speechconf.errors import ModelError
from speechconf.store import StoredModel
from speechconf.store.tensors import load_tensors
from speechconf.system import progress
from speechconf.system.extras import require_torch

# Weights of this size stay in the CPU's cache while a batch goes through them.
_STAGE_BYTES = 9_000_000
# The error allowed in a graph's output, as a share of its spread. Rounding to int8 costs a stage about 0.01.
_TOLERANCE = {"int8": 0.1, "float32": 0.002}
# Through a whole encoder the errors add up, and move some of a head's sharp peaks by a frame.
_WHOLE_FACTOR = 4
# An int8 graph leaves out a module that changes the residual stream by a smaller share than rounding would. All four
# of the CTC Parakeet's first block do, since its input is scaled up to some 100,000. The stream must be huge, too: a
# module sees it through a norm, and so is then idle on any speech, and not only on the test signal.
_IDLE_SHARE, _HUGE_SPREAD = 0.01, 1000
_THREADS = 2


class _Part(NamedTuple):
    piece: Piece
    example: Example
    graph: onnx.GraphProto

    @property
    def weight_bytes(self) -> int:
        return sum(int(tensor.external_data[-1].value) for tensor in self.graph.initializer if tensor.external_data)


def export(stored: StoredModel, folder: Path, *, weight_bits: int | None, stages: bool = False) -> None:
    """Write the model's graphs into `folder`. `None` keeps float32."""
    pieces = pieces_of(stored.config)
    templates = {kind: _template(stored, piece, weight_bits) for kind, piece in {p.kind: p for p in pieces}.items()}
    with (folder / session.WEIGHTS).open("wb") as file:
        parts = _fill(stored, {piece: templates[piece.kind] for piece in pieces}, WeightsFile(file))
    encoder = [part for part in parts if part.piece.kind not in ("predictor", "joint")]
    tolerance = _TOLERANCE["int8" if weight_bits else "float32"]
    if not all(piece.trace.exists() for piece in pieces):
        from speechconf.engines.ort.tracing import output_of

        _compare("the trace", encoder[-1].example.outputs, [output_of(stored, _test_signal())], _TOLERANCE["float32"])

    def write(name: str, parts: Sequence[_Part], inputs: Sequence[str], outputs: Sequence[str]) -> None:
        allowed = tolerance * (_WHOLE_FACTOR if len(parts) == len(encoder) else 1)
        onnx.save(chain([part.graph for part in parts], inputs, outputs), folder / name)
        feed = dict(zip(inputs, parts[0].example.inputs, strict=True))
        found = session.open_session(folder / name, single_use=True).run(None, feed)
        _compare(name, found, parts[-1].example.outputs, allowed)

    files = [(session.ENCODER, encoder, ["waveform"], ["output"])]
    if steps := parts[len(encoder) :]:
        files.append((session.PREDICTOR, steps[:1], ["tokens", "state"], ["predictions", "new_state"]))
        files.append((session.JOINT, steps[1:], ["frames", "predictions"], ["tokens", "durations"]))
    for index, stage in enumerate(_stages(encoder) if stages else []):
        name = session.FRAMES if all(part.piece.is_framewise for part in stage) else "input"
        files.append((session.STAGES.replace("*", f"{index:04}"), stage, [name], ["output"]))
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(lambda arguments: write(*arguments), files))


def _template(stored: StoredModel, piece: Piece, bits: int | None) -> Template:
    if piece.trace.exists():
        return Template(onnx.load(piece.trace), bits)
    require_torch(f"{stored.name} is not of a pretrained model's shape. Preparing it")
    from speechconf.engines.ort.tracing import trace

    is_classifier = piece.kind == "head" and isinstance(stored.config.head, ClassifierConfig)
    return Template(trace(stored.config, piece.kind), None if is_classifier else bits)


def _fill(stored: StoredModel, templates: dict[Piece, Template], file: WeightsFile) -> list[_Part]:
    """Take the test signal through the pieces. Only a few have their float32 weights in memory at a time."""
    shapes = {name: shape for piece, template in templates.items() for name, shape in template.shapes(piece).items()}
    x, parts = _test_signal(), []
    with progress.bar("Exporting", len(templates)) as advance, ThreadPoolExecutor(_THREADS) as pool:
        for piece, template in templates.items():
            run = partial(template.run, piece, load_tensors(stored, "numpy", shapes, only=template.shapes(piece)))
            inputs = [x]
            if piece.kind == "predictor":
                frames, head = x[0], cast(TdtConfig, stored.config.head)
                tokens = np.linspace(0, head.vocabulary_size, len(frames)).astype(np.int64)
                start, _ = run([tokens[::-1], np.zeros((len(frames), 2 * head.layers, head.width), np.float32)])
                inputs = [tokens, start.outputs[1]]
            example, values = run([frames, x] if piece.kind == "joint" else inputs)
            before, x = x, example.outputs[0]
            if not (template.bits and piece.is_residual and _is_idle(before, x)):
                parts.append((piece, example, pool.submit(template.fill, piece, values, file)))
            wait(graph for _, _, graph in parts[:-_THREADS])
            advance(1)
    return [_Part(piece, example, graph.result()) for piece, example, graph in parts]


def _is_idle(before: np.ndarray, after: np.ndarray) -> bool:
    spread = np.sqrt(before.var(-1).mean())  # It is all that the norms downstream keep of the stream.
    return spread > _HUGE_SPREAD and np.sqrt(np.square(after - before).mean()) < _IDLE_SHARE * spread


def _stages(parts: Sequence[_Part]) -> Iterator[list[_Part]]:
    """Framewise pieces have stages of their own, in which utterances are joined. A small model is a single stage."""
    if sum(part.weight_bytes for part in parts) <= _STAGE_BYTES:
        yield list(parts)
    else:
        yield from (list(stage) for _, stage in groupby(parts, lambda part: part.piece.is_framewise))


def _test_signal() -> np.ndarray:
    """Four seconds of a wavering voice-like tone, in syllables, over faint noise: `(1, samples)`."""
    random = np.random.default_rng(0)
    seconds = np.arange(4 * SAMPLE_RATE) / SAMPLE_RATE
    cycles = 120 * seconds + 8 * np.sin(5 * seconds)
    harmonics = np.sin(2 * np.pi * np.arange(1, 30)[:, None] * cycles)
    formants = np.sin(30 * random.random((len(harmonics), 1)) * seconds).clip(min=0)
    voice = (harmonics * formants).sum(0) * np.sin(9 * seconds).clip(min=0)
    return (0.02 * voice + 0.002 * random.standard_normal(len(seconds)))[None].astype(np.float32)


def _compare(what: str, found: Sequence[np.ndarray], wanted: Sequence[np.ndarray], tolerance: float) -> None:
    for array, exact in zip(found, wanted, strict=True):
        # The floor is for a classifier that finds its labels equally likely, and so has next to no spread.
        error = np.linalg.norm(array - exact) / max(1, np.linalg.norm(exact - exact.mean()))
        if not error <= tolerance:
            raise ModelError(
                f"The ONNX export does not match the model ({what} is off by {error:.1%}). "
                "Run it with --precision float32."
            )
