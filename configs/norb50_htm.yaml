# HTM tuned by HSR on 50-class NORB (figure 6b).
# tcoh run --config=norb50_htm --workdir=runs/norb50_htm
# Four minutes on one core. From 30 %, supt ends near 64 and sst_a near 36.
data: {name: norb50}
strategies: [sst_a, supt, suptr, sst_b]
htm: {level3_groups: 200, output_sharpness: 0.22}
hsr: {step: 0.03}
