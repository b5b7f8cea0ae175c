"""The whole model, from waveforms to its head's output."""

import torch
from torch import Tensor, nn

from speechconf.config import CtcConfig, ModelConfig, TdtConfig
from speechconf.nn.conformer import ConformerEncoder
from speechconf.nn.frontend import LogMel
from speechconf.nn.heads import CtcHead, TdtHead
from speechconf.nn.pooled.classifier import ClassifierHead


def create_head(config: ModelConfig) -> CtcHead | TdtHead | ClassifierHead:
    width = config.encoder.width if config.encoder else config.mel_bins
    if isinstance(config.head, CtcConfig):
        return CtcHead(width, config.head)
    return TdtHead(width, config.head) if isinstance(config.head, TdtConfig) else ClassifierHead(width, config.head)


class SpeechModel(nn.Module):
    """A frontend, an encoder and a head. A classifier may have no encoder."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.frontend = LogMel(config.mel_bins, config.frontend.statistics)
        self.encoder = ConformerEncoder(config.encoder) if config.encoder else None
        self.head = create_head(config)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """`(batch, samples)` at 16 kHz, at least 160 wide, to `(batch, frames, outputs)` and its lengths.

        A classifier gives one frame, which holds the log-probabilities of its labels.
        """
        return self.from_features(*self.frontend(waveforms, lengths))

    def from_features(self, features: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """All of `forward` that follows the frontend, from `(batch, time, mel_bins)`."""
        x = features
        if self.encoder is not None:
            x, lengths = self.encoder(x.to(next(self.encoder.parameters()).dtype), lengths)
            x = x.to(features.dtype)
        if isinstance(self.head, ClassifierHead):
            return self.head(x, lengths), None if lengths is None else torch.ones_like(lengths)
        return self.head(x), None if lengths is None else lengths * self.config.upsampling
