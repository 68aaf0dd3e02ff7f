"""Runs any kind of experiment to its end in a workdir."""
