"""Audio inside tar and Parquet files, and single channels, through `train` and `finetune`."""

import io
import tarfile
from dataclasses import replace

import numpy as np
import pyarrow.parquet
import pytest
import soundfile
from singing import settings, trainer, write_manifest
from support import RATE, melody, sing

from speechconf.audio import read
from speechconf.corpora import read_corpus
from speechconf.errors import UsageError
from speechconf.training.finetuning.request import Request
from speechconf.training.finetuning.run import finetune
from speechconf.training.run import train

SONGS = [melody(3 + index % 2, index) for index in range(36)]


def wav(song):
    soundfile.write(file := io.BytesIO(), sing(song), RATE, format="WAV")
    return file.getvalue()


def tar(folder):
    with tarfile.open(path := folder / "a.tar", "w") as archive:
        for index, song in enumerate(SONGS):
            for suffix, content in ("wav", wav(song)), ("txt", " ".join(song).encode()):
                (info := tarfile.TarInfo(f"{index}.{suffix}")).size = len(content)
                archive.addfile(info, io.BytesIO(content))
    return path


def parquet(folder):
    rows = [{"audio": {"bytes": wav(song), "path": "same.wav"}, "text": " ".join(song)} for song in SONGS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := folder / "a.parquet", row_group_size=10)
    return path


def stereo(folder, channel=1):
    entries = []
    for index, song in enumerate(SONGS):
        soundfile.write(path := folder / f"{index}.wav", np.stack([sing(song[::-1]), sing(song)], axis=1), RATE)
        entries.append({"audio_filepath": path.name, "text": " ".join(song), "channel_selector": channel})
    return write_manifest(folder / "a.jsonl", entries)


def assert_sung(samples, text):
    np.testing.assert_allclose(samples, sing(text.split()), atol=1e-4)


@pytest.mark.parametrize("write", [tar, parquet, stereo])
def test_train_reads_each_utterances_own_audio(write, tmp_path):
    options = [f"data.{name}={write(tmp_path)}" for name in ("train", "valid")]
    made = trainer(tmp_path, tmp_path / "run", *options, "schedule.epochs=0.2", "data.workers=2")
    rows, (batch,) = made.load(made.sampler.batch(0))
    for index, samples, length in zip(rows.indices, batch.waveforms, batch.lengths, strict=True):
        assert_sung(samples[:length], " ".join(SONGS[index]))
    assert len(made.corpus) == len(SONGS) and (made.run() / "model.safetensors").exists()


@pytest.mark.parametrize("write", [tar, parquet, stereo])
def test_finetune_keeps_them_in_its_manifests_and_unpacks_nothing(write, tone_model, tmp_path):
    request = Request(write(tmp_path), tmp_path / "out", str(tone_model), max_minutes=1e-5, precision="float32")
    assert "| WER " in finetune(replace(request, threads=1))
    kept = [one for name in ("train", "valid") for one in read_corpus(request.work / f"{name}.jsonl")]
    assert len(kept) == len(SONGS) and not list(request.work.rglob("*.wav"))
    for utterance in kept:
        assert_sung(read(utterance.audio), utterance.text)
    if write is stereo:
        stereo(tmp_path, channel=0)
        with pytest.raises(UsageError, match="other data"):
            finetune(request)


def test_another_channel_does_not_resume_a_run(sung, tmp_path):
    train(settings(sung, tmp_path / "run", f"data.train={stereo(tmp_path)}", "schedule.epochs=0.1"))
    with pytest.raises(UsageError, match="other channels"):
        train(settings(sung, tmp_path / "run", f"data.train={stereo(tmp_path, channel=0)}", "schedule.epochs=0.1"))
