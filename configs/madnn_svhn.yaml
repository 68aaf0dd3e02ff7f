# MA-DNN on SVHN with 1,000 labels, as published (4.21 % error). It needs an accelerator.
# tcoh run --config=madnn_svhn --workdir=runs/madnn_svhn
# It has not been run to the end.
experiment: semi_supervised
data: {name: svhn}
runs: 3
strategies: [ma_dnn]
training: {labels: 1000, epochs: 200, learning_rate: 0.02, hold: 0}
augmentation: {flip: false, rotation: 0.2}
