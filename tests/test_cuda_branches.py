"""Whole jobs on the stand-in for a card."""

import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda
from safetensors.torch import load_file
from singing import PLAIN, settings, sung_entries, write_manifest
from support import DEMO, RATE, melody, sing

import speechconf
from speechconf.audio import read
from speechconf.training.checkpoints import checkpoints_of
from speechconf.training.finetuning.request import Request
from speechconf.training.finetuning.run import finetune
from speechconf.training.run import train


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    entries = [entry | {"label": f"class {index % 2}"} for index, entry in enumerate(sung_entries(folder, 8))]
    write_manifest(folder / "train.jsonl", entries)
    write_manifest(folder / "valid.jsonl", entries[:2])
    return folder


def test_the_stand_in_fails_where_a_card_would():
    with fake_cuda():
        host, card = torch.ones(2), torch.nn.Linear(2, 2).to("cuda").bias.detach()[:]
        assert card.is_cuda and not card.is_cpu and (card + torch.tensor(1)).device == torch.device("cuda", 0)
        assert card[host > 0].is_cuda and card.cpu().numpy().shape == (2,) and card.is_cuda and host.is_cpu
        for mistake in lambda: card + host, lambda: torch.cat([host, card]), lambda: host[card > 0]:
            with pytest.raises(RuntimeError, match="same device"):
                mistake()
        for mistake in card.numpy, lambda: np.asarray(card):
            with pytest.raises(TypeError, match="to numpy"):
                mistake()


@pytest.mark.parametrize("head", ["ctc", "tdt"])
def test_transcription_is_that_of_the_cpu(model_folders, head):
    def texts(recognizer):
        clips = [read(DEMO)[: 2 * RATE], read(DEMO)[RATE : 2 * RATE]]
        greedy = recognizer.transcribe_many(clips, sample_rate=RATE)
        return [one.text for one in (*greedy, recognizer.transcribe(clips[1], sample_rate=RATE, beam=2))]

    expected = texts(speechconf.load(model_folders[head], device="cpu", precision="float32"))
    with fake_cuda():
        recognizer = speechconf.load(model_folders[head], precision="float32")
        assert "cuda:0" in recognizer.engine.description and texts(recognizer) == expected and all(expected)


def test_the_default_is_the_card_in_bfloat16(tone_model, classifier_folder):
    song = sing(melody(12))
    expected = speechconf.load(tone_model, device="cpu", precision="float32").transcribe(song, sample_rate=RATE).text
    with fake_cuda():
        recognizer = speechconf.load(tone_model)
        assert "bfloat16, cuda:0" in recognizer.engine.description
        assert speechconf.wer([expected], [recognizer.transcribe(song, sample_rate=RATE).text]).wer < 0.2
        assert speechconf.load(classifier_folder).transcribe(sing(["mi"]), sample_rate=RATE).text == "mi"


def test_a_run_of_the_cpu_resumes_on_the_card_to_the_same_weights(corpus, tmp_path):
    options = *PLAIN, "data.batch_seconds=5", "optimizer.kind=muon"
    train(settings(corpus, tmp_path / "cpu", *options))
    (tmp_path / "card" / "checkpoints").mkdir(parents=True)
    (first := checkpoints_of(tmp_path / "cpu")[0]).rename(tmp_path / "card" / "checkpoints" / first.name)
    with fake_cuda():
        train(settings(corpus, tmp_path / "card", *options, "device=cuda"))
    weights = [load_file(tmp_path / run / "model" / "model.safetensors") for run in ("card", "cpu")]
    torch.testing.assert_close(*(one["head.output.weight"] for one in weights), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "options",
    [
        [
            "augment={noise_share: 0.5, gain_db: 3, time_warp_frames: 5, frequency_warp_bins: 2}",
            "augment={reverb_share: 0.5, telephone_share: 0.5}",
            "loss={intermediate: 0.3, consistency: 0.2}",
            "model.encoder.conv_norm=batch",
        ],
        ["model.head={kind: tdt, width: 16}"],
        ["model.head={kind: rnnt, width: 16}"],
        ["model.head={kind: classifier}", "model.frontend.statistics=corpus"],
    ],
    ids=["ctc", "tdt", "rnnt", "classifier"],
)
def test_training(corpus, tmp_path, capsys, options):
    with fake_cuda():
        model = train(settings(corpus, tmp_path, *options, "device=auto", "precision=auto", "schedule.epochs=1"))
    log = capsys.readouterr().err
    assert "in bfloat16 on 1 x cuda" in log and "not finite" not in log and (model / "model.safetensors").exists()


@pytest.mark.parametrize("method", ["adapters", "full"])
def test_fine_tuning(tone_model, tmp_path, method):
    data = write_manifest(tmp_path / "data.jsonl", sung_entries(tmp_path, 44))
    with fake_cuda():
        report = finetune(Request(data, tmp_path / "model", str(tone_model), max_minutes=1e-5, method=method))
    assert "bfloat16, cuda:0" in report and (tmp_path / "model" / "model.safetensors").exists()
