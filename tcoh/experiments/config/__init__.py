"""Configs: their keys, and how files and flags set them."""
