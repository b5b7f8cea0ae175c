"""Training a CTC head, with intermediate CTC (Lee and Watanabe, 2021) and CR-CTC (Yao et al., 2025) as options."""

from collections import Counter
from collections.abc import Sequence
from operator import eq

import torch
from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES, EncoderConfig
from speechconf.corpora import Utterance
from speechconf.decoding.ctc import ctc_greedy
from speechconf.nn import SpeechModel, length_mask
from speechconf.nn.masks import zero_padding
from speechconf.scoring import wer
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.augment import Augmenter
from speechconf.training.settings import LossSettings
from speechconf.training.task import Target, Targets


class CtcTask:
    def __init__(self, tokenizer: Tokenizer, encoder: EncoderConfig, settings: LossSettings) -> None:
        self.tokenizer = tokenizer
        self.outputs = len(tokenizer) + 1
        self._frame_samples = encoder.frame_samples
        self._settings = settings
        self._taps = (settings.intermediate_layers or (max(1, encoder.layers // 2),)) if settings.intermediate else ()
        self._recased = 0
        self._uncovered: Counter[str] = Counter()

    def targets(self, utterances: Sequence[Utterance]) -> list[Target]:
        texts = self.tokenizer.recased([utterance.text for utterance in utterances])
        self._recased += sum(text != utterance.text for text, utterance in zip(texts, utterances, strict=True))
        return [self._target(text, ids) for text, ids in zip(texts, self.tokenizer.encode_many(texts), strict=True)]

    def _target(self, text: str, ids: list[int]) -> Target:
        if self.tokenizer.unknown_id in ids:
            self._uncovered.update(lacking := self.tokenizer.uncovered(text))
            return Target(ids, 0, ("with characters that the tokenizer lacks", " ".join(sorted(set(lacking)))))
        # A repeated token needs a blank between.
        frames = max(1, len(ids) + sum(map(eq, ids, ids[1:])))
        return Target(ids, (frames - 1) * self._frame_samples + HOP_SAMPLES)

    def remarks(self) -> list[str]:
        remarks = []
        if self._recased:
            remarks.append(f"The tokenizer has one letter case, so {self._recased:,} transcripts were changed to it.")
        if self._uncovered:
            listed = ", ".join(f"{character!r} ({count:,})" for character, count in self._uncovered.most_common(100))
            remarks.append(f"The tokenizer lacks {len(self._uncovered):,} of the corpus's characters: {listed}.")
        return remarks

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        settings, encoder = self._settings, model.encoder
        assert encoder is not None
        views = 2 if settings.consistency else 1
        lengths = lengths.repeat(views)
        masking = settings.consistency_masking if settings.consistency else 1.0
        x, frames = encoder.embed(augmenter.mask(features.repeat(views, 1, 1), lengths, masking), lengths)
        assert frames is not None
        mask = length_mask(frames, x.shape[1])
        ids, id_counts = targets.ids.to(x.device).repeat(views, 1), targets.lengths.repeat(views)

        def ctc(log_probs: Tensor) -> Tensor:
            blank = self.outputs - 1
            return nn.functional.ctc_loss(log_probs.transpose(0, 1), ids, frames.clamp(min=1), id_counts, blank, "none")

        intermediate = []
        for layer, block in enumerate(encoder.blocks, start=1):
            x = block(x, mask)
            if layer in self._taps:
                intermediate.append(ctc(model.head(x)))
        log_probs = model.head(x)
        losses = ctc(log_probs)
        if intermediate:
            losses = losses.lerp(torch.stack(intermediate).mean(0), settings.intermediate)
        if settings.consistency:
            other = log_probs.detach().roll(len(features), 0)
            divergence = zero_padding((other.exp() * (other - log_probs)).sum(-1), mask).sum(1)
            losses = losses + settings.consistency * min(1, step / settings.consistency_ramp_steps) * divergence
        return losses.view(views, -1).mean(0)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        log_probs, frames = model(waveforms, lengths)
        rows = zip(log_probs.cpu().numpy(), frames.tolist(), strict=True)
        texts = (self.tokenizer.decode([token.id for token in ctc_greedy(row[:count])]) for row, count in rows)
        return [" ".join(text.split()) for text in texts]

    def measure(self, utterances: Sequence[Utterance], predictions: Sequence[str]) -> dict[str, float]:
        references = [utterance.text for utterance in utterances]
        return {name: 100 * wer(references, predictions, cer=name == "CER").wer for name in ("WER", "CER")}
