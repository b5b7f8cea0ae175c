# Five hours are too few for the large configs' settings: a small model, characters, Muon and strong weight decay.
# Its frames are 40 ms: two short runs with 80 ms and two outputs a frame, among other changes, stalled.
model:
  preset: conformer-xs
  encoder: {mel_bins: 40, layers: 8, width: 128, heads: 2, feed_forward_width: 384, kernel_size: 9, scale_input: true}
data:
  batch_seconds: 75
augment:
  speeds: [0.85, 0.92, 1.0, 1.08, 1.15]
  noise_share: 0.3
  snr_db: [10, 35]
  time_warp_frames: 40
  frequency_mask_bins: 8
  time_masks: 8
  time_mask_share: 0.03
loss:
  intermediate: 0.3
optimizer:
  kind: muon
  learning_rate: 4e-3
  weight_decay: 0.1
schedule:
  epochs: 44
  warmup_steps: 300
checkpoints:
  every_epochs: 4
  keep: 2
