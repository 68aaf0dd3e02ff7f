"""Config in, results out."""
