"""The options of OpenAI's API that are honoured. Any other is refused by name."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import FormData

from speechconf.errors import DataError, UsageError
from speechconf.pipeline.recognizer import Recognizer
from speechconf.pipeline.search import Search
from speechconf.server.limits import MAX_FIELD_BYTES, MAX_KEYWORDS
from speechconf.server.refusals import Refusal
from speechconf.text.hotwords import MAX_CHARACTERS

_LISTS = "keywords", "languages", "timestamp_granularities"
_MAX_TERM_WORDS = 3


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Hints(Strict):
    """What an upload and a realtime session both say about their audio. Any `model` stands for the loaded one."""

    model: str | None = None
    language: str | None = None
    languages: Annotated[list[str], Field(max_length=100)] | None = None
    keywords: Annotated[list[str], Field(max_length=MAX_KEYWORDS)] | None = None
    prompt: Annotated[str, Field(max_length=MAX_FIELD_BYTES)] | None = None

    @property
    def hotwords(self) -> list[str] | None:
        return [*(self.keywords or ()), *terms_of(self.prompt or "")[:MAX_KEYWORDS]] or None

    @property
    def one_language(self) -> str | None:
        """Among several, the language is detected."""
        return self.language or (self.languages[0] if self.languages and len(self.languages) == 1 else None)

    def search(self, recognizer: Recognizer) -> Search | None:
        try:
            for code in self.languages or ():
                recognizer.search(language=code)
            return recognizer.search(hotwords=self.hotwords, language=self.one_language)
        except UsageError as error:
            raise Refusal(400, str(error), "invalid_value", "languages" if self.languages else "language") from None
        except DataError as error:
            raise Refusal(400, str(error), "invalid_value", "keywords") from None


class UploadOptions(Hints):
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json", "diarized_json"] = "json"
    timestamp_granularities: list[Literal["word", "segment"]] = []
    stream: bool = False
    temperature: Annotated[float, Field(ge=0, le=1)] = 0
    chunking_strategy: Literal["auto"] = "auto"

    @classmethod
    def of(cls, form: FormData) -> "UploadOptions":
        fields: dict[str, object] = {}
        lists: dict[str, list[object]] = {name: [] for name in _LISTS}
        for key, value in form.multi_items():
            if (name := key.partition("[")[0]) in lists and value != "":
                lists[name].append(value)
            elif name != "file" and value != "":
                fields[name] = value
        options = cls.model_validate(fields | lists)
        if options.timestamp_granularities and options.response_format != "verbose_json":
            message = "timestamp_granularities needs the response_format verbose_json."
            raise Refusal(400, message, "invalid_value", "timestamp_granularities")
        if options.stream and options.response_format in ("srt", "vtt"):
            raise Refusal(400, f"{options.response_format} has no events to stream.", "invalid_value", "stream")
        return options


def terms_of(prompt: str) -> list[str]:
    """The hotwords in a prompt: the items of a list, or else the capitalised words within its sentences."""
    items = [item.strip() for item in re.split(r"[,;\n]", prompt)]
    if any(len(item.split()) > _MAX_TERM_WORDS or item.endswith((".", "?", "!")) for item in items):
        sentences = (re.findall(r"\w+(?:[-'’]\w+)*", sentence) for sentence in re.split(r"[.?!]\s", prompt))
        # The capital that starts a sentence marks no name, and nor does that of "I" or "I'm".
        items = [
            word
            for sentence in sentences
            for index, word in enumerate(sentence)
            if any(map(str.isupper, word if index else word[1:])) and not re.fullmatch(r".(['’]\w+)?", word)
        ]
    return [item for item in dict.fromkeys(items) if any(map(str.isalpha, item)) and len(item) <= MAX_CHARACTERS]
