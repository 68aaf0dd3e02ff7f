"""Intervals, tables and plots, from saved results alone."""
