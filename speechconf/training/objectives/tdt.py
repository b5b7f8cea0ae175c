"""Training a transducer: the token-and-duration one (Xu et al., 2023), or the plain RNN-T.

A cell is a frame and a number of tokens emitted so far. From each, the next token leads any duration on, and the
blank any but zero. In an RNN-T those are 0 and 1. A path ends with a blank that lands just past the last frame.

The joint's output for all cells of 30 s would take gigabytes. So it is computed in chunks and cut down at once to
the few scores that the lattice needs, and is computed again, for its gradient, only where a likely path passes.
"""

import math
import warnings
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from speechconf.config import ModelConfig, TdtConfig
from speechconf.engines.device.tdt import GreedyTdt
from speechconf.nn import SpeechModel, TdtHead, length_mask
from speechconf.nn.heads import Joint
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.ctc import BLANK_ODDS, CtcLoss
from speechconf.training.objectives.protocol import Targets
from speechconf.training.objectives.transcription import TranscriptionObjective
from speechconf.training.settings import LossSettings

_CHUNK_SCORES = 4_000_000
_CPU_CHUNK_CELLS = 2048  # So that a small joint works within the cache.
# A cell that less of the probability passes through is left out of the gradient, though not of the loss.
_LEAST_OCCUPANCY = 1e-6
# Not minus infinity, whose gradients are NaN.
_LOG_ZERO = -1e9


class TdtObjective(TranscriptionObjective):
    def __init__(self, tokenizer: Tokenizer, config: ModelConfig, head: TdtConfig, settings: LossSettings) -> None:
        super().__init__(tokenizer, config.frame_samples, head.max_tokens_per_frame if 0 in head.durations else 1)
        self._head, self._settings = head, settings
        self._ctc = CtcLoss(config, settings if settings.ctc else LossSettings())

    def prepare_head(self, model: SpeechModel, base_tokenizer: Tokenizer | None) -> None:
        head = cast(TdtHead, model.head)
        if base_tokenizer is None:
            head.joint.output.bias.data[self.outputs - 1] = math.log(BLANK_ODDS * self.outputs)
        elif len(base_tokenizer) < len(self.tokenizer):
            embedding = head.predictor.embedding
            embedding.weight = self._extended(embedding.weight, base_tokenizer)
            self._extend_output(head.joint.output, base_tokenizer)
            embedding.num_embeddings = head.joint.sizes[0] = self.outputs

    def _outputs_needed(self, ids: list[int]) -> int:
        return len(ids) + 1  # With the final blank.

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        head, config, views = cast(TdtHead, model.head), self._head, self._ctc.views
        outputs, frames = self._ctc.outputs(model, features, lengths, augmenter)
        ids, id_counts = targets.on(frames.device)
        predictions = self._predictions(head, ids).repeat(views, 1, 1)
        predictions = nn.functional.dropout(predictions, self._settings.predictor_dropout, model.training)
        ids, id_counts = ids.repeat(views, 1), id_counts.repeat(views)
        losses = tdt_loss(head.joint, config.durations, outputs[-1].float(), frames, predictions, ids, id_counts)

        def ctc(log_probs: Tensor) -> Tensor:
            # A transducer can emit more tokens than it has frames, and CTC cannot.
            return nn.functional.ctc_loss(
                log_probs.transpose(0, 1), ids, frames, id_counts, config.vocabulary_size, "none", zero_infinity=True
            )

        if self._settings.ctc:
            # Without predictions the joint is a CTC head, so the auxiliary loss needs no weights of its own.
            log_probs = [head.joint(x, x.new_zeros(()))[0] for x in outputs]
            losses = losses.lerp(self._ctc(log_probs, frames, ctc, step), self._settings.ctc)
        return losses.view(views, -1).mean(0)

    def _predictions(self, head: TdtHead, ids: Tensor) -> Tensor:
        predictor, ids = head.predictor, nn.functional.pad(ids, (1, 0), value=self._head.vocabulary_size)
        state = torch.zeros(len(ids), 2 * self._head.layers, self._head.width, device=ids.device)
        layers = cast(list[nn.Linear], [layer for cell in predictor.cells for layer in cell.children()])
        # Autocast would convert a frozen predictor's weights again for every token.
        with torch.autocast(ids.device.type, enabled=False), warnings.catch_warnings():
            if all(type(layer) is nn.Linear for layer in layers):  # torch's LSTM takes all tokens in one call.
                warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
                pairs = zip(layers[::2], layers[1::2], strict=True)
                weights = [tensor for a, b in pairs for tensor in (a.weight, b.weight, a.bias, b.bias)]
                start = [part.contiguous() for part in state.transpose(0, 1).chunk(2)]
                x = torch.lstm(predictor.embedding(ids), start, weights, True, self._head.layers, 0, True, False, True)
                return predictor.projection(x[0])
            predictions = []
            for tokens in ids.T:
                prediction, state = predictor(tokens, state)
                predictions.append(prediction)
        return torch.stack(predictions, dim=1)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        encoded, frames = model(waveforms, lengths)
        search = GreedyTdt(cast(TdtHead, model.head), self._head, encoded.device, graphs=False)
        return self._texts(search([row[:count] for row, count in zip(encoded, frames.tolist(), strict=True)]))


