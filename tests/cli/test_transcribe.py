import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
import srt
from support import DEMO, RATE, cli, melody, sing

import speechconf
from speechconf import UsageError


def tree(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.parent.name != ".speechconf")
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_one_file_gives_bare_text_and_several_give_paths(run, record):
    record("z.wav", "do re")
    record("set/né.FLAC", "mi")
    assert run("transcribe z.wav").stdout == "do re\n"
    assert run("transcribe z.wav set").stdout == "z.wav\tdo re\nset/né.FLAC\tmi\n"
    assert run("transcribe set").stdout == "set/né.FLAC\tmi\n"


def test_json_and_standard_input(run, record):
    result = json.loads(run("transcribe - --format json", record("a.wav", "do re").read_bytes()).stdout)
    assert (result["audio"], result["text"], result["duration"]) == ("-", "do re", 0.64)
    assert [list(word) for word in result["words"]] == [["text", "start", "end", "confidence"]] * 2
    assert "Cannot read -:" in run("transcribe -", b"not audio").stderr


def test_bad_files_are_named_and_the_rest_finish(run, record):
    Path("cut.wav").write_bytes(record("good.wav", "do re mi").read_bytes()[:9000])
    Path("text.wav").write_text("hello")
    soundfile.write("nan.wav", np.r_[sing(melody(1000)), np.nan], RATE, "FLOAT")
    result = run("transcribe text.wav absent.wav nan.wav good.wav cut.wav")
    assert result.exit_code == 1
    assert result.stdout.splitlines()[-1] == "good.wav\tdo re mi"
    assert [name in result.stderr for name in ("text", "absent", "nan", "cut", "good")] == [True] * 4 + [False]
    assert run("transcribe nan.wav good.wav --output-dir out").exit_code == 1
    assert tree("out") == {"good.txt": "do re mi\n"}


def test_output_dir_mirrors_the_input_and_resumes(run, record, tones):
    for name, text in {"a/x.wav": "do", "b/x.wav": "re", "b/X.flac": "mi", "b/c/y.1.wav": "fa"}.items():
        record(name, text)
    expected = {"a/x.txt": "do\n", "b/x.wav.txt": "re\n", "b/X.flac.txt": "mi\n", "b/c/y.1.txt": "fa\n"}
    assert run("transcribe a b a/x.wav --output-dir out").stdout == ""
    assert tree("out") == expected

    Path("out/a/x.txt").write_text("edited")
    Path("out/b/c/y.1.txt").unlink()
    tones.engine.lengths.clear()
    assert "Skipping 3" in run("transcribe a b --output-dir out").stderr
    assert (tree("out"), len(tones.engine.lengths)) == (expected | {"a/x.txt": "edited"}, 1)
    run("transcribe a b --output-dir out --overwrite")
    assert tree("out") == expected | {"a/x.txt.edited": "edited"}


@pytest.mark.parametrize(
    "change", ["--model other", "--beam 4", "--hotwords names", "--precision float32", "--no-fillers", ""]
)
def test_a_result_of_other_audio_or_options_is_not_taken_as_done(run, record, change):
    path = record("a.wav", "do re mi fa sol")
    Path("names").write_text("sol")
    run("transcribe a.wav --output-dir out")
    shutil.copytree("out", "copy")
    assert "Skipping 1" in run("transcribe a.wav --output-dir copy").stderr
    if not change:
        status = path.stat()
        record("a.wav", "la re mi fa sol")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    stale = run(f"transcribe a.wav --output-dir copy {change}")
    assert (stale.exit_code, tree("copy")) == (1, tree("out"))
    assert ("other options" if change else "another recording") in stale.stderr
    assert run(f"transcribe a.wav --output-dir copy {change} --overwrite").exit_code == 0
    assert "Skipping 1" in run(f"transcribe a.wav --output-dir copy {change}").stderr


