"""CMU Sphinx's layout: etc/NAME.transcription and etc/NAME.fileids, with the audio under wav/."""

from collections import defaultdict, deque
from collections.abc import Iterator
from pathlib import Path

from speechconf.audio import Excerpt, is_audio
from speechconf.corpora.layouts.finder import Finder, folded, folders_above
from speechconf.corpora.problems import Ids, Problems
from speechconf.corpora.readers.lines import read_trn
from speechconf.corpora.utterance import Utterance
from speechconf.errors import DataError
from speechconf.text.files import read_lines


def is_transcription(path: Path) -> bool:
    return path.suffix.lower() == ".transcription"


def read_sphinx(path: Path, problems: Problems) -> Iterator[Utterance]:
    lines = list(read_lines(path))
    wanted = path.with_suffix(".fileids")
    if not (fileids := Finder([path.parent]).file(wanted.name)):
        raise DataError(f"{wanted} is missing. It lists the recordings of {path.name}, one a line: put it there.")
    # Sphinx pairs the two files line by line. Pairing by id lets one lost line spoil no other.
    listed: dict[str, deque[tuple[int, str]]] = defaultdict(deque)
    for number, line in read_lines(fileids):
        if name := line.strip():
            listed[_key(name)].append((number, name))
    homes = [*folders_above(path.parent)[:1], path.parent]
    roots = [home / folder for home in homes for folder in ("wav", "WAV", "")]
    finder, ids = Finder(roots, [names[0][1] for names in listed.values()]), Ids()
    for record in read_trn(path, lines, problems):
        with problems.at(path, record.line):
            if not (names := listed.get(_key(record.id))):
                raise DataError(f"{record.id!r} has no line of its own in {fileids.name}. Add it, or remove this one.")
            audio = finder.audio(names.popleft()[1])
            name = ids.default(audio.stem, record.line)
            yield Utterance(name, Excerpt(audio), record.text, audio.absolute().parent.name)
    for number, name in sorted(entry for names in listed.values() for entry in names):
        problems.report(f"{name!r} has no transcript in {path.name}. Add one, or remove this line.", fileids, number)


def _key(name: str) -> str:
    path = Path(name.replace("\\", "/"))
    return folded(path.stem if is_audio(path) else path.name)
