"""Keeps users' text from being read as anything else."""

from typing import Any


def spreadsheet_safe(cell: Any) -> Any:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = (
        isinstance(cell, str)
        and cell != "-"
        and cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    )
    return f"'{cell}" if is_formula else cell
