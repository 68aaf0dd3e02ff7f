# LeNet7 with max pooling, softmax or dropout, on standard NORB (section 4.3).
# tcoh run --config=lenet_options --workdir=runs/lenet_options
# Seven minutes on one core. All four end near 91 %.
experiment: baseline
runs: 3
strategies: [lenet7/supt]
baseline: {patterns: 4860, jittered: 24000}
lenet: {local_contrast: true}
lenet_training: {steps: 2000, minibatch: 100}
cases:
  as_in_the_paper: {lenet.dropout: 0.0}
  max_pooling: {lenet.max_pooling: true}
  softmax: {lenet.softmax: true}
  dropout: {lenet.dropout: 0.3}
