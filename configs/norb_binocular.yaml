# LeNet7 on all of standard NORB's stereo pairs (section 4.3).
# tcoh run --config=norb_binocular --workdir=runs/norb_binocular
# A few minutes on one core. The error is near 4 %.
experiment: baseline
data: {name: norb_stereo}
runs: 3
strategies: [lenet7/supt]
baseline: {patterns: 4860, jittered: 24000}
lenet: {local_contrast: true}
lenet_training: {steps: 2000, minibatch: 100}
