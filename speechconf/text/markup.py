"""The one rule for what a transcript holds besides speech: noise marks, speaker labels and time stamps.

Whatever may have been spoken stays, such as "(in Paris)", "NASA:" and "at 9:30".
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

# Only a text with one of these signs may have markup. An apostrophe counts only next to a space.
_SIGNS = {sign: re.escape(sign) for sign in "[<{(:>*+"} | {sign: f"{sign}(?: |(?<= .)|(?<= [nN].))" for sign in "'’"}
# Round brackets and asterisks also enclose speech, so only these count as marks in them.
_SOUND = (
    r"(?:(?:audience|crowd|all|both|background|upbeat|dramatic|soft|gentle) )?"
    r"(?:laugh(?:s|ter|ing)?|chuckl(?:es|ing)|applau(?:se|ds|ding)|cheer(?:s|ing)|cough(?:s|ing)?|sigh(?:s|ing)?|gasps"
    r"|sniffs|groans|clears throat|music|noise|silence|pause|inaudible|unintelligible|indistinct|crosstalk"
    r"|rires?|applaudissements|musique|lachen|lacht|gelächter|applaus|beifall|musik|unverständlich"
    r"|risas|risos|aplausos|música|risate|applausi|musica|gelach|muziek|смех|аплодисменты|музыка|笑声?|掌声|拍手)"
    r"(?: playing| continues| [\d:]{4,8})?"
)
_NOISE = re.compile(
    r"\[laughter-(?P<word>[\w']{1,40})\]"  # Switchboard's word that is said while laughing.
    r"|(?!(?<=[a-z])\[[a-z]{1,3}\]|\[[a-z]{1,3}\][a-z])\[[^\[\]]{0,120}\]"  # Not the letters of "walk[ed]".
    r"|</?[^\W\d][^<>\s]{0,40}(?: [^<>\s]{1,20}){0,2}>|\{[\w-]{1,40}(?: [\w-]{1,20})?\}|\+\+\w{1,40}\+\+"
    rf"|\({_SOUND}\)|\*{_SOUND}\*"
    r"|(?<=[^\W\d])\([2-9]\)(?!\S)",  # Which of a dictionary's pronunciations was used.
    re.IGNORECASE,
)
_TIME = r"(?:\d{1,2}:)?\d{1,2}:\d\d(?:[.,]\d{1,3})?"
_STAMP = re.compile(
    rf"\[{_TIME}(?: ?-+>? ?{_TIME})?\]|\((?=0|\d+:\d+:){_TIME}\)|#{_TIME}-\d#|(?<!\S)(?=0\d:\d\d:){_TIME}(?!\S)"
)
_CLOCK = re.compile(rf"(?<!\S){_TIME}(?!\S)")
# Stands where a time stamp was, until the labels are found. It is white space.
_STAMPED = "\x1f"
_NUMBERED_SPEAKER = r"(?i:speaker|spk|sprecher|locuteur|hablante)[ _]?(?:\d{1,3}|[A-Z])"
_LABEL = re.compile(
    rf"(?:^|(?<=[\n{_STAMPED}])|(?<=[.?!…\])\"”] )|(?P<arrows>>{{2,4}} ?)|(?<!\S)(?={_NUMBERED_SPEAKER}:))"
    rf"(?P<name>(?P<numbered>{_NUMBERED_SPEAKER})|[^\W\d][\w.'-]{{0,20}}(?: [\w.'-]{{1,20}}){{0,2}}?)"
    rf"(?P<end> ?{_STAMPED}?:(?!\S)|(?(numbered) ?(?={_STAMPED})|(?!)))"
)
_LEFT_OVER = re.compile(rf"(?<!\S)>>+|(?<={_STAMPED}):")
_SPLIT_WORD = re.compile(
    r"\b(?:[cdjlmnst]|(?:jus|lors|puis|quoi|quel|pres)?qu|aujourd|un|(?:de|da|ne|su|que|a)ll|quest)['’]"
    r" (?=[aeiouyhàâéèêëìîïòôùûœ])"
    # Dutch has 's as a word of its own.
    r"|\b\w{1,40} (?:n['’]t|['’](?:re|ve|ll|d|m|s(?![- ](?:ochtend|morgen|middag|avond|nacht|wereld|land)s)))\b"
    r"|\b(?:ca|wo|ai|do|does|did|is|are|was|were|has|have|had|[cw]ould|should|must)n ['’]t\b",
    re.IGNORECASE,
)
_OPENING_QUOTE = re.compile(r"‘|(?<!\S)'(?!(?:re|ve|ll|[dmst])\b)\w")
# Names are labels by recurring only where they open at least this share of the texts.
_DIALOGUE_SHARE = 0.1


def strip_markup(texts: Iterable[str]) -> tuple[list[str], Counter[str]]:
    """The spoken words of each text, and how often each mark was removed or split word joined.

    Give a corpus's texts together: a name before a colon is known for a speaker's label by its recurring.
    """
    spoken, removed = list(texts), Counter[str]()
    marked = _with_signs(spoken)
    unstamped = {index: _without_stamps(spoken[index], removed) for index in marked if ":" in spoken[index]}
    labels = {index: list(_possible_labels(text)) for index, text in unstamped.items()}
    speakers = _recurring_names(labels.values(), len(spoken))
    for index in marked:
        text = spoken[index]
        if index in labels:
            text = _without_labels(unstamped[index], labels[index], speakers, removed)
        if any(sign in text for sign in "[<{(*+"):
            text = _without(_NOISE, text, removed)
        if ">>" in text or _STAMPED in text:
            text = _without(_LEFT_OVER, text, removed)
        if text != spoken[index]:
            text = re.sub(r" (?=[.,](?!\S))", "", " ".join(text.split()))
        spoken[index] = _joined(text, removed)
    return spoken, removed


def strip_rolling(cues: Sequence[Sequence[str]]) -> tuple[list[Sequence[str]], int]:
    """The new lines of each cue, where captions roll and show each line again above the next; and how many were not.

    Elsewhere a repeated line was said twice, and stays.
    """
    shown = [0, *(_overlap(before, cue) for before, cue in pairwise(cues))]
    if 2 * sum(map(bool, shown)) <= len(cues) or not any(0 < n < len(cue) for n, cue in zip(shown, cues, strict=True)):
        return list(cues), 0
    return [cue[count:] for count, cue in zip(shown, cues, strict=True)], sum(shown)


def cue_times(start_ms: int, end_ms: int, decimal_mark: str) -> str:
    """The line of a subtitle's times."""
    return " --> ".join(
        f"{ms // 3_600_000:02}:{ms // 60_000 % 60:02}:{ms // 1000 % 60:02}{decimal_mark}{ms % 1000:03}"
        for ms in (start_ms, end_ms)
    )


