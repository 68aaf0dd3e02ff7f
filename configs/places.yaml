# SST-P and its peers on your own footage: label one place, and tune on the others.
# tcoh run --config=places --workdir=runs/places --config.data.folder=DIR
# DIR holds PLACE/CLASS/CLIP. Ten minutes for 2,000 frames. The peers are tuned on the even splits.
experiment: places
strategies: [sst_p, asot, stata, pt_map, lame, head/roid, sst_a, every_label]
