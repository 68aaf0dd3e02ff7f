# As madnn_norb_small, but with the authors' gradient, label smoothing, clipping, first weights and shrinking.
# tcoh run --config=madnn_norb_authors --workdir=runs/madnn_norb_authors
# Twenty minutes on one core. All three end near 19 % error.
experiment: semi_supervised
data: {name: norb}
runs: 3
strategies: [supervised, mean_teacher, ma_dnn]
convnet: {width: 0.125, halve: true, local_contrast: true, dropout: 0.3, first_spread: 0.05}
training: {labels: 200, epochs: 4, half_batch: 25, evaluations: 4, weight_decay: 5.0e-4, label_smoothing: 0.005, clip: 2}
augmentation: {shrink: 0.5}
memory_loss: {weight: 1.5, temperature: 4, ramp: 0.4, hold_confidence: false}
consistency: {pi_model: 3, temporal_ensembling: 3, mean_teacher: 3}