@pytest.mark.parametrize("options", ["", "--overwrite", "--overwrite --hotwords calls/a.txt"])
def test_a_users_own_file_is_neither_taken_for_a_result_nor_replaced(run, record, options):
    record("calls/a.wav", "do"), record("calls/b.wav", "re")
    Path("calls/a.txt").write_text("la")
    done = run(f"transcribe calls --output-dir calls {options}")
    assert (done.exit_code, Path("calls/a.txt").read_text(), Path("calls/b.txt").read_text()) == (1, "la", "re\n")
    assert "calls/a.txt is not a result of speechconf" in done.stderr


def test_a_second_track_is_named_and_can_be_picked(run):
    with av.open("screen.mkv", "w") as video:
        tracks = [video.add_stream("flac", RATE, layout="mono") for _ in range(2)]
        for track, words in zip(tracks, (["do", "re"], ["la", "ti"]), strict=True):
            frame = av.AudioFrame.from_ndarray(np.int16(32767 * sing(words))[None], "s16", "mono")
            frame.rate, frame.pts = RATE, 0
            video.mux([*track.encode(frame), *track.encode(None)])
    first, second = run("transcribe screen.mkv"), run("transcribe screen.mkv --track 2")
    assert (first.stdout, second.stdout, second.stderr) == ("do re\n", "la ti\n", "")
    assert "2 audio tracks" in first.stderr and "--track" in first.stderr
    both = run("transcribe screen.mkv --track all --speakers channels --speaker-names Me,You")
    assert (both.stdout, both.stderr) == ("Me: do re\nYou: la ti\n", "")


def test_another_recordings_result_is_neither_taken_nor_replaced(run, record):
    record("mon/rec.wav", "do re")
    record("tue/rec.wav", "mi fa")
    run("transcribe mon --output-dir out")
    clash = run("transcribe tue --output-dir out")
    assert (clash.exit_code, tree("out")) == (1, {"rec.txt": "do re\n"})
    assert "result of another recording" in clash.stderr
    Path("mon").rename("moved")
    assert "Skipping 1" in run("transcribe moved --output-dir out").stderr


def test_a_result_that_cannot_be_written_spares_the_others(run, record):
    record("in/a.wav", "do")
    record("in/b.wav", "re")
    Path("out/a.txt").mkdir(parents=True)
    done = run("transcribe in --output-dir out")
    assert (done.exit_code, tree("out")) == (1, {"b.txt": "re\n"})
    assert "Cannot write out/a.txt: Is a directory" in done.stderr


def test_a_result_that_another_job_writes_meanwhile_is_kept(run, record, tones, monkeypatch):
    record("mon/rec.wav", "do re")
    record("tue/rec.wav", "mi fa")
    run("transcribe mon --output-dir early")

    def load_slowly(model, **options):
        shutil.copytree("early", "out", dirs_exist_ok=True)
        return tones

    monkeypatch.setattr("speechconf.pipeline.loading.load", load_slowly)
    assert (run("transcribe tue --output-dir out").exit_code, tree("out")) == (1, {"rec.txt": "do re\n"})


