"""Use the paper's small Conformer as a plain torch module, on a padded batch."""

import torch

from speechconf import config, nn

frontend, encoder = nn.LogMel(), nn.ConformerEncoder(config.CONFORMER_S).eval()
waveforms, lengths = torch.randn(2, 32000), torch.tensor([32000, 12000])

frames, frame_counts = encoder(*frontend(waveforms, lengths))
print(list(frames.shape), frame_counts.tolist())
