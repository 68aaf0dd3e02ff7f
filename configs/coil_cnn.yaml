# LeNet7 tuned on COIL-100 (figure 8).
# tcoh run --config=coil_cnn --workdir=runs/coil_cnn
# About ten minutes on one core. From 62 %, supt ends near 83, and no label-free strategy gains.
# An iteration is read as one minibatch. For 100 whole passes a batch, add --config.lenet_tuning.passes=100.
data: {name: coil}
model: lenet7
strategies: [supt, suptr, sst_b, sst_a, sst_a_delta]
