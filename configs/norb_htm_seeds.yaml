# The paper's main experiment from five starts, so that an interval covers the pre-training too.
# tcoh run --config=norb_htm_seeds --workdir=runs/norb_htm_seeds
# Two minutes on one core. Pool the seeds with: tcoh report runs/norb_htm_seeds --format=markdown
data: {name: norb}
runs: 2
strategies: [supt, sst_b, sst_a]
sweep: {seed: [0, 1, 2, 3, 4]}
