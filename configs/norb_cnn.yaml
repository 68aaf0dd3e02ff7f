# LeNet7 tuned on 5-class NORB by the paper's six strategies and by sst_s (figures 5 and 7b).
# tcoh run --config=norb_cnn --workdir=runs/norb_cnn
# Sixteen minutes on one core. On mindist1, from 90 %, supt ends near 97 and sst_s near 95.
# An iteration is read as one minibatch. For 100 whole passes a batch, add --config.lenet_tuning.passes=100.
data: {name: norb, mindists: [1, 4]}
model: lenet7
strategies: [sst_s, supt, suptr, sst_b, sst_a, sst_a_delta, sst_a_delta_notc]
