# The settings that ESPnet publishes for intermediate CTC on these 100 hours.
model:
  preset: conformer-m
  encoder: {layers: 18}
data:
  batch_seconds: 2000
  pass_seconds: 500
augment:
  speeds: [0.9, 1.0, 1.1]
  time_warp_frames: 5
  frequency_masks: 2
  frequency_mask_bins: 27
  time_masks: 5
  time_mask_share: 0.05
loss:
  intermediate: 0.66
  intermediate_layers: [6, 12]
optimizer:
  kind: adamw
  learning_rate: 2e-3
  betas: [0.9, 0.999]
  weight_decay: 1e-6
schedule:
  kind: noam
  warmup_steps: 15000
  epochs: 180 # 60 over a corpus that holds all three speeds
checkpoints:
  every_epochs: 6
