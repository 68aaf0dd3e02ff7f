# Tunes DINOv2's last blocks toward SST-P's beliefs, with MA-DNN's memory loss, on your own footage.
# tcoh run --config=network --workdir=runs/network --config.data.folder=DIR
# On one core, four minutes for each 1,000 frames, and three for each split. Unbroken footage needs data.task.
experiment: places
places: {online: 0}
backbone: {size: 168}  # At the usual 112 px, it gains much less in places that it never saw.
strategies: [sst_p, network/sst_p]
network: {tuned: norms, memory_weight: 0.5}
