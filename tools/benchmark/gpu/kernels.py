"""The Triton kernels against their plain methods. With TRITON_INTERPRET=1, a CPU can try the timing row."""

import copy
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, Literal
from unittest import mock

import torch
import triton
from torch import Tensor, nn
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from speechconf.audio import SAMPLE_RATE
from speechconf.config import CONFORMER_M, CONFORMER_S, HOP_SAMPLES, CtcConfig, EncoderConfig
from speechconf.engines.choice import torch_device
from speechconf.nn import ConformerEncoder, CtcHead, length_mask
from speechconf.nn.kernels import activation, modules, use_kernels
from tools.benchmark import Results
from tools.benchmark.gpu.measuring import Laps

_FAST = {"subsampling": "depthwise8", "kernel_size": 9, "layers": 1}
MODELS = {
    "tiny": EncoderConfig(width=16, heads=1, feed_forward_width=32, subsampling_channels=8, mel_bins=16, **_FAST),
    "small": CONFORMER_S,
    "medium": CONFORMER_M,
    "parakeet": EncoderConfig(width=1024, heads=8, feed_forward_width=4096, subsampling_channels=256, **_FAST),
}
Model = Literal["tiny", "small", "medium", "parakeet"]
Dtype = Literal["bfloat16", "float16", "float32"]
_POINTERS = {
    torch.float32: "*fp32",
    torch.float16: "*fp16",
    torch.bfloat16: "*bf16",
    torch.int64: "*i64",
    torch.bool: "*u1",
}


@dataclass
class Case:
    """A method that has a kernel, with its arguments."""

    name: str
    module: nn.Module
    method: str
    arguments: tuple[Tensor, ...]

    def prepare(self, dtype: torch.dtype, *, training: bool, kernels: bool, compiled: bool = False) -> Callable:
        """A function that runs it once: under autocast and with its backward pass, or cast for inference."""
        module = copy.deepcopy(self.module).train(training).to(torch.float32 if training else dtype)
        if kernels:
            use_kernels(module)
        method = getattr(module, self.method)
        method = torch.compile(method, dynamic=True, fullgraph=True) if compiled else method
        x, *rest = self.arguments
        x = x if self.name == "ctc" else x.to(dtype)  # Log-probabilities are always float32.
        x = x.detach().requires_grad_(training and self.name != "subsampler")
        leaves = [leaf for leaf in (x, *module.parameters()) if leaf.requires_grad]

        def run() -> Tensor:
            with (
                torch.set_grad_enabled(training),
                torch.autocast(x.device.type, dtype, training and dtype.itemsize == 2),
            ):
                y = method(x, *rest)
            y = y[0] if isinstance(y, tuple) else y
            if training:
                torch.autograd.grad(y, leaves, y.detach(), allow_unused=True)
            return y

        return run


