"""How many threads to use. It needs no JAX."""

import functools
import os


@functools.cache
def usable_cores() -> int:
    """Those that this process may run on, and that a container's CPU quota pays for."""
    import joblib

    return joblib.cpu_count()


def limit_threads() -> None:
    """For a command, before it loads JAX. What the user has set stays."""
    # Its products are few, and its threads spin while they wait, which crawls on a busy computer.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("PJRT_NPROC", os.environ.get("NPROC") or str(usable_cores()))  # XLA's threads.
