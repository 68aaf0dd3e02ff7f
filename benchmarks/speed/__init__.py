"""The two sides of each case in benchmarks/run.py, and what they share."""
