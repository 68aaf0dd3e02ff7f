# MA-DNN on CIFAR-100 with 10,000 labels, as published (34.51 % error). It needs an accelerator.
# tcoh run --config=madnn_cifar100 --workdir=runs/madnn_cifar100
# It has not been run to the end.
experiment: semi_supervised
data: {name: cifar100}
runs: 3
strategies: [ma_dnn]
training: {labels: 10000, epochs: 500}
