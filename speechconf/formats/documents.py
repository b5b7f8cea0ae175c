"""The formats that are made of segments: Markdown, a table, a TextGrid and a manifest."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path, PurePath

from speechconf.formats.source import Source, json_line, printable, rounded, with_heading
from speechconf.results import UNKNOWN_LANGUAGE, Segment, Transcript, Word, segments
from speechconf.results.breaks import ends_sentence

# What could start a link, a tag, an entity, emphasis, code or a formula. No line starts with a user's text.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>~$]|&(?=#?\w+;)|#(?=#*$)")
# A paragraph ends at a sentence's end once its characters and the pause, each as a share of these, add up to 1.
_PARAGRAPH_CHARACTERS, _PARAGRAPH_PAUSE_SECONDS = 800, 4.0
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(r"[=+\-@']|[\d\W]*\d[\d\W]*(?:e\d+|[ap]m)?$|(?:true|false)$", re.IGNORECASE)

# For a segment to train on.
_LEAST_MEAN_CONFIDENCE, _LEAST_CONFIDENCE = 0.9, 0.5
_SHORTEST_SECONDS, _MARGIN_SECONDS = 0.5, 0.2


def _segments(parts: Iterable[Transcript]) -> Iterator[Segment]:
    return segments(word for part in parts for word in part.words)


def markdown(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    channel = "" if source.channel is None else f", channel {source.channel}"
    yield from with_heading(
        f"# {_escaped(printable(PurePath(source.name).name))}{channel}", _paragraphs(_segments(parts))
    )
    yield "\n"


def _paragraphs(sentences: Iterable[Segment]) -> Iterator[str]:
    last, characters = None, 0
    for segment in sentences:
        if last and last.speaker == segment.speaker and not _ends_paragraph(last, segment, characters):
            start = " "
        else:
            minutes, seconds = divmod(int(segment.start), 60)
            time = f"{minutes // 60}:{minutes % 60:02}:{seconds:02}" if minutes >= 60 else f"{minutes}:{seconds:02}"
            name = f"**{_escaped(segment.speaker)}** " if segment.speaker else ""
            start, characters = f"\n\n{name}({time}) ", 0
        yield start + _escaped(segment.text)
        last, characters = segment, characters + len(segment.text)


def _ends_paragraph(last: Segment, following: Segment, characters: int) -> bool:
    due = characters / _PARAGRAPH_CHARACTERS + (following.start - last.end) / _PARAGRAPH_PAUSE_SECONDS
    return due >= (1 if ends_sentence(last.words[-1].text, following.text) else 1.5)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.split()))


def table(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    rows = (f"{s.start:.3f}\t{s.end:.3f}\t{_cell(s.speaker or '')}\t{_cell(s.text)}\n" for s in _segments(parts))
    return with_heading("start\tend\tspeaker\ttext\n", rows)


def _cell(text: str) -> str:
    text = " ".join(text.split())
    text = f"'{text}" if _NOT_TEXT.match(text) else text
    return _quoted(text) if '"' in text else text


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def textgrid(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    whole = Transcript.join(parts)
    end_ms = max(1, round(whole.duration * 1000))
    tiers: dict[str, list[Segment | Word]] = defaultdict(list)
    for segment in whole.segments:
        prefix = f"{segment.speaker} - " if segment.speaker else ""
        tiers[f"{prefix}sentences"].append(segment)
        tiers[f"{prefix}words"] += segment.words
    tiers = tiers or {"sentences": [], "words": []}
    span = f"xmin = 0\nxmax = {end_ms / 1000}\n"
    yield f'File type = "ooTextFile"\nObject class = "TextGrid"\n\n{span}'
    yield f"tiers? <exists>\nsize = {len(tiers)}\nitem []:\n"
    for number, (name, items) in enumerate(tiers.items(), start=1):
        intervals = _intervals(items, end_ms)
        yield f'item [{number}]:\nclass = "IntervalTier"\nname = {_quoted(name)}\n{span}'
        yield f"intervals: size = {len(intervals)}\n"
        for index, (start, end, text) in enumerate(intervals, start=1):
            yield f"intervals [{index}]:\nxmin = {start / 1000}\nxmax = {end / 1000}\ntext = {_quoted(text)}\n"


def _intervals(items: Iterable[Segment | Word], end_ms: int) -> list[tuple[int, int, str]]:
    """They must fill the tier, and each have a length. A word without one shares its neighbour's interval."""
    intervals: list[tuple[int, int, list[str]]] = []
    reached = 0
    for item in items:
        start, end = max(reached, min(round(item.start * 1000), end_ms - 1)), min(round(item.end * 1000), end_ms)
        if not (intervals and end <= start == reached):
            intervals += [(reached, start, [])] * (start > reached)
            intervals.append((start, reached := max(end, start + 1), []))
        intervals[-1][2].extend(item.text.split())
    intervals += [(reached, end_ms, [])] * (end_ms > reached)
    return [(start, end, " ".join(words)) for start, end, words in intervals]


def manifest(source: Source, parts: Iterable[Transcript]) -> Iterator[str]:
    latest = Transcript((), 0.0)

    def words() -> Iterator[Word]:
        nonlocal latest
        for latest in parts:
            yield from latest.words

    path, free_from = str(Path(source.name).absolute()), dict[int | None, float]()
    for segment, following in pairwise(chain(segments(words()), [None])):
        assert segment is not None
        channel = source.channel_of(segment.speaker)
        # A margin keeps the edges of the words, and takes at most half of a pause.
        start = max(segment.start - _MARGIN_SECONDS, min(free_from.get(channel, 0.0), segment.start))
        is_next = following and source.channel_of(following.speaker) == channel
        limit = (segment.end + following.start) / 2 if following and is_next else latest.duration
        free_from[channel] = end = max(segment.end, min(segment.end + _MARGIN_SECONDS, limit))
        if latest.language != UNKNOWN_LANGUAGE and _is_sure(segment):
            record = {
                "audio_filepath": path,
                "channel_selector": channel and channel - 1,
                "offset": rounded(start),
                "duration": rounded(rounded(end) - rounded(start)),
                "text": segment.text,
                "speaker": segment.speaker,
            }
            yield json_line({key: value for key, value in record.items() if value is not None})


def _is_sure(segment: Segment) -> bool:
    confidences = [word.confidence for word in segment.words]
    is_sure = sum(confidences) / len(confidences) >= _LEAST_MEAN_CONFIDENCE and min(confidences) >= _LEAST_CONFIDENCE
    return is_sure and segment.end - segment.start >= _SHORTEST_SECONDS and "\ufffd" not in segment.text
