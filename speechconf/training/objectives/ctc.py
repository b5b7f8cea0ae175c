"""Training a CTC head, with intermediate CTC (Lee and Watanabe, 2021) and CR-CTC (Yao et al., 2025) as options."""

from operator import eq

import torch
from torch import Tensor

from speechconf.config import ModelConfig
from speechconf.errors import UsageError
from speechconf.nn import CtcHead, SpeechModel, length_mask
from speechconf.nn.masks import zero_padding
from speechconf.search.ctc import ctc_greedy
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.protocol import Targets
from speechconf.training.objectives.transcription import TranscriptionObjective
from speechconf.training.settings import LossSettings


class CtcObjective(TranscriptionObjective):
    def __init__(self, tokenizer: Tokenizer, config: ModelConfig, settings: LossSettings) -> None:
        assert config.encoder is not None
        super().__init__(tokenizer, config.encoder.frame_samples, config.upsampling)
        self._settings, layers = settings, config.encoder.layers
        self._taps = (settings.intermediate_layers or (max(1, layers // 2),)) if settings.intermediate else ()
        if max(self._taps, default=0) >= layers:
            raise UsageError(f"loss.intermediate_layers must come before the last layer, {layers}.")

    def _outputs_needed(self, ids: list[int]) -> int:
        return len(ids) + sum(map(eq, ids, ids[1:]))  # A repeated token needs a blank between.

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        settings, encoder, head = self._settings, model.encoder, model.head
        assert encoder is not None and isinstance(head, CtcHead)
        views = 2 if settings.consistency else 1
        lengths = lengths.repeat(views)
        masking = settings.consistency_masking if settings.consistency else 1.0
        x, frames = encoder.embed(augmenter.mask(features.repeat(views, 1, 1), lengths, masking), lengths)
        assert frames is not None
        mask = length_mask(frames, x.shape[1])
        frames = frames * self._outputs_per_frame
        ids, id_counts = targets.on(x.device)
        ids, id_counts = ids.repeat(views, 1), id_counts.repeat(views)

        def ctc(log_probs: Tensor) -> Tensor:
            return head.loss(log_probs, frames.clamp(min=1), ids, id_counts)

        intermediate = []
        for layer, block in enumerate(encoder.blocks, start=1):
            x = block(x, mask)
            if layer in self._taps:
                intermediate.append(ctc(head(x)))
        log_probs = head(x)
        losses = ctc(log_probs)
        if intermediate:
            losses = losses.lerp(torch.stack(intermediate).mean(0), settings.intermediate)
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
