output: /tmp/speechconf-fixture/out/.finetuning/run
seed: 0
device: cpu
precision: float32
threads: 1
activation_checkpointing: false
data:
  train: /tmp/speechconf-fixture/out/.finetuning/train.jsonl
  valid: /tmp/speechconf-fixture/out/.finetuning/valid.jsonl
  tokenizer: null
  max_seconds: 36.0
  batch_seconds: 4.0
  pass_seconds: 40.0
  workers: null
model:
  preset: null
  frontend: {}
  encoder:
    dropout: 0.0
  head: {}
  pretrained: null
  base: tests/tones@aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
  adapter_rank: 16
  adapter_strength: 1.0
augment:
  speeds:
  - 0.9
  - 1.0
  - 1.1
  gain_db: 0.0
  noise_share: 0.0
  noise: null
  snr_db:
  - 10.0
  - 30.0
  time_warp_frames: 0
  frequency_warp_bins: 0
  frequency_masks: 2
  frequency_mask_bins: 8
  time_masks: 5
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
  learning_rate: 0.002
  betas:
  - 0.9
  - 0.98
  weight_decay: 0.0
  head_rate_factor: 1.0
  max_gradient_norm: 1.0
  average_share: 0.1
schedule:
  kind: cosine
  epochs: 20.0
  warmup_steps: 15
  max_minutes: null
checkpoints:
  every_epochs: 1.0
  every_minutes: 5.0
  keep: 1
  best: true
