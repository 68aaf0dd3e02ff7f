# MA-DNN on CIFAR-100 with 10,000 labels, as published (34.51 % error). It needs an accelerator.
# tcoh run --config=madnn_cifar100 --workdir=runs/madnn_cifar100
# It has not been run to the end.
experiment: semi_supervised
data: {name: cifar100}
runs: 3
strategies: [ma_dnn]
convnet: {first_spread: 0.05}
training: {labels: 10000, epochs: 500, label_smoothing: 0.1, clip: 2}
augmentation: {shrink: 0.5, distort: true}
memory_loss: {hold_confidence: false}
