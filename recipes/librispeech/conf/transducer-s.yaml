# The small encoder and the schedule of Gulati et al. (2020), with its transducer.
# The batch size, the epochs and the speeds are our own choice.
model:
  preset: conformer-s
  head: {kind: rnnt, width: 320, layers: 1}
data:
  batch_seconds: 4000
  pass_seconds: 500
augment:
  speeds: [0.9, 1.0, 1.1]
  frequency_masks: 2
  frequency_mask_bins: 27
  time_masks: 10
  time_mask_share: 0.05
optimizer:
  kind: adamw
  learning_rate: 4.17e-3 # 0.05 / sqrt(width)
  betas: [0.9, 0.98]
  weight_decay: 1e-6
schedule:
  kind: noam
  warmup_steps: 10000
  epochs: 150
checkpoints:
  every_epochs: 2
