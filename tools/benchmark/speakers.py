"""Rows on who spoke, and on subtitles."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import srt

import speechconf
from speechconf import Transcript, audio
from speechconf.formats import Source, render
from speechconf.options import DEFAULT_MODEL
from speechconf.pipeline.speakers import Diarization, dialogue, with_speakers
from speechconf.scoring.speakers import cpwer
from tools.benchmark import Results


def speakers(calls: Path, meetings: Path, model: str = DEFAULT_MODEL, echo_db: float = -15.0) -> Results:
    """`calls` has two-channel X.wav, each with X.json: a list of its words, as {"speaker", "word"}.

    `meetings` has WAV files and their RTTM.
    """
    recognizer, paths = speechconf.load(model), sorted(calls.glob("*.wav"))
    references = [[(w["speaker"], w["word"]) for w in json.loads(p.with_suffix(".json").read_text())] for p in paths]
    heard: dict[str, list[list[tuple[str | None, str]]]] = {"channels apart": [], "dialogue": [], "with echo": []}
    cues = Counter[str]()
    for path in paths:
        sides = [audio.read(path, channel=channel) for channel in (0, 1)]
        apart = recognizer.transcribe_many(sides, sample_rate=audio.SAMPLE_RATE)
        heard["channels apart"].append([(str(index), one.text) for index, one in enumerate(apart)])
        clean = np.stack(sides, axis=1)
        late = np.pad(clean, ((30 * audio.SAMPLE_RATE // 1000, 0), (0, 0)))[: len(clean), ::-1]
        for name, samples in ("with echo", clean + 10 ** (echo_db / 20) * late), ("dialogue", clean):
            whole = Transcript.join(dialogue(recognizer, samples, sample_rate=audio.SAMPLE_RATE))
            heard[name].append([(segment.speaker, segment.text) for segment in whole.segments])
        cues += _reading_speeds(whole)
    for name, hypotheses in heard.items():
        score = cpwer(references, hypotheses, normalize="english")
        yield {"calls": name, "words": score.reference_words, "errors": score.errors, "cpwer": 100 * score.wer}
    yield {name: cues[name] for name in ("cues", "too_fast", "too_fast_with_room")}

    diarization, right = Diarization(meetings), []
    for path in sorted(meetings.glob("*.wav")):
        turns = diarization.turns(path)
        (whole,) = with_speakers([recognizer.transcribe(path)], turns)
        for word in whole.words:
            around = [turn for turn in turns if turn.start <= word.start and word.end <= turn.end]
            right += [around[0].speaker == word.speaker] if len(around) == 1 else []
    yield {"words_within_one_turn": len(right), "with_its_speaker": sum(right)}


def _reading_speeds(transcript: Transcript) -> Counter[str]:
    """A cue has room if the time between its neighbours would let it be read at 20 characters a second."""
    cues, counts = list(srt.parse("".join(render("srt", Source("a"), [transcript])))), Counter[str]()
    ends = [0.0, *(cue.end.total_seconds() for cue in cues)]
    starts = [*(cue.start.total_seconds() for cue in cues), transcript.duration]
    for index, cue in enumerate(cues):
        needed = len(cue.content) / 20
        is_fast, has_room = ends[index + 1] - starts[index] < needed, starts[index + 1] - ends[index] >= needed
        counts.update(cues=1, too_fast=is_fast, too_fast_with_room=is_fast and has_room)
    return counts
