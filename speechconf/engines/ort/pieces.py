"""The pieces that a model is exported in. Each kind is traced once, without weights, and stamped out for each block.

`traces/` has those of the pretrained models, which therefore need no torch. `make traces` writes them again.
"""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from speechconf.config import CtcConfig, ModelConfig, TdtConfig

TRACES = Path(__file__).with_name("traces")
# The modules of a block, in their order, and the kind of each.
_BLOCK = {
    "feed_forward_in": "feed_forward",
    "attention": "attention",
    "convolution": "convolution",
    "feed_forward_out": "feed_forward",
    "norm": "norm",
}


@dataclass(frozen=True)
class Piece:
    kind: str
    prefix: str
    """What its weights' names start with."""
    settings: str
    """All that its trace may depend on."""
    size: int | None = None
    """The one size that its trace leaves open, since pruning or fine-tuning changes it."""

    @property
    def trace(self) -> Path:
        return TRACES / f"{self.kind}-{hashlib.sha256(self.settings.encode()).hexdigest()[:8]}.onnx"

    @property
    def is_residual(self) -> bool:
        return self.kind in ("feed_forward", "attention", "convolution")

    @property
    def is_framewise(self) -> bool:
        """Whether each frame's output depends on that frame alone."""
        return self.kind in ("feed_forward", "norm")


def pieces_of(config: ModelConfig) -> list[Piece]:
    """Those from the waveform to the head's output, and then a transducer's predictor and joint."""
    encoder, head = config.encoder, config.head
    # Without defaults, so that a new setting leaves the names of the traces as they are.
    shape = encoder and encoder.model_dump(exclude={"layers", "feed_forward_width", "dropout"}, exclude_defaults=True)
    pieces = [Piece("input", "", f"{shape} {config.mel_bins} {config.frontend.statistics}")]
    for layer in range(encoder.layers if encoder else 0):
        for name, kind in _BLOCK.items():
            size = encoder.feed_forward_width if encoder and kind == "feed_forward" else None
            pieces.append(Piece(kind, f"encoder.blocks.{layer}.{name}.", str(shape), size))
    width = encoder.width if encoder else config.mel_bins
    settings = f"{width} {head.kind} {head.model_dump(exclude={'vocabulary_size'}, exclude_defaults=True)}"
    if isinstance(head, TdtConfig):
        tokens, durations = head.vocabulary_size + 1, len(head.durations) if head.kind == "tdt" else 0
        return [
            *pieces,
            Piece("head", "head.", settings),
            Piece("predictor", "head.predictor.", settings, tokens),
            Piece("joint", "head.joint.", settings, tokens + durations),
        ]
    size = (head.vocabulary_size + 1) * head.upsampling if isinstance(head, CtcConfig) else None
    return [*pieces, Piece("head", "head.", settings, size)]
