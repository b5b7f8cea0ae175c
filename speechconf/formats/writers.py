"""One writer a format. None yields anything before the first part, so an unreadable file leaves no trace."""

import html
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePath
from typing import Literal, get_args

from speechconf.errors import UsageError
from speechconf.formats import documents
from speechconf.formats.cues import Cue, cues
from speechconf.formats.fillers import without_fillers
from speechconf.formats.source import Source, json_line, printable, rounded, with_heading
from speechconf.results import Transcript, Word
from speechconf.text.markup import cue_times

Format = Literal["txt", "json", "srt", "vtt", "ctm", "md", "tsv", "textgrid", "manifest"]
EXTENSIONS: dict[Format, str] = {name: name for name in get_args(Format)} | {
    "textgrid": "TextGrid",
    "manifest": "jsonl",
}

# SRT has no escapes. These would be taken for a tag, a style override, a line break, an entity or a time.
_SRT_MARKUP = re.compile(r"<(?=[/A-Za-z]|.*>)|\{(?=\\|.*\})|\\(?=[Nnh])|&(?=#?\w+;)|(?<=--)>", re.DOTALL)
_FULL_WIDTH_OFFSET = ord("＜") - ord("<")


@dataclass(frozen=True, slots=True)
class Style:
    """Whether "uh" and "um" are written, and the size of a subtitle."""

    fillers: bool = True
    max_line_chars: int = 42
    max_lines: int = 2

    def __post_init__(self) -> None:
        if not (10 <= self.max_line_chars <= 200 and 1 <= self.max_lines <= 4):
            raise UsageError("A subtitle has 1 to 4 lines, of 10 to 200 characters.")

    def changes(self, format: Format) -> str:
        """The settings that make this format differ from its default."""
        size, is_subtitles = (self.max_line_chars, self.max_lines), format in ("srt", "vtt")
        return " no fillers" * (not self.fillers) + f" {size}" * (is_subtitles and size != (42, 2))


def render(format: Format, source: Source, parts: Iterable[Transcript], style: Style | None = None) -> Iterator[str]:
    """Text to write at once, from the successive parts of one recording.

    Word times count from the start of the recording, and a part's `duration` is the audio decoded so far.
    """
    if format not in EXTENSIONS:
        raise UsageError(f"There is no format {format!r}. Choose from {', '.join(EXTENSIONS)}.")
    style = style or Style()
    parts = parts if style.fillers else without_fillers(parts)
    if format in ("srt", "vtt"):
        return (_srt if format == "srt" else _vtt)(cues(parts, style.max_line_chars, style.max_lines))
    writers = {"txt": _txt, "json": _json, "ctm": _ctm, "md": documents.markdown, "tsv": documents.table}
    return (writers | {"textgrid": documents.textgrid, "manifest": documents.manifest})[format](source, parts)


def _txt(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    channel = "" if source.channel is None else f"#{source.channel}"
    label = f"{printable(source.name)}{channel}\t" if source.labelled else ""
    started, last = False, None
    for part in parts:
        for speaker, words in groupby(part.words, lambda word: word.speaker):
            if text := " ".join(" ".join([word.text for word in words]).split()):
                start = "\n" * started + label + (f"{printable(speaker)}: " if speaker else "")
                yield (" " if started and speaker == last else start) + text
                started, last = True, speaker
    yield "\n" if started else f"{label}\n"


def _json(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    whole = Transcript.join(parts)
    record: dict[str, object] = {
        "audio": source.name,
        **({} if source.channel is None else {"channel": source.channel}),
        "text": whole.text,
        "language": whole.language,
        "duration": rounded(whole.duration),
        "words": word_records(whole.words),
        "segments": [
            {"start": rounded(s.start), "end": rounded(s.end), "text": s.text, **_speaker_record(s.speaker)}
            for s in whole.segments
        ],
        **nbest_records(whole),
    }
    if whole.mismatches:
        record["mismatches"] = [
            {"start": rounded(m.start), "end": rounded(m.end), "written": m.written, "heard": m.heard}
            for m in whole.mismatches
        ]
    yield json_line(record)


def nbest_records(transcript: Transcript) -> dict[str, object]:
    """The JSON field of a transcript's n-best list, if it has one."""
    records = [
        {"text": one.text, "score": round(one.score, 3), "words": word_records(one.words)} for one in transcript.nbest
    ]
    return {"nbest": records} if records else {}


def word_records(words: Iterable[Word]) -> list[dict[str, object]]:
    return [
        {
            "text": word.text,
            "start": rounded(word.start),
            "end": rounded(word.end),
            "confidence": round(float(word.confidence), 4),
            **({} if word.matched else {"matched": False}),
            **_speaker_record(word.speaker),
        }
        for word in words
    ]


def _speaker_record(speaker: str | None) -> dict[str, str]:
    return {} if speaker is None else {"speaker": speaker}


def _ctm(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    recording = printable(_one_field(PurePath(source.name).stem))
    for part in parts:
        for word in part.words:
            start, end = rounded(word.start), rounded(word.end)
            speaker = f" lex {_one_field(word.speaker)}" if word.speaker else ""
            yield (
                f"{recording} {source.channel_of(word.speaker) or 1} {start:.3f} {end - start:.3f} "
                f"{_one_field(word.text)} {word.confidence:.4f}{speaker}\n"
            )


def _srt(shown: Iterable[Cue]) -> Iterator[str]:
    for number, cue in enumerate(shown, start=1):
        # Full-width forms look alike, and Unicode's NFKC turns them back.
        text = _SRT_MARKUP.sub(lambda found: chr(ord(found[0]) + _FULL_WIDTH_OFFSET), "\n".join(cue.lines))
        yield f"{number}\n{cue_times(cue.start_ms, cue.end_ms, ',')}\n{text}\n\n"


def _vtt(shown: Iterable[Cue]) -> Iterator[str]:
    blocks = (f"{cue_times(cue.start_ms, cue.end_ms, '.')}\n{_voices(cue)}\n\n" for cue in shown)
    return with_heading("WEBVTT\n\n", blocks)


def _voices(cue: Cue) -> str:
    turns = []
    for speaker, lines in groupby(zip(cue.speakers, cue.lines, strict=True), lambda pair: pair[0]):
        text = html.escape("\n".join(line for _, line in lines), quote=False)
        turns.append(f"<v {html.escape(printable(speaker), quote=False)}>{text}</v>" if speaker else text)
    return "\n".join(turns)


def _one_field(text: str) -> str:
    return "_".join(text.split()) or "_"
