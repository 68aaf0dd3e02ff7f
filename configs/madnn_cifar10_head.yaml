# MA-DNN and its peers on CIFAR-10, as a head on DINOv2's frozen features. A CPU can run it to the end.
# tcoh run --config=madnn_cifar10_head --workdir=runs/madnn_cifar10_head
# Fifty minutes on one core, of which all but three go to encoding, once. The error falls from 38 % to 35.
experiment: semi_supervised
data: {name: cifar10}
model: head
backbone: {name: dinov2-small}
runs: 5
strategies: [supervised, mean_teacher, ma_dnn]
training: {labels: 250, epochs: 3, evaluations: 3, label_smoothing: 0.01, clip: 2}
memory_loss: {hold_confidence: false}
