"""One writer a format. None yields anything before the first part, so an unreadable file leaves no trace."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from speechconf.errors import UsageError
from speechconf.formats.cues import Cue, cues
from speechconf.results import Transcript, Word

Format = Literal["txt", "json", "srt", "vtt", "ctm"]

# What would end a field or a line, and the stand-ins for a file name's bytes that are not UTF-8.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# SRT has no escapes. These would be taken for a tag, a style override, a line break, an entity or a time.
_SRT_MARKUP = re.compile(r"<(?=[/A-Za-z]|.*>)|\{(?=\\|.*\})|\\(?=[Nnh])|&(?=#?\w+;)|(?<=--)>", re.DOTALL)
_FULL_WIDTH_OFFSET = ord("＜") - ord("<")


@dataclass(frozen=True, slots=True)
class Source:
    """The recording's name, its channel counted from 1, and whether a line of txt starts with them."""

    name: str
    channel: int | None = None
    labelled: bool = False

    def __post_init__(self) -> None:
        if self.channel is not None and self.channel < 1:
            raise ValueError("Channels in output count from 1")


def render(format: Format, source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    """Text to write at once, from the successive parts of one recording.

    Word times count from the start of the recording, and a part's `duration` is the audio decoded so far.
    """
    writers = {"txt": _txt, "json": _json, "srt": _srt, "vtt": _vtt, "ctm": _ctm}
    if format not in writers:
        raise UsageError(f"There is no format {format!r}. Choose from {', '.join(writers)}.")
    return writers[format](source, parts)


def _txt(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    channel = "" if source.channel is None else f"#{source.channel}"
    label = f"{_printable(source.name)}{channel}\t" if source.labelled else ""
    started = False
    for part in parts:
        if text := " ".join(part.text.split()):
            yield (" " if started else label) + text
            started = True
    yield "\n" if started else f"{label}\n"


def _json(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    whole = Transcript.join(parts)
    record: dict[str, object] = {
        "audio": source.name,
        **({} if source.channel is None else {"channel": source.channel}),
        "text": whole.text,
        "language": whole.language,
        "duration": _rounded(whole.duration),
        "words": _word_records(whole.words),
        "segments": [
            {"start": _rounded(s.start), "end": _rounded(s.end), "text": s.text, **_speaker_record(s.speaker)}
            for s in whole.segments
        ],
        **nbest_records(whole),
    }
    if whole.mismatches:
        record["mismatches"] = [
            {"start": _rounded(m.start), "end": _rounded(m.end), "written": m.written, "heard": m.heard}
            for m in whole.mismatches
        ]
    line = json.dumps(record, ensure_ascii=False)
    yield _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", line) + "\n"


def nbest_records(transcript: Transcript) -> dict[str, object]:
    """The JSON field of a transcript's n-best list, if it has one."""
    records = [
        {"text": one.text, "score": round(one.score, 3), "words": _word_records(one.words)} for one in transcript.nbest
    ]
    return {"nbest": records} if records else {}


def _word_records(words: Iterable[Word]) -> list[dict[str, object]]:
    return [
        {
            "text": word.text,
            "start": _rounded(word.start),
            "end": _rounded(word.end),
            "confidence": round(float(word.confidence), 4),
            **({} if word.matched else {"matched": False}),
            **_speaker_record(word.speaker),
        }
        for word in words
    ]


def _speaker_record(speaker: str | None) -> dict[str, str]:
    return {} if speaker is None else {"speaker": speaker}


def _ctm(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    recording = _printable(_one_field(PurePath(source.name).stem))
    for part in parts:
        for word in part.words:
            start, end = _rounded(word.start), _rounded(word.end)
            yield (
                f"{recording} {source.channel or 1} {start:.3f} {end - start:.3f} "
                f"{_one_field(word.text)} {word.confidence:.4f}\n"
            )


def _srt(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    for number, cue in enumerate(cues(parts), start=1):
        # Full-width forms look alike, and Unicode's NFKC turns them back.
        text = _SRT_MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), cue.text)
        yield f"{number}\n{_times(cue, ',')}\n{text}\n\n"


def _vtt(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    blocks = (f"{_times(cue, '.')}\n{html.escape(cue.text, quote=False)}\n\n" for cue in cues(parts))
    yield "WEBVTT\n\n" + next(blocks, "")
    yield from blocks


def _times(cue: Cue, decimal_mark: str) -> str:
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
        for ms in (cue.start_ms, cue.end_ms)
    )


def _rounded(seconds: float) -> float:
    return round(float(seconds), 3)


def _printable(name: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], name)


def _one_field(text: str) -> str:
    return "_".join(text.split()) or "_"
