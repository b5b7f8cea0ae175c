"""CUDA graphs, for work whose kernels take less time to run than to launch."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

Function = Callable[..., Sequence[Tensor]]
_Shapes = tuple[torch.Size, ...]

# Recording costs several plain calls, so a shape must first show that it recurs.
PLAIN_CALLS = 2


class Replayed:
    """A function of tensors that never waits for the device. The caller keeps the set of their shapes small."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._calls: Counter[_Shapes] = Counter()
        self._graphs: dict[_Shapes, tuple[list[Tensor], torch.cuda.CUDAGraph, Sequence[Tensor]]] = {}

    def __call__(self, *inputs: Tensor) -> Sequence[Tensor]:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] += 1
        if self._calls[shapes] <= PLAIN_CALLS:
            return self._function(*inputs)
        if shapes not in self._graphs:
            held = [tensor.clone() for tensor in inputs]
            sibling = next((graph for _, graph, _ in self._graphs.values()), None)
            self._graphs[shapes] = (held, *record(self._function, held, sibling))
        held, graph, outputs = self._graphs[shapes]
        for target, tensor in zip(held, inputs, strict=True):
            target.copy_(tensor)
        graph.replay()
        # The graphs share their memory, so the next replay of any may overwrite these.
        return [tensor.clone() for tensor in outputs]


def record(
    function: Function, inputs: Sequence[Tensor], sibling: torch.cuda.CUDAGraph | None
) -> tuple[torch.cuda.CUDAGraph, Sequence[Tensor]]:
    """A graph that reads `inputs` and works in the memory of `sibling`, and the tensors that it writes."""
    graph, stream = torch.cuda.CUDAGraph(), _recording_stream(inputs[0].device)
    # Libraries set themselves up for each new thread and stream, which they may not do in a recording.
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        function(*inputs)
    pool = None if sibling is None else sibling.pool()
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        outputs = function(*inputs)
    return graph, outputs


@cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Only graphs that were recorded on one stream can share memory."""
    return torch.cuda.Stream(device)
