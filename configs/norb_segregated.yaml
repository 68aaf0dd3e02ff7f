# HTM and LeNet7 tuned on 25 NORB objects and tested on the other 25 (appendix B).
# tcoh run --config=norb_segregated --workdir=runs/norb_segregated
# Eleven minutes on one core. sst_a takes HTM from 76 % to 82, and LeNet7 from 85 down to 77.
# An iteration is read as one minibatch. For 100 whole passes a batch, add --config.lenet_tuning.passes=100.
data: {name: norb_segregated}
strategies: [htm/supt, htm/suptr, htm/sst_b, htm/sst_a, lenet7/supt, lenet7/suptr, lenet7/sst_b, lenet7/sst_a]
