"""Training a CTC head, with intermediate CTC (Lee and Watanabe, 2021) and CR-CTC (Yao et al., 2025) as options."""

import math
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

_BLANK_ODDS = 4


class CtcObjective(TranscriptionObjective):
    def __init__(self, tokenizer: Tokenizer, config: ModelConfig, settings: LossSettings) -> None:
        assert config.encoder is not None
        super().__init__(tokenizer, config.encoder.frame_samples, config.upsampling)
        self._settings, layers = settings, config.encoder.layers
        chosen = settings.intermediate_layers or (max(1, layers // 2),)
        self._intermediate_layers = set(chosen if settings.intermediate else ())
        if max(self._intermediate_layers, default=0) >= layers:
            raise UsageError(f"loss.intermediate_layers must come before the last layer, {layers}.")

    def prepare_head(self, model: SpeechModel, base_tokenizer: Tokenizer | None) -> None:
        head, outputs = cast(CtcHead, model.head), self.outputs
        if base_tokenizer is None:
            # From even odds, the word-start token may take the blank's role, and the alignment then drifts.
            head.output.bias.data[outputs - 1 :: outputs] = math.log(_BLANK_ODDS * outputs)
        elif len(base_tokenizer) < len(self.tokenizer):
            self._extend_output(head.output, base_tokenizer, head.upsampling)
            head.outputs = outputs

    def _outputs_needed(self, ids: list[int]) -> int:
        return len(ids) + sum(map(eq, ids, ids[1:]))  # A repeated token needs a blank between.

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        settings, encoder, head = self._settings, cast(ConformerEncoder, model.encoder), cast(CtcHead, model.head)
        views = 2 if settings.consistency else 1
        lengths = lengths.repeat(views)
        masking = settings.consistency_masking if settings.consistency else 1.0
        intermediate: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self._intermediate_layers:
                block = encoder.blocks[layer - 1]
                hooks.enter_context(block.register_forward_hook(lambda _, __, x: intermediate.append(head(x))))
            encoded, frames = encoder(augmenter.mask(features.repeat(views, 1, 1), lengths, masking), lengths)
        log_probs, frames = head(encoded), frames * self._outputs_per_frame
        ids, id_counts = targets.on(encoded.device)
        ctc = partial(
            head.loss, frames=frames.clamp(min=1), ids=ids.repeat(views, 1), id_counts=id_counts.repeat(views)
        )
        losses = ctc(log_probs)
        if intermediate:
            losses = losses.lerp(torch.stack(list(map(ctc, intermediate))).mean(0), settings.intermediate)
        if settings.consistency:
            other = log_probs.detach().roll(len(features), 0)
            divergence = (other.exp() * (other - log_probs)).sum(-1)
            divergence = zero_padding(divergence, length_mask(frames, other.shape[1])).sum(1)
            losses = losses + settings.consistency * min(1, step / settings.consistency_ramp_steps) * divergence
        return losses.view(views, -1).mean(0)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        log_probs, frames = model(waveforms, lengths)
        rows = zip(log_probs.cpu().numpy(), frames.tolist(), strict=True)
        return self._texts(ctc_greedy(row[:count]) for row, count in rows)