def tdt_loss(
    joint: Joint,
    durations: Sequence[int],
    encoded: Tensor,
    frames: Tensor,
    predictions: Tensor,
    ids: Tensor,
    id_counts: Tensor,
) -> Tensor:
    """Each row's negative log-likelihood.

    `encoded` is `(batch, time, width)` with `frames` of at least 1, `ids` is `(batch, tokens)` with `id_counts`,
    and `predictions` is `(batch, tokens + 1, width)`: the predictor's output before each token, and after the last.
    """
    next_ids = nn.functional.pad(ids, (0, 1))
    time_mask, token_mask = length_mask(frames, encoded.shape[1]), length_mask(id_counts + 1, next_ids.shape[1])
    assert time_mask is not None and token_mask is not None
    real = time_mask[:, :, None] & token_mask[:, None, :]
    chunk_cells = max(1, _CHUNK_SCORES // max(joint.sizes[0], encoded.shape[2]))
    chunk_cells = 16 * chunk_cells if encoded.is_cuda else min(chunk_cells, _CPU_CHUNK_CELLS)
    all_frames, all_predictions = encoded.flatten(0, 1), predictions.flatten(0, 1)

    def scores_of(cells: Tensor) -> Tensor:
        """`(cells, 2 + durations)`: the log-probabilities of the next token, the blank and each duration."""
        row, frame, position = cells.T
        frame, position = row * encoded.shape[1] + frame, row * predictions.shape[1] + position
        tokens, moves = joint(all_frames.index_select(0, frame), all_predictions.index_select(0, position))
        return torch.cat([tokens.gather(1, next_ids.take(position[:, None])), tokens[:, -1:], moves], dim=1)

    # In float64: along a frame, scores are summed and then subtracted again.
    scores = encoded.new_zeros(*real.shape, 2 + len(durations), dtype=torch.float64)
    with torch.no_grad():
        scores[real] = torch.cat([scores_of(cells) for cells in real.nonzero().split(chunk_cells)]).double()
    with torch.enable_grad():
        lattice = scores.requires_grad_(), frames, id_counts
        losses = -_log_likelihoods(*lattice, durations) if any(durations) else _rnnt_losses(*lattice)
        (slopes,) = torch.autograd.grad(losses.sum(), scores)

    likely = real & (slopes[..., :2].sum(-1) < -_LEAST_OCCUPANCY)
    cells = likely.nonzero()
    again = torch.cat([checkpoint(scores_of, part, use_reentrant=False) for part in cells.split(chunk_cells)])
    # Zero in value, but with the loss's gradient.
    tangents = ((again - again.detach()) * slopes[likely].float()).sum(1)
    return losses.detach().float().index_add(0, cells[:, 0], tangents)


def _rnnt_losses(scores: Tensor, frames: Tensor, id_counts: Tensor) -> Tensor:
    """torchaudio's loss, for a vocabulary of two: the next token and the blank."""
    from torchaudio.functional import rnnt_loss  # It does not import beside every build of torch.

    scores = scores[:, : int(frames.max()), : int(id_counts.max()) + 1, :2].float()
    # One sure token and one sure blank lead to the first cell, so that the CUDA kernel has no lattice of one line.
    scores = nn.functional.pad(scores, (0, 0, 1, 0, 1, 0), value=_LOG_ZERO)
    scores[:, 0, 0, 0] = scores[:, 0, 1, 1] = 0
    ids = scores.new_zeros(len(scores), scores.shape[2] - 1, dtype=torch.int32)
    return rnnt_loss(scores, ids, frames.int() + 1, id_counts.int() + 1, reduction="none", fused_log_softmax=False)


def _log_likelihoods(scores: Tensor, frames: Tensor, id_counts: Tensor, durations: Sequence[int]) -> Tensor:
    """The forward algorithm, a frame at a time, over `(batch, time, tokens + 1, 2 + durations)`."""
    moves = [duration for duration in durations if duration]
    moving = scores[..., [2 + index for index, duration in enumerate(durations) if duration]]
    by_token, by_blank = (scores[..., :1] + moving).unbind(1), (scores[..., 1:2] + moving).unbind(1)
    staying = None
    if 0 in durations:
        # The score of emitting every token up to each without leaving the frame.
        steps = scores[..., :-1, 0] + scores[..., :-1, 2 + durations.index(0)]
        staying = nn.functional.pad(steps.cumsum(-1), (1, 0)).unbind(1)

    nowhere = torch.full_like(scores[:, 0, :, 0], _LOG_ZERO)
    start = nn.functional.pad(nowhere[:, 1:], (1, 0))
    arrivals = [[start], *([nowhere] for _ in range(scores.shape[1] + max(moves)))]
    blanks = []
    for frame in range(scores.shape[1]):
        here = torch.stack(arrivals[frame]).logsumexp(0)
        if staying:
            here = (here - staying[frame]).logcumsumexp(-1) + staying[frame]
        blanks.append(here[..., None] + by_blank[frame])
        emitted = nn.functional.pad((here[..., None] + by_token[frame])[:, :-1], (0, 0, 1, 0), value=_LOG_ZERO)
        for move, leaving in zip(moves, torch.logaddexp(blanks[-1], emitted).unbind(-1), strict=True):
            arrivals[frame + move].append(leaving)

    rows, kinds = torch.arange(len(frames), device=frames.device), torch.arange(len(moves), device=frames.device)
    last = frames[:, None] - frames.new_tensor(moves)
    endings = torch.stack(blanks, dim=1)[rows[:, None], last.clamp(min=0), id_counts[:, None], kinds]
    return endings.masked_fill(last < 0, _LOG_ZERO).logsumexp(1)
