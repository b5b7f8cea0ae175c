"""The settings of a training run. `docs/training.md` explains each."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from speechconf.config import CONFORMER_L, CONFORMER_M, CONFORMER_S, CtcConfig, EncoderConfig, ModelConfig, Settings

Positive = Annotated[float, Field(gt=0, le=1e6)]
# People turn a threshold off by making it huge.
Threshold = Annotated[float, Field(gt=0, le=1e30)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Few = Annotated[int, Field(ge=0, le=1000)]
Steps = Annotated[int, Field(gt=0)]
# Path's own expanduser raises on a folder named "~a".
Location = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]  # noqa: PTH111

MAX_VALID_SECONDS = 120
# SpecAugment's widest frequency mask, which is a third of its 80 bins.
USUAL_MASK_BINS = 27
_MAX_WEIGHTS = 10**10
PRESETS = {
    "conformer-xs": EncoderConfig(
        layers=4, width=144, heads=4, feed_forward_width=576, kernel_size=15, subsampling_channels=32
    ),
    "conformer-s": CONFORMER_S,
    "conformer-m": CONFORMER_M,
    "conformer-l": CONFORMER_L,
    # Rekesh et al., "Fast Conformer" (2023), large.
    "fastconformer": CONFORMER_L.model_copy(
        update={"subsampling": "depthwise8", "subsampling_channels": 256, "kernel_size": 9}
    ),
}
# What `speechconf train conformer-xs` starts from. The defaults suit hundreds of hours, and may learn nothing from one.
SMALL_DATA = {
    "augment": {"frequency_mask_bins": 15, "time_masks": 5},
    "loss": {"ctc": 0.3, "intermediate": 0.3},
    "optimizer": {"kind": "muon", "learning_rate": 4e-3, "weight_decay": 0.1},
    "data": {"batch_seconds": 45},
    "schedule": {"warmup_steps": 300},
}


class Section(Settings):
    model_config = ConfigDict(allow_inf_nan=False)


class DataSettings(Section):
    train: Location
    valid: Location
    tokenizer: Location | None = None
    max_seconds: Annotated[float, Field(gt=0, le=3600)] = 36.0
    batch_seconds: Positive = 120.0
    pass_seconds: Threshold = 600.0
    workers: Annotated[int, Field(ge=0, le=256)] | None = None


class ModelSettings(Section):
    preset: Literal["conformer-xs", "conformer-s", "conformer-m", "conformer-l", "fastconformer"] | None = None
    frontend: dict[str, Any] = Field(default_factory=dict)
    encoder: dict[str, Any] = Field(default_factory=dict)
    head: dict[str, Any] = Field(default_factory=dict)
    pretrained: str | None = None
    base: str | None = None
    adapter_rank: Annotated[int, Field(ge=0, le=1024)] = 16
    adapter_strength: Annotated[float, Field(gt=0, le=1)] = 1.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        """Stand-ins for the base and the corpus let a mistake show before either is read."""
        if self.base and self.pretrained:
            raise ValueError("set base, which goes on learning, or pretrained, which stays frozen, but not both")
        if (kind := self.head.get("kind", "ctc")) not in ("ctc", "rnnt", "tdt", "classifier"):
            raise ValueError(f"head.kind is ctc, rnnt, tdt or classifier, not {kind!r}")
        if fixed := self.head.keys() & {"labels", "vocabulary_size"}:
            raise ValueError(f"head.{fixed.pop()} follows from the data. Leave it out")
        base = None
        if self.base or self.pretrained:
            base = ModelConfig(encoder=CONFORMER_S, head=CtcConfig(vocabulary_size=2))
            if self.preset or self.frontend or self.encoder.keys() - {"dropout"}:
                raise ValueError(
                    "base and pretrained bring an encoder. Leave out preset, frontend, and all of encoder but dropout"
                )
        elif not (self.preset or self.encoder or kind == "classifier"):
            raise ValueError(f"it has no encoder. Set model.preset to one of {', '.join(PRESETS)}")
        encoder = self.config(base, {"labels": ("a", "b")} if kind == "classifier" else {"vocabulary_size": 2}).encoder
        if encoder and encoder.block_weights > _MAX_WEIGHTS:
            raise ValueError(f"its encoder has {encoder.block_weights:,} weights, and the limit is {_MAX_WEIGHTS:,}")
        return self

    def config(self, base: ModelConfig | None, from_data: dict[str, Any]) -> ModelConfig:
        """`from_data` is the part of the head that the corpus decides."""
        start = base.encoder if base else PRESETS.get(self.preset or "")
        encoder = (start.model_dump() if start else {}) | self.encoder
        frontend = base.frontend.model_dump() if base else {}
        if "labels" in from_data:
            # An utterance's own statistics would take away much of what tells its label.
            frontend.setdefault("statistics", "corpus")
        elif self.head or not self.base:
            # A new head learns short clips as they are, and would take the zeros for sound.
            frontend["pad_lone_words"] = False
        # pydantic reads a number from text, but not where it must be one of a few.
        head = {name: int(value) if str(value).isdecimal() else value for name, value in self.head.items()}
        parts = {
            "frontend": frontend | self.frontend,
            "encoder": encoder or None,
            "head": {"kind": "ctc"} | head | from_data,
        }
        return ModelConfig.model_validate(parts, strict=False)

    @property
    def adapted(self) -> bool:
        return bool(self.base and self.adapter_rank)


class AugmentSettings(Section):
    speeds: Annotated[tuple[Annotated[float, Field(ge=0.5, le=2)], ...], Field(min_length=1)] = (0.9, 1.0, 1.1)
    gain_db: Annotated[float, Field(ge=0, le=60)] = 0.0
    noise_share: Share = 0.0
    noise: Location | None = None
    snr_db: tuple[float, float] = (10.0, 30.0)
    reverb_share: Share = 0.0
    reverb: Location | None = None
    telephone_share: Share = 0.0
    time_warp_frames: Few = 0
    frequency_warp_bins: Few = 0
    frequency_masks: Few = 2
    frequency_mask_bins: Few | None = None
    time_masks: Few = 10
    time_mask_share: Share = 0.05

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.snr_db[0] > self.snr_db[1]:
            raise ValueError("snr_db is [lowest, highest]")
        for name in "noise", "reverb":
            if getattr(self, name) and not getattr(self, f"{name}_share"):
                raise ValueError(f"{name} is set, so set {name}_share too, such as 0.5")
        return self


class LossSettings(Section):
    ctc: Annotated[float, Field(ge=0, lt=1)] = 0.0
    predictor_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    intermediate: Share = 0.0
    intermediate_layers: tuple[Steps, ...] = ()
    consistency: Weight = 0.0
    consistency_masking: Annotated[float, Field(ge=0, le=10)] = 2.5
    consistency_ramp_steps: Steps = 2000
    label_smoothing: Share = 0.1


class OptimizerSettings(Section):
    kind: Literal["adamw", "muon"] = "adamw"
    learning_rate: Positive = 1.5e-3
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.98)
    weight_decay: Weight = 0.01
    head_rate_factor: Positive = 1.0
    max_gradient_norm: Threshold = 5.0
    average_share: Share = 0.05


class ScheduleSettings(Section):
    kind: Literal["cosine", "noam"] = "cosine"
    epochs: Positive = 50.0
    warmup_steps: Annotated[int, Field(ge=0)] = 1000
    max_minutes: Threshold | None = None


class CheckpointSettings(Section):
    every_epochs: Threshold = 1.0
    every_minutes: Threshold = 30.0
    keep: Steps = 5
    best: bool = False


class TrainSettings(Section):
    output: Location
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    threads: Steps | None = None
    activation_checkpointing: bool = False
    data: DataSettings
    model: ModelSettings
    augment: AugmentSettings = AugmentSettings()
    loss: LossSettings = LossSettings()
    optimizer: OptimizerSettings = OptimizerSettings()
    schedule: ScheduleSettings = ScheduleSettings()
    checkpoints: CheckpointSettings = CheckpointSettings()

    def resolved(self, config: ModelConfig) -> Self:
        """With the model written out, as the preset and the defaults made it."""
        if self.model.base:
            return self
        head = config.head.model_dump(mode="json", exclude={"vocabulary_size", "labels"})
        if self.model.pretrained:
            return self.model_copy(update={"model": ModelSettings(head=head, pretrained=self.model.pretrained)})
        encoder = config.encoder.model_dump() if config.encoder else {}
        model = ModelSettings(frontend=config.frontend.model_dump(), encoder=encoder, head=head)
        return self.model_copy(update={"model": model})

    def defining(self) -> dict[str, Any]:
        """The settings that a run must keep to be resumed, by dotted name. Data is known by its content."""
        kept = self.model_dump(mode="json", include={"seed", "model", "augment", "loss", "optimizer", "schedule"})
        del kept["augment"]["noise"], kept["augment"]["reverb"], kept["schedule"]["max_minutes"]
        return dict(_dotted(kept)) | {"data.batch_seconds": self.data.batch_seconds}


def _dotted(section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in section.items():
        yield from _dotted(value, f"{prefix}{name}.") if isinstance(value, dict) else [(prefix + name, value)]
