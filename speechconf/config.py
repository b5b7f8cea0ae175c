"""The settings that define a model. They are strict and frozen, and are what `config.json` holds."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

FORMAT_VERSION = 3
HOP_SAMPLES = 160

# The upper limits are far above any real model. They keep a damaged config from exhausting memory.
Size = Annotated[int, Field(gt=0, le=1 << 20)]
Count = Annotated[int, Field(gt=0, le=512)]
_MAX_CONVOLUTIONS = 4096
Subsampling = Literal["conv4", "depthwise8"]
ConvNorm = Literal["batch", "layer"]
Statistics = Literal["utterance", "corpus"]
PoolingKind = Literal["mean", "max", "mean-max", "mean-std", "hierarchical", "attentive", "last"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True)


def _check_conformer(width: int, heads: int, kernel_size: int) -> None:
    if width % heads or width % 2:
        raise ValueError("width must be even and a multiple of heads")
    if kernel_size % 2 == 0:
        raise ValueError("a Conformer's kernel_size must be odd")


class FrontendConfig(Settings):
    statistics: Statistics = "utterance"
    """What normalises each mel bin. An utterance's own mean and spread take a voice's colour away with them."""
    mel_bins: Count | None = None
    """For a model without an encoder, where the default is 40. An encoder has its own setting."""
    pad_lone_words: bool = True
    """Whether a recogniser puts zeros around audio of under a second. That helps a model that knows only sentences."""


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
        _check_conformer(self.width, self.heads, self.kernel_size)
        return self

    @property
    def block_weights(self) -> int:
        """Those of all the blocks' matrices, which are nearly all that there are."""
        return self.layers * self.width * (4 * self.feed_forward_width + 8 * self.width)

    @property
    def frame_samples(self) -> int:
        """The audio samples from one output frame to the next."""
        return HOP_SAMPLES * (4 if self.subsampling == "conv4" else 8)


class CtcConfig(Settings):
    kind: Literal["ctc"] = "ctc"
    vocabulary_size: Size
    """The tokenizer's size. The blank takes the next id."""
    upsampling: Annotated[Literal[1, 2, 4], Field(exclude_if=lambda factor: factor == 1)] = 1
    """Outputs for each of the encoder's frames. At 80 ms, those are too few to spell speech letter by letter."""


def _by(name: str, usual: Any, exceptions: dict[str, Any]) -> Any:
    """A default that depends on the setting `name`. It is written out in `config.json`, like any other."""
    return Field(default_factory=lambda settings: exceptions.get(settings.get(name), usual))


class TdtConfig(Settings):
    """A transducer. The plain RNN-T is the one that predicts no durations: only its blank moves on, by one frame."""

    kind: Literal["tdt", "rnnt"] = "tdt"
    vocabulary_size: Size
    """The tokenizer's size. The blank takes the next id."""
    width: Size = 640
    layers: Count = 2
    durations: tuple[Annotated[int, Field(ge=0, le=512)], ...] = _by("kind", (0, 1, 2, 3, 4), {"rnnt": (0,)})
    max_tokens_per_frame: Count = 10

    @model_validator(mode="after")
    def _check_durations(self) -> Self:
        if self.kind == "rnnt" and self.durations != (0,):
            raise ValueError("durations are for the kind tdt")
        if self.kind == "tdt" and not any(self.durations):
            raise ValueError("durations needs one above 0. The kind rnnt has none")
        return self


class ClassifierConfig(Settings):
    """One label for a whole utterance. A block ignores the settings that it has no use for."""

    kind: Literal["classifier"] = "classifier"
    labels: Annotated[tuple[str, ...], Field(min_length=2)]
    block: Literal["pooling", "cnn", "mr-cnn", "multi-head-mr-cnn", "conformer"] = "mr-cnn"
    pooling: PoolingKind = _by("block", "mean-max", {"conformer": "last"})
    width: Size = 64
    """The filters of each convolution, or the Conformer's hidden size."""
    layers: Count = 1
    """The convolutions stacked for each kernel size, or the Conformer's blocks."""
    kernel_sizes: Annotated[tuple[Count, ...], Field(min_length=1)] = _by(
        "block", (3, 4, 5), {"cnn": (5,), "conformer": (31,)}
    )
    heads: Count = _by("block", 3, {"conformer": 4})
    """The MR-CNNs side by side, or the Conformer's attention heads."""
    highway: bool = False
    """Append the pooled input to an MR-CNN's output."""
    causal: bool = False
    """Whether the convolutions of a CNN or an MR-CNN see no later frames."""
    window_frames: Count = 3
    """Of hierarchical pooling."""
    layer_norm: bool = True
    """After each pooling."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _check(self) -> Self:
        ((label, count),) = Counter(self.labels).most_common(1)
        if count > 1:
            raise ValueError(f"labels has {label!r} more than once")
        if not all(label.strip() and not set(label) & set("\t\r\n") for label in self.labels):
            raise ValueError("a label must not be blank, or hold a tab or a line break")
        branches = len(self.kernel_sizes) * (self.heads if self.block == "multi-head-mr-cnn" else 1)
        if branches * self.layers > _MAX_CONVOLUTIONS:
            raise ValueError(f"kernel_sizes, heads and layers make more than {_MAX_CONVOLUTIONS} convolutions")
        if self.block in ("cnn", "conformer") and len(self.kernel_sizes) > 1:
            raise ValueError(f"kernel_sizes must hold one size for the block {self.block}")
        if self.block == "conformer":
            _check_conformer(self.width, self.heads, self.kernel_sizes[0])
        return self


class ModelConfig(Settings):
    format_version: int = 1
    """A folder has the oldest format that can hold it: 2 for an adapter or a head that upsamples, 3 for an RNN-T."""
    frontend: Annotated[FrontendConfig, Field(exclude_if=lambda value: value == FrontendConfig())] = FrontendConfig()
    encoder: EncoderConfig | None = None
    """Without one, a classifier takes the log-mel frames themselves."""
    head: Annotated[CtcConfig | TdtConfig | ClassifierConfig, Field(discriminator="kind")]

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        if self.encoder is None and not isinstance(self.head, ClassifierConfig):
            raise ValueError(f"a {self.head.kind} head needs an encoder")
        if self.frontend.mel_bins not in (None, self.mel_bins):
            raise ValueError("frontend.mel_bins is for a model without an encoder: set encoder.mel_bins instead")
        return self

    @property
    def mel_bins(self) -> int:
        return self.encoder.mel_bins if self.encoder else self.frontend.mel_bins or 40

    @property
    def frame_samples(self) -> int:
        """The audio samples from one of a recogniser's outputs to the next."""
        return (self.encoder.frame_samples if self.encoder else HOP_SAMPLES) // self.upsampling

    @property
    def upsampling(self) -> int:
        return self.head.upsampling if isinstance(self.head, CtcConfig) else 1


def _paper(layers: int, width: int, heads: int) -> EncoderConfig:
    return EncoderConfig(
        layers=layers, width=width, heads=heads, feed_forward_width=4 * width, subsampling_channels=width
    )


# The three encoders of Gulati et al., "Conformer" (2020).
CONFORMER_S = _paper(layers=16, width=144, heads=4)
CONFORMER_M = _paper(layers=16, width=256, heads=4)
CONFORMER_L = _paper(layers=17, width=512, heads=8)
