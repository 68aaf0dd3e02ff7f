backbone:
  name: gradients
  size: 0
chunk: 0
data:
  batches: 2
  name: toys
  validation: 0
experiment: incremental
guard:
  collapse: 0.2
  drift: 0.07
  scope: sst_m
memory:
  bridge: 0.35
  capacity: 600
  cut_scale: 1.0
  dimensions: 96
  doubt: 0.6
  neighbours: 3
  open_clips: 1000
  sharpness: 16.0
  shrinkage: 0.04
  thin: true
runs: 1
seed: 0
strategies:
- memory/sst_m
strategy:
  agreement: 0.95
  coherence: 0.4
  familiar: 0.8
stream:
  blank: 0.0
  clip_length: 0
  frozen: 0.0
  held_out: 0.0
  noisy: 0.0
  one_class: false
  shuffled: false
  skew: 0.0
  unknown: 0.0
  unlabelled_batches: 0
  wrong_clips: 0.0
  wrong_frames: 0.0
