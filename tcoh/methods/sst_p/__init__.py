"""SST-P, which learns new places from unlabelled video. docs/sst_p.md gives its equations."""
