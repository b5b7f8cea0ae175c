"""Turn a padded batch of sequences into one vector each, in several ways."""

from functools import partial

import torch

from speechconf import nn

x, lengths = torch.randn(2, 60, 40), torch.tensor([60, 25])

for block in (
    nn.Pooling(40, "attentive"),
    nn.CnnBlock(40, 64, kernel_size=5, layers=2, causal=True, pooling="last"),
    nn.MrCnn(40, 64),
    nn.MultiHeadMrCnn(40, 32, highway=True, pooling=partial(nn.Pooling, kind="hierarchical", layer_norm=True)),
    nn.Conformer(40, hidden_size=64, num_layers=2),
):
    vectors = block.eval()(x, lengths)
    alone = block(x[1:, :25])
    same = torch.allclose(vectors[1:], alone, atol=1e-4)
    print(type(block).__name__, list(vectors.shape), f"the same without padding: {same}")
