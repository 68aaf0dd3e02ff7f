# The paper's main experiment: HTM tuned by HSR on 5-class NORB, with all six strategies.
# tcoh run --config=norb_htm --workdir=runs/norb_htm
data: {name: norb, mindists: [1, 2, 3, 4]}
strategies: [supt, suptr, sst_b, sst_a, sst_a_delta, sst_a_delta_notc]
