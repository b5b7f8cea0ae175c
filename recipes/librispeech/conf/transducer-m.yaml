# The medium encoder and the schedule of Gulati et al. (2020), with its transducer.
# The paper's predictor is 640 wide, which with our embedding and joint would make the model 6% too large.
# The batch size, the epochs and the speeds are our own choice.
model:
  preset: conformer-m
  head: {kind: rnnt, width: 512, layers: 1}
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
  learning_rate: 3.12e-3 # 0.05 / sqrt(width)
  betas: [0.9, 0.98]
  weight_decay: 1e-6
schedule:
  kind: noam
  warmup_steps: 10000
  epochs: 150
checkpoints:
  every_epochs: 2
