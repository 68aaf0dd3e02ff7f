# The main job on synthetic toys, with no download.
# tcoh run --config=demo --workdir=runs/demo
# About a minute on two cores. sst_a gains without labels.
data: {name: toys}
runs: 3
strategies: [supt, sst_a, sst_s, sst_a_delta_notc]
