"""What turns encoder frames into tokens. The blank is the last token id."""

import torch
from torch import Tensor, nn

from speechconf.config import CtcConfig, TdtConfig


class CtcHead(nn.Module):
    def __init__(self, encoder_width: int, config: CtcConfig) -> None:
        super().__init__()
        self.upsampling, self.outputs = config.upsampling, config.vocabulary_size + 1
        self.output = nn.Linear(encoder_width, self.upsampling * self.outputs)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, width)` to float32 log-probabilities, `(batch, upsampling * time, vocabulary + 1)`."""
        logits = self.output(x).float()
        if self.upsampling > 1:
            logits = logits.reshape(x.shape[0], -1, self.outputs)
        return logits.log_softmax(-1)

    def loss(self, log_probs: Tensor, frames: Tensor, ids: Tensor, id_counts: Tensor) -> Tensor:
        """Each row's negative log-likelihood of its `(batch, tokens)` ids, which is infinite if they do not fit."""
        return nn.functional.ctc_loss(log_probs.transpose(0, 1), ids, frames, id_counts, self.outputs - 1, "none")


class LstmCell(nn.Module):
    """One step of an LSTM, made of linear layers so that it is quantised and adapted like the rest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.from_input = nn.Linear(width, 4 * width)
        self.from_hidden = nn.Linear(width, 4 * width)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """Three `(batch, width)` tensors to the new hidden and cell states."""
        write, keep, candidate, read = (self.from_input(x) + self.from_hidden(hidden)).chunk(4, dim=-1)
        cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
        return read.sigmoid() * cell.tanh(), cell


class Predictor(nn.Module):
    """A transducer's prediction network. A sequence starts with the blank and a state of zeros."""

    def __init__(self, config: TdtConfig) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocabulary_size + 1, config.width)
        self.cells = nn.ModuleList(LstmCell(config.width) for _ in range(config.layers))
        self.projection = nn.Linear(config.width, config.width)

    def forward(self, tokens: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`(batch,)` ids and a `(batch, 2 * layers, width)` state to `(batch, width)` and the new state."""
        x, new_state = self.embedding(tokens), []
        for layer, lstm in enumerate(self.cells):
            x, cell = lstm(x, state[:, 2 * layer], state[:, 2 * layer + 1])
            new_state += [x, cell]
        return self.projection(x), torch.stack(new_state, dim=1)


class Joint(nn.Module):
    """Scores the next token, and how many frames to move on."""

    def __init__(self, config: TdtConfig) -> None:
        super().__init__()
        self.sizes = [config.vocabulary_size + 1, len(config.durations) if config.kind == "tdt" else 0]
        self.output = nn.Linear(config.width, sum(self.sizes))

    def forward(self, frames: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Two `(..., width)` tensors to float32 log-probabilities of the tokens and of the durations."""
        logits = self.output((frames + predictions).relu()).float()
        if not self.sizes[1]:  # An RNN-T's one duration is certain.
            return logits.log_softmax(-1), torch.zeros_like(logits[..., :1])
        tokens, durations = logits.split(self.sizes, dim=-1)
        return tokens.log_softmax(-1), durations.log_softmax(-1)


class TdtHead(nn.Module):
    """A transducer, with durations (Xu et al., 2023) or without (Graves, 2012). Searches call its two networks."""

    def __init__(self, encoder_width: int, config: TdtConfig) -> None:
        super().__init__()
        self.projection = nn.Linear(encoder_width, config.width)
        self.predictor = Predictor(config)
        self.joint = Joint(config)

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, time, encoder width)` to the frames that `joint` takes, `(batch, time, width)`."""
        return self.projection(x)
