# SST-M on 5-class NORB, with supervised tuning of the same memory as its ceiling.
# tcoh run --config=norb_memory --workdir=runs/norb_memory
data: {name: norb}
model: memory
strategies: [sst_m, supt]
