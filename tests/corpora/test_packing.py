import struct
import tracemalloc

import numpy as np
import pytest
import soundfile

from speechconf.audio import Excerpt, read
from speechconf.corpora import Utterance, read_corpus
from speechconf.corpora.packing import pack

RATE = 16000


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "packed").mkdir()
    return tmp_path / "packed"


@pytest.fixture
def record(tmp_path):
    def record(name, samples, rate=RATE, subtype="PCM_16"):
        soundfile.write(tmp_path / name, samples, rate, subtype)
        return Utterance(name, Excerpt(tmp_path / name), f"text of {name}", "ann")

    return record


def mapped(utterance):
    audio = utterance.audio
    start, count = round(audio.offset_seconds * RATE), round(audio.duration_seconds * RATE)
    return np.memmap(audio.path, "<i2", "r", offset=44)[start : start + count]


def test_16_bit_audio_comes_back_bit_for_bit_from_canonical_shards(record, folder):
    random = np.random.default_rng(0)
    clips = [random.integers(-(2**15), 2**15, count, np.int16) for count in random.integers(1, 9000, 30)]
    clips += [np.array(clip, np.int16) for clip in ([-32768, 32767], [0, 1, -1], [0, 0])]
    utterances = [record(f"{index}.flac", clip) for index, clip in enumerate(clips)]
    pack(utterances, folder, pytest.fail, threads=3, shard_bytes=50_000)

    packed = read_corpus(folder.rename(folder.with_name("moved")) / "manifest.jsonl")
    assert [(u.id, u.text, u.speaker) for u in packed] == [(u.id, u.text, u.speaker) for u in utterances]
    for utterance, clip in zip(packed, clips, strict=True):
        assert np.array_equal(mapped(utterance), clip)
        assert np.array_equal(read(utterance.audio) * 2**15, clip)
    shards = [path.read_bytes() for path in {utterance.audio.path for utterance in packed}]
    assert sum(len(shard) - 44 for shard in shards) == 2 * sum(map(len, clips))
    for shard in shards:
        size = len(shard)
        fields = b"RIFF", size - 8, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16, b"data", size - 44
        assert size <= 50_000 and shard[:44] == struct.pack("<4sI8sIHHIIHH4sI", *fields)


@pytest.mark.parametrize(("level", "peak"), [(30000, 32767), (1.5, 32767), (0.25, 8192), (1e-6, 512), (1e-38, 512)])
def test_float_audio_keeps_its_shape_at_any_level(record, folder, level, peak):
    tone = np.sin(np.arange(RATE) * np.pi / 20)
    (packed,) = pack([record("a.wav", level * tone, subtype="FLOAT")], folder, pytest.fail)
    assert np.abs(mapped(packed) - peak * tone).max() < 0.51


def test_an_excerpt_of_stereo_audio_at_another_rate(record, folder):
    tone = 0.5 * np.sin(np.arange(3 * 44100) * 2 * np.pi * 440 / 44100)
    audio = Excerpt(record("a.wav", np.stack([tone, tone], 1), 44100).audio.path, 1.0, 0.5)
    (packed,) = pack([Utterance("a", audio, "yes", label="yes")], folder, pytest.fail)
    assert (packed.duration_seconds, read_corpus(folder / "manifest.jsonl")) == (0.5, [packed])
    assert np.allclose(read(packed.audio), read(audio), atol=2**-15)


def test_faulty_audio_is_reported_and_leaves_nothing_in_a_shard(record, folder):
    clips = {"a": np.full(5, 0.5), "nan": np.full(5, np.nan), "none": np.zeros(0), "long": np.zeros(99), "b": [0.25]}
    problems = []
    utterances = [record(f"{name}.wav", clip, subtype="FLOAT") for name, clip in clips.items()]
    packed = pack(utterances, folder, problems.append, shard_bytes=200)
    assert [utterance.id for utterance in packed] == ["a.wav", "b.wav"]
    assert [problem.partition(":")[0] for problem in problems] == [f"utterance {n}.wav" for n in list(clips)[1:4]]
    assert soundfile.read(folder / "shard-00000.wav")[0].tolist() == [0.5] * 5 + [0.25]


def test_memory_does_not_grow_with_an_utterance(record, folder):
    utterance = record("a.wav", np.ones(900 * RATE, np.int16))  # 58 MB as float32.
    tracemalloc.start()
    (packed,) = pack([utterance], folder, pytest.fail)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 25e6 and packed.duration_seconds == 900 and (mapped(packed) == 1).all()
    assert sorted(path.name for path in folder.iterdir()) == ["manifest.jsonl", "shard-00000.wav"]