def test_a_full_disk_ends_the_job_at_once(run, record, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    record("in/a.wav", "do")
    record("in/b.wav", "re")
    monkeypatch.setattr("os.fsync", fail)
    with pytest.raises(speechconf.SpeechconfError, match=r"Cannot write out/a\.txt: No space"):
        run("transcribe in --output-dir out")
    assert tree("out") == {}


def test_a_missing_recording_is_not_taken_as_done(run, record):
    path = record("a.wav", "do")
    run("transcribe a.wav --output-dir out")
    path.unlink()
    assert "Cannot read a.wav" in run("transcribe a.wav --output-dir out").stderr


def test_names_that_are_not_utf_8_or_leave_no_room_for_the_extension(run, record):
    latin = os.fsdecode(b"caf\xe9")
    record("in/a.wav", "do").rename(f"in/{latin}.wav")
    record("in/a.wav", "re").rename(f"in/{'x' * 251}.wav")
    done = run("transcribe in --format json --output-dir out")
    assert "File name too long" in done.stderr
    assert [(name, json.loads(text)["text"]) for name, text in tree("out").items()] == [(f"{latin}.json", "do")]


def test_separate_channels(run):
    soundfile.write("call.wav", np.stack([sing(["do", "re"]), sing(["la", "ti"])], axis=1), RATE)
    assert run("transcribe call.wav --channels separate").stdout == "call.wav#1\tdo re\ncall.wav#2\tla ti\n"
    run("transcribe call.wav --channels separate --output-dir out")
    assert tree("out") == {"call.channel1.txt": "do re\n", "call.channel2.txt": "la ti\n"}


@pytest.mark.parametrize("format", ["txt", "json", "srt", "vtt", "ctm"])
def test_every_format_scores_against_references_with_no_editing(run, record, format):
    texts = {"u1": " ".join(melody(200)), "u2": "do re mi"}
    for name, text in texts.items():
        record(f"in/{name}.wav", text)
    Path("text").write_text(f"u2 do re fa\nu1 {texts['u1'].upper()}\n")
    run(f"transcribe in --format {format} --output-dir out")
    hypotheses = ["out"]
    if format not in ("srt", "vtt"):
        Path(f"all.{format}").write_text(run(f"transcribe in --format {format}").stdout)
        hypotheses.append(f"all.{format}")
    for hypothesis in hypotheses:
        score = json.loads(run(f"wer text {hypothesis} --json").stdout)
        assert (score["reference_words"], score["wer"]) == (203, 1 / 203)


def test_results_that_would_run_together_are_refused(run, record):
    record("a/x.wav", "do")
    record("b/x.wav", "re")
    assert [cue.content for cue in srt.parse(run("transcribe a --format srt").stdout)] == ["do"]
    for format in "srt", "vtt", "ctm":
        with pytest.raises(UsageError, match="Add --output-dir"):
            run(f"transcribe a b --format {format}")


def test_ranks_share_the_files(run, record, monkeypatch):
    for index in range(7):
        record(f"in/{index}.wav", " ".join(melody(index + 1)))
    monkeypatch.setenv("WORLD_SIZE", "3")
    counts = []
    for rank in "201":
        monkeypatch.setenv("RANK", rank)
        assert "Skipping" not in run("transcribe in --output-dir out").stderr
        counts.append(len(tree("out")))
    assert counts == [2, 5, 7]
    with pytest.raises(UsageError, match="Add --output-dir"):
        run("transcribe in")


def test_under_torchrun_one_ranks_bad_file_does_not_stop_the_other(model_folders, tmp_path):
    expected = speechconf.load(model_folders["ctc"], device="cpu").transcribe(DEMO).text
    (tmp_path / "bad.wav").write_text("not audio")
    (tmp_path / "good.flac").write_bytes(DEMO.read_bytes())
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--monitor-interval",
        "0.01",
    ]
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    job = [
        "transcribe",
        tmp_path,
        "--model",
        model_folders["ctc"],
        "--device",
        "cpu",
        "--output-dir",
        tmp_path / "out",
    ]
    done = subprocess.run([*torchrun, *loopback, "-m", "speechconf", *job], capture_output=True, timeout=120)
    assert done.returncode == 1
    assert tree(tmp_path / "out") == {"good.txt": expected + "\n"}


def test_a_real_process_prints_one_line_for_a_mistake(model_folders, tmp_path):
    for arguments, message in [
        ([DEMO, "--model", tmp_path], "config.json is missing"),
        ([tmp_path / "absent.wav"], "absent.wav"),
        ([tmp_path], "holds no file"),
        ([""], "is empty"),
    ]:
        done = cli("transcribe", *arguments, env=os.environ | {"HF_HUB_OFFLINE": "1"})
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
        assert message in done.stderr


def test_a_terminal_shows_progress_in_audio_time(model_folders):
    speechconf.load(model_folders["ctc"], device="cpu")
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "speechconf", "transcribe", DEMO, DEMO, "--model", model_folders["ctc"]]
    env = os.environ | {"TERM": "xterm"}
    output = subprocess.check_output([*command, "--device", "cpu"], stderr=theirs, env=env, text=True)
    assert "/ 0:00:10" in os.read(ours, 1 << 16).decode()
    assert [line.split("\t")[0] for line in output.splitlines()] == [str(DEMO)] * 2
    os.close(ours)
    os.close(theirs)
