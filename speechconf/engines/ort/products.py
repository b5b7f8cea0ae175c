"""Writes out the matrix products that a trace has marked, in float32 or in int8.

An int8 product takes unsigned 8-bit activations, scaled as they arrive, and signed weights of 7 or 8 `bits`
with one scale for each output. Residual streams, norms and attention weights stay in float32.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from speechconf.engines.ort.graphs import Draft

LINEAR, POSITIONS = "speechconf::Linear", "speechconf::Positions"
# For each source of inputs, the code of zero and the lowest value. Where little is below zero, most codes go to the
# positive side, and no pass takes absolute values.
_RANGES = {"silu": (16, -0.2785), "relu": (0, 0.0)}
_TINY = 1e-20
_CACHED_ROWS = 64


def settings_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {attribute.name: attribute.s.decode() or attribute.f or attribute.i for attribute in node.attribute}


def write_float(draft: Draft, mark: onnx.NodeProto) -> None:
    (x, weight, *bias), settings = filter(None, mark.input), settings_of(mark)
    if "middle" in settings:
        draft.add("MatMul", x, _nearest(draft, x, weight, settings["middle"]))
        return
    y = draft.add("MatMul", x, draft.add("Transpose", weight, perm=[1, 0]))
    y = draft.add("Add", y, *bias) if bias else y
    if settings["factor"] != 1:
        draft.add("Mul", y, np.float32(settings["factor"]))


def write_int8(
    draft: Draft, mark: onnx.NodeProto, examples: Mapping[str, np.ndarray], bits: int, is_framewise: bool
) -> None:
    """`examples` has the mark's input. With `is_framewise`, no frame's result depends on the frames beside it."""
    (x, *names), settings = filter(None, mark.input), settings_of(mark)
    weight, *biases = (draft.weights[name] for name in names)
    if "middle" in settings:
        codes, scales = map(np.stack, zip(*(_quantized(keys.T, bits) for keys in weight), strict=True))
        tables = [_nearest(draft, x, table, settings["middle"]) for table in (codes, scales[:, None])]
        draft.add("com.microsoft::DynamicQuantizeMatMul", x, *tables)
        return
    bias, divisor = biases[0] if biases else np.zeros(len(weight), np.float32), None
    if settings["source"] == "norm":
        centre, divisor = _even_out(draft, x, examples[x])
        bias = bias + np.einsum("oi,i->o", weight, centre)
    codes, scales = _quantized(weight, bits, divisor)
    scales, bias = scales * settings["factor"], bias * settings["factor"]
    if divisor is not None and not is_framewise:
        # A norm's frames all have much the same range. With one scale for all, the whole product is one operator.
        draft.add("com.microsoft::DynamicQuantizeMatMul", x, codes, scales, "", bias)
        return
    rank = examples[x].ndim
    zero, lowest = _RANGES.get(settings["source"], (128, None))
    top = draft.add(
        "ReduceMax", draft.add("Abs", x) if lowest is None else x, np.int64([0, 2] if rank == 3 else [1]), keepdims=0
    )
    scale = draft.add("Max", draft.add("Div", top, np.float32(255 - zero)), np.float32(_TINY - (lowest or 0) / 16))
    zeros = draft.add("Expand", np.uint8(zero), draft.add("Shape", scale))
    rows = draft.add("QuantizeLinear", x, scale, zeros, axis=rank - 2)
    scale = draft.add("Unsqueeze", scale, np.int64([1]))
    y = draft.add("com.microsoft::MatMulIntegerToFloat", rows, codes, scale, scales, np.uint8(zero))
    if bias.any():
        draft.add("Add", y, bias)


def _even_out(draft: Draft, normed: str, example: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make the norm that gives `normed` subtract a centre and divide each channel, which the weights must undo.

    A few channels there are far larger than the rest, whatever the audio, and would take most of the codes.
    Dividing by the root of their spread (as in SmoothQuant, Xiao et al., 2023) halves the rounding error.
    """
    centre = example.mean((0, 1))
    spread = abs(example - centre).max((0, 1))
    # A channel that the example leaves idle may be lively in speech.
    divisor = np.sqrt(spread.clip(min=np.median(spread) / 4 + _TINY))
    _, weight, bias = next(node.input for node in draft.nodes if node.output[0] == normed)
    draft.weights |= {weight: draft.weights[weight] / divisor, bias: (draft.weights[bias] - centre) / divisor}
    return centre, divisor


def _quantized(weight: np.ndarray, bits: int, factors: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """`(outputs, inputs)`, times a factor for each input, as `(inputs, outputs)` codes and each output's scale."""
    codes, scales = np.empty(weight.shape[::-1], np.int8), np.empty(len(weight), np.float32)
    for start in range(0, len(weight), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        rows = weight[part] * (1 if factors is None else factors)
        scales[part] = abs(rows).max(1).clip(min=_TINY) / (2 ** (bits - 1) - 1)
        rows /= scales[part, None]
        codes[:, part] = np.rint(rows, out=rows).astype(np.int8).T
    return codes, scales


def _nearest(draft: Draft, query: str, table: str | np.ndarray, middle: int) -> str:
    """As `speechconf.nn.folding.nearest`."""
    frames, centre = draft.add("Shape", query, start=2, end=3), np.int64([middle])
    return draft.add("Slice", table, draft.add("Sub", centre, frames), draft.add("Add", centre, frames), np.int64([-1]))
