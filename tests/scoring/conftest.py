import pytest

from speechconf.corpora.transcripts import read_transcripts
from speechconf.scoring.pairing import pair_systems


@pytest.fixture
def paired(tmp_path):
    """Write two sides and pair their texts. A side is a text, a (name, text), or a folder's files."""

    def write(name, side):
        if isinstance(side, dict):
            for file, text in side.items():
                write(name, (file, text))
            return tmp_path / name
        file, text = side if isinstance(side, tuple) else (f"{name}.txt", side)
        path = tmp_path / name / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def pair(reference, hypothesis, ids=None):
        references = read_transcripts(write("ref", reference), "reference")
        entries, (outputs,) = pair_systems(references, [write("hyp", hypothesis)], ids=ids)
        sides = [entry.text for entry in entries], outputs
        return [tuple(" ".join(text.split()) for text in texts) for texts in zip(*sides, strict=True)]

    return pair
