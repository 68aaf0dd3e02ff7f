# MA-DNN on CIFAR-10 with 4,000 labels, as published (11.91 % error). It needs an accelerator.
# tcoh run --config=madnn_cifar10 --workdir=runs/madnn_cifar10
# It has not been run to the end.
experiment: semi_supervised
data: {name: cifar10}
runs: 3
strategies: [ma_dnn]
convnet: {first_spread: 0.05}
training: {labels: 4000, epochs: 500, label_smoothing: 0.01, clip: 2}
augmentation: {shrink: 0.5, distort: true}
memory_loss: {hold_confidence: false}
