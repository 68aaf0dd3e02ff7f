"""The new-places experiment: label one place, stream the others, and test on frames never streamed."""
