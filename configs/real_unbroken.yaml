# SST-P against its peers, on five sets of unbroken real footage.
# tcoh run --config=real_unbroken --workdir=runs/real_unbroken --data_dir=DIR
# 45 minutes on one core. sst_p ends at 92, 96, 95, 99, 82 and 42 %.
experiment: places
strategies:
  - sst_p
  - asot
  - stata
  - pt_map
  - lame
  - balanced_self_training
  - head/roid
  - mobilenet/frigate
  - sst_a
  - every_label
cases:
  kerb_home: {data.folder: natural/kerb, data.task: home}
  presence_home: {data.folder: natural/presence, data.task: home}
  presence_away: {data.folder: natural/presence, data.task: away}
  trains_away: {data.folder: natural/trains, data.task: away}
  cycling_away: {data.folder: natural/cycling, data.task: away}
  tools_away: {data.folder: natural/tools, data.task: away}
