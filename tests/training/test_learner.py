import pytest
import torch
from singing import PLAIN, gradient, longest, trainer
from torch.nn.functional import ctc_loss, kl_div

from speechconf.errors import TrainingError, UsageError
from speechconf.training.data.sampler import Rows


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-3)


def test_accumulation_gives_the_gradient_of_one_pass(sung, tmp_path):
    whole, split = (trainer(sung, tmp_path, *PLAIN, f"data.pass_seconds={seconds}") for seconds in (100, 1.5))
    rows = longest(whole)
    assert [len(one.load(rows)[1]) for one in (whole, split)] == [1, 4]
    assert_same(gradient(split, rows), gradient(whole, rows))


def test_activation_checkpointing_changes_no_gradient_even_with_dropout(sung, tmp_path):
    plain, saving = (trainer(sung, tmp_path, "loss.intermediate=0.3", f"activation_checkpointing={on}") for on in "01")
    assert_same(gradient(saving, saving.sampler.batch(0)), gradient(plain, plain.sampler.batch(0)))


@pytest.mark.parametrize("norm", ["layer", "batch"])
def test_padding_changes_no_gradient_and_no_statistic(sung, tmp_path, norm):
    tight, loose = (trainer(sung, tmp_path, *PLAIN, f"model.encoder.conv_norm={norm}") for _ in range(2))
    rows = tight.sampler.batch(0)
    assert_same(gradient(loose, Rows(rows.indices, 2 * rows.width)), gradient(tight, rows))
    assert_same(loose.learner.model.state_dict(), tight.learner.model.state_dict())


def test_batch_norm_refuses_to_see_only_part_of_a_batch(sung, tmp_path):
    with pytest.raises(UsageError, match="must be one pass"):
        trainer(sung, tmp_path, "model.encoder.conv_norm=batch", "data.pass_seconds=2")


def test_the_losses_follow_their_definitions(sung, tmp_path):
    options = "loss={intermediate: 0.3, consistency: 0.2, consistency_ramp_steps: 100}"
    made = trainer(sung, tmp_path, "model.encoder.dropout=0", options)
    model, (batch,) = made.learner.model, made.load(made.sampler.batch(0))[1]
    seen = []
    model.head.register_forward_hook(lambda module, inputs, output: seen.append(output))
    found = made.learner.accumulate([batch], target_count=7, step=25, speed=1.0)

    (middle, last), rows, expected = seen, len(batch.lengths), 0
    assert not last[0].equal(last[rows])
    for row in range(rows):
        frames, ids = -(-(batch.lengths[row] // 160) // 4), batch.targets.ids[row, : batch.targets.lengths[row]]
        for view, other in ((row, row + rows), (row + rows, row)):
            for weight, output in ((0.3, middle), (0.7, last)):
                sizes = frames, torch.tensor(len(ids))
                expected += weight * ctc_loss(output[view, :frames], ids, *sizes, last.shape[2] - 1, "sum") / 2
            divergence = kl_div(last[view, :frames], last[other, :frames], reduction="sum", log_target=True)
            expected += 0.2 * 0.25 * divergence / 2
    assert found.item() == pytest.approx(expected.item() / 7, rel=1e-5)


def test_the_average_follows_the_recent_weights(sung, tmp_path):
    learner = trainer(sung, tmp_path, "optimizer.average_share=0.1").learner
    for step in range(1000):
        learner.model.head.output.bias.data.fill_(step)
        learner.average.update(step)
    assert learner.average.model.head.output.bias[0].item() == pytest.approx(1000 / 1.1, rel=0.01)


def test_running_out_of_memory_comes_first_and_says_what_to_lower(sung, tmp_path):
    made = trainer(sung, tmp_path)

    def fill_memory(module, inputs):
        if inputs[0].shape[1] > 1.4 * 25:  # Only the longest utterances, at the slowest speed.
            raise torch.OutOfMemoryError("CUDA out of memory.")

    made.learner.model.encoder.blocks[0].register_forward_pre_hook(fill_memory)
    with pytest.raises(TrainingError, match=r"out of memory for 4 x 1.3 s.*data.pass_seconds below 5"):
        made.run()
    assert made.progress.step == 0


def test_a_run_of_losses_that_are_not_finite_changes_nothing_and_stops(sung, tmp_path, capsys):
    made = trainer(sung, tmp_path, "model.encoder.conv_norm=batch", "checkpoints.every_epochs=9")
    before = {name: tensor.clone() for name, tensor in made.learner.model.state_dict().items()}
    made.learner.model.encoder.subsampler.register_forward_hook(lambda _, __, out: (out[0] * torch.nan, out[1]))
    with pytest.raises(TrainingError, match=r"loss was not finite for 10 steps in a row.*learning_rate"):
        made.run()
    assert capsys.readouterr().err.count("skipped step") == 9
    torch.testing.assert_close(made.learner.model.state_dict(), before, atol=0, rtol=0)


def test_a_collapse_to_blanks_is_reported_early(sung, tmp_path, capsys):
    made = trainer(sung, tmp_path, "schedule.epochs=4", "checkpoints.every_epochs=4")
    made.learner.model.head.output.bias.data[-1] = 20
    made.run()
    messages = capsys.readouterr().err
    assert messages.index("outputs only blanks") < messages.index("Epoch 4,")


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_a_gpu_gives_the_gradient_of_the_cpu(sung, tmp_path):
    from speechconf.training.group import Group

    cpu, gpu = (trainer(sung, tmp_path, *PLAIN, group=Group(torch.device(name))) for name in ("cpu", "cuda"))
    rows = cpu.sampler.batch(0)
    torch.testing.assert_close(gradient(gpu, rows), gradient(cpu, rows), atol=5e-3, rtol=2e-2, check_device=False)
