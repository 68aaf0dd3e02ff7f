"""What NORB, COIL-100 and the toys share: the form of a benchmark, and walks over poses."""
