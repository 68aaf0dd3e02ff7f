# What each part of SST-M earns, and accuracy against the memory's capacity.
# tcoh run --config=ablation --workdir=runs/ablation --config.data.name=norb50
# Ten to twenty minutes on one core. The whole method ends near 79 %.
data: {name: norb50}
model: memory
runs: 3
strategies: [sst_m]
cases:
  whole: {}
  no_slow_features: {memory.shrinkage: 1.0e+6}
  no_cuts: {memory.cut_scale: 1.0e+6}
  no_cuts_no_guard: {memory.cut_scale: 1.0e+6, guard.scope: none}
  no_familiarity: {strategy.familiar: 0}
  no_coherence_shuffled: {strategy.coherence: 0, stream.shuffled: true}
  never_decide: {strategy.agreement: 1}
  no_open_clips: {memory.open_clips: 0}
  no_bridges: {memory.bridge: 1000}
  evict_oldest: {memory.thin: false}
  capacity_500: {memory.capacity: 500}
  capacity_1000: {memory.capacity: 1000}
  capacity_2000: {memory.capacity: 2000}
  capacity_8000: {memory.capacity: 8000}
