# Which digit is spoken, by any voice. A linear layer on the default model's frozen encoder, pooled by its mean.
model:
  pretrained: nvidia/parakeet-tdt-0.6b-v3
  head: {kind: classifier, block: pooling, pooling: mean}
data:
  batch_seconds: 20
augment: # The encoder runs once for each clip and speed.
  speeds: [1.0]
  frequency_masks: 0
  time_masks: 0
optimizer:
  learning_rate: 3e-3
schedule:
  epochs: 15
  warmup_steps: 50
checkpoints: # Each holds the encoder, which is 2.4 GB.
  every_epochs: 15
  keep: 1
