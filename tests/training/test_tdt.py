import copy
import itertools
import math
from dataclasses import replace

import pytest
import torch
from singing import PLAIN, trainer
from support import TOKENIZER, tiny_model

import speechconf
from speechconf.config import TdtConfig
from speechconf.nn.heads import Joint
from speechconf.training.objectives import tdt as module
from speechconf.training.objectives.tdt import TdtObjective, tdt_loss
from speechconf.training.settings import LossSettings

TOKENS = 5


def case(durations, frames, counts, scale=1.0):
    torch.manual_seed(0)
    joint = Joint(
        TdtConfig(kind="tdt" if any(durations) else "rnnt", vocabulary_size=TOKENS, width=8, durations=durations)
    )
    encoded = (scale * torch.randn(len(frames), max(frames), 8)).requires_grad_()
    predictions = (scale * torch.randn(len(frames), max(counts) + 1, 8)).requires_grad_()
    ids = torch.randint(TOKENS, (len(frames), max(counts)))
    return joint, durations, encoded, torch.tensor(frames), predictions, ids, torch.tensor(counts)


def every_path(tokens, moves, durations, ids, frame=0, done=0):
    """The summed probability of all ways to finish from one cell."""
    total = 0
    for index, duration in enumerate(durations):
        move, landing = moves[frame, done, index].exp(), frame + duration
        if done < len(ids) and landing < len(tokens):
            rest = every_path(tokens, moves, durations, ids, landing, done + 1)
            total = total + tokens[frame, done, ids[done]].exp() * move * rest
        if duration and landing <= len(tokens):
            rest = (
                done == len(ids) if landing == len(tokens) else every_path(tokens, moves, durations, ids, landing, done)
            )
            total = total + tokens[frame, done, -1].exp() * move * rest
    return total


def gradients(losses, joint, encoded, predictions):
    weighted = losses @ torch.arange(1.0, len(losses) + 1)
    return torch.autograd.grad(weighted, [encoded, predictions, *joint.parameters()])


@pytest.mark.parametrize("durations", [(0, 1, 2, 3, 4), (1, 2), (0, 1), (2, 0, 1)])
def test_the_loss_and_its_gradient_are_those_of_every_path(durations):
    joint, _, encoded, frames, predictions, ids, counts = inputs = case(durations, [4, 3, 1, 2], [2, 1, 0, 0])
    wanted = []
    for row, (length, count) in enumerate(zip(frames, counts, strict=True)):
        scores = joint(encoded[row, :length, None], predictions[row, None])
        wanted.append(-every_path(*scores, durations, ids[row, :count]).log())
    found, wanted = tdt_loss(*inputs), torch.stack(wanted)
    torch.testing.assert_close(found, wanted)
    for ours, theirs in zip(*(gradients(x, joint, encoded, predictions) for x in (found, wanted)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_the_loss_is_that_of_transformers_in_any_chunks(monkeypatch):
    from transformers.loss.loss_tdt import tdt_loss as reference

    monkeypatch.setattr(module, "_CHUNK_SCORES", 100)
    joint, durations, encoded, frames, predictions, ids, counts = inputs = case((0, 1, 2, 3, 4), [40, 23], [9, 14], 4)
    scores = joint(encoded[:, :, None], predictions[:, None])
    found, wanted = tdt_loss(*inputs), reference(*scores, ids, frames, counts, TOKENS, durations, reduction="none")
    torch.testing.assert_close(found, wanted)
    for ours, theirs in zip(*(gradients(x, joint, encoded, predictions) for x in (found, wanted)), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize(("frames", "counts"), [([40, 23, 1, 5], [9, 14, 3, 0]), ([1, 1], [0, 0])])
def test_the_rnnt_loss_is_that_of_every_path_even_with_padding(frames, counts):
    joint, _, encoded, frames, predictions, ids, counts = case((0,), frames, counts, 4)
    wanted = []
    for row, (length, count) in enumerate(zip(frames, counts, strict=True)):
        scores, reached = joint(encoded[row, :length, None], predictions[row, None])[0].double(), {}
        for frame, done in itertools.product(range(length), range(count + 1)):
            ways = [reached[frame - 1, done] + scores[frame - 1, done, -1]] if frame else []
            ways += [reached[frame, done - 1] + scores[frame, done - 1, ids[row, done - 1]]] if done else []
            reached[frame, done] = torch.stack(ways).logsumexp(0) if ways else 0
        wanted.append(-reached[frame, done] - scores[frame, done, -1])
    padded = torch.nn.functional.pad(encoded, (0, 0, 0, 2))
    device = "cuda" if torch.cuda.is_available() else "cpu"  # torchaudio has a kernel for each.
    moved, inputs = copy.deepcopy(joint).to(device), (x.to(device) for x in (padded, frames, predictions, ids, counts))
    found, wanted = tdt_loss(moved, (0,), *inputs).cpu(), torch.stack(wanted).float()
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-5)
    ours, theirs = gradients(found, moved, encoded, predictions), gradients(wanted, joint, encoded, predictions)
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3, check_device=False)


def test_the_joints_output_is_never_held_whole():
    joint, largest, kept = Joint(TdtConfig(vocabulary_size=8192, width=4)), [], []
    joint.output.register_forward_hook(lambda _, __, output: largest.append(output.numel()))
    frames, count = 100, 30
    encoded, predictions = torch.randn(1, frames, 4, requires_grad=True), torch.randn(1, count + 1, 4)
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x.numel()) or x, lambda x: x):
        ids, sizes = torch.arange(count)[None], torch.tensor([[frames], [count]])
        loss = tdt_loss(joint, (0, 1, 2, 3, 4), encoded, sizes[0], predictions, ids, sizes[1])
    loss.sum().backward()
    whole = frames * count * 8192
    assert math.isfinite(loss.item()) and encoded.grad.any()
    assert max(largest) < whole / 5 and sum(kept) < whole / 50


@pytest.mark.parametrize(
    ("kind", "epochs", "loss"), [("tdt", 5, "{ctc: 0}"), ("rnnt", 10, "{ctc: 0.3, predictor_dropout: 0.1}")]
)
def test_a_transducer_learns(sung, tmp_path, kind, epochs, loss):
    changes = [f"model.head={{kind: {kind}, width: 32, layers: 1}}", "model.encoder.subsampling=depthwise8", *PLAIN]
    changes.append(f"loss={loss}")
    run = trainer(sung, tmp_path, *changes, "optimizer.learning_rate=1e-2", f"schedule.epochs={epochs}")
    losses = run.run() and [loss for _, loss in run.progress.curves["train/loss"]]
    assert sum(losses[-4:]) < sum(losses[:4]) / 2
    recognizer = speechconf.load(tmp_path / "model", precision="float32")
    recognizer.settings = replace(recognizer.settings, tone_share=2)  # Its unsure words are on pure tones.
    assert recognizer.transcribe(sung / "1.wav").text


def test_the_predictor_over_a_whole_text_is_the_one_that_searches_step():
    model, ids = tiny_model("tdt"), torch.randint(20, (3, 6))
    objective = TdtObjective(TOKENIZER, model.config, model.config.head, LossSettings())
    whole = objective._predictions(model.head, ids)
    model.head.predictor.cells[0].from_input = torch.nn.Sequential(model.head.predictor.cells[0].from_input)
    torch.testing.assert_close(whole, objective._predictions(model.head, ids))
