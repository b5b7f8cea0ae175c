"""A recording's parts in the shapes of OpenAI's responses and server-sent events."""

import json
import math
import zlib
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from speechconf.formats import Source, render
from speechconf.results import UNKNOWN_LANGUAGE, Segment, Transcript, Word
from speechconf.server.options import UploadOptions

type Record = dict[str, Any]

_MIN_CONFIDENCE = 1e-9  # JSON has no infinity for the logarithm of 0.


def media_type(options: UploadOptions) -> str:
    if options.stream:
        return "text/event-stream; charset=utf-8"
    return "application/json" if options.response_format.endswith("json") else "text/plain; charset=utf-8"


def body(options: UploadOptions, parts: Iterable[Transcript]) -> str:
    if (format := options.response_format) in ("text", "srt", "vtt"):
        return "".join(render("txt" if format == "text" else format, Source("audio"), parts))
    whole = Transcript.join(parts)
    record: Record = {"text": whole.text, "languages": languages(whole.language), "usage": usage(whole.duration)}
    if format != "json":
        record |= {"task": "transcribe", "duration": round(whole.duration, 3)}
    if format == "diarized_json":
        record["segments"] = [_speaker_segment(*numbered) for numbered in enumerate(whole.segments)]
    if format == "verbose_json":
        record["language"] = whole.language or UNKNOWN_LANGUAGE
        if "word" in options.timestamp_granularities:
            record["words"] = word_records(whole.words)
        if "segment" in (options.timestamp_granularities or ["segment"]):
            record["segments"] = [_verbose_segment(*numbered) for numbered in enumerate(whole.segments)]
    return json.dumps(record, ensure_ascii=False)


def events(options: UploadOptions, parts: Iterable[Transcript], total_seconds: float) -> Iterator[str]:
    texts: list[str] = []
    language = None

    def delta(text: str, more: Record) -> str:
        piece = " " + text if texts and text else text
        texts.extend(filter(None, [piece]))
        return event({"type": "transcript.text.delta", "delta": piece} | more)

    for part in parts:
        language = part.language
        if options.response_format == "diarized_json":
            for segment in part.segments:
                record = _speaker_segment(len(texts), segment)
                yield delta(segment.text, {"segment_id": record["id"]}) + event(record)
        elif options.response_format == "verbose_json":
            progress = {"seconds": round(part.duration, 3), "total_seconds": total_seconds, "language": language}
            yield delta(part.text, {"words": word_records(part.words)} | progress)
        elif part.words:
            yield delta(part.text, {})
    yield event({"type": "transcript.text.done", "text": "".join(texts), "languages": languages(language)})


def event(record: Record) -> str:
    name = "event: error\n" if record["type"] == "error" else ""  # OpenAI's client raises on this name.
    return f"{name}data: {json.dumps(record)}\n\n"


def languages(code: str | None) -> list[Record]:
    return [] if code in (None, UNKNOWN_LANGUAGE) else [{"code": code}]


def usage(seconds: float) -> Record:
    return {"type": "duration", "seconds": math.ceil(seconds)}  # Some clients parse it as an integer.


def word_records(words: Iterable[Word]) -> list[Record]:
    return [{"word": word.text, **_span(word), "probability": round(float(word.confidence), 4)} for word in words]


def _span(timed: Word | Segment) -> Record:
    return {"start": round(float(timed.start), 3), "end": round(float(timed.end), 3)}


def _speaker_segment(number: int, segment: Segment) -> Record:
    kind = {"type": "transcript.text.segment", "id": f"seg_{number}"}
    return kind | _span(segment) | {"speaker": segment.speaker, "text": segment.text}


def _verbose_segment(number: int, segment: Segment) -> Record:
    text = segment.text.encode()
    return {
        "id": number,
        **_span(segment),
        "text": segment.text,
        "avg_logprob": round(fmean(math.log(max(word.confidence, _MIN_CONFIDENCE)) for word in segment.words), 4),
        "compression_ratio": round(len(text) / len(zlib.compress(text)), 4),
        # These have no meaning outside Whisper, and typed clients fail without them.
        **{"seek": 0, "tokens": [], "temperature": 0.0, "no_speech_prob": 0.0},
    }
