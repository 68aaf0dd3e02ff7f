"""CIFAR-10 and CIFAR-100."""

from tcoh.data.cifar.reading import load_stills

__all__ = ["load_stills"]
