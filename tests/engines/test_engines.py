import platform
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from support import DEMO, TOKENIZER, noise, tiny_classifier, tiny_model

import speechconf
from speechconf import ModelError, UsageError, audio
from speechconf.config import CONFORMER_M, CONFORMER_S
from speechconf.engines import MAX_SAMPLES
from speechconf.engines.ort import cache, export, products, session
from speechconf.engines.ort.engine import OrtEngine
from speechconf.engines.pytorch import TorchEngine
from speechconf.store import open_model
from speechconf.store.weights import save_model

SPEECH = audio.read(DEMO)
CLIPS = [SPEECH, SPEECH[:160], SPEECH[9000:30000], SPEECH[:75000], np.resize(SPEECH, MAX_SAMPLES)]
GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]


def error(found, wanted):
    assert found.shape == wanted.shape
    assert found.dtype == np.float32
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted - wanted.mean())


def export_to(folder, model, **options):
    save_model(folder / "model", model, None if model.config.head.kind == "classifier" else TOKENIZER, "")
    export.export(open_model(folder / "model"), folder, **options)


@torch.no_grad()
def exact(model, clip):
    return model(torch.from_numpy(clip)[None])[0][0].numpy()


@pytest.mark.parametrize("head", ["ctc", "tdt"])
@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "float32", 1e-4),
        ("cpu", "bfloat16", 0.03),
        ("cpu", "int8", 0.03),
        pytest.param("cuda", "float32", 2e-3, marks=GPU),
        pytest.param("cuda", "bfloat16", 0.03, marks=GPU),
    ],
)
@torch.no_grad()
def test_engines_compute_the_model(model_folders, head, device, precision, tolerance):
    model = tiny_model(head)
    engine = speechconf.load(model_folders[head], device=device, precision=precision).engine
    for clip, output in zip(CLIPS, engine.encode(CLIPS), strict=True):
        assert error(output, exact(model, clip)) < tolerance
    for rows in (1, 5) if head == "tdt" else ():
        tokens, state, frames = torch.arange(rows), torch.randn(rows, 4, 16), torch.randn(rows, 16)
        wanted = (*model.head.predictor(tokens, state), *model.head.joint(frames, state[:, 0]))
        found = (
            *engine.predict(tokens.numpy(), state.numpy()),
            *engine.joint(frames.numpy(), state[:, 0].numpy()),
        )
        assert max(error(a, b.numpy()) for a, b in zip(found, wanted, strict=True)) < tolerance


def test_an_rnnt_in_int8_scores_as_its_module_does_and_never_leaps(model_folders):
    frames, predictions = torch.randn(2, 5, 16)
    tokens, durations = speechconf.load(model_folders["rnnt"], device="cpu").engine.joint(
        frames.numpy(), predictions.numpy()
    )
    assert error(tokens, tiny_model("rnnt").head.joint(frames, predictions)[0].detach().numpy()) < 0.05
    assert durations.tolist() == [[0]] * 5


