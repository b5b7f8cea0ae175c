import shutil

import soundfile
from support import RATE, melody, sing


def test_finetune(warm_start, shell, recipes, work, tmp_path, tone_model):
    # Each export to int8 takes seconds, and the README's test has those.
    stub = tmp_path / "stubs" / "speechconf"
    float32 = '[ "$1" != finetune ] || set -- "$@" --precision float32\nexec'
    stub.write_text(stub.read_text().replace("exec", float32, 1))
    ocean = tmp_path / "my corpus"
    for name, speakers in ("train", range(10)), ("test", range(10, 12)):
        songs = {f"{speaker:04}{take}": melody(4, 9 * speaker + take) for speaker in speakers for take in range(6)}
        for folder in ocean / name, ocean / "WAVE":
            folder.mkdir(parents=True, exist_ok=True)
        for id, song in songs.items():
            soundfile.write(ocean / "WAVE" / f"{id}.WAV", sing(song), RATE)
        (ocean / name / "text").write_text("".join(f"{id}\t{' '.join(song).upper()}\n" for id, song in songs.items()))
        (ocean / name / "wav.scp").write_text("".join(f"{id}\tWAVE/{id}.WAV\n" for id in songs))
    base = shutil.copytree(tone_model, tmp_path / "my base")
    config = recipes / "finetune" / "conf" / "tdt.yaml"
    config.write_text(f"# As Windows saves it.\n{config.read_text()}", "utf-8-sig", newline="\r\n")
    command = [recipes / "finetune" / "run.sh", "--corpus", ocean, "--work", work, f"model={base}", "train_every=2"]
    command += ["--precision", "float32"]
    assert "does not set model" in shell(*command, "epochs=3", status=1).stderr
    table = shell(*command, "max_minutes=0.00001", "test_every=3").stdout  # One step on any machine.
    assert table == (work / "results.md").read_text() and "16 words" in table and "after.jsonl" in table
    assert len((work / "data" / "train.jsonl").read_text().splitlines()) == 30
    assert "other training settings" in shell(*command, "test_every=3", status=1).stderr
    shutil.rmtree(work / "model")
    assert "no model folder" in shell(*command, "test_every=3", "model=missing", status=1).stderr
    assert not (work / "decode").exists() and not (work / "results.md").exists()
