# What each part of SST-P earns, on one set of footage.
# tcoh run --config=sst_p_ablation --workdir=runs/sst_p_ablation --config.data.folder=DIR
# Two to five minutes a set on one core. Evening matters most.
experiment: places
data: {whole: false}  # As in real_footage.
strategies: [sst_p]
places: {frames: 2000}
cases:
  whole: {}
  no_whitening: {sst_p.whitening: false}
  no_blending: {sst_p.blending: false}
  no_links: {sst_p.links: false}
  no_offsets: {sst_p.offsets: false}
  no_leave_place_out: {sst_p.leave_place_out: false}
  no_neighbours: {sst_p.neighbours: false}
  no_evening: {sst_p.evening: false}
  no_time: {sst_p.time: false}
  no_restarts: {sst_p.restarts: 0}
  clips: {places.stream: clips}
  clips_no_grouping: {places.stream: clips, sst_p.grouping: false}
  one_class: {places.stream: one_class}
  one_class_no_holding: {places.stream: one_class, sst_p.holding: false}
