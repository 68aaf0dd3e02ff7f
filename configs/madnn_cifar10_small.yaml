# MA-DNN and its peers on CIFAR-10 with 4,000 labels, sized for two cores.
# tcoh run --config=madnn_cifar10_small --workdir=runs/madnn_cifar10_small
# About six minutes on one core. All three end near 36 % error: so short a training shows no gain.
experiment: semi_supervised
data: {name: cifar10}
runs: 1
strategies: [supervised, mean_teacher, ma_dnn]
convnet: {width: 0.125, halve: true, dropout: 0.1}
training: {labels: 4000, epochs: 2, evaluations: 4, hold: 0.2, weight_decay: 5.0e-4}
memory_loss: {temperature: 5, weight: 0.5, ramp: 0.5}
consistency: {pi_model: 10, temporal_ensembling: 3, mean_teacher: 10, ramp: 0.5}
