"""A user's model: fitting, tuning, predicting and watching, and its file."""
