"""The processes of one job. All run the same program, and process 0 alone touches the workdir."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from flax import serialization
from jax.experimental import multihost_utils

from tcoh.errors import InputError

Result = TypeVar("Result")


def join(coordinator: str | None, processes: int | None, process: int | None) -> None:
    """Waits for the other processes. With no coordinator, JAX asks Slurm, Open MPI or the TPU pod."""
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM for itself.
    detection = "deactivate" if coordinator else None
    try:
        jax.distributed.initialize(coordinator, processes, process, cluster_detection_method=detection)
    except ValueError as error:
        raise InputError(
            f"--distributed found no cluster ({error}). Give --coordinator, --processes and --process."
        ) from error


def is_writer() -> bool:
    """Whether this process reads and writes the workdir."""
    return jax.process_index() == 0


def on_each(function: Callable[[], Result]) -> list[Result]:
    """Every process's result, which MessagePack must be able to hold. One's failure is raised in all."""
    if jax.process_count() == 1:
        return [function()]
    try:
        outcome: dict[str, Any] = {"result": function()}
    except (InputError, OSError) as error:
        outcome = {"error": f"{error} (in process {jax.process_index()})"}
    packed = np.frombuffer(serialization.msgpack_serialize(outcome), np.uint8)
    sizes = multihost_utils.process_allgather(np.int32(len(packed)))
    padded = multihost_utils.process_allgather(np.pad(packed, (0, sizes.max() - len(packed))))
    outcomes = [
        serialization.msgpack_restore(row[:size].tobytes()) for row, size in zip(padded, sizes, strict=True)
    ]
    if errors := [each["error"] for each in outcomes if "error" in each]:
        raise InputError(errors[0])
    return [each["result"] for each in outcomes]


def on_writer(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function in process 0, and gives every process its result or its failure."""
    return on_each(lambda: function(*arguments) if is_writer() else None)[0]
