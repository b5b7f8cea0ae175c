# Which digit is spoken. A small Conformer encoder, pooled by its mean and its maximum.
model:
  preset: conformer-xs
  encoder: {mel_bins: 40, layers: 3, width: 64, feed_forward_width: 192, kernel_size: 9, subsampling_channels: 32}
  head: {kind: classifier, block: pooling}
data:
  batch_seconds: 20
augment:
  speeds: [0.85, 0.9, 1.0, 1.1, 1.15]
  gain_db: 15
  noise_share: 0.3
  time_warp_frames: 5
  frequency_mask_bins: 5
  time_masks: 2
  time_mask_share: 0.1
optimizer:
  kind: muon
  learning_rate: 4e-3
  weight_decay: 0.05
schedule:
  epochs: 60
  warmup_steps: 200
checkpoints:
  every_epochs: 10
  keep: 2
