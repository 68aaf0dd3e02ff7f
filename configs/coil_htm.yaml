# HTM tuned by HSR on COIL-100 (figure 8).
# tcoh run --config=coil_htm --workdir=runs/coil_htm
data: {name: coil}
strategies: [sst_a_delta, supt, suptr, sst_b, sst_a]
htm:  # A high contrast floor keeps the strength of an edge, which tells these objects apart.
  {lobe_scale: 1.5, contrast_floor: 10, level2_sharpness: 300, level2_groups: 64, level3_groups: 200, level3_floor: 1, output_sharpness: 0.2}
hsr: {step: 0.015}
supervised_boost: 5
