"""The rows that transcribe."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile
import torch
import transformers

import speechconf
from speechconf.audio import SAMPLE_RATE
from speechconf.config import CtcConfig, ModelConfig
from speechconf.engines import Engine
from speechconf.engines.choice import gpu_dtype
from speechconf.engines.pytorch import GPU_BATCH_SAMPLES, GPU_READERS, GPU_WORKERS, TorchEngine, without_tf32
from speechconf.results import Token
from speechconf.store import open_model
from speechconf.store.parakeet import convert_tokenizer
from speechconf.store.weights import load_network
from speechconf.training.settings import PRESETS
from tools.benchmark import Result, Results
from tools.benchmark.gpu.measuring import Laps, block_flops, side_by_side
from tools.benchmark.gpu.workload import TOKENS_A_SECOND, Workload, tokenizer_json

_CHECKED_CLIPS = 16
# Our distance from float32 may be this many times that of transformers in bfloat16. FP8 has four bits fewer.
_ERROR_RATIO, _FP8_ERROR_RATIO = 2, 32
_DIFFERING_WORDS_SHARE = 0.02


class Peer:
    """A Parakeet model of transformers. It is given sorted batches, and files are read in threads."""

    def __init__(self, workload: Workload, head: str, dtype: torch.dtype, compiled: bool = False) -> None:
        kind = transformers.ParakeetForCTC if head == "ctc" else transformers.ParakeetForTDT
        self.model = kind.from_pretrained(folder := workload.model(head), dtype=dtype).to(workload.device).eval()
        self._extractor = transformers.ParakeetFeatureExtractor.from_pretrained(folder)
        self._tokenizer, self._head, self._batch_clips = open_model(folder).tokenizer, head, workload.size.batch_clips
        for block in self.model.encoder.layers if compiled else ():
            block.compile(dynamic=True)

    def batches(self, clips: Sequence[np.ndarray]) -> Iterator[transformers.BatchFeature]:
        clips = sorted(clips, key=len, reverse=True)
        for start in range(0, len(clips), self._batch_clips):
            batch = clips[start : start + self._batch_clips]
            inputs = self._extractor(batch, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            yield inputs.to(self.model.device, self.model.dtype)

    @torch.no_grad()
    def ids(self, inputs: transformers.BatchFeature) -> torch.Tensor:
        if self._head == "ctc":
            return self.model.generate(**inputs).cpu()
        blank, durations = self.model.config.blank_token_id, len(self.model.config.durations)
        return self.model.generate(
            **inputs,
            decoder_start_token_id=blank,
            suppress_tokens=list(range(blank + 1, blank + 1 + durations)),
            max_new_tokens=inputs["input_features"].shape[1],
        ).sequences.cpu()

    def transcribe(self, paths: Sequence) -> list[str]:
        with ThreadPoolExecutor() as pool:
            clips = list(pool.map(lambda path: soundfile.read(path, dtype="float32")[0], paths))
        rows = [row for inputs in self.batches(clips) for row in self.ids(inputs).tolist()]
        if self._head == "ctc":
            rows = [[id for id, _ in groupby(row)] for row in rows]
        silent = len(self._tokenizer), self.model.config.pad_token_id
        return [self._tokenizer.decode([id for id in row if id not in silent]) for row in rows]

    @torch.no_grad()
    def encode(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        outputs = []
        for clip in clips:
            (inputs,) = self.batches([clip])
            if self._head == "ctc":
                outputs.append(self.model(**inputs).logits)
            else:
                outputs.append(self.model.get_audio_features(**inputs).pooler_output)
        return [output[0].float().cpu().numpy() for output in outputs]


def ctc_arrays(workload: Workload) -> Results:
    return _row(workload, "ctc", [workload.clips])


def ctc_files(workload: Workload) -> Results:
    return _row(workload, "ctc", [workload.clips], workload.files)


def tdt_files(workload: Workload) -> Results:
    return _row(workload, "tdt", [workload.clips], workload.files)


def clip(workload: Workload) -> Results:
    samples = round(6 * workload.size.length_scale * SAMPLE_RATE)
    return _row(workload, "ctc", [[workload.sound[start : start + samples]] for start, _ in workload.spans()[:50]])


def _row(workload: Workload, head: str, calls: list[list[np.ndarray]], paths: Sequence | None = None) -> Results:
    """Each of `calls` is one call's clips. Unless there are `paths` to read, the peer starts from features."""
    stored, checked = open_model(workload.model(head)), calls[0][:_CHECKED_CLIPS]
    seconds = sum(len(clip) for call in calls for clip in call) / SAMPLE_RATE
    timed = partial(_timed, workload, seconds, block_flops(stored.config.encoder))

    @cache
    def peer_outputs(dtype: torch.dtype) -> list[np.ndarray]:
        with without_tf32():
            return Peer(workload, head, dtype).encode(checked)

    def ours(name: str) -> Results:
        fast = workload.fast if name.endswith("fast") else frozenset()
        on_gpu = workload.device.type == "cuda"
        dtype = gpu_dtype(workload.device, "auto", fast) if on_gpu else torch.bfloat16
        fast = fast if on_gpu else fast - {"graphs"}
        engine = TorchEngine(load_network(stored), workload.device, dtype, fast, compile_after_seconds=0)
        recognizer = speechconf.Recognizer(stored, engine)

        def texts(engine: Engine, clips: Sequence[np.ndarray]) -> list[str]:
            return [stored.tokenizer.decode([t.id for t in tokens]) for tokens in recognizer.head.greedy(engine, clips)]

        def transcribe(audios: Sequence) -> list[str]:
            return [transcript.text for transcript in recognizer.transcribe_many(audios, sample_rate=SAMPLE_RATE)]

        result = timed(lambda: [text for call in calls for text in transcribe(paths or call)])
        if not paths:
            result["engine_rtfx"] = timed(lambda: [text for call in calls for text in texts(engine, call)])["rtfx"]

        outputs, exact = engine.encode(checked), peer_outputs(torch.float32)
        error = _error(outputs, exact)
        limit = _error(peer_outputs(torch.bfloat16), exact) * (_FP8_ERROR_RATIO if "fp8" in fast else _ERROR_RATIO)
        host_only = SimpleNamespace(encode=lambda *_, alone: outputs, predict=engine.predict, joint=engine.joint)
        differing = speechconf.wer(texts(host_only, checked), texts(engine, checked), normalize="none").wer
        result |= {"error": error, "error_limit": limit, "words_unlike_host_search": differing}
        is_right = error <= limit and differing <= _DIFFERING_WORDS_SHARE
        yield result if is_right else result | {"failed": "its output is wrong"}

    def theirs(name: str) -> Results:
        peer = Peer(workload, head, torch.bfloat16, compiled=name.endswith("compiled"))
        if paths:
            yield timed(lambda: peer.transcribe(paths))
        else:
            batches = [inputs for call in calls for inputs in peer.batches(call)]
            yield timed(lambda: [peer.ids(inputs) for inputs in batches])

    systems = {"speechconf": ours, "speechconf-fast": ours, "transformers": theirs, "transformers-compiled": theirs}
    return side_by_side(workload.systems, systems)


