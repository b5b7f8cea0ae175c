"""The whole model, from waveforms to its head's output."""

from torch import Tensor, nn

from speechconf.config import CtcConfig, ModelConfig
from speechconf.nn.conformer import ConformerEncoder
from speechconf.nn.frontend import LogMel
from speechconf.nn.heads import CtcHead, TdtHead


class SpeechModel(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.frontend = LogMel(config.encoder.mel_bins)
        self.encoder = ConformerEncoder(config.encoder)
        width, head = config.encoder.width, config.head
        self.head = CtcHead(width, head) if isinstance(head, CtcConfig) else TdtHead(width, head)

    def forward(self, waveforms: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """`(batch, samples)` at 16 kHz, at least 160 wide, to `(batch, frames, outputs)` and its lengths."""
        features, lengths = self.frontend(waveforms, lengths)
        x, lengths = self.encoder(features.to(next(self.encoder.parameters()).dtype), lengths)
        return self.head(x.to(features.dtype)), lengths
