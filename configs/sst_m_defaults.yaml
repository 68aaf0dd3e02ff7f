# SST-M's defaults against their neighbours, on validation splits that hold no test frame.
# tcoh run --config=sst_m_defaults --workdir=runs/sst_m_defaults
# Fifteen minutes on one core. No case is clearly ahead of the defaults.
data: {validation: 1}
model: memory
runs: 3
strategies: [sst_m]
cases:
  defaults: {}
  dimensions_48: {memory.dimensions: 48}
  dimensions_192: {memory.dimensions: 192}
  sharpness_8: {memory.sharpness: 8}
  sharpness_32: {memory.sharpness: 32}
  familiar_0.7: {strategy.familiar: 0.7}
  familiar_0.9: {strategy.familiar: 0.9}
sweep: {data.name: [norb50, coil]}
