# MA-DNN on SVHN with 1,000 labels, as published (4.21 % error). It needs an accelerator.
# tcoh run --config=madnn_svhn --workdir=runs/madnn_svhn
# It has not been run to the end.
experiment: semi_supervised
data: {name: svhn}
runs: 3
strategies: [ma_dnn]
convnet: {first_spread: 0.05}
training: {labels: 1000, epochs: 200, learning_rate: 0.02, hold: 0, label_smoothing: 0.01, clip: 2}
augmentation: {flip: false, rotation: 0.2, shrink: 0.5, distort: true}
memory_loss: {hold_confidence: false}
