# SST-M on walks in which no two clips share a frame, as in real footage.
# tcoh run --config=no_twins --workdir=runs/no_twins
# Six minutes on one core. sst_m ends near 99, 77 and 98 %.
model: memory
runs: 5
strategies: [sst_m, supt]
cases:  # COIL-100 has poses for only five such batches, so it is compared with five ordinary ones.
  norb: {data.name: norb, data.twins: false}
  norb50: {data.name: norb50, data.twins: false}
  coil: {data.name: coil, data.twins: false, data.batches: 5}
  coil_with_twins: {data.name: coil, data.batches: 5}
