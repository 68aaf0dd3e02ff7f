# HTM and SST-A on 5-class NORB, after a first batch with wrong labels (figure 6a).
# tcoh run --config=norb_wrong_labels --workdir=runs/norb_wrong_labels
# Five minutes on one core. The starts run from 85 % down to 39 %.
data: {name: norb}
strategies: [sst_a]
cases:
  wrong_0: {stream.wrong_frames: 0}
  wrong_20: {stream.wrong_frames: 0.2}
  wrong_40: {stream.wrong_frames: 0.4}
  wrong_60: {stream.wrong_frames: 0.6}
  wrong_70: {stream.wrong_frames: 0.7}
