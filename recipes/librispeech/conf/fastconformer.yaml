# The large FastConformer (Rekesh et al., 2023), with the optimiser, schedule and masks that NeMo publishes for it.
# NeMo trains for 1,000 epochs, with a batch six times this size.
model:
  preset: fastconformer
data:
  batch_seconds: 4000
  pass_seconds: 1000
augment:
  speeds: [1.0]
  frequency_masks: 2
  frequency_mask_bins: 27
  time_masks: 10
  time_mask_share: 0.05
optimizer:
  kind: adamw
  learning_rate: 1e-3
  weight_decay: 1e-3
schedule:
  kind: cosine
  warmup_steps: 15000
  epochs: 150
checkpoints:
  every_epochs: 2
