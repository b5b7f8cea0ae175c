"""The PyTorch engine's work for GPUs. What does not need one runs on the CPU as well."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DEMO, RATE, tiny_model
from torch.fx.experimental.proxy_tensor import make_fx

import speechconf
from speechconf import UsageError, audio
from speechconf.engines import MAX_SAMPLES, choice
from speechconf.engines.choice import FAST_VARIABLE, fast_paths, gpu_dtype
from speechconf.engines.device import replay
from speechconf.engines.device.padding import similar_lengths
from speechconf.engines.device.tdt import GreedyTdt
from speechconf.engines.heads import head_of
from speechconf.engines.pytorch import TorchEngine
from speechconf.nn.folding import fold_input_scale, fold_norms
from speechconf.nn.precision import FP8, Fp8Linear
from speechconf.search.ctc import ctc_greedy
from speechconf.search.tdt import tdt_greedy

CPU = torch.device("cpu")
SPEECH = audio.read(DEMO)
CLIPS = [SPEECH[:20000], SPEECH[:160], SPEECH, SPEECH[9000:30000], SPEECH[:75000]]
GPU = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")]
DEVICES = pytest.mark.parametrize("device", [CPU, pytest.param(torch.device("cuda", 0), marks=GPU)], ids=str)


def distance(found, wanted):
    assert [output.shape for output in found] == [output.shape for output in wanted]
    found, wanted = np.concatenate(found), np.concatenate(wanted)
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted - wanted.mean())


@torch.no_grad()
def exact(model, clips=CLIPS):
    return [model(torch.from_numpy(clip)[None])[0][0].numpy() for clip in clips]


@torch.no_grad()
def lively_model(head):
    """From its first weights, a subsampler's output hardly depends on the sound, and every frame has one token."""
    model = tiny_model(head)
    for name, tensor in model.encoder.subsampler.named_parameters():
        tensor *= 3 if "weight" in name else 0
    return model


def assert_same_tokens(found, wanted):
    spans = [[[(t.id, t.start_frame, t.end_frame) for t in row] for row in side] for side in (found, wanted)]
    assert spans[0] == spans[1]
    confidences = [[token.confidence for row in side for token in row] for side in (found, wanted)]
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-3)
    assert len(confidences[0]) > 5


def greedy(engine, clips):
    return head_of(engine._model.config).greedy(engine, clips)


def on_the_host(engine, config, clips):
    encoded = engine.encode(clips)
    return tdt_greedy(engine, config.head, encoded) if config.head.kind != "ctc" else list(map(ctc_greedy, encoded))


@pytest.fixture
def recorded(monkeypatch, device):
    """The shapes that are recorded. On a CPU a trace stands in for the graph.

    It has the same faults: it refuses to read a tensor's value, freezes every number, and overwrites its outputs.
    """
    shapes, record = [], replay.record

    def traced(function, inputs, sibling):
        trace = make_fx(lambda *tensors: function(*tensors))(*inputs)
        outputs = [torch.zeros_like(output) for output in function(*inputs)]
        return SimpleNamespace(replay=lambda: list(map(torch.Tensor.copy_, outputs, trace(*inputs)))), outputs

    def noted(function, inputs, sibling):
        shapes.append(tuple(inputs[0].shape))
        return (traced if device == CPU else record)(function, inputs, sibling)

    monkeypatch.setattr(replay, "record", noted)
    return shapes


@given(st.lists(st.integers(1, 120), max_size=40), st.integers(0, 150), st.integers(0, 30))
def test_batches_hold_every_clip_once_within_their_limits(lengths, max_samples, max_padding):
    groups = list(similar_lengths(lengths, max_samples, max_padding))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for rows in ([lengths[index] for index in group] for group in groups):
        assert rows[0] == max(rows)
        assert len(rows) == 1 or len(rows) * rows[0] <= max_samples
        assert len(rows) * rows[0] - sum(rows) <= max_padding


