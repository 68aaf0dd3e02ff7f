# SST-M on 5-class NORB, with supervised tuning of the same memory as its ceiling.
# tcoh run --config=norb_memory --workdir=runs/norb_memory
# About five minutes on one core. From 93 %, sst_m ends near 98.
data: {name: norb}
model: memory
strategies: [sst_m, supt]
