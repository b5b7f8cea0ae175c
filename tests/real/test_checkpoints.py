"""The pretrained models against their reference, and at default settings."""

import json
import shutil
import subprocess
import sys

import pytest
import transformers
from support import CTC, DEMO, DEMO_TEXT, RATE, ROOT, TDT, cli

import speechconf
from speechconf.corpora import read_corpus
from speechconf.store import open_model
from tools.benchmark.accuracy import compare_with_transformers

pytestmark = pytest.mark.real


@pytest.fixture(scope="module", params=[CTC, TDT], ids=["ctc", "tdt"])
def exact(request):
    """A model in float32, which takes longer to load than to test."""
    return speechconf.load(request.param, device="cpu", precision="float32")


def texts_of(recognizers, clips):
    return ([t.text for t in one.transcribe_many(clips, sample_rate=RATE)] for one in recognizers)


def test_float32_matches_transformers(exact, sample):
    parity = compare_with_transformers(exact.model.name, sorted(sample[0], key=len)[:101:50], exact)
    assert parity.clips_with_other_tokens == 0
    assert parity.largest_difference < 1e-3
    assert parity.largest_unknown_difference < 1e-2


@pytest.mark.parametrize("model", [CTC, TDT])
def test_token_ids_match_transformers(model, sample):
    stored = open_model(model)
    reference = transformers.AutoTokenizer.from_pretrained(stored.folder)
    texts = [text.lower() for text in sample[1]]
    if model == TDT:
        for language in "de", "fr":
            texts += (ROOT / "tools" / "sentences" / f"{language}.txt").read_text(encoding="utf-8").splitlines()
    for text in texts:
        ids = stored.tokenizer.encode(text)
        assert ids == reference.encode(text, add_special_tokens=False)
        assert stored.tokenizer.decode(ids) == reference.decode(ids, skip_special_tokens=True, group_tokens=False)


def test_the_demo():
    assert cli("transcribe", DEMO).stdout == DEMO_TEXT + "\n"


@pytest.mark.parametrize(("model", "bound"), [(CTC, 0.031), (TDT, 0.027)])
def test_evaluate_at_default_settings(model, bound, test_data):
    score = json.loads(
        cli("evaluate", test_data / "LibriSpeech", "--model", model, "--normalize=english", "--json").stdout
    )
    assert score["utterances"] == 152
    assert score["wer"] < bound


def test_hotwords_mend_names_and_nothing_else(recognizer, sample):
    names = ["Yama", "Lelechka", "Kanti"]  # The first two are said as possessives.
    keys = "IN YAMA'S HALL", "LELECHKA'S EYES WERE", "KANTI HAD GONE"
    clips = [next(clip for clip, text in zip(*sample, strict=True) if key in text) for key in keys]
    plain, biased = (
        " ".join(t.text for t in recognizer.transcribe_many(clips, sample_rate=RATE, hotwords=hotwords))
        for hotwords in (None, [*names, "Fauchelevent"])
    )
    assert all(name in biased for name in ("Yama's", "Lelechka's", "Kanti "))
    assert 3 <= speechconf.wer(plain, biased).errors <= 5


def test_a_clip_alone_and_beside_a_much_longer_one(recognizer, sample):
    clips = sorted(sample[0], key=len)
    clips = [*clips[:2], clips[-20]]
    alone = [recognizer.transcribe(clip, sample_rate=RATE) for clip in clips]
    assert recognizer.transcribe_many(clips, sample_rate=RATE) == alone


def test_int8_is_as_good_as_float32_on_long_clips(exact, load, sample):
    clips, texts = zip(*[pair for pair in zip(*sample, strict=True) if len(pair[0]) > 20 * RATE][:4], strict=True)
    ours, theirs = texts_of((load(exact.model.name), exact), clips)
    assert speechconf.wer(texts, ours).errors <= speechconf.wer(texts, theirs).errors + 3


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_int8_speaks_german(exact, load, tmp_path):
    if exact.model.name != TDT:
        pytest.skip("the CTC model knows only English")
    texts = (ROOT / "tools/sentences/de.txt").read_text(encoding="utf-8").splitlines()[:6]
    (sentences := tmp_path / "de.txt").write_text("\n".join(texts), encoding="utf-8")
    subprocess.run([sys.executable, ROOT / "tools/synthesize.py", sentences, "de", tmp_path / "de"], check=True)
    corpus = read_corpus(tmp_path / "de/manifest.jsonl")
    found = texts_of((load(TDT), exact), [one.audio for one in corpus])
    ours, theirs = (speechconf.wer([one.text for one in corpus], one).wer for one in found)
    assert ours < theirs + 0.03 < 0.3


@pytest.mark.parametrize("script", sorted((ROOT / "egs").glob("*.py")), ids=lambda path: path.name)
def test_examples(script):
    output = subprocess.check_output([sys.executable, script], text=True)
    expected = {
        "align": "river",
        "blocks": "MrCnn [2, 384]",
        "classify": "Labels: down up",
        "diarize": "**Ann** (0:00) The morning train",
        "encoder": "[2, 50, 144]",
        "hotwords": "0.00  The Morning Train was late again,",
        "score": "WER",
        "transcribe": DEMO_TEXT,
    }
    assert expected[script.stem] in output
