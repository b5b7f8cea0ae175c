import io
import json
import random
import tarfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import soundfile

from speechconf.audio import read
from speechconf.corpora import read_corpus
from speechconf.corpora.selection import hold_out
from speechconf.corpora.survey import survey
from speechconf.corpora.transcripts import read_transcripts
from speechconf.corpora.writing import manifest_lines
from speechconf.errors import AudioError, DataError


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def wav(samples):
    soundfile.write(file := io.BytesIO(), np.full(samples, 0.25), 16_000, format="WAV")
    return file.getvalue()


def tar(name, files):
    with tarfile.open(name, "w") as archive:
        for member, data in files.items():
            (info := tarfile.TarInfo(member)).size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return Path(name)


def write_tar(name, clips):
    files = {}
    for key, samples, text in clips:
        sidecar = {f"{key}.json": json.dumps({"text": text, "start": 50, "end": 60}, indent=1).encode()}
        files |= {f"{key}.wav": wav(samples)} | (sidecar if samples % 2 else {f"{key}.txt": text.encode()})
    return tar(f"{name}.tar", files)


def write_parquet(name, clips):
    rows = [
        {"audio": {"bytes": wav(samples), "path": f"{key}.wav"}, "text": text, "begin_time": 50.0, "times": [1.0]}
        for key, samples, text in clips
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), f"{name}.parquet", row_group_size=2)
    return Path(f"{name}.parquet")


def contents(path):
    return [(one.id, len(read(one.audio)), one.text) for one in read_corpus(Path(path))]


WRITERS = pytest.mark.parametrize("write", [write_tar, write_parquet])
CLIPS = [("a", 100, "one"), ("b", 201, "two"), ("c", 300, "three")]


@WRITERS
@pytest.mark.parametrize("seed", range(3))
def test_any_shards_come_back_in_order_and_through_a_manifest(write, seed):
    draw = random.Random(seed)
    clips = [(f"u{n}", 200 + 7 * n, "".join(draw.choices('aé猫"', k=4))) for n in range(draw.randrange(4, 9))]
    shards = [write("train-00000-of-00002", clips[:3]), write("train-00001-of-00002", clips[3:])]
    assert contents(".") == contents(f"train-*{shards[0].suffix}") == clips
    assert sorted(Path().iterdir()) == shards
    assert [entry.text for entry in read_transcripts(shards[0], "reference").entries] == [c[2] for c in clips[:3]]
    utterances = survey([Path()], pytest.fail, pytest.fail)
    assert hold_out(utterances, 0.3).unit == "recordings"
    Path("a.jsonl").write_text("".join(manifest_lines(utterances, Path())))
    assert contents("a.jsonl") == clips


@WRITERS
def test_two_sets_are_not_joined(write):
    write("train-000", CLIPS), write("test-000", CLIPS)
    with pytest.raises(DataError, match=r"2 sets of shards.*test-\*"):
        read_corpus(Path())


def test_nemos_tarred_set():
    tar("audio_0.tar", {"_data_a.wav": wav(16_000)})
    lines = [
        {"audio_filepath": "_data_a.wav", "text": "all", "duration": 1.0, "shard_id": 0},
        {"audio_filepath": "_data_a-sub1.wav", "text": "part", "offset": 0.5, "duration": 0.25, "shard_id": 0},
    ]
    Path("sharded_manifests").mkdir()
    for name in "tarred_audio_manifest.json", "sharded_manifests/manifest_0.json":
        Path(name).write_text("\n".join(map(json.dumps, lines)))
        assert contents(name) == [("_data_a", 16_000, "all"), ("_data_a-sub1", 4000, "part")]
    assert len(contents(".")) == 2
    with pytest.raises(DataError, match="name its manifest"):
        read_corpus(Path("audio_0.tar"))


def test_a_parquet_class_has_its_name_and_ids_may_repeat():
    table = pyarrow.table({"id": [7, 7], "audio": [wav(100)] * 2, "label": [1, 0]})
    features = {"info": {"features": {"label": {"names": ["no", "yes"]}}}}
    pyarrow.parquet.write_table(table.replace_schema_metadata({"huggingface": json.dumps(features)}), "a.parquet")
    assert contents("a.parquet") == [("7", 100, "yes"), ("7:2", 100, "no")]


@pytest.mark.parametrize("size", [4096, 4096 + 100, 4096 + 600])
def test_a_tar_that_is_cut_short_is_reported(size):
    path, problems = write_tar("a", CLIPS[::2] + CLIPS[1:2]), []
    path.write_bytes(path.read_bytes()[:size])
    assert read_corpus(path, problems.append)[0].id == "a"
    assert "cut short" in problems[-1]


@WRITERS
def test_the_limit_is_named(write, monkeypatch):
    monkeypatch.setattr("speechconf.corpora.readers.shards.MAX_AUDIO_BYTES", 200)
    with pytest.raises((DataError, AudioError), match="has over 0 GiB"):
        contents(write("a", CLIPS))


@WRITERS
def test_a_damaged_shard_is_read_or_refused(write):
    draw, path = random.Random(0), write("a", CLIPS)
    whole = path.read_bytes().rstrip(b"\0")
    for attempt in range(60):
        data = bytearray(whole + bytes(2048) * (write is write_tar))
        for _ in range(3):
            data[draw.randrange(len(whole))] = draw.randrange(256)
        (damaged := path.with_stem(f"b{attempt}")).write_bytes(data)
        with suppress(DataError, AudioError):
            for utterance in read_corpus(damaged, lambda _: None):
                utterance.audio.member and utterance.audio.member.open()
