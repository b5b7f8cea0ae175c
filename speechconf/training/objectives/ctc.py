"""Training a CTC head, with intermediate CTC (Lee and Watanabe, 2021) and CR-CTC (Yao et al., 2025) as options."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from operator import eq
from typing import cast

import torch
from torch import Tensor

from speechconf.config import ModelConfig
from speechconf.errors import UsageError
from speechconf.nn import ConformerEncoder, CtcHead, SpeechModel, length_mask
from speechconf.nn.masks import zero_padding
from speechconf.search.ctc import ctc_greedy
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.protocol import Targets
from speechconf.training.objectives.transcription import TranscriptionObjective
from speechconf.training.settings import LossSettings

# Of a new head. From even odds, the word-start token may take the blank's role, and the alignment then drifts.
BLANK_ODDS = 4


class CtcLoss:
    """The loss of a CTC head, and the auxiliary one of a transducer."""

    def __init__(self, config: ModelConfig, settings: LossSettings) -> None:
        assert config.encoder is not None
        self._settings, layers = settings, config.encoder.layers
        self.views = 2 if settings.consistency else 1
        chosen = settings.intermediate_layers or (max(1, layers // 2),)
        self._intermediate_layers = set(chosen if settings.intermediate else ())
        if max(self._intermediate_layers, default=0) >= layers:
            raise UsageError(f"loss.intermediate_layers must come before the last layer, {layers}.")

    def outputs(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, augmenter: Augmenter
    ) -> tuple[list[Tensor], Tensor]:
        """The head's output for the intermediate layers and then the last, and its lengths, with rows for each view."""
        encoder, lengths = cast(ConformerEncoder, model.encoder), lengths.repeat(self.views)
        masking = self._settings.consistency_masking if self.views > 1 else 1.0
        encoded: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self._intermediate_layers:
                hooks.enter_context(encoder.blocks[layer - 1].register_forward_hook(lambda _, __, x: encoded.append(x)))
            last, frames = encoder(augmenter.mask(features.repeat(self.views, 1, 1), lengths, masking), lengths)
        return [model.head(x) for x in (*encoded, last)], (frames * model.config.upsampling).clamp(min=1)

    def __call__(self, log_probs: list[Tensor], frames: Tensor, ctc: Callable[[Tensor], Tensor], step: int) -> Tensor:
        """Each row's loss, from log-probabilities for each of `outputs`."""
        settings, (*intermediate, last) = self._settings, log_probs
        losses = ctc(last)
        if intermediate:
            losses = losses.lerp(torch.stack(list(map(ctc, intermediate))).mean(0), settings.intermediate)
        if settings.consistency:
            other = last.detach().roll(len(last) // 2, 0)
            divergence = (other.exp() * (other - last)).sum(-1)
            divergence = zero_padding(divergence, length_mask(frames, other.shape[1])).sum(1)
            losses = losses + settings.consistency * min(1, step / settings.consistency_ramp_steps) * divergence
        return losses


class CtcObjective(TranscriptionObjective):
    def __init__(self, tokenizer: Tokenizer, config: ModelConfig, settings: LossSettings) -> None:
        super().__init__(tokenizer, config.frame_samples * config.upsampling, config.upsampling)
        self._loss = CtcLoss(config, settings)

    def prepare_head(self, model: SpeechModel, base_tokenizer: Tokenizer | None) -> None:
        head, outputs = cast(CtcHead, model.head), self.outputs
        if base_tokenizer is None:
            head.output.bias.data[outputs - 1 :: outputs] = math.log(BLANK_ODDS * outputs)
        elif len(base_tokenizer) < len(self.tokenizer):
            self._extend_output(head.output, base_tokenizer, head.upsampling)
            head.outputs = outputs

    def _outputs_needed(self, ids: list[int]) -> int:
        return len(ids) + sum(map(eq, ids, ids[1:]))  # A repeated token needs a blank between.

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        log_probs, frames = self._loss.outputs(model, features, lengths, augmenter)
        (ids, id_counts), views = targets.on(frames.device), self._loss.views
        ctc = partial(
            cast(CtcHead, model.head).loss, frames=frames, ids=ids.repeat(views, 1), id_counts=id_counts.repeat(views)
        )
        return self._loss(log_probs, frames, ctc, step).view(views, -1).mean(0)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        log_probs, frames = model(waveforms, lengths)
        rows = zip(log_probs.cpu().numpy(), frames.tolist(), strict=True)
        return self._texts(ctc_greedy(row[:count]) for row, count in rows)
