import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from support import DEMO, RATE, sing

import speechconf
from speechconf import AudioError, UsageError
from speechconf.engines import MAX_SAMPLES

LABELS = ["mi", "la ti", "do"]


@pytest.fixture(scope="module", params=["auto", "float32"])
def classifier(request, classifier_folder):
    return speechconf.load_classifier(classifier_folder, device="cpu", precision=request.param)


def test_labels_and_scores(classifier):
    results = classifier.classify_many((sing(label.split()) for label in LABELS), sample_rate=RATE)
    assert [(result.label, result.duration) for result in results] == [("mi", 0.32), ("la ti", 0.64), ("do", 0.32)]
    scores = classifier.classify(sing(["mi"]), sample_rate=RATE).scores
    assert scores == pytest.approx(results[0].scores, abs=1e-5)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)
    assert (scores.keys(), sum(scores.values())) == (set(LABELS), pytest.approx(1))
    assert "float32" in classifier.engine.description


def test_empty_audio_is_an_error_and_one_sample_is_not(classifier):
    with pytest.raises(AudioError, match="no samples"):
        classifier.classify(np.empty(0, np.float32), sample_rate=RATE)
    assert sum(classifier.classify(np.ones(1), sample_rate=RATE).scores.values()) == pytest.approx(1)


def test_a_stream_goes_on_after_a_bad_recording(classifier, tmp_path):
    missing, empty, good = classifier.stream([tmp_path / "a.wav", np.empty(0), sing(["do"])], sample_rate=RATE)
    assert "a.wav" in str(missing)
    assert isinstance(empty, AudioError)
    assert good.label == "do"


def test_long_audio_is_averaged_by_duration(classifier):
    do, mi = (np.resize(sing([word]), seconds * RATE) for word, seconds in (("do", 20), ("mi", 30)))
    first, second, whole = classifier.classify_many([do, mi, np.concatenate([do, mi])], sample_rate=RATE)
    assert (first.label, whole.label, whole.duration) == ("do", "mi", 50)
    mixed = {label: 0.4 * first.scores[label] + 0.6 * second.scores[label] for label in LABELS}
    assert whole.scores == pytest.approx(mixed, abs=1e-4)


def test_memory_does_not_grow_with_length(classifier_folder, monkeypatch):
    recognizer = speechconf.load(classifier_folder, device="cpu", threads=1)

    def encode(waveforms, alone):
        assert max(map(len, waveforms)) <= MAX_SAMPLES
        return [np.log([[0.2, 0.7, 0.1]])] * len(waveforms)

    monkeypatch.setattr(recognizer.engine, "encode", encode)
    tracemalloc.start()
    ((part,),) = map(list, recognizer.stream([(np.zeros(10 * RATE, np.float32) for _ in range(360))]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (part.text, part.duration) == ("mi", 3600)
    assert peak < 60e6  # The hour is 230 MB.


def test_a_label_is_a_transcript_that_cannot_be_aligned(classifier_folder):
    recognizer = speechconf.load(classifier_folder, device="cpu")
    heard, empty = recognizer.transcribe_many([sing(["la", "ti"]), np.empty(0)], sample_rate=RATE)
    assert [(word.text, word.start, word.end) for word in heard.words] == [("la", 0, 0.32), ("ti", 0.32, 0.64)]
    assert (empty.text, empty.duration) == ("", 0)
    with pytest.raises(UsageError, match="is a classifier"):
        recognizer.align(DEMO, "do")


def test_mix_ups_are_explained(classifier, model_folders):
    with pytest.raises(UsageError, match="is a speech recogniser"):
        speechconf.load_classifier(model_folders["ctc"])
    with pytest.raises(UsageError, match="call classify_many"):
        classifier.classify([DEMO, DEMO])
    with pytest.raises(UsageError, match=r"call classify\."):
        classifier.classify_many(DEMO)


def test_a_warm_classification_never_imports_torch(classifier_folder):
    speechconf.load_classifier(classifier_folder, device="cpu")
    script = (
        "import sys; from speechconf.cli import app; app(sys.argv[1:], standalone_mode=False);"
        "print({'torch', 'onnx', 'matplotlib', 'onnxruntime'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", script, "classify", DEMO, "--model", classifier_folder, "--device", "cpu"]
    assert subprocess.check_output(command).endswith(b"\n{'onnxruntime'}\n")
