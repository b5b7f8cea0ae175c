"""Sample, prune, train, compare and publish. Each step is kept once it is done, so the same command resumes."""

import gc
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch

from speechconf.audio import SAMPLE_RATE, find_recordings, read
from speechconf.corpora import Utterance, read_corpus, seconds_in
from speechconf.engines.choice import torch_device
from speechconf.engines.heads import head_of
from speechconf.errors import DataError, TrainingError, UsageError
from speechconf.pipeline.loading import load
from speechconf.pipeline.recognizer import Recognizer
from speechconf.scoring import wer
from speechconf.store import StoredModel, hub, open_model
from speechconf.store.weights import load_network, save_model
from speechconf.system import progress, ranks
from speechconf.system.atomic import check_outputs, is_empty, new_folder, write_bytes
from speechconf.training.checkpoints import copy_model, run_lock
from speechconf.training.data.exclusions import duration
from speechconf.training.data.fingerprints import file_fingerprint, fingerprint
from speechconf.training.run import set_up_process, train
from speechconf.training.settings import TrainSettings
from speechconf.training.shrinking import sampling
from speechconf.training.shrinking.pruning import prune

_SAMPLE, _PRUNED, _RUN, _IDENTITY = "sample", "pruned", "run", "fingerprint"
# The shares of the time allowed by which sampling and pruning end.
_SAMPLED_BY, _PRUNED_BY = 0.15, 0.6
# A shorter run is all warm-up.
_LEAST_TRAINING_SECONDS = 60
_TIMED_ROUNDS = 3
_FAR_SHARE = 0.15


@dataclass(frozen=True)
class Request:
    audio: Sequence[Path]
    output: Path
    model: str
    keep: float
    max_minutes: float | None = None
    language: str | None = None
    device: str = "auto"
    threads: int | None = None

    @property
    def work(self) -> Path:
        """Beside the output, which gets shared. It is hidden, so that it is never searched for audio."""
        output = self.output.resolve()
        return output.parent / f".{output.name}.shrinking"

    def load(self, model: str | Path) -> Recognizer:
        return load(model, device=self.device, threads=self.threads)


def shrink(request: Request) -> str:
    """Leave a smaller model in `request.output`, and return its card."""
    started, allowed, work = time.monotonic(), 60 * (request.max_minutes or math.inf), request.work
    if ranks.world_size() > 1:
        raise UsageError("shrink runs on one device. Start one process.")
    if request.output.exists() and not is_empty(request.output):
        raise UsageError(f"{request.output} already exists and is not an empty folder. Name a new one.")
    check_outputs(request.output / hub.CONFIG, work / _IDENTITY, overwrite=True)
    device, base = torch_device(request.device), open_model(request.model)
    units, settings = _units(base, request.keep), _train_settings(request, base, None)
    parts = sampling.shuffled_parts([recording.path for recording in find_recordings(request.audio)])
    files = sorted(map(file_fingerprint, {part.path for part in parts}))
    set_up_process(settings)
    with _working_in(work, fingerprint([file_fingerprint(base.weights), units, request.language, *files])):
        if not (work / _SAMPLE).exists():
            deadline = started + _SAMPLED_BY * allowed
            sampling.write_sample(work / _SAMPLE, parts, request.load(request.model), request.language, deadline)
            gc.collect()  # An engine has a copy of its weights.
        fitting, valid = (read_corpus(work / _SAMPLE / name) for name in (sampling.TRAIN, sampling.VALID))
        progress.note(f"Fitting on {duration(seconds_in(fitting))}, with {duration(seconds_in(valid))} held out.")
        if not (work / _PRUNED).exists():
            _prune(base, fitting, units, device, started + _PRUNED_BY * allowed, work / _PRUNED)
        since = time.monotonic()
        best, moved = work / _PRUNED, _moved(request, work / _PRUNED, valid)
        progress.note(f"After pruning, {moved:.1%} of the held-out words differ from the base's.")
        # Loading, saving and scoring the trained model, and the timing, take about four times what that scoring did.
        seconds = started + allowed - time.monotonic() - 4 * (time.monotonic() - since)
        if moved and (seconds >= _LEAST_TRAINING_SECONDS or (work / _RUN).exists()):
            best, moved = _trained_if_better(request, _train_settings(request, base, seconds), valid, best, moved)
        card = _card(request, base, best, fitting, valid, moved)
        with new_folder(request.output) as draft:
            copy_model(best, draft)
            (draft / hub.CARD).write_text(card, encoding="utf-8", errors="backslashreplace")
    progress.note(f"The model is in {request.output}.\n")
    return card


def _units(base: StoredModel, keep: float) -> int:
    if base.config.encoder is None or head_of(base.config).labels:
        raise UsageError(f"{base.name} is a classifier. Name a speech recogniser as --model.")
    width = base.config.encoder.feed_forward_width
    step = 64 if width >= 1024 else 1  # Matrix kernels work in such tiles.
    if not 0 < (units := step * round(keep * width / step)) < width:
        raise UsageError(f"--keep {keep:g} would leave {units:,} of {width:,} hidden units. Try 0.5.")
    return units


