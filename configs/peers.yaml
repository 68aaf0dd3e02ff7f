# SST-M against TENT, Mean Teacher, T3A, the memory loss and self-training, all from one trained CNN.
# tcoh run --config=peers --workdir=runs/peers
# About half an hour on one core. sst_m ends ahead on all three data sets.
runs: 5
strategies:
  - cnn_memory/sst_m
  - cnn_memory/self_training
  - cnn/tent
  - cnn/mean_teacher
  - cnn/t3a
  - cnn/ma_dnn
  - memory/sst_m
  - memory/self_training
cases:  # Each peer has its best settings on each data set's validation split. SST-M has its defaults.
  norb: {data.name: norb, strategy.self_confidence: 0.9, t3a.supports: 20, mean_teacher.consistency: 3, ma_dnn.weight: 1}
  norb50: {data.name: norb50, strategy.self_confidence: 0.99, tent.learning_rate: 0.001, mean_teacher.passes: 10, ma_dnn.temperature: 16}
  coil: {data.name: coil, strategy.self_confidence: 0.99, mean_teacher.passes: 1, mean_teacher.learning_rate: 0.001, mean_teacher.decay: 0.97}
