"""Puts PyTorch on the device that JAX found, at the precision that tcoh uses there."""

import os
from collections.abc import Callable
from typing import Any

import torch


def choose(inputs: dict[str, Any], *, tf32: bool) -> torch.device:
    """With `tf32`, a GPU rounds the factors of float32 products, as it does by default in JAX."""
    if inputs["backend"] != "gpu":
        torch.set_num_threads(inputs.get("threads") or len(os.sched_getaffinity(0)))
        return torch.device("cpu")
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    torch.backends.cudnn.benchmark = True  # XLA times its candidate kernels too.
    return torch.device("cuda")


def waiting(device: torch.device, work: Callable[[], Any]) -> Callable[[], Any]:
    """`work`, which then returns only when the device has finished."""

    def run() -> Any:
        result = work()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return result

    return run