def test_clips_of_one_length_fill_their_batches():
    assert list(map(len, similar_lengths([10] * 7, 30, 0))) == [3, 3, 1]


@DEVICES
@pytest.mark.parametrize("head", ["ctc", "tdt", "rnnt"])
def test_decoding_on_the_device_finds_the_hosts_tokens(device, head):
    engine = TorchEngine(model := lively_model(head), device, torch.float32)
    assert_same_tokens(greedy(engine, CLIPS), on_the_host(engine, model.config, CLIPS))
    assert greedy(engine, []) == engine.encode([]) == []


@pytest.mark.parametrize(("blank_bias", "duration_bias"), [(0.7, 0), (0, [9, 0, 0]), (0.7, [9, 0, 0]), (0, [0, 0, 9])])
@torch.inference_mode()
def test_both_transducer_searches_keep_one_rule(blank_bias, duration_bias):
    """With blanks, stuck on a frame, and with the longest leaps."""
    config = tiny_model("tdt").config.head.model_copy(update={"durations": (0, 2, 7), "max_tokens_per_frame": 3})
    model = speechconf.nn.SpeechModel(tiny_model().config.model_copy(update={"head": config}))
    model.head.joint.output.bias[config.vocabulary_size] += blank_bias
    model.head.joint.output.bias[-3:] += torch.tensor(duration_bias)
    utterances = [torch.randn(frames, config.width) for frames in (30, 1, 61, 8)]
    wanted = tdt_greedy(TorchEngine(model, CPU, torch.float32), config, [frames.numpy() for frames in utterances])
    assert_same_tokens(GreedyTdt(model.head, config, CPU, graphs=False)(utterances), wanted)


@DEVICES
def test_a_lone_clip_is_recorded_once_its_shape_recurs(device, recorded):
    engine = TorchEngine(lively_model("ctc"), device, torch.float32, frozenset({"graphs", "streams"}))
    clips = [SPEECH[start : start + length] for start, length in enumerate([160, 32000, 9000, 31000, 20001])]
    found = [engine.encode([clip])[0] for clip in clips[:2]]
    assert not recorded
    found += [engine.encode([clip])[0] for clip in clips[2:]]
    assert recorded == [(1, 200, 80)]
    assert distance(found, exact(lively_model("ctc"), clips)) < 2e-3


@DEVICES
def test_recorded_transducer_steps_find_the_same_tokens(device, recorded):
    engine = TorchEngine(model := lively_model("tdt"), device, torch.float32, frozenset({"graphs"}))
    clips = [SPEECH[:70000], SPEECH[3000:70000], SPEECH[1000:70000]]
    assert_same_tokens(greedy(engine, clips), on_the_host(engine, model.config, clips))
    assert recorded[0][0] == 4
    assert {shape[0] for shape in recorded} <= {1, 2, 4}


def test_only_a_long_job_compiles_and_all_its_blocks_and_shapes_share_a_program(monkeypatch):
    programs, clock = [], SimpleNamespace(monotonic=partial(next, iter(range(100))))
    compile = partial(torch.compile, backend=lambda graph, _: programs.append(graph) or graph, fullgraph=True)
    monkeypatch.setattr(torch, "compile", compile)
    monkeypatch.setattr("speechconf.engines.pytorch.time", clock)  # Each call takes a second.
    torch.compiler.reset()
    engine = TorchEngine(tiny_model(), CPU, torch.float32, frozenset({"compile"}), compile_after_seconds=2)
    for rows, frames, compiled in (2, 9, 0), (2, 9, 0), (3, 3, 1), (2, 40, 1), (5, 17, 1):
        clips = [SPEECH[row : 1280 * frames] for row in range(rows)]
        assert distance(engine.encode(clips), exact(tiny_model(), clips)) < 1e-4
        assert len(programs) == compiled


