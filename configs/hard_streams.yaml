# SST-M and other strategies on streams that break label-free tuning.
# tcoh run --config=hard_streams --workdir=runs/hard_streams
# Half an hour to an hour on one core. sst_m ends at or above its start in every case.
data: {name: norb}
model: memory
runs: 3
strategies: [sst_m, sst_s, sst_a, self_training]
cases:
  clean: {stream.unlabelled_batches: 9}
  shuffled: {stream.shuffled: true}
  one_class: {stream.one_class: true}
  skewed: {stream.skew: 1.5}
  clips_of_3: {stream.clip_length: 3}
  clips_of_200: {stream.clip_length: 200}
  frozen: {stream.frozen: 0.8}
  blank_and_noisy: {stream.blank: 0.1, stream.noisy: 0.2}
  known_only: {stream.held_out: 0.4}  # The clean stream that the next case is measured against.
  unknown: {stream.held_out: 0.4, stream.unknown: 0.333}
  wrong_frames: {stream.unlabelled_batches: 9, stream.wrong_frames: 0.2}
  wrong_clips: {stream.unlabelled_batches: 9, stream.wrong_clips: 0.2}
  100_batches: {stream.unlabelled_batches: 100}
