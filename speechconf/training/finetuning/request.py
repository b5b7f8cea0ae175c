"""What the user asks of `finetune`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from speechconf.options import DEFAULT_MODEL, Precision
from speechconf.text.normalize import Normalization

Method = Literal["adapters", "full"]
Goal = Literal["auto", "transcribe", "classify"]


@dataclass(frozen=True)
class Request:
    data: Path
    output: Path
    model: str = DEFAULT_MODEL
    valid: Path | None = None
    max_minutes: float | None = None
    method: Method = "adapters"
    task: Goal = "auto"
    normalize: Normalization = "basic"
    device: str = "auto"
    precision: Precision = "auto"
    threads: int | None = None
    language: str | None = None

    @property
    def work(self) -> Path:
        """Beside the output, which gets shared. It is hidden, so that inside the data it is not read as a corpus."""
        output = self.output.resolve()
        return output.parent / f".{output.name}.finetuning"

    @property
    def max_seconds(self) -> float:
        return 60 * (self.max_minutes or math.inf)
