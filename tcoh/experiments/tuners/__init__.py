"""What the incremental and the new-places experiments tune: the methods that a config can name."""
