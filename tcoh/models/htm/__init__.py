"""Hierarchical temporal memory."""

from tcoh.models.htm.network import HTM, Variables

__all__ = ["HTM", "Variables"]
