"""Which column of a table, or key of a JSON object, holds what."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from speechconf.errors import DataError
from speechconf.text.tables import plain_name

# The two sides of a comparison need only a text and a name for it.
type Role = Literal["reference", "hypothesis", "corpus"]

MEMBER = "shard_member"

# As `plain_name` spells them. Of each list, the first that is present wins.
_TEXT = ("text", "sentence", "transcript", "transcription", "normalizedtext", "wrd", "words")
_REFERENCE = ("reference", "ref", "referencetext", "reftext", "groundtruth", "truth", "target")
_HYPOTHESIS = ("predtext", "hypothesis", "hyp", "hypothesistext", "hyptext", "prediction", "predicted", "pred")
_TEXTS = {
    "reference": _REFERENCE + _TEXT + _HYPOTHESIS,
    "hypothesis": _HYPOTHESIS + _TEXT + _REFERENCE,
    "corpus": _TEXT + _REFERENCE[:-1],  # In a table of sounds, "target" is a class's number.
}
_NAMES = {
    "id": ("id", "uttid", "utteranceid", "utt", "key", "audioid", "fileid"),
    "audio": (
        *("audiofilepath", "audio", "audiopath", "audiofile", "path", "filename", "filepath", "file", "wav"),
        *("audiofilename", "wavfilename", "wavpath", "wavfile", "clip", "recording"),
    ),
    "speaker": ("speaker", "speakerid", "speakername", "spk", "spkid", "clientid"),
}
_LABEL = ("label", "class", "classname", "category", "intent", "keyword", "command", "emotion")
_COMPARED_NAMES = _NAMES | {"channel": ("channel",), "selector": ("channelselector",)}
_CORPUS_NAMES = _NAMES | {"label": _LABEL, "member": ("shardmember",)}
# Other tools keep keys of their own in a manifest, such as the "start" of a clip that is already cut out.
_MANIFEST_NAMES: dict[str, tuple[str, ...]] = {job: (job,) for job in ("id", "label", "duration", "hotwords")}
_MANIFEST_NAMES |= {"audio": ("audiofilepath",), "start": ("offset",), "speaker": _NAMES["speaker"]}
_MANIFEST_NAMES |= {"selector": ("channelselector",), "member": ("shardmember",), "shard": ("shardid",)}
_TIME = re.compile(
    r"(?:segment)?(?:(?P<start>offset|start|begin)|(?P<end>end|stop)|duration|dur)(?:time)?(?:in)?"
    r"(?:s|secs?|seconds|(?P<milli>ms|msecs?|milliseconds)|(?P<count>samples?|frames?))?"
)
# Parts of names that mark a system's output, and another form of the same text.
_OUTPUT = re.compile("asr|stt|hyp|pred|output|whisper|recogni|decod")
_VARIANT = re.compile("norm|raw|orig|punct|clean|lower")
_OPTIONS = {
    "reference": "--reference-column",
    "hypothesis": "--hypothesis-column (--compare-column for a second system)",
    "corpus": "the --reference-column of evaluate or the --text-column of prepare",
}
# Unrelated sentences of one language have about 0.4 of their letters in common, in order.
_SAME_SPEECH = 0.6


class Columns(NamedTuple):
    """The key that does each job, or None."""

    text: str | None = None
    id: str | None = None
    audio: str | None = None
    speaker: str | None = None
    label: str | None = None
    channel: str | None = None
    hotwords: str | None = None
    start: str | None = None
    end: str | None = None
    duration: str | None = None
    selector: str | None = None
    member: str | None = None
    shard: str | None = None


def is_text(name: str, role: Role, picked: str | None = None) -> bool:
    return name in _TEXTS[role] or name == (picked and plain_name(picked)) or (role == "corpus" and name in _LABEL)


def is_naming(name: str) -> bool:
    return name in _NAMES["id"] or name in _NAMES["audio"]


def is_audio_column(key: str) -> bool:
    return plain_name(key) in _NAMES["audio"]


def is_speaker(name: str) -> bool:
    return name in _NAMES["speaker"]


def is_time(key: str) -> bool:
    return bool(_TIME.fullmatch(plain_name(key)))


def units_per_second(key: str) -> int:
    return 1000 if (found := _TIME.fullmatch(plain_name(key))) and found["milli"] else 1


def text_column(keys: Sequence[str], sample: Sequence[dict[str, Any]], role: Role, picked: str | None) -> str:
    """The key of the text. Where the rows of `sample` leave a doubt, the choice is the user's."""
    if picked:
        if not (found := picked if picked in keys else _first([plain_name(picked)], keys)):
            raise DataError(f"there is no column {picked!r}. The columns are {', '.join(keys)}.")
        return found
    if not (chosen := _first(_TEXTS[role], keys)):
        return "text"
    if rivals := [key for key in keys if key != chosen and _is_rival(key, chosen, sample, role)]:
        raise DataError(f"cannot tell which of {', '.join(map(repr, [chosen, *rivals]))} holds the text. {pick(role)}")
    return chosen


