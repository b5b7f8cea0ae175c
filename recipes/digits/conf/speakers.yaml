# Who is speaking. An MR-CNN over the log-mel frames, pooled by its mean and its standard deviation.
model:
  head: {kind: classifier, block: mr-cnn, width: 64, layers: 2, pooling: mean-std}
data:
  batch_seconds: 20
augment:
  speeds: [1.0] # Another speed is another voice.
  gain_db: 15
  frequency_mask_bins: 4
  time_masks: 2
  time_mask_share: 0.1
optimizer:
  learning_rate: 3e-3
schedule:
  epochs: 15
  warmup_steps: 100
checkpoints:
  every_epochs: 5
  keep: 2
