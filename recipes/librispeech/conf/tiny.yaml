# Exercises every stage in seconds. It learns nothing.
model:
  preset: conformer-xs
  encoder: {layers: 2, width: 32, feed_forward_width: 64, subsampling_channels: 8}
data:
  batch_seconds: 20
schedule:
  epochs: 2
