augmentation:
  colour: 0.2
  flip: true
  rotation: 0.0
  shift: 2
backprop:
  learning_rate: 0.001
baseline:
  checkpoints: 6
  hsr_updates: 60
  jittered: 4000
  patterns: 200
chunk: 0
cnn:
  channels: 16
  hidden: 128
cnn_training:
  flip: true
  label_smoothing: 0.1
  learning_rate: 0.01
  lighting: 0.2
  minibatch: 40
  shift: 2
  steps: 800
  weight_decay: 0.05
consistency:
  decay: 0.6
  mean_teacher: 100.0
  pi_model: 100.0
  ramp: 0.25
  temporal_ensembling: 30.0
convnet:
  dropout: 0.5
  features: 128
  halve: false
  local_contrast: false
  width: 1.0
data:
  batches: 2
  mindists:
  - 1
  name: toys
  source: files
  unlabelled: ''
  validation: 0
experiment: incremental
guard:
  collapse: 0.2
  drift: 0.07
  scope: sst_m
hsr:
  iterations: 4
  knee: 0.03
  step: 0.008
  tuned:
  - pcg3
htm:
  contrast_floor: 0.15
  filters: 50
  level2_coincidences: 256
  level2_groups: 32
  level2_sharpness: 8.0
  level3_coincidences: 1000
  level3_floor: 0.5
  level3_groups: 96
  level3_sharpness: 12.0
  lobe_scale: 1.0
  message_floor: 0.01
  output_coincidences: 1000
  output_sharpness: 0.3
  partial_fields: true
  partial_penalty: 4.0
  winners: 16
lenet:
  dropout: 0.0
  local_contrast: false
  max_pooling: false
  softmax: false
lenet_training:
  learning_rate: 0.004
  minibatch: 50
  pretraining_steps: 0
  steps: 1000
  weight_decay: 0.1
lenet_tuning:
  learning_rate: 0.0002
  minibatch: 50
  passes: 5
  sharpness: 1.0
  tuned:
  - c1
  - c3
  - c5
  - output
ma_dnn:
  decay: 0.99
  flip: true
  label_smoothing: 0.1
  learning_rate: 0.003
  lighting: 0.2
  minibatch: 40
  passes: 4
  replay: 20
  shift: 2
  temperature: 4.0
  weight: 1.0
mean_teacher:
  consistency: 1.0
  decay: 0.99
  flip: true
  label_smoothing: 0.1
  learning_rate: 0.003
  lighting: 0.2
  minibatch: 40
  passes: 4
  replay: 20
  shift: 2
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
memory_loss:
  ramp: 0.0
  rate: 0.5
  temperature: 1.0
  weight: 1.0
model: htm
runs: 1
seed: 0
strategies:
- memory/sst_m
strategy:
  agreement: 0.95
  coherence: 0.4
  familiar: 0.8
  floor: 0.3
  label_weight: 0.6666666666666666
  lag: 5
  self_confidence: 0.65
  stay: 0.99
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
supervised_boost: 1.0
t3a:
  supports: 100
tent:
  learning_rate: 0.003
  minibatch: 250
  passes: 1
training:
  average_decay: 0.9999
  bfloat16: true
  epochs: 500.0
  evaluations: 50
  half_batch: 50
  hold: 0.5
  label_smoothing: 0.001
  labels: 4000
  learning_rate: 0.1
  weight_decay: 4.0e-05
