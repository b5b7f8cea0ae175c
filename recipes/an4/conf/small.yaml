model:
  preset: conformer-xs
data:
  batch_seconds: 45
augment:
  speeds: [0.9, 1.0, 1.1]
  frequency_mask_bins: 15
  time_masks: 4
optimizer:
  learning_rate: 2e-3
  weight_decay: 0.05
schedule:
  epochs: 40
  warmup_steps: 300
checkpoints:
  every_epochs: 10
  keep: 2
