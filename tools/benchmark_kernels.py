"""Time each Triton kernel against its plain method, eager and compiled, on a GPU.

python tools/benchmark_kernels.py
python tools/benchmark_kernels.py --compile-for 90        # no GPU: shared memory, registers and spills
TRITON_INTERPRET=1 python tools/benchmark_kernels.py --models tiny --batch 1 --seconds 0.2 --repeats 1 --eager-only
"""

import argparse
import copy
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from unittest import mock

import torch
import triton
from torch import Tensor, nn
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from speechconf.audio import SAMPLE_RATE
from speechconf.config import CONFORMER_M, CONFORMER_S, HOP_SAMPLES, CtcConfig, EncoderConfig
from speechconf.nn import ConformerEncoder, CtcHead, length_mask
from speechconf.nn.kernels import activation, modules, use_kernels

_FAST = {"subsampling": "depthwise8", "kernel_size": 9, "layers": 1}
MODELS = {
    "tiny": EncoderConfig(width=16, heads=1, feed_forward_width=32, subsampling_channels=8, mel_bins=16, **_FAST),
    "small": CONFORMER_S,
    "medium": CONFORMER_M,
    "parakeet": EncoderConfig(width=1024, heads=8, feed_forward_width=4096, subsampling_channels=256, **_FAST),
}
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

    def prepare(self, dtype: torch.dtype, *, training: bool, kernels: bool, compiled: bool = False):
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


def cases(config: EncoderConfig, batch: int, seconds: float, device: str) -> Iterator[Case]:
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


def milliseconds(run, repeats: int) -> float:
    wait = torch.cuda.synchronize if torch.cuda.is_available() else lambda: None
    for count in min(repeats, 3), repeats:  # The first round compiles.
        wait()
        start = time.perf_counter()
        for _ in range(count):
            run()
        wait()
    return 1000 * (time.perf_counter() - start) / repeats


def timings(case: Case, dtype: torch.dtype, repeats: int, eager_only: bool) -> Iterator[list]:
    exact = case.prepare(torch.float32, training=False, kernels=False)()
    errors = [
        f"{(case.prepare(dtype, training=False, kernels=kernels)() - exact).norm() / exact.norm():.1e}"
        for kernels in (False, True)
    ]
    for training in False, True:
        row = ["training" if training else "inference"]
        for compiled in [False] if eager_only else [False, True]:
            if compiled and case.name == "ctc":  # Training never compiles the loss.
                row += ["", "", ""]
                continue
            torch.compiler.reset()
            plain, fused = (
                milliseconds(case.prepare(dtype, training=training, kernels=kernels, compiled=compiled), repeats)
                for kernels in (False, True)
            )
            row += [f"{plain:.3f}", f"{fused:.3f}", f"{plain / fused:.2f}x"]
        yield row + (["", ""] if training else errors)


def resources(case: Case, dtype: torch.dtype, capability: int, modes: Sequence[bool] = (False, True)) -> list[list]:
    """Compile, for a card that need not be here, each kernel that the case launches, with the launch's own arguments.

    A row is the pass, the kernel, its bytes of shared memory, and a thread's registers and bytes spilled.
    """
    rows = []

    def compile_only(kernel, *arguments, grid, warmup, **options) -> None:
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


def show(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["medium", "parakeet"])
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--batch", type=int, default=48)
    parser.add_argument("--seconds", type=float, default=12.8)
    parser.add_argument("--repeats", type=int, default=50)
    parser.add_argument("--eager-only", action="store_true")
    parser.add_argument("--compile-for", type=int, metavar="CAPABILITY", help="such as 80 or 90; times nothing")
    options = parser.parse_args(argv)
    dtype = getattr(torch, options.dtype)
    if options.compile_for:
        shape, columns = (1, 0.2, "cpu"), ["Kernel", "Shared bytes", "Registers", "Spilled bytes"]
    elif modules.ON_CPU or torch.cuda.is_available():
        shape = options.batch, options.seconds, "cpu" if modules.ON_CPU else "cuda"
        columns = ["Plain ms", "Kernel ms", "Gain", "Compiled: plain ms", "Kernel ms", "Gain"]
        columns = [*columns[: 3 if options.eager_only else 6], "Error against float32: plain", "Kernel"]
        if modules.ON_CPU and dtype == torch.bfloat16:  # The interpreter cannot multiply it.
            dtype = torch.float16
        device = "Triton's interpreter, whose times mean nothing" if modules.ON_CPU else torch.cuda.get_device_name()
        print(f"{device}; torch {torch.__version__}, Triton {triton.__version__}, {dtype}\n")
    else:
        parser.error("There is no GPU to time. --compile-for needs none.")
    show("Model", "Part", "Pass", *columns)
    show(*["---"] * (3 + len(columns)))
    torch.manual_seed(0)
    for model in options.models:
        for case in cases(MODELS[model], *shape):
            if options.compile_for:
                rows = resources(case, dtype, options.compile_for)
            else:
                rows = timings(case, dtype, options.repeats, options.eager_only)
            for row in rows:
                show(model, case.name, *row)


if __name__ == "__main__":
    main()
