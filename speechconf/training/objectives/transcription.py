"""What the CTC and transducer objectives have in common."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

import torch
from torch import Tensor, nn

from speechconf.config import HOP_SAMPLES
from speechconf.corpora import Utterance
from speechconf.results import Token
from speechconf.scoring import wer
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.vocabulary import similar_tokens
from speechconf.training.objectives.protocol import Target


class TranscriptionObjective(ABC):
    def __init__(self, tokenizer: Tokenizer, frame_samples: int, outputs_per_frame: int = 1) -> None:
        self.tokenizer = tokenizer
        self.outputs = len(tokenizer) + 1
        self._frame_samples, self._outputs_per_frame = frame_samples, outputs_per_frame
        self._recased = 0
        self._uncovered: Counter[str] = Counter()

    @abstractmethod
    def _outputs_needed(self, ids: list[int]) -> int: ...

    def targets(self, utterances: Sequence[Utterance]) -> list[Target]:
        texts = self.tokenizer.recased([utterance.text for utterance in utterances])
        self._recased += sum(text != utterance.text for text, utterance in zip(texts, utterances, strict=True))
        return [self._target(text, ids) for text, ids in zip(texts, self.tokenizer.encode_many(texts), strict=True)]

    def _target(self, text: str, ids: list[int]) -> Target:
        if self.tokenizer.unknown_id in ids:
            self._uncovered.update(lacking := self.tokenizer.uncovered(text))
            return Target(ids, 0, ("with characters that the tokenizer lacks", " ".join(sorted(set(lacking)))))
        frames = max(1, -(-self._outputs_needed(ids) // self._outputs_per_frame))
        return Target(ids, (frames - 1) * self._frame_samples + HOP_SAMPLES)

    def remarks(self) -> list[str]:
        remarks = []
        if self._recased:
            remarks.append(f"The tokenizer has one letter case, so {self._recased:,} transcripts were changed to it.")
        if self._uncovered:
            listed = ", ".join(f"{character!r} ({count:,})" for character, count in self._uncovered.most_common(100))
            remarks.append(f"The tokenizer lacks {len(self._uncovered):,} of the corpus's characters: {listed}.")
        return remarks

    def _extend_output(self, output: nn.Linear, old: Tokenizer, groups: int = 1) -> None:
        """A new token starts a little less likely than the one that it is copied from."""
        output.weight, output.bias = (
            self._extended(output.weight, old, groups),
            self._extended(output.bias, old, groups, -2.0),
        )
        output.out_features = len(output.bias)

    def _extended(self, weight: Tensor, old: Tokenizer, groups: int = 1, offset: float = 0.0) -> nn.Parameter:
        """`weight` has `groups` runs of rows, each of which starts with those of the `old` tokens.

        The new tokens' rows follow those.
        """
        rows, count = weight.detach().unflatten(0, (groups, -1)), len(old)
        texts = (self.tokenizer.decode([id]) for id in range(count, len(self.tokenizer)))
        added = torch.stack([rows[:, ids].mean(1) for ids in similar_tokens(old, texts)], dim=1)

        def inserted(kept: Tensor, new: Tensor) -> Tensor:
            return torch.cat([kept[:, :count], new, kept[:, count:]], dim=1).flatten(0, 1)

        extended = nn.Parameter(inserted(rows, added + offset))
        if not weight.requires_grad:
            # Only the new rows are trained. AdamW would steadily push down every token that the data happens to lack.
            is_new = inserted(torch.zeros_like(rows), torch.ones_like(added)).bool()
            is_new_on = cache(is_new.to)  # A copy in every step would wait for the device.
            extended.register_hook(lambda gradient: gradient * is_new_on(gradient.device))
        return extended

    def _texts(self, decoded: Iterable[Sequence[Token]]) -> list[str]:
        return [" ".join(self.tokenizer.decode([token.id for token in tokens]).split()) for tokens in decoded]

    def measure(self, utterances: Sequence[Utterance], predictions: Sequence[str]) -> dict[str, float]:
        references = [utterance.text for utterance in utterances]
        return {name: 100 * wer(references, predictions, cer=name == "CER").wer for name in ("WER", "CER")}