@contextmanager
def _working_in(work: Path, identity: str) -> Iterator[None]:
    """The folder holds copies of the user's audio, so it stays only where there is something to resume."""
    with run_lock(work, "shrinking", marker=".lock", pattern=_IDENTITY):
        if (work / _SAMPLE).exists() and (work / _IDENTITY).read_text() != identity:
            raise UsageError(
                f"{work} holds a run with other audio, or another --model, --keep or --language. "
                "Repeat those, name a new --output, or delete that folder."
            )
        write_bytes(work / _IDENTITY, identity.encode())
        try:
            yield
        except BaseException:
            if (work / _SAMPLE).exists():
                progress.note(f"The work so far is in {work}, and the same command resumes it.")
            else:
                shutil.rmtree(work, ignore_errors=True)
            raise
    shutil.rmtree(work, ignore_errors=True)


def _prune(
    base: StoredModel, fitting: Sequence[Utterance], units: int, device: torch.device, deadline: float, folder: Path
) -> None:
    model = load_network(base)
    prune(model, (read(one.audio) for one in fitting), units, device, deadline)
    save_model(folder, model, base.tokenizer, "")


def _moved(request: Request, model: Path, valid: Sequence[Utterance]) -> float:
    """The word error rate against the base's transcripts."""
    transcripts = request.load(model).transcribe_many([one.audio for one in valid], language=request.language)
    gc.collect()
    return wer([one.text for one in valid], [one.text for one in transcripts]).wer


def _train_settings(request: Request, base: StoredModel, seconds: float | None) -> TrainSettings:
    work = request.work
    minutes = None if seconds in (None, math.inf) else max(_LEAST_TRAINING_SECONDS, seconds or 0) / 60
    settings = {
        "output": work / _RUN,
        "device": request.device,
        "threads": request.threads,
        "data": {
            "train": work / _SAMPLE / sampling.TRAIN,
            "valid": work / _SAMPLE / sampling.CHECK,
            "batch_seconds": 30,
        },
        "model": {"base": str(work / _PRUNED), "adapter_strength": 0.6, "encoder": {"dropout": 0.0}},
        "augment": {"frequency_mask_bins": round(27 * min(1, base.config.mel_bins / 80)), "time_masks": 5},
        "optimizer": {
            "kind": "muon",
            "learning_rate": 1e-3,
            "weight_decay": 0,
            "max_gradient_norm": 1,
            "average_share": 0.1,
        },
        "schedule": {"epochs": 3, "warmup_steps": 15, "max_minutes": minutes},
        "checkpoints": {"every_epochs": 3, "every_minutes": 10, "keep": 1},
    }
    return TrainSettings.model_validate(settings, strict=False)


def _trained_if_better(
    request: Request, settings: TrainSettings, valid: Sequence[Utterance], pruned: Path, moved: float
) -> tuple[Path, float]:
    try:
        trained = train(settings, show_scores=False)
    except (DataError, TrainingError) as error:
        progress.note(f"warning: training failed, so the pruned model is kept as it is. {error}")
        return pruned, moved
    gc.collect()
    after = _moved(request, trained, valid)
    progress.note(f"After training, {after:.1%} differ, so the training is {'kept' if after < moved else 'dropped'}.")
    return (trained, after) if after < moved else (pruned, moved)


def _speeds(request: Request, smaller: Path, valid: Sequence[Utterance]) -> tuple[float, float, str]:
    """The base's RTFx, the smaller model's, and the engine. They take turns, and each one's best round counts."""
    models, best = [request.load(request.model), request.load(smaller)], [math.inf, math.inf]
    clips = [read(one.audio) for one in valid[: 1 + len(valid) // 2]]
    for _ in range(_TIMED_ROUNDS):
        for index, model in enumerate(models):
            since = time.perf_counter()
            model.transcribe_many(clips, sample_rate=SAMPLE_RATE, language=request.language)
            best[index] = min(best[index], time.perf_counter() - since)
    seconds = sum(map(len, clips)) / SAMPLE_RATE
    return seconds / best[0], seconds / best[1], models[0].engine.description


def _card(
    request: Request,
    base: StoredModel,
    smaller: Path,
    fitting: Sequence[Utterance],
    valid: Sequence[Utterance],
    moved: float,
) -> str:
    before, after, engine = _speeds(request, smaller, valid)
    old, new = base.config.encoder, open_model(smaller).config.encoder
    assert old is not None and new is not None
    origin = f"`{base.title}`" + (f", revision `{base.hub_name.revision}`" if base.hub_name else "")
    is_parakeet = (base.base or base).title in hub.PINNED_REVISIONS
    licence = "Credit NVIDIA: its weights are under CC BY 4.0" if is_parakeet else "Its licence applies"
    training = "" if smaller.name == _PRUNED else ", and trained on the base's transcripts of it"
    words = sum(len(one.text.split()) for one in valid)
    advice = " That is far: try a higher --keep, more audio or more time." * (moved > _FAR_SHARE)
    return (
        f"# A model shrunk with speechconf\n\n"
        f"- Base: {origin}. {licence}.\n"
        f"- Size: {new.feed_forward_width:,} of {old.feed_forward_width:,} hidden units in each feed-forward module.\n"
        f"- Data: fitted on {duration(seconds_in(fitting))} of audio{training}. That audio's licence may apply.\n"
        f"- Speed: {after / before:.2f} times the base's (RTFx {after:,.0f} against {before:,.0f}; {engine}).\n"
        f"- Text: {moved:.1%} of {words:,} words differ from the base's, on {duration(seconds_in(valid))} of held-out "
        f"audio, which also decided whether to keep any training.{advice}\n\n"
        "It is only for audio like that which it was fitted on. It is not for other languages, accents, microphones "
        "or subjects, where it may be far worse than its base. A difference from the base is not an error rate: "
        "`speechconf evaluate` measures that, given true transcripts.\n"
    )
