"""The one place that asks which head a model has. Each kind decodes a batch with any engine."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from speechconf.config import ClassifierConfig, CtcConfig, ModelConfig, TdtConfig
from speechconf.engines.protocol import DeviceEngine, Engine
from speechconf.results import Token
from speechconf.search.beam import Beam, Ranking
from speechconf.search.ctc import ctc_greedy
from speechconf.search.ctc_beam import ctc_beam
from speechconf.search.tdt import tdt_greedy
from speechconf.search.tdt_beam import tdt_beam

type Waveforms = Sequence[np.ndarray]


class Head(ABC):
    labels: tuple[str, ...] = ()
    """Those of a classifier. A head without any gives tokens."""
    is_transducer = False
    """Whether it has a predictor and a joint, which a search steps."""

    @abstractmethod
    def decode(self, engine: Engine, waveforms: Waveforms, beams: Sequence[Beam | None], alone: bool) -> list[Any]:
        """The result for each waveform. `alone` is as for `Engine.encode`."""

    @abstractmethod
    def facts(self) -> dict[str, object]:
        """What `speechconf info` says of it."""


class TokenHead[Config: CtcConfig | TdtConfig](Head):
    def __init__(self, config: Config) -> None:
        self.config = config

    def decode(self, engine: Engine, waveforms: Waveforms, beams: Sequence[Beam | None], alone: bool) -> list[Ranking]:
        """Search each waveform with its beam, or greedily if it has none."""
        rankings: dict[int, Ranking] = {}
        if plain := [row for row, beam in enumerate(beams) if not beam]:
            decoded = self.greedy(engine, [waveforms[row] for row in plain], alone)
            rankings |= {row: iter([(tokens, 0.0)]) for row, tokens in zip(plain, decoded, strict=True)}
        if searched := {row: beam for row, beam in enumerate(beams) if beam}:
            encoded = engine.encode([waveforms[row] for row in searched], alone=alone)
            rankings |= zip(searched, self.search(engine, encoded, list(searched.values())), strict=True)
        return [rankings[row] for row in range(len(beams))]

    @abstractmethod
    def greedy(self, engine: Engine, waveforms: Waveforms, alone: bool = False) -> list[list[Token]]: ...

    @abstractmethod
    def search(self, engine: Engine, encoded: Sequence[np.ndarray], beams: Sequence[Beam]) -> list[Ranking]: ...

    def facts(self) -> dict[str, object]:
        return {"vocabulary_size": self.config.vocabulary_size}


class Ctc(TokenHead[CtcConfig]):
    def greedy(self, engine: Engine, waveforms: Waveforms, alone: bool = False) -> list[list[Token]]:
        if isinstance(engine, DeviceEngine):
            return engine.greedy_ctc(waveforms, blank=self.config.vocabulary_size)
        return list(map(ctc_greedy, engine.encode(waveforms, alone=alone)))

    def search(self, engine: Engine, encoded: Sequence[np.ndarray], beams: Sequence[Beam]) -> list[Ranking]:
        return list(map(ctc_beam, encoded, beams))


class Tdt(TokenHead[TdtConfig]):
    is_transducer = True

    def greedy(self, engine: Engine, waveforms: Waveforms, alone: bool = False) -> list[list[Token]]:
        if isinstance(engine, DeviceEngine):
            return engine.greedy_tdt(waveforms, self.config)
        return tdt_greedy(engine, self.config, engine.encode(waveforms, alone=alone))

    def search(self, engine: Engine, encoded: Sequence[np.ndarray], beams: Sequence[Beam]) -> list[Ranking]:
        # Every path of an RNN-T has a blank on every frame, so a limit would only spare those that skip a token.
        return tdt_beam(engine, self.config, encoded, beams, limit_blanks=self.config.kind == "tdt")


class Labels(Head):
    def __init__(self, config: ClassifierConfig) -> None:
        self.config, self.labels = config, config.labels

    def decode(
        self, engine: Engine, waveforms: Waveforms, beams: Sequence[Beam | None], alone: bool
    ) -> list[np.ndarray]:
        """The probability of each label."""
        return [np.exp(output[0], dtype=np.float64) for output in engine.encode(waveforms, alone=alone)]

    def facts(self) -> dict[str, object]:
        settings = self.config.model_dump(exclude={"kind", "labels"})
        # With a prefix, since the encoder has a width, layers and heads too.
        return {"labels": self.labels, **{f"head_{name}": value for name, value in settings.items()}}


def head_of(config: ModelConfig) -> Ctc | Tdt | Labels:
    match config.head:
        case CtcConfig():
            return Ctc(config.head)
        case TdtConfig():
            return Tdt(config.head)
        case ClassifierConfig():
            return Labels(config.head)
