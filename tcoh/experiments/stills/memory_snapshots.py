"""The numbers behind the pictures of MA-DNN's memory."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from tcoh.methods.ma_dnn.memory import ClassMemory, Features, read_memory

_PREDICTIONS = 16


def snapshot(memory: ClassMemory, features: Features, temperature: float) -> list[dict[str, Any]]:
    """The cells of four matrices, given the features of some unlabelled images.

    `keys` and `features` lie on the features' two principal axes, and a feature's third column is the class
    that the memory gives it. `values` are the memory's, and `predictions` are p̂ for the first images.
    """
    recalled = np.asarray(read_memory(memory, features, jnp.full(len(features), -1), temperature=temperature))
    centre = np.mean(features, axis=0)
    axes = np.linalg.eigh(np.transpose(features - centre) @ (features - centre))[1][
        :, [-1, -min(2, len(centre))]
    ]
    matrices = {
        "keys": (memory.keys - centre) @ axes,
        "features": np.column_stack([(features - centre) @ axes, recalled.argmax(axis=1)]),
        "values": memory.values,
        "predictions": recalled[:_PREDICTIONS],
    }
    return [
        {"matrix": name, "row": row, "column": column, "value": round(float(value), 4)}
        for name, matrix in matrices.items()
        for (row, column), value in np.ndenumerate(np.asarray(matrix))
    ]
