# The paper's main experiment: HTM tuned by HSR on 5-class NORB, with all six strategies.
# tcoh run --config=norb_htm --workdir=runs/norb_htm
# Five minutes on one core. On mindist1, from 85 %, supt ends near 96 and sst_a near 92.
data: {name: norb, mindists: [1, 2, 3, 4]}
strategies: [supt, suptr, sst_b, sst_a, sst_a_delta, sst_a_delta_notc]