def _timed(workload: Workload, audio_seconds: float, flops: float, one_pass: Callable[[], list]) -> Result:
    results = (laps := Laps(workload.device, workload.size.repeats)).run(one_pass)
    figures = laps.figures(audio_seconds, flops)
    if isinstance(results[0], str):  # It shows that both sides had as much to decode.
        figures["words_a_second"] = sum(len(text.split()) for text in results) / audio_seconds
    return figures


def _error(outputs: Sequence[np.ndarray], exact: Sequence[np.ndarray]) -> float:
    """The relative distance. Each frame is centred, so that logits and log-probabilities compare."""
    frames = [min(len(a), len(b)) for a, b in zip(outputs, exact, strict=True)]
    found, wanted = (np.concatenate([x[:n] for x, n in zip(side, frames, strict=True)]) for side in (outputs, exact))
    found, wanted = (x - x.mean(1, keepdims=True) for x in (found, wanted))
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def host(work: Path, tiny: bool = False) -> Results:
    """The recogniser around an engine that takes no time: no GPU can make one process faster than this."""
    workload = Workload(work, "cpu", tiny)
    tokenizer = convert_tokenizer(tokenizer_json(workload.size.vocabularies["ctc"]))
    ids = np.random.default_rng(0).integers(2, len(tokenizer), 1000).tolist()
    head = CtcConfig(vocabulary_size=len(tokenizer))
    config = ModelConfig(encoder=PRESETS["fastconformer"], head=head)
    step = SAMPLE_RATE / config.frame_samples / TOKENS_A_SECOND
    tokens = [Token(id, round(index * step), round(index * step) + 1, 1.0) for index, id in enumerate(ids)]

    def decode(waveforms: Sequence[np.ndarray], blank: int) -> list[list[Token]]:
        return [tokens[: int(len(waveform) / SAMPLE_RATE * TOKENS_A_SECOND)] for waveform in waveforms]

    engine = SimpleNamespace(greedy_ctc=decode, greedy_tdt=decode, expect=lambda _: None)
    engine.workers, engine.readers, engine.batch_samples = GPU_WORKERS, GPU_READERS, GPU_BATCH_SAMPLES
    recognizer = speechconf.Recognizer(SimpleNamespace(config=config, tokenizer=tokenizer), engine)
    seconds = sum(map(len, workload.clips)) / SAMPLE_RATE
    for name, audios in {"arrays": workload.clips, "files": workload.files}.items():
        one_pass = partial(recognizer.transcribe_many, audios, sample_rate=SAMPLE_RATE)
        yield {"input": name} | _timed(workload, seconds, 0, one_pass)