@pytest.mark.parametrize(("job_seconds", "compiles"), [(3, False), (4, True), (None, True)])
def test_a_job_that_is_nearly_done_does_not_compile(monkeypatch, job_seconds, compiles):
    compiled, clock = [], SimpleNamespace(monotonic=partial(next, iter(range(100))))
    monkeypatch.setattr("speechconf.engines.pytorch.compile_blocks", compiled.append)
    monkeypatch.setattr("speechconf.engines.pytorch.time", clock)  # Each call takes a second.
    engine = TorchEngine(tiny_model(), CPU, torch.float32, frozenset({"compile"}), compile_after_seconds=2)
    engine.expect(job_seconds)
    for _ in range(3):
        greedy(engine, [SPEECH[:RATE]])
    assert bool(compiled) == compiles


@pytest.mark.parametrize(
    ("head", "error"),
    [
        ("ctc", torch.OutOfMemoryError("CUDA out of memory.")),
        ("tdt", torch.AcceleratorError("CUDA error: out of memory")),
        ("ctc", RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED")),
        ("ctc", RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`")),
    ],
)
def test_a_batch_is_split_until_it_fits_in_memory(head, error):
    engine, failures = TorchEngine(model := lively_model(head), CPU, torch.float32), []
    clips = [SPEECH[: 16000 + 100 * index] for index in range(9)]
    wanted = greedy(engine, clips)

    def refuse_large(_, inputs):
        if inputs[0].numel() > 2.5 * RATE:
            failures.append(len(inputs[0]))
            raise error

    model.frontend.register_forward_pre_hook(refuse_large)
    assert_same_tokens(greedy(engine, clips), wanted)
    assert failures[0] == 9
    failures.clear()
    assert_same_tokens(greedy(engine, clips), wanted)
    assert not failures
    with pytest.raises(UsageError, match=r"out of memory for 3\.0 s"):
        engine.encode([SPEECH[: 3 * RATE]])


@pytest.mark.parametrize("bias", [True, False])
def test_folding_norms_and_scales_changes_nothing(bias):
    wanted = exact(model := tiny_model(bias=bias))
    fold_input_scale(model.encoder)
    for block in model.encoder.blocks:
        fold_norms(block)
        assert block.attention.norm.weight is None
    assert distance(exact(model), wanted) < 1e-5


@DEVICES
def test_float16_survives_a_first_block_beyond_its_range(device):
    def loud():
        model = tiny_model()
        model.encoder.input_scale = 1e6
        return model

    model = loud()
    assert model.encoder.embed(model.frontend(torch.from_numpy(SPEECH)[None])[0])[0].abs().max() > 65504
    assert distance(TorchEngine(model, device, torch.float16).encode(CLIPS), exact(loud())) < 5e-3
    assert model.encoder.blocks[1].norm.weight.dtype == torch.float16


def test_a_model_that_overflows_float16_later_is_refused():
    model = tiny_model()
    model.encoder.blocks[1].feed_forward_in.output.bias.data += 1e6
    with pytest.raises(UsageError, match="overflows float16"):
        greedy(TorchEngine(model, CPU, torch.float16), CLIPS)


@DEVICES
def test_fp8_is_close_and_keeps_rows_apart(device):
    if device != CPU and torch.cuda.get_device_capability(device) < (8, 9):
        pytest.skip("no FP8")
    engine = TorchEngine(model := lively_model("ctc"), device, FP8)
    assert distance(engine.encode(CLIPS), exact(lively_model("ctc"))) < 0.1
    layer = model.encoder.blocks[0].feed_forward_in.expand
    assert isinstance(layer, Fp8Linear)
    x = (torch.randn(3, 32) * torch.tensor([[1], [1e5], [0]])).to(device, torch.bfloat16)
    torch.testing.assert_close(layer(x)[:1], layer(x[:1]))
    torch.testing.assert_close(layer(x)[2], layer.bias)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("", ""),
        (" Graphs , fp8,", "fp8 graphs"),
        ("all", "compile graphs kernels streams"),
        ("all,float16", "compile float16 graphs kernels streams"),
    ],
)
def test_the_switch(monkeypatch, value, expected):
    monkeypatch.setenv(FAST_VARIABLE, value)
    assert sorted(fast_paths()) == expected.split()


def test_the_switch_is_checked_everywhere_but_changes_nothing_on_a_cpu(monkeypatch, model_folders):
    monkeypatch.setenv(FAST_VARIABLE, "all,fp8")
    engine = speechconf.load(model_folders["ctc"], device="cpu", precision="bfloat16").engine
    assert engine.description == "PyTorch, bfloat16, cpu"
    monkeypatch.setenv(FAST_VARIABLE, "graph")
    with pytest.raises(UsageError, match="SPEECHCONF_GPU_FAST has 'graph'"):
        speechconf.load(model_folders["ctc"], device="cpu")


@pytest.mark.parametrize(
    ("card", "usable"), [((7, 0), False), ((7, 5), True), ((8, 9), True), ((10, 0), False), ((13, 0), True)]
)
def test_a_card_that_torch_has_no_kernels_for_is_not_chosen(monkeypatch, card, usable):
    answers = {"is_available": True, "device_count": 1, "get_device_capability": card, "get_device_name": "Volta"}
    answers["get_arch_list"] = ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"]
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    monkeypatch.setattr(choice, "ctypes", SimpleNamespace(CDLL=lambda _: SimpleNamespace(cuInit=lambda _: 0)))
    assert choice.torch_device("auto") == torch.device("cuda:0" if usable else "cpu")
    if not usable:
        with pytest.raises(UsageError, match="no kernels for Volta"):
            choice.torch_device("cuda")


@DEVICES
def test_a_program_may_set_its_own_float32_precision(device):
    cudnn = torch.backends.cudnn
    before, cudnn.rnn.fp32_precision = (cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision), "ieee"
    try:
        assert distance(TorchEngine(tiny_model(), device, torch.float32).encode(CLIPS), exact(tiny_model())) < 1e-3
        assert cudnn.conv.fp32_precision == before[0]
    finally:
        cudnn.rnn.fp32_precision = before[1]


def test_each_card_gets_a_precision_that_it_has(monkeypatch):
    def chosen(capability, precision, *fast):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        return gpu_dtype(torch.device("cuda"), precision, frozenset(fast))

    assert chosen((7, 5), "auto") == chosen((9, 0), "float32", "fp8") == torch.float32
    assert chosen((7, 5), "auto", "float16") == torch.float16
    assert chosen((9, 0), "auto") == chosen((8, 0), "auto", "float16") == torch.bfloat16
    assert chosen((8, 9), "auto", "fp8") == FP8
    with pytest.raises(UsageError, match="has no FP8"):
        chosen((8, 6), "auto", "fp8")


@pytest.mark.parametrize("head", [pytest.param(head, marks=GPU) for head in ("ctc", "tdt")])
@pytest.mark.parametrize("fast", ["streams", "graphs", "kernels", "compile", "all", "all,fp8"])
def test_fast_paths_on_a_gpu_from_two_threads(monkeypatch, head, fast):
    monkeypatch.setenv(FAST_VARIABLE, fast)
    device = torch.device("cuda", 0)
    if torch.cuda.get_device_capability(device) < ((8, 9) if "fp8" in fast else (8, 0)):
        pytest.skip("an older card")
    torch.compiler.reset()
    dtype = gpu_dtype(device, "auto", fast_paths())
    engine = TorchEngine(model := lively_model(head), device, dtype, fast_paths(), compile_after_seconds=0)
    calls = [CLIPS, [SPEECH], [np.resize(SPEECH, MAX_SAMPLES)], [SPEECH[5000:]]] * 4
    with ThreadPoolExecutor(2) as pool:
        for clips, found in zip(calls, pool.map(engine.encode, calls), strict=True):
            assert distance(found, exact(lively_model(head), clips)) < (0.2 if "fp8" in fast else 0.05)
    assert_same_tokens(greedy(engine, CLIPS), on_the_host(engine, model.config, CLIPS))