def pick(role: Role) -> str:
    return f"Name its column with {_OPTIONS[role]}, or keep one column of text and name it 'text'."


def _is_rival(key: str, chosen: str, sample: Sequence[dict[str, Any]], role: Role) -> bool:
    name, ours = plain_name(key), plain_name(chosen)
    own, other = (_HYPOTHESIS, _REFERENCE) if role == "hypothesis" else (_REFERENCE, _HYPOTHESIS)
    if is_naming(name) or is_speaker(name) or is_time(key) or name in (*other, "channel", "hotwords", "shardmember"):
        return False
    pairs = [(row[chosen], row[key]) for row in sample if type(row.get(chosen)) is type(row.get(key)) is str]
    pairs = [(_words(one), _words(two)) for one, two in pairs[:: len(pairs) // 200 + 1]]
    if ours not in _TEXT:
        return any(two for _, two in pairs) and (ours in other or name in own)
    if not pairs or name in _LABEL or (_VARIANT.search(name) and not _OUTPUT.search(name)):
        return False
    from rapidfuzz.distance import Indel

    likeness = sum(Indel.normalized_similarity(*pair) for pair in pairs if all(pair)) / len(pairs)
    if role != "hypothesis":
        is_same = all(one == two for one, two in pairs)
        return likeness > _SAME_SPEECH and not (is_same or name in _TEXT or _OUTPUT.search(name))
    # A poor system's output is unlike the reference, but varies from row to row as a model's name does not.
    texts = {two for _, two in pairs}
    is_prose = 2 * sum(" " in text for text in texts) > len(pairs) > 1
    may_be_output = (name in _TEXT or _OUTPUT.search(name)) and (len(texts) > 1 or len(pairs) == 1 or not any(texts))
    return likeness > _SAME_SPEECH or is_prose or bool(may_be_output)


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", text[:500].casefold()))


def find_columns(keys: Sequence[str], text: str, role: Role, *, manifest: bool) -> Columns:
    names = _COMPARED_NAMES if role != "corpus" else _MANIFEST_NAMES if manifest else _CORPUS_NAMES
    columns = {job: _first(wanted, keys) for job, wanted in names.items()}
    columns["text"] = text if text in keys else _first([plain_name(text)], keys)
    if role != "corpus":
        starts = [
            key for key in keys if (time := _TIME.fullmatch(plain_name(key))) and time["start"] and not time["count"]
        ]
        columns["start"] = _first(["offset"], keys) or (starts[0] if starts and not manifest else None)
    elif not manifest:
        columns |= _time_columns(keys)
    return Columns(**columns)


def _first(wanted: Sequence[str], keys: Sequence[str]) -> str | None:
    # Of "Text" and "text", the plainer one counts.
    plain = {plain_name(key): key for key in sorted(keys, key=lambda key: key == key.strip().lower())}
    return next((plain[name] for name in wanted if name in plain), None)


def _time_columns(keys: Sequence[str]) -> dict[str, str | None]:
    columns: dict[str, str | None] = {}
    for key in keys:
        if found := _TIME.fullmatch(plain_name(key)):
            job = "start" if found["start"] else "end" if found["end"] else "duration"
            if found["count"]:
                raise DataError(f"the column {key!r} is not in seconds. Convert it, and name it {job}.")
            if job in columns:
                raise DataError(f"both {columns[job]!r} and {key!r} could be the {job}. Rename or remove one.")
            columns[job] = key
    return columns
