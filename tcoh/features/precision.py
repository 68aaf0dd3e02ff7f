"""The arithmetic in which a CPU runs DINOv2."""

import os

from tcoh.errors import unknown_choice

INT8, FLOAT32 = PRECISIONS = "int8", "float32"
VARIABLE = "TCOH_PRECISION"


def checked_precision(name: str, setting: str) -> str:
    if name not in PRECISIONS:
        raise unknown_choice(setting, name, PRECISIONS)
    return name


def users_precision() -> str:
    """That of the commands, and of `tcoh.load`, `tcoh.fit` and `tcoh.embed`."""
    return checked_precision(os.environ.get(VARIABLE) or INT8, VARIABLE)
