"""Audio that is fed as it comes."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import scenes
import soundfile
import soxr
from support import DEMO, RATE, hoarse, melody, noise, sing

from speechconf import UsageError, audio
from speechconf.cli import live as command
from speechconf.formats import Source, render

TUNES = [melody(count, count) for count in (30, 1, 7, 60)]
WORDS = [word for tune in TUNES for word in tune]
SONG = scenes.join([hoarse(sing(tune)) for tune in TUNES], [2, 3, 0.7, 9])[0]
SONG += noise(len(SONG) / RATE, level=1e-4)


def fed(live, samples, size):
    updates = [live.feed(samples[start : start + size]) for start in range(0, len(samples), size)]
    return [*updates, live.finish()]


@pytest.mark.parametrize("size", [333, 1600, 3 * RATE, len(SONG)])
def test_each_word_is_settled_once_whatever_the_pieces(tones, size):
    live = tones.start()
    words = [word for update in fed(live, SONG, size) for word in update.final]
    assert [word.text for word in words] == WORDS
    assert (live.transcript.words, live.transcript.duration) == (tuple(words), len(SONG) / RATE)
    assert all(a.start <= a.end <= b.start for a, b in pairwise(words))
    assert max(tones.engine.lengths) < 22 * RATE


def test_words_are_shown_and_settled_soon(tones):
    updates = fed(tones.start(), SONG, 1600)
    delays = [(index + 1) / 10 - word.end for index, update in enumerate(updates) for word in update.final]
    assert np.median(delays) < 1.2 and max(delays) < 2.5
    assert sum(bool(update.partial) for update in updates) > len(updates) / 2
    assert updates[-1].partial == ()


def test_a_burst_that_ends_in_zeros_is_settled_at_once(tones):
    update = tones.start().feed(np.r_[sing(TUNES[2]), noise(3, level=0)])
    assert ([word.text for word in update.final], update.partial) == (TUNES[2], ())


def test_other_rates_types_and_channels(tones):
    call = np.int16(soxr.resample(SONG, RATE, 44100) * 32767)
    live = tones.start(sample_rate=44100)
    fed(live, np.stack([call, -call], axis=1), 4410)
    assert live.transcript.text.split()[-60:] == WORDS[-60:]
    with pytest.raises(UsageError, match="has finished"):
        live.feed(call)


def test_a_hotword_phrase_is_written_whole_and_a_lone_start_of_one_is_not_held(lisping):
    live = lisping.start(hotwords=["La Ti"])
    song = np.concatenate([sing(["do", "re", "la", "ti", "mi", "do", "la"]), noise(4, level=1e-4)])
    settled = [word.text for update in fed(live, song, 1600)[:-1] for word in update.final]
    assert settled[:-1] == ["do", "re", "La", "Ti", "mi", "do"]


@pytest.mark.parametrize("is_silent", [True, False])
def test_silence_is_not_decoded_and_memory_is_flat_without_words(tones, is_silent):
    live, seconds = tones.start(), noise(2, level=1e-3) * (1 if is_silent else np.hanning(2 * RATE).astype(np.float32))
    tracemalloc.start()
    for _ in range(150):
        assert live.feed(seconds).final == ()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 20 * RATE * 4
    assert (tones.engine.lengths == []) == is_silent


def run(tones, source, format="json", sample_rate=None):
    command.run(str(source), sample_rate, format, tones, None, lambda parts: render(format, Source("a"), parts))


@pytest.mark.parametrize("kind", ["raw", "wav", "ogg"])
def test_a_growing_file_is_followed(tones, tmp_path, capsys, monkeypatch, kind):
    monkeypatch.setattr("speechconf.audio.live.IDLE_SECONDS", 0.6)
    soundfile.write(whole := tmp_path / f"whole.{kind}", SONG, RATE, "VORBIS" if kind == "ogg" else "PCM_16")
    content, path = whole.read_bytes(), tmp_path / "growing"
    path.write_bytes(content[:501])

    def grow():
        for start in range(501, len(content), size := len(content) // 7):
            time.sleep(0.03)
            with path.open("ab") as file:
                file.write(content[start : start + size])

    threading.Thread(target=grow).start()
    run(tones, path, sample_rate=RATE if kind == "raw" else None)
    updates = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [word["text"] for update in updates for word in update["final"]] == WORDS
    assert all(list(update) == ["final", "partial"] for update in updates)


def test_ctrl_c_settles_the_rest_of_a_pipe_that_stays_open(model_folders):
    options = ["--live", "-", "--sample-rate", "16000", "--format", "json", "--model", model_folders["ctc"]]
    with subprocess.Popen([sys.executable, "-m", "speechconf", "transcribe", *options], stdin=-1, stdout=-1) as process:
        process.stdin.write(np.int16(audio.read(DEMO)[: 2 * RATE] * 32767).tobytes())
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["partial"]
        os.kill(process.pid, signal.SIGINT)
        last = json.loads(process.stdout.readlines()[-1])
        assert (process.wait(60), bool(last["final"]), last["partial"]) == (0, True, [])
