"""POST /render: the page's words, with their corrections, in any output format."""

import asyncio
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated

from pydantic import Field
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from speechconf.formats import EXTENSIONS, Format, Source, render
from speechconf.results import Transcript, Word
from speechconf.server.limits import MAX_FIELD_BYTES
from speechconf.server.options import Strict
from speechconf.server.refusals import Refusal

# A manifest names the recording's path, which a browser does not know.
FORMATS = {format: extension for format, extension in EXTENSIONS.items() if format != "manifest"}

_Seconds = Annotated[float, Field(ge=0, le=1e7)]


class _Word(Strict):
    word: Annotated[str, Field(max_length=MAX_FIELD_BYTES)]
    start: _Seconds
    end: _Seconds
    probability: Annotated[float, Field(ge=0, le=1)] = 1

    def split(self) -> Iterator[Word]:
        """A correction may be no word, or several, which share its time."""
        texts = self.word.split()
        for index, text in enumerate(texts):
            seconds = (self.end - self.start) / len(texts)
            yield Word(text, self.start + index * seconds, self.start + (index + 1) * seconds, self.probability)


class _Download(Strict):
    format: Format
    name: Annotated[str, Field(max_length=1000)] = "audio"
    language: Annotated[str, Field(max_length=20)] | None = None
    duration: _Seconds = 0
    words: Annotated[list[_Word], Field(fail_fast=True)]


async def download(request: Request) -> PlainTextResponse:
    with request.app.service.requests.take():
        return PlainTextResponse(await asyncio.to_thread(_rendered, await request.body()))


def _rendered(body: bytes) -> str:
    given = _Download.model_validate_json(body)
    if given.format not in FORMATS:
        raise Refusal(400, f"Choose a format from {', '.join(FORMATS)}.", "invalid_value", "format")
    if any(one.end < one.start for one in given.words) or any(a.start > b.start for a, b in pairwise(given.words)):
        raise Refusal(400, "The times of the words must rise.", "invalid_value", "words")
    words = tuple(word for one in given.words for word in one.split())
    duration = max([given.duration, *(one.end for one in given.words)])
    return "".join(render(given.format, Source(given.name), [Transcript(words, duration, language=given.language)]))