def describe_removed(removed: Counter[str]) -> str:
    """A count and examples, for a message that says what became of them."""
    examples = ", ".join(repr(mark[:40]) for mark, _ in removed.most_common(4))
    marks = "mark, label, time stamp or split word" if removed.total() == 1 else "marks, labels, stamps or split words"
    return f"{removed.total():,} {marks}, such as {examples}"


def _with_signs(texts: list[str]) -> list[int]:
    """Their indices. Searching all texts at once for each sign is several times as fast as each text for all signs."""
    whole, ends = "".join(texts), list(accumulate(map(len, texts)))
    searches = (re.finditer(pattern, whole) for sign, pattern in _SIGNS.items() if sign in whole)
    return sorted({bisect_right(ends, found.start()) for search in searches for found in search})


def _overlap(before: Sequence[str], cue: Sequence[str]) -> int:
    counts = (*range(min(len(cue) - 1, 4), 0, -1), len(cue))  # Captions have at most four rows.
    return next((count for count in counts if count and list(before[-count:]) == list(cue[:count])), 0)


def _without(pattern: re.Pattern[str], text: str, removed: Counter[str], gap: str = " ") -> str:
    def replacement(found: re.Match[str]) -> str:
        removed[found[0]] += 1
        return found.groupdict().get("word") or gap

    return pattern.sub(replacement, text)


def _without_stamps(text: str, removed: Counter[str]) -> str:
    text = _without(_STAMP, text, removed, _STAMPED)
    clocks = list(_CLOCK.finditer(text))
    times = [(len(time := found[0].zfill(5)), time) for found in clocks]
    # Times of day are spoken, but hardly three that rise, of which the first opens the text or is under an hour.
    rising = len(times) >= 3 and sum(a <= b for a, b in pairwise(times)) >= 0.9 * (len(times) - 1)
    if rising and (not text[: clocks[0].start()].strip() or times[0][1].startswith("00:")):
        text = _without(_CLOCK, text, removed, _STAMPED)
    return re.sub(f"{_STAMPED} +", _STAMPED, text)


def _possible_labels(text: str) -> Iterator[re.Match[str]]:
    for found in _LABEL.finditer(text):
        if found["numbered"] or not any(word[0].islower() for word in found["name"].split()):
            yield found


def _recurring_names(labels: Iterable[list[re.Match[str]]], texts: int) -> set[str]:
    """The speakers of a dialogue: two or more names that each open several turns."""
    counts = Counter(found["name"] for each in labels for found in each)
    names = {name for name, count in counts.items() if count > 1}
    return names if len(names) > 1 and sum(counts[name] for name in names) >= _DIALOGUE_SHARE * texts else set()


def _without_labels(text: str, labels: list[re.Match[str]], speakers: set[str], removed: Counter[str]) -> str:
    stamped = {found for found in labels if _STAMPED in text[max(found.start() - 1, 0) : found.end()]}
    if 2 * len(stamped) < max(text.count(_STAMPED), 3):  # A tool that stamps turns labels them all.
        stamped = set()
    sure = [one for one in labels if one["numbered"] or one["arrows"] or one["name"] in speakers or one in stamped]
    if any(one["arrows"] for one in sure) and labels[0] is not sure[0] and not labels[0].start():
        sure.insert(0, labels[0])  # Arrows mark a change of speaker, so the first has none.
    removed.update(f"{found['name']}:" for found in sure)
    edges = [0, *(edge for found in sure for edge in found.span()), len(text)]
    return " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _joined(text: str, removed: Counter[str]) -> str:
    """Some corpora part "c'est" and "it's" into two words."""
    if not ("'" in text or "’" in text) or _OPENING_QUOTE.search(text):
        return text
    removed.update(split := _SPLIT_WORD.findall(text))
    return _SPLIT_WORD.sub(lambda found: found[0].replace(" ", ""), text) if split else text
