"""The systems that the row `speed` compares. Run as a script, it transcribes files with one of them.

    python tools/peers/transcribers.py SYSTEM MODEL THREADS FILE...

The last line that it prints is one JSON object: the texts, and the seconds from files to texts once the model is
loaded.
"""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

if TYPE_CHECKING:
    import numpy as np

Transcriber = Callable[[list[str]], list[str]]


def ours(model: str, threads: int, one_by_one: bool = False) -> Transcriber:
    import speechconf

    recognizer = speechconf.load(model, device="cpu", threads=threads)
    if one_by_one:
        return lambda files: [recognizer.transcribe(file).text for file in files]
    return lambda files: [transcript.text for transcript in recognizer.transcribe_many(files)]


def read(file: str) -> "np.ndarray":
    import soundfile

    samples, rate = soundfile.read(file, dtype="float32")
    if rate != 16000 or samples.ndim != 1:
        raise SystemExit(f"{file}: the peers are given 16 kHz mono only")
    return samples


def folder_for_peers(model: str) -> Path:
    """transformers decodes a transducer with a file that speechconf has no use for, and does not download."""
    from huggingface_hub import hf_hub_download

    from speechconf.store import open_model

    stored = open_model(model)
    if stored.hub_name and stored.config.head.kind == "tdt":
        hf_hub_download(stored.hub_name.name, "generation_config.json", revision=stored.hub_name.revision)
    return stored.folder


def transformers_pipeline(model: str, threads: int, dtype: str) -> Transcriber:
    import torch
    from transformers import pipeline

    torch.set_num_threads(threads)
    recognizer = pipeline("automatic-speech-recognition", model, dtype=getattr(torch, dtype), device="cpu")
    return lambda files: [recognizer(read(file))["text"] for file in files]


def onnx_peer_path(model: str) -> Path:
    return platformdirs.user_cache_path("speechconf-benchmark") / f"{Path(model).name}.int8.onnx"


def export_onnx_peer(model: str) -> None:
    """The CTC model of transformers, exported as it is, with ONNX Runtime's int8 on `MatMul` only."""
    import torch
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from transformers import AutoModelForCTC

    class Logits(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = AutoModelForCTC.from_pretrained(model, dtype=torch.float32, attn_implementation="eager")

        def forward(self, features: torch.Tensor) -> torch.Tensor:
            return self.model(input_features=features).logits

    module, path = Logits().eval(), onnx_peer_path(model)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        example = torch.randn(1, 500, module.model.config.encoder_config.num_mel_bins)
        with torch.no_grad():
            torch.onnx.export(
                module,
                (example,),
                f"{scratch}/float.onnx",
                input_names=["features"],
                dynamic_axes={"features": {1: "frames"}},
                opset_version=17,
                dynamo=False,
            )
        quantize_dynamic(
            f"{scratch}/float.onnx",
            f"{scratch}/int8.onnx",
            op_types_to_quantize=["MatMul"],
            weight_type=QuantType.QInt8,
            per_channel=True,
        )
        Path(scratch, "int8.onnx").replace(path)


def onnx_peer(model: str, threads: int, as_workers: bool) -> Transcriber:
    import onnxruntime
    import torch
    from transformers import AutoProcessor

    torch.set_num_threads(1)  # Only the features use torch, and its idle threads would spin.
    processor = AutoProcessor.from_pretrained(model)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if as_workers else threads
    session = onnxruntime.InferenceSession(onnx_peer_path(model), options)

    def transcribe(file: str) -> str:
        features = processor(read(file), sampling_rate=16000, return_tensors="pt")["input_features"]
        (logits,) = session.run(None, {"features": features.numpy()})
        return processor.batch_decode(logits.argmax(-1), skip_special_tokens=True)[0]

    pool = ThreadPoolExecutor(threads if as_workers else 1)
    return lambda files: list(pool.map(transcribe, files))


def nemo(model: str, threads: int, bfloat16: bool) -> Transcriber:
    import nemo_peer

    return nemo_peer.transcriber(threads, bfloat16)


SYSTEMS: dict[str, Callable[[str, int], Transcriber]] = {
    "speechconf": ours,
    "speechconf-one-by-one": partial(ours, one_by_one=True),
    "onnx-int8-workers": partial(onnx_peer, as_workers=True),
    "onnx-int8-threads": partial(onnx_peer, as_workers=False),
    "transformers-bfloat16": partial(transformers_pipeline, dtype="bfloat16"),
    "transformers-float32": partial(transformers_pipeline, dtype="float32"),
    "nemo-bfloat16": partial(nemo, bfloat16=True),
    "nemo-float32": partial(nemo, bfloat16=False),
}


def main(system: str, model: str, threads: str, *files: str) -> None:
    transcribe = SYSTEMS[system](model, int(threads))
    if len(files) > 1:
        transcribe(list(files[:4]))  # Whatever a system sets up lazily belongs to start-up, not to throughput.
    start = time.perf_counter()
    texts = transcribe(list(files))
    print(json.dumps({"seconds": time.perf_counter() - start, "texts": texts}))


if __name__ == "__main__":
    if sys.argv[1] == "export":
        export_onnx_peer(sys.argv[2])
    else:
        main(*sys.argv[1:])
