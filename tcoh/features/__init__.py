"""From frames to features: the backbones, the views that they compute, and the cache."""
