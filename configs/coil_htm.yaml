# HTM tuned by HSR on COIL-100 (figure 8).
# tcoh run --config=coil_htm --workdir=runs/coil_htm
# About six minutes on one core. From 63 %, supt ends near 86 and sst_a_delta near 66.
data: {name: coil}
strategies: [sst_a_delta, supt, suptr, sst_b, sst_a]
htm:
  lobe_scale: 1.5
  contrast_floor: 10  # This keeps the strength of an edge, which tells these objects apart.
  level2_sharpness: 300
  level2_groups: 64
  level3_groups: 900
  level3_floor: 12
  winners: 8
  output_sharpness: 0.36
hsr: {step: 0.02, knee: 0.1}
supervised_boost: 3
strategy: {self_confidence: 0.2}  # Few outputs over 100 classes reach the paper's 0.65.
