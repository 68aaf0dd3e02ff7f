"""From what a user hands over to the frames that a model learns from."""
