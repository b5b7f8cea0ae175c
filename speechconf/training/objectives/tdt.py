"""Training a token-and-duration transducer."""

import torch
from torch import Tensor, nn

from speechconf.config import EncoderConfig, TdtConfig
from speechconf.engines.device.tdt import GreedyTdt
from speechconf.nn import SpeechModel, TdtHead
from speechconf.text.tokenizer import Tokenizer
from speechconf.training.data.augment import Augmenter
from speechconf.training.objectives.protocol import Targets
from speechconf.training.objectives.tdt_loss import tdt_loss
from speechconf.training.objectives.transcription import TranscriptionObjective


class TdtObjective(TranscriptionObjective):
    def __init__(self, tokenizer: Tokenizer, encoder: EncoderConfig, head: TdtConfig) -> None:
        super().__init__(tokenizer, encoder.frame_samples, head.max_tokens_per_frame if 0 in head.durations else 1)
        self._head = head

    def _outputs_needed(self, ids: list[int]) -> int:
        return len(ids) + 1  # With the final blank.

    def losses(
        self, model: SpeechModel, features: Tensor, lengths: Tensor, targets: Targets, augmenter: Augmenter, step: int
    ) -> Tensor:
        head, config = model.head, self._head
        assert isinstance(head, TdtHead)
        encoded, frames = model.from_features(augmenter.mask(features, lengths), lengths)
        assert frames is not None
        ids, id_counts = targets.on(encoded.device)
        state = torch.zeros(len(ids), 2 * config.layers, config.width, device=encoded.device)
        predictions = []
        # Autocast would convert a frozen predictor's weights again for every token.
        with torch.autocast(encoded.device.type, enabled=False):
            for tokens in nn.functional.pad(ids, (1, 0), value=config.vocabulary_size).T:
                prediction, state = head.predictor(tokens, state)
                predictions.append(prediction)
        stacked = torch.stack(predictions, dim=1)
        return tdt_loss(head.joint, config.durations, encoded.float(), frames.clamp(min=1), stacked, ids, id_counts)

    def predict(self, model: SpeechModel, waveforms: Tensor, lengths: Tensor) -> list[str]:
        assert isinstance(model.head, TdtHead)
        encoded, frames = model(waveforms, lengths)
        search = GreedyTdt(model.head, self._head, encoded.device, graphs=False)
        return self._texts(search([row[:count] for row, count in zip(encoded, frames.tolist(), strict=True)]))
