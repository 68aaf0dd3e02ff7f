# Why HTM gains where LeNet7 does not: the paper's three hypotheses, tried on LeNet7.
# tcoh run --config=cnn_hypotheses --workdir=runs/cnn_hypotheses
# Eleven minutes on one core. Only sharp_outputs gains, by about 4 points.
data: {name: norb}
model: lenet7
runs: 3
strategies: [sst_b, sst_a]
cases:
  as_in_the_paper: {}
  sharp_outputs: {lenet_tuning.sharpness: 2}
  softmax: {lenet.softmax: true}
  pretrained: {lenet_training.pretraining_steps: 500}
  frozen_features: {lenet_tuning.tuned: [c5, output]}
  small_steps: {lenet_tuning.learning_rate: 0.00002}
