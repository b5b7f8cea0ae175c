"""A summary as one HTML page, which needs no network and whose size does not grow with the corpus."""

import base64
import io
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import jinja2
import numpy as np
import soundfile

from speechconf.audio import SAMPLE_RATE, Excerpt, read
from speechconf.errors import AudioError
from speechconf.scoring.alignment import Column
from speechconf.scoring.ids import printable
from speechconf.scoring.plots import spread_of_rates
from speechconf.scoring.summary import LONGEST_NAME, LONGEST_WORD, Passage, Results, percent, visible

MOST_ROWS, MOST_CLIPS, MOST_LINKS = 3000, 20, 200
_MOST_SPEAKERS, _MOST_CONFUSIONS = 500, 20
_MOST_CHARACTERS = 1_500_000
_CLIP_SECONDS = 60.0

logger = logging.getLogger(__name__)


class _Row(NamedTuple):
    passage: Passage
    speaker: str
    runs: list[list[tuple[bool, str, str]]]  # For each system: whether a stretch is right, and its two texts.
    clip: str


def page(results: Results, audio: Sequence[Excerpt] = (), folder: Path = Path(), *, embed: bool = False) -> str:
    """`audio` has each utterance's recording, or is empty. A page in `folder` links to them, or `embed`s them."""
    source, most = (_embedded, MOST_CLIPS) if embed else (lambda excerpt: _link(excerpt, folder), MOST_LINKS)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(percent=percent, visible=visible, name=lambda text: printable(text, LONGEST_NAME))
    template = environment.from_string(files(__package__).joinpath("report.html").read_text(encoding="utf-8"))
    first = results.systems[0]
    speakers = islice(first.by_speaker, _MOST_SPEAKERS)
    return template.render(
        results=results,
        systems=results.systems,
        prefixes=["First: ", "Second: "] if results.comparison else [""],
        plot=base64.b64encode(spread_of_rates(results)).decode(),
        speakers=[(name, [each.by_speaker[name] for each in results.systems]) for name in speakers],
        confusions=results.confusions(_MOST_CONFUSIONS),
        rows=list(_rows(results, audio, source, most)),
        passages=len(first.groups("passage")),
    )


def _rows(results: Results, audio: Sequence[Excerpt], source: Callable[[Excerpt], str], most: int) -> Iterator[_Row]:
    first = results.systems[0]
    separator = "" if first.score.unit == "character" else " "
    characters = clips = 0
    for passage in results.worst(MOST_ROWS):
        clip = ""
        # Nothing says when a part of a long recording was spoken, so only whole utterances are played.
        if audio and clips < most and passage.whole and max(passage.tallies).errors:
            clip, clips = source(audio[passage.utterance]), clips + 1
        runs = [list(_runs(columns, separator)) for columns in passage.columns]
        yield _Row(passage, first.speakers[passage.utterance] or "", runs, clip)
        # The constant stands for a stretch's tags.
        characters += sum(len(ref) + len(hyp) + 20 for each in runs for _, ref, hyp in each)
        if characters > _MOST_CHARACTERS:
            return


def _runs(columns: list[Column], separator: str) -> Iterator[tuple[bool, str, str]]:
    for right, run in groupby(columns, lambda column: column[0] == column[1]):
        ref, hyp = (
            separator.join(printable(unit, LONGEST_WORD) if right else visible(unit) for unit in side if unit)
            for side in zip(*run, strict=True)
        )
        yield right, ref, "" if right else hyp


def _link(excerpt: Excerpt, folder: Path) -> str:
    if excerpt.member:  # A browser cannot reach into a shard.
        return ""
    path = excerpt.path.resolve()
    try:
        address = quote(os.fsencode(Path(os.path.relpath(path, folder.resolve())).as_posix()))
    except ValueError:  # It is on another drive.
        address = path.as_uri()
    end = f",{excerpt.offset_seconds + excerpt.duration_seconds:.3f}" if excerpt.duration_seconds else ""
    return f"{address}#t={excerpt.offset_seconds:.3f}{end}"


def _embedded(excerpt: Excerpt) -> str:
    """The start of a recording as MP3, which every browser plays."""
    seconds = _CLIP_SECONDS if excerpt.duration_seconds is None else min(excerpt.duration_seconds, _CLIP_SECONDS)
    try:
        samples = read(replace(excerpt, duration_seconds=seconds))
    except AudioError as error:
        logger.warning("The report lacks a recording. %s", printable(str(error)))
        return ""
    if not len(samples):
        return ""
    soundfile.write(mp3 := io.BytesIO(), samples / max(1.0, np.abs(samples).max()), SAMPLE_RATE, format="MP3")
    return "data:audio/mpeg;base64," + base64.b64encode(mp3.getvalue()).decode()
