# MA-DNN and its peers on NORB stills with 200 labels, sized for two cores.
# tcoh run --config=madnn_norb_small --workdir=runs/madnn_norb_small
# 7 to 15 minutes a method on one slow core. The error is near 20 % for supervised and 18 for ma_dnn.
experiment: semi_supervised
data: {name: norb}
runs: 3
strategies: [supervised, mean_teacher, ma_dnn]
convnet: {width: 0.125, halve: true, local_contrast: true, dropout: 0.1}
training: {labels: 200, epochs: 4, half_batch: 25, evaluations: 4, weight_decay: 5.0e-4}
memory_loss: {weight: 1.5, temperature: 4, ramp: 0.4}
consistency: {pi_model: 3, temporal_ensembling: 3, mean_teacher: 3}
