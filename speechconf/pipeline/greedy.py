"""The likeliest token at each step, for either head."""

from collections.abc import Sequence

import numpy as np

from speechconf.config import ModelConfig, TdtConfig
from speechconf.engines import Engine, GreedyEngine
from speechconf.results import Token
from speechconf.search.ctc import ctc_greedy
from speechconf.search.tdt import tdt_greedy


def greedy(engine: Engine, config: ModelConfig, waveforms: Sequence[np.ndarray], alone: bool) -> list[list[Token]]:
    if isinstance(engine, GreedyEngine):
        return engine.greedy(waveforms)
    encoded = engine.encode(waveforms, alone=alone)
    if isinstance(config.head, TdtConfig):
        return tdt_greedy(engine, config.head, encoded)
    return [ctc_greedy(log_probs) for log_probs in encoded]
