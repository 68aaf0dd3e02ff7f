"""The small network that answers for a model: its state, its training, and its handing over."""