def test_int8_is_the_same_to_the_bit_in_any_batch(model_folders, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_STAGE_BYTES", 0)
    export.export(open_model(model_folders["tdt"]), tmp_path, weight_bits=7, stages=True)
    engine = OrtEngine(tmp_path, 2)
    alone = [engine.encode([clip], alone=True)[0] for clip in CLIPS]
    for single, batched in zip(alone, engine.encode(CLIPS), strict=True):
        np.testing.assert_array_equal(single, batched)
    frames = noise(0.003).reshape(3, 16) * np.float32([[1], [100], [0]])
    np.testing.assert_array_equal(engine.joint(frames, frames)[0][:1], engine.joint(frames[:1], frames[:1])[0])


def test_the_encoder_is_open_in_one_form_which_follows_the_calls(model_folders):
    engine, forms = OrtEngine(cache.exported(open_model(model_folders["ctc"])), 2), []
    for alone in False, True, False, True, True, True, False, False:
        engine.encode([noise(10)], alone=alone)
        forms += engine._sessions
    assert forms == ["stages"] * 4 + ["whole"] * 3 + ["stages"]


def test_the_papers_layout_exports_in_stages(tmp_path, monkeypatch):
    settings = {"subsampling": "conv4", "conv_norm": "layer", "kernel_size": 31, "bias": False}
    monkeypatch.setattr(export, "_STAGE_BYTES", 20_000)
    export_to(tmp_path, tiny_model(**settings), weight_bits=None, stages=True)
    assert len(list(tmp_path.glob(session.STAGES))) > 5
    for clip, output in zip(CLIPS, OrtEngine(tmp_path, 1).encode(CLIPS), strict=True):
        assert error(output, exact(tiny_model(**settings), clip)) < 1e-3


@pytest.mark.parametrize(
    ("settings", "weight_bits", "tolerance"),
    [
        ({"block": "mr-cnn", "pooling": "hierarchical", "kernel_sizes": (4,), "highway": True}, None, 1e-3),
        ({"block": "conformer", "pooling": "mean-std", "heads": 2, "encoder": True}, 7, 0.05),
    ],
)
def test_both_engines_compute_a_classifier(tmp_path, settings, weight_bits, tolerance):
    export_to(tmp_path, tiny_classifier(**settings), weight_bits=weight_bits, stages=True)
    pytorch = TorchEngine(tiny_classifier(**settings), torch.device("cpu"), torch.float32)
    wanted = [exact(tiny_classifier(**settings), clip) for clip in CLIPS]
    assert wanted[0].shape == (1, 3)
    np.testing.assert_allclose(pytorch.encode(CLIPS), wanted, atol=1e-4)
    np.testing.assert_allclose(OrtEngine(tmp_path, 1).encode(CLIPS), wanted, atol=tolerance)


def test_only_a_classifier_with_a_large_encoder_is_rounded():
    config = tiny_classifier().config
    small, large = CONFORMER_S.model_copy(update={"layers": 4}), CONFORMER_M
    rounded = [cache.suits_int8(config.model_copy(update={"encoder": encoder})) for encoder in (None, small, large)]
    assert rounded == [False, False, True]
    assert cache.suits_int8(tiny_model().config)


@torch.no_grad()
def test_int8_leaves_out_modules_that_change_next_to_nothing(tmp_path):
    def swamped():
        model = tiny_model()
        model.encoder.subsampler.projection.weight *= 1e4
        return model

    export_to(tmp_path, swamped(), weight_bits=7)
    operators = [node.op_type for node in onnx.load(tmp_path / session.ENCODER, load_external_data=False).graph.node]
    assert operators.count("Attention") == 1  # Of the two blocks.
    (output,) = session.open_session(tmp_path / session.ENCODER).run(None, {"waveform": SPEECH[None]})
    assert error(output[0], exact(swamped(), SPEECH)) < 0.03


def test_a_wrong_export_is_caught(tmp_path, monkeypatch):
    quantized = products._quantized
    monkeypatch.setattr(products, "_quantized", lambda weight, *options: quantized(-weight, *options))
    with pytest.raises(ModelError, match="does not match the model"):
        export_to(tmp_path, tiny_model(), weight_bits=8)


ON_AN_OLD_CPU = """
import sys, numpy, pathlib
from speechconf.engines.ort.saturation import exact_weight_bits
from speechconf.engines.ort.session import open_session
folder = pathlib.Path(sys.argv[1])
(output,) = open_session(folder / "encoder.onnx").run(None, {"waveform": numpy.load(folder / "in.npy")})
numpy.save(folder / "out.npy", output)
print(exact_weight_bits(folder / "test.onnx"))
"""


@pytest.mark.skipif(not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user on x86")
def test_a_cpu_without_vnni_gets_weights_that_cannot_saturate(tmp_path):
    export_to(tmp_path, tiny_model(), weight_bits=7)
    np.save(tmp_path / "in.npy", SPEECH[None, :16000])
    command = ["qemu-x86_64", "-cpu", "Haswell", sys.executable, "-c", ON_AN_OLD_CPU, tmp_path]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "7\n"
    assert error(np.load(tmp_path / "out.npy")[0], exact(tiny_model(), SPEECH[:16000])) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "device is auto, cpu, cuda"),
        ({"device": "cuda:99"}, "no cuda:99"),
        ({"device": "cuda", "precision": "int8"}, "CPU only"),
        ({"precision": "float16"}, "precision is one of"),
        ({"threads": 0}, "at least 1"),
    ],
)
def test_wrong_options(model_folders, options, message):
    with pytest.raises(UsageError, match=message):
        speechconf.load(model_folders["ctc"], **options)
