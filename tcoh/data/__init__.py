"""Files to arrays: one reader for each format, random walks and benchmarks."""
