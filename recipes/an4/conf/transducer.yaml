# The encoder of `small` under an RNN-T. A predictor soon knows so few sentences by heart, so it is small and has
# dropout, and an auxiliary CTC loss makes the encoder learn without it.
model:
  preset: conformer-xs
  encoder: {mel_bins: 40, layers: 6, width: 96, feed_forward_width: 256, kernel_size: 5, dropout: 0.15}
  head: {kind: rnnt, width: 96, layers: 1}
data:
  batch_seconds: 45
augment:
  speeds: [0.85, 0.92, 1.0, 1.08, 1.15]
  noise_share: 0.3
  snr_db: [15, 35]
  time_warp_frames: 20
  frequency_warp_bins: 2
  frequency_mask_bins: 12
  time_masks: 8
loss:
  ctc: 0.3
  predictor_dropout: 0.2
  intermediate: 0.3
optimizer:
  kind: muon
  learning_rate: 6e-3
  weight_decay: 0.2
schedule:
  epochs: 180
  warmup_steps: 300
checkpoints:
  every_epochs: 10
  keep: 2
