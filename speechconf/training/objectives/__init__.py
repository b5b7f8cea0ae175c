"""What each head is trained on. `objective_for` is the one place in training that asks which head a model has."""

from speechconf.config import ClassifierConfig, CtcConfig, ModelConfig, TdtConfig
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.objectives.classification import ClassifierObjective
from speechconf.training.objectives.ctc import CtcObjective
from speechconf.training.objectives.protocol import Objective
from speechconf.training.objectives.tdt import TdtObjective
from speechconf.training.settings import LossSettings


def objective_for(config: ModelConfig, tokenizer: Tokenizer | None, loss: LossSettings) -> Objective:
    match config.head, tokenizer:
        case ClassifierConfig() as head, _:
            return ClassifierObjective(head.labels, loss)
        case CtcConfig(), Tokenizer() as tokens:
            return CtcObjective(tokens, config, loss)
        case TdtConfig() as head, Tokenizer() as tokens:
            return TdtObjective(tokens, config, head, loss)
    raise ValueError(f"a {config.head.kind} head needs a tokenizer")
