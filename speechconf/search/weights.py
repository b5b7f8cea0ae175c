"""The settings of a search that users see. Nothing heavy is imported here."""

from dataclasses import asdict, dataclass
from numbers import Real

from speechconf.errors import UsageError

DEFAULT_BEAM = 8
MAX_BEAM = 256
MAX_WEIGHT = 20


@dataclass(frozen=True, slots=True)
class Weights:
    """How much hotwords and a language model count. `None` is the default for the kind of model."""

    hotword_weight: float | None = None
    """Multiplies the bonus of every hotword."""
    lm_weight: float | None = None
    """Multiplies the language model's log-probabilities."""
    word_bonus: float | None = None
    """Nats for each word, which make up for what a language model charges."""
    unknown_penalty: float | None = None
    """Nats off the log-probability of a word that the language model lacks, for each of its letters."""

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            if not (isinstance(value, Real) and least_weight(name) <= float(value) <= MAX_WEIGHT):
                bounds = f"from {least_weight(name)} to {MAX_WEIGHT}"
                raise UsageError(f"The {name.replace('_', ' ')} is {value!r}. Give a number {bounds}.")

    def given(self) -> dict[str, float]:
        return {name: value for name, value in asdict(self).items() if value is not None}


def least_weight(name: str) -> int:
    return -MAX_WEIGHT if name == "word_bonus" else 0
