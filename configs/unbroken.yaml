# SST-P and its peers on unbroken footage, in which the class changes by itself.
# tcoh run --config=unbroken --workdir=runs/unbroken --config.data.folder=DIR --config.data.task=home
# DIR holds PLACE/CLIP/FRAME and states.csv, or videos and a CSV of ranges. Ten minutes for 2,000 frames.
experiment: places
data: {task: away}
strategies: [sst_p, asot, stata, pt_map, lame, head/roid, sst_a, every_label]