def cases(config: EncoderConfig, batch: int, seconds: float, device: torch.device | str) -> Iterator[Case]:
    """On a batch as sorting makes it, whose shortest utterance is nine tenths of the longest."""
    encoder = ConformerEncoder(config.model_copy(update={"layers": 1})).to(device)
    block = encoder.blocks[0]
    hops, frames = (max(1, round(seconds * SAMPLE_RATE / step)) for step in (HOP_SAMPLES, config.frame_samples))
    shares = torch.linspace(1, 0.9, batch, device=device)
    mask = length_mask((shares * frames).long(), frames)

    def noise(length: int, width: int) -> Tensor:
        return torch.randn(batch, length, width, device=device)

    yield Case("attention", block.attention, "attend", (noise(frames, 3 * config.width), mask))
    yield Case("convolution", block.convolution, "convolve", (noise(frames, 2 * config.width), mask))
    yield Case("activation", block.feed_forward_in, "activate", (noise(frames, config.width),))
    yield Case("subsampler", encoder.subsampler, "convolve", (noise(hops, config.mel_bins), (shares * hops).long()))
    head, tokens = CtcHead(config.width, CtcConfig(vocabulary_size=1024)).to(device), -(-frames // 3)
    log_probs, ids = noise(frames, head.outputs).log_softmax(-1), torch.randint(1024, (batch, tokens), device=device)
    yield Case("ctc", head, "loss", (log_probs, (shares * frames).long(), ids, (shares * tokens).long()))


def timings(
    models: Sequence[Model] = ("medium", "parakeet"),
    dtype: Dtype = "bfloat16",
    batch: int = 48,
    seconds: float = 12.8,
    repeats: int = 50,
    eager_only: bool = False,
) -> Results:
    """Milliseconds, and the relative error against float32, of the plain method and of the kernel."""
    device, kind = torch_device("cpu" if modules.ON_CPU else "cuda"), getattr(torch, dtype)

    def milliseconds(run: Callable[[], Tensor]) -> float:
        (laps := Laps(device, repeats=1)).run(lambda: [run().shape for _ in range(repeats)])
        return 1000 * laps.seconds / repeats

    torch.manual_seed(0)
    for model, case in ((name, one) for name in models for one in cases(MODELS[name], batch, seconds, device)):
        exact = case.prepare(torch.float32, training=False, kernels=False)()
        compiling = [False] if eager_only or case.name == "ctc" else [False, True]  # Training never compiles the loss.
        for training, compiled in product((False, True), compiling):
            torch.compiler.reset()
            plain, fused = (case.prepare(kind, training=training, kernels=k, compiled=compiled) for k in (False, True))
            result = {"model": model, "part": case.name, "training": training, "compiled": compiled}
            result |= {"plain_ms": milliseconds(plain), "kernel_ms": milliseconds(fused)}
            errors = None if training else [float((run() - exact).norm() / exact.norm()) for run in (plain, fused)]
            yield result | {"gain": result["plain_ms"] / result["kernel_ms"], "errors": errors}


def resources(case: Case, dtype: torch.dtype, capability: int, modes: Sequence[bool] = (False, True)) -> list[list]:
    """Compile, for a card that need not be here, each kernel that the case launches, with the launch's own arguments.

    A row is the pass, the kernel, its bytes of shared memory, and a thread's registers and bytes spilled.
    """
    rows = []

    def compile_only(kernel: triton.JITFunction, *arguments: Any, grid: object, warmup: bool, **options: Any) -> None:
        signature, constants, aligned = {}, {}, {}
        for index, (parameter, value) in enumerate(zip(kernel.params, arguments, strict=True)):
            if parameter.is_constexpr or value is None:
                signature[parameter.name], constants[parameter.name] = "constexpr", value
            elif isinstance(value, Tensor):
                signature[parameter.name], aligned[index,] = _POINTERS[value.dtype], [["tt.divisibility", 16]]
            else:
                signature[parameter.name] = "i32"
        source = ASTSource(kernel, signature, constants, aligned)
        binary = triton.compile(source, GPUTarget("cuda", capability, 32), options)
        with tempfile.NamedTemporaryFile() as file:
            file.write(binary.asm["cubin"])
            file.flush()
            usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
        registers, spilled = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
        rows.append(["training" if training else "inference", binary.name, binary.metadata.shared, registers, spilled])

    with (
        mock.patch.object(triton.JITFunction, "run", compile_only),
        mock.patch.object(modules, "ON_CPU", True),
        mock.patch.object(activation, "MIN_TILES", 1),
    ):
        for training in modes:
            case.prepare(dtype, training=training, kernels=True)()
    return rows


def compiled_resources(
    capability: int = 90, models: Sequence[Model] = ("medium", "parakeet"), dtype: Dtype = "bfloat16"
) -> Results:
    for model in models:
        found = (resources(case, getattr(torch, dtype), capability) for case in cases(MODELS[model], 1, 0.2, "cpu"))
        for row in chain.from_iterable(found):
            yield {"model": model} | dict(zip(["pass", "kernel", "shared", "registers", "spilled"], row, strict=True))
