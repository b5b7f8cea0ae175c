"""The settings that define a model. They are strict and frozen, and are what `config.json` holds."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 1
HOP_SAMPLES = 160

# The upper limits are far above any real model. They keep a damaged config from exhausting memory.
Size = Annotated[int, Field(gt=0, le=1 << 20)]
Count = Annotated[int, Field(gt=0, le=512)]
Subsampling = Literal["conv4", "depthwise8"]
ConvNorm = Literal["batch", "layer"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


class EncoderConfig(Settings):
    mel_bins: Count = 80
    subsampling: Subsampling = "conv4"
    subsampling_channels: Size
    scale_input: bool = False
    """Multiply the subsampler's output by the square root of the width."""
    layers: Count
    width: Size
    heads: Count
    feed_forward_width: Size
    kernel_size: Count = 31
    conv_norm: ConvNorm = "layer"
    bias: bool = True
    """Whether the feed-forward, attention and convolution modules have biases."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if self.width % self.heads or self.width % 2:
            raise ValueError("width must be even and a multiple of heads")
        if self.kernel_size % 2 == 0:
            raise ValueError("kernel_size must be odd")
        return self

    @property
    def frame_samples(self) -> int:
        """The audio samples from one output frame to the next."""
        return HOP_SAMPLES * (4 if self.subsampling == "conv4" else 8)


class CtcConfig(Settings):
    kind: Literal["ctc"] = "ctc"
    vocabulary_size: Size
    """The tokenizer's size. The blank takes the next id."""


class TdtConfig(Settings):
    kind: Literal["tdt"] = "tdt"
    vocabulary_size: Size
    """The tokenizer's size. The blank takes the next id."""
    width: Size = 640
    layers: Count = 2
    durations: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)] = (0, 1, 2, 3, 4)
    max_tokens_per_frame: Count = 10


class ModelConfig(Settings):
    format_version: int = FORMAT_VERSION
    encoder: EncoderConfig
    head: Annotated[CtcConfig | TdtConfig, Field(discriminator="kind")]


def _paper(layers: int, width: int, heads: int) -> EncoderConfig:
    return EncoderConfig(
        layers=layers, width=width, heads=heads, feed_forward_width=4 * width, subsampling_channels=width
    )


# The three encoders of Gulati et al., "Conformer" (2020).
CONFORMER_S = _paper(layers=16, width=144, heads=4)
CONFORMER_M = _paper(layers=16, width=256, heads=4)
CONFORMER_L = _paper(layers=17, width=512, heads=8)
