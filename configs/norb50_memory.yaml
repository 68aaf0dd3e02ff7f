# SST-M on 50-class NORB, with supervised tuning of the same memory as its ceiling.
# tcoh run --config=norb50_memory --workdir=runs/norb50_memory
# About five minutes on one core. From 49 %, sst_m ends near 79.
data: {name: norb50}
model: memory
strategies: [sst_m, supt]
