"""Drops the feed-forward modules' least useful hidden units, and refits the rest by least squares.

The audio goes through the base and the pruned model side by side, one module at a time. Each module's output layer is
fitted to lead from the pruned model's residual stream to the base's, so it also mends the errors of earlier modules.
"""

import time
from collections.abc import Iterable, Iterator
from itertools import batched

import numpy as np
import torch
from torch import Tensor, nn

from speechconf.engines.choice import has_bfloat16
from speechconf.nn import ConvolutionModule, FeedForward, SelfAttention, SpeechModel
from speechconf.system import progress

# A layer's old weights count as much as this many frames for each of its inputs.
_PRIOR_FRAMES = 1.0
# With fewer frames for each hidden unit, a fit mends little. So many are kept however short the time is.
_LEAST_FRAMES = 2
# One product for so many windows is faster than one each.
_WINDOWS_AT_ONCE = 10

type Residual = FeedForward | SelfAttention | ConvolutionModule
type Stream = list[Tensor]
"""`(frames, width)` for each window."""


@torch.no_grad()
def prune(model: SpeechModel, windows: Iterable[np.ndarray], units: int, device: torch.device, deadline: float) -> None:
    """Leave `units` in each feed-forward module. The last windows are dropped to end by `time.monotonic`'s deadline."""
    encoder, config = model.to(device).encoder, model.config.encoder
    assert encoder is not None and config is not None
    with _autocast(device):
        features = (model.frontend(torch.tensor(samples, device=device)[None])[0] for samples in windows)
        base = own = [encoder.embed(one)[0][0].float() for one in features]
    least = int(np.searchsorted(np.cumsum([len(x) for x in base]), _LEAST_FRAMES * units)) + 1
    with progress.bar("Pruning", config.layers) as advance:
        for done, block in enumerate(encoder.blocks, 1):
            started = time.monotonic()
            *modules, norm = block.children()
            for module in modules:
                assert isinstance(module, FeedForward | SelfAttention | ConvolutionModule)
                base = _run_and_cut(module, base, units) if isinstance(module, FeedForward) else _run(module, base)[0]
                own = _refit(module, own, base)
            base, own = list(map(norm, base)), list(map(norm, own))
            now = time.monotonic()
            if (needed := (config.layers - done) * (now - started)) > max(0, deadline - now):
                count = max(least, int(len(base) * (deadline - now) / needed))
                base, own = base[:count], own[:count]
            advance(1)
    smaller = config.model_copy(update={"feed_forward_width": units})
    model.cpu().config = model.config.model_copy(update={"encoder": smaller})


def _autocast(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


def _run(module: Residual, stream: Stream) -> tuple[Stream, Stream]:
    """The module's outputs, and the inputs of its output layer."""
    outputs: Stream = []
    hidden: Stream = []
    seen: list[Tensor] = []
    with module.output.register_forward_pre_hook(lambda _, x: seen.append(x[0])), _autocast(stream[0].device):
        # A feed-forward module takes each frame by itself, so its windows may be joined.
        for some in batched(stream, _WINDOWS_AT_ONCE if isinstance(module, FeedForward) else 1):
            frames = [len(x) for x in some]
            outputs += module(torch.cat(some)[None])[0].split(frames)
            hidden += seen.pop()[0].split(frames)
    return outputs, hidden


def _run_and_cut(module: FeedForward, stream: Stream, units: int) -> Stream:
    """The whole module's outputs. It then keeps the units that add most to them, against each channel's spread."""
    outputs, hidden = _run(module, stream)
    power = torch.stack([one.float().square().sum(0) for one in hidden]).sum(0)
    variance = torch.cat(outputs).var(0)
    reach = (variance + variance.median()).reciprocal() @ module.output.weight.square()
    kept = (power * reach).topk(units).indices.sort().values
    for name, tensor in list(module.expand.named_parameters()):
        setattr(module.expand, name, nn.Parameter(tensor[kept]))
    module.output.weight = nn.Parameter(module.output.weight[:, kept])
    module.expand.out_features = module.output.in_features = units
    return outputs


def _refit(module: Residual, stream: Stream, targets: Stream) -> Stream:
    """Move the output layer so that the module's outputs come nearest to `targets`, and give those outputs."""
    outputs, hidden = _run(module, stream)
    weight = module.output.weight
    gram, cross = weight.new_zeros(weight.shape[1], weight.shape[1]), weight.new_zeros(weight.shape[::-1])
    errors = (target - output for target, output in zip(targets, outputs, strict=True))
    for inputs, error in zip(_joined(hidden), _joined(errors), strict=True):
        gram += inputs @ inputs.T
        cross += inputs @ error.to(inputs.dtype).T
    # The floor is for units that this audio never wakes.
    power = gram.diagonal() + 1e-3 * gram.diagonal().mean() + 1e-12
    ridge = max(0.02, _PRIOR_FRAMES * len(gram) / sum(map(len, hidden)))
    change = torch.linalg.solve(gram + (ridge * power).diag(), cross)
    module.output.weight = nn.Parameter(weight + change.T / (module.step if isinstance(module, FeedForward) else 1))
    change = change.to(hidden[0].dtype)
    return [output.add_(one @ change) for output, one in zip(outputs, hidden, strict=True)]


def _joined(stream: Iterable[Tensor]) -> Iterator[Tensor]:
    """`(width, frames)` of several windows at a time."""
    return (torch.cat(some).T.contiguous() for some in batched(stream, _WINDOWS_AT_ONCE))
