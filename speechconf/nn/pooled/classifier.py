"""The head that gives a whole utterance one label."""

from functools import partial

from torch import Tensor, nn

from speechconf.config import ClassifierConfig
from speechconf.nn.pooled.cnn import CnnBlock, MrCnn, MultiHeadMrCnn
from speechconf.nn.pooled.pooling import Pooling
from speechconf.nn.pooled.sequence import Conformer


class ClassifierHead(nn.Module):
    """A block that pools, and a linear layer."""

    def __init__(self, channels: int, config: ClassifierConfig) -> None:
        super().__init__()
        self.block = _block(channels, config)
        self.output = nn.Linear(self.block.output_size, len(config.labels))

    def forward(self, x: Tensor, lengths: Tensor | None = None) -> Tensor:
        """`(batch, time, channels)` to float32 log-probabilities, `(batch, 1, labels)`."""
        return self.output(self.block(x, lengths)).float().log_softmax(-1).unsqueeze(1)


def _block(channels: int, c: ClassifierConfig) -> Pooling | CnnBlock | MrCnn | MultiHeadMrCnn | Conformer:
    pooling = partial(
        Pooling, kind=c.pooling, layer_norm=c.layer_norm, dropout=c.dropout, window_frames=c.window_frames
    )
    match c.block:
        case "pooling":
            return pooling(channels)
        case "cnn":
            return CnnBlock(channels, c.width, c.kernel_sizes[0], layers=c.layers, causal=c.causal, pooling=pooling)
        case "mr-cnn":
            return MrCnn(
                channels, c.width, c.kernel_sizes, layers=c.layers, causal=c.causal, highway=c.highway, pooling=pooling
            )
        case "multi-head-mr-cnn":
            return MultiHeadMrCnn(
                channels,
                c.width,
                c.kernel_sizes,
                heads=c.heads,
                layers=c.layers,
                causal=c.causal,
                highway=c.highway,
                pooling=pooling,
            )
        case "conformer":
            return Conformer(channels, c.width, c.heads, c.kernel_sizes[0], c.layers, c.dropout, pooling=pooling)
