# SST-M on COIL-100, with supervised tuning of the same memory as its ceiling.
# tcoh run --config=coil_memory --workdir=runs/coil_memory
# About five minutes on one core. From 83 %, sst_m ends near 98.
data: {name: coil}
model: memory
strategies: [sst_m, supt]
