"""A pretrained model made ready to learn: with adapters or whole, and with its own head, more tokens or a new head."""

import unicodedata
from functools import cache, partial

import torch
from torch import Tensor, nn

from speechconf.audio import SAMPLE_RATE
from speechconf.config import ModelConfig
from speechconf.nn import CtcHead, SpeechModel, TdtHead
from speechconf.nn.convolution import MaskedBatchNorm
from speechconf.store import StoredModel
from speechconf.store.weights import load_network
from speechconf.text.tokenizer import Tokenizer
from speechconf.text.vocabulary import pieces
from speechconf.training.optimization.adapters import adapt
from speechconf.training.settings import MAX_VALID_SECONDS, TrainSettings


def continued(
    base: StoredModel,
    config: ModelConfig,
    tokenizer: Tokenizer | None,
    new_head: nn.Module | None,
    settings: TrainSettings,
    frozen_dtype: torch.dtype,
) -> SpeechModel:
    """`config` and `tokenizer` are the new model's. Without `new_head`, the tokenizer starts as the base's does."""
    model = load_network(base)
    assert model.encoder is not None and config.encoder is not None
    for module in model.modules():
        if isinstance(module, nn.Dropout):
            module.p = config.encoder.dropout
        if isinstance(module, MaskedBatchNorm):  # A few speakers' statistics would spoil it for all others.
            module.requires_grad_(False)
    if settings.model.pretrained:
        model.requires_grad_(False)
    elif rank := settings.model.adapter_rank:
        seconds = max(MAX_VALID_SECONDS, (1.25 * settings.data.max_seconds + 1) / min(settings.augment.speeds))
        adapt(model, rank, frozen_dtype, round(seconds * SAMPLE_RATE))
    model.config = config
    if new_head is not None:
        model.head = new_head  # type: ignore[assignment]
        if settings.model.base:
            _to_unit_scale(model.encoder.blocks[-1].get_submodule("norm"))
    elif tokenizer and base.tokenizer and len(tokenizer) > len(base.tokenizer):
        assert isinstance(model.head, CtcHead | TdtHead)
        _add_tokens(model.head, base.tokenizer, tokenizer)
    return model


def _to_unit_scale(norm: nn.Module) -> None:
    """The TDT Parakeet's frames are of size 0.05, from which a new head would learn far too slowly."""
    size = norm.get_parameter("weight").detach().square().mean().sqrt()
    for name, weight in list(norm.named_parameters()):
        norm.register_parameter(name, nn.Parameter(weight.detach() / size))


def _add_tokens(head: CtcHead | TdtHead, old: Tokenizer, new: Tokenizer) -> None:
    """New rows go before the blank's. An accented letter starts as its plain one, a little less likely."""
    known, likes = {piece: id for id, piece in enumerate(pieces(old))}, []
    for id in range(len(old), len(new)):
        plain = unicodedata.normalize("NFKD", new.decode([id]))[:1]
        likes.append(known.get(plain, known.get(plain.lower())))
    grown = partial(_grown, groups=head.upsampling if isinstance(head, CtcHead) else 1, tokens=len(old), likes=likes)
    if isinstance(head, CtcHead):
        output, head.outputs = head.output, len(new) + 1
    else:
        output, head.joint.sizes[0] = head.joint.output, len(new) + 1
        embedding = head.predictor.embedding
        embedding.weight, embedding.num_embeddings = grown(embedding.weight), len(new) + 1
    output.weight, output.bias = grown(output.weight), grown(output.bias, offset=-2.0)
    output.out_features = len(output.bias)


def _grown(weight: Tensor, groups: int, tokens: int, likes: list[int | None], offset: float = 0.0) -> nn.Parameter:
    """`weight` has `groups` runs of rows, each of which starts with those of the `tokens`."""
    rows = weight.detach().unflatten(0, (groups, -1))
    added = torch.stack([rows[:, :tokens].mean(1) if like is None else rows[:, like] for like in likes], dim=1)

    def around(old: Tensor, new: Tensor) -> Tensor:
        return torch.cat([old[:, :tokens], new, old[:, tokens:]], dim=1).flatten(0, 1)

    grown = nn.Parameter(around(rows, added + offset))
    if not weight.requires_grad:
        # Only the new rows learn. AdamW would steadily push down every token that the data happens to lack.
        is_new = around(torch.zeros_like(rows), torch.ones_like(added)).bool()
        is_new_on = cache(is_new.to)  # A copy in every step would wait for the device.
        grown.register_hook(lambda gradient: gradient * is_new_on(gradient.device))
    return grown
