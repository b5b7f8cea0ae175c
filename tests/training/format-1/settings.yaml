output: run
seed: 0
device: cpu
precision: float32
threads: 1
activation_checkpointing: false
data:
  train: train.jsonl
  valid: valid.jsonl
  tokenizer: null
  max_seconds: 36.0
  batch_seconds: 6.0
  pass_seconds: 600.0
  workers: null
model:
  preset: null
  frontend:
    statistics: utterance
    mel_bins: null
    pad_lone_words: false
  encoder:
    mel_bins: 24
    subsampling: conv4
    subsampling_channels: 2
    scale_input: false
    layers: 1
    width: 8
    heads: 2
    feed_forward_width: 8
    kernel_size: 3
    conv_norm: layer
    bias: true
    dropout: 0.0
  head:
    kind: ctc
  pretrained: null
augment:
  speeds:
  - 1.0
  gain_db: 0.0
  noise_share: 0.0
  noise: null
  snr_db:
  - 10.0
  - 30.0
  time_warp_frames: 0
  frequency_warp_bins: 0
  frequency_masks: 0
  frequency_mask_bins: 2
  time_masks: 0
  time_mask_share: 0.05
loss:
  intermediate: 0.0
  intermediate_layers: []
  consistency: 0.0
  consistency_masking: 2.5
  consistency_ramp_steps: 2000
  label_smoothing: 0.1
optimizer:
  kind: muon
  learning_rate: 0.01
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.1
  max_gradient_norm: 5.0
  average_share: 0.05
schedule:
  kind: cosine
  epochs: 2.0
  warmup_steps: 300
checkpoints:
  every_epochs: 1.0
  every_minutes: 30.0
  keep: 5
