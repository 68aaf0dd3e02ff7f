"""Spreads work over all the devices of all the hosts."""

import contextlib
import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from tcoh.io.cores import usable_cores

_AXIS = "devices"
_MOST_CPU_DEVICES = 8  # Each holds a copy of the frames.


def split_cpu(tasks: int) -> None:
    """Makes a CPU device of each core, up to `tasks`, unless JAX has started or has been told how many.

    A run's operations are too small to share among cores, so a run on each core is much faster.
    """
    told = jax.config.values["jax_num_cpu_devices"] > 0 or "device_count" in os.environ.get("XLA_FLAGS", "")
    if not told:
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", min(usable_cores(), tasks, _MOST_CPU_DEVICES))


def replicated() -> NamedSharding:
    """A copy on every device."""
    return NamedSharding(Mesh(jax.devices(), (_AXIS,)), PartitionSpec())


def by_rows() -> NamedSharding:
    """The first axis, split among the devices."""
    return NamedSharding(replicated().mesh, PartitionSpec(_AXIS))


def replicate(tree: Any) -> Any:
    """Puts a pytree that every host holds on every device."""
    return jax.jit(lambda tree: tree, in_shardings=replicated(), out_shardings=replicated())(tree)


def spread(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Compiles `function(shared, items)` so that each device takes a slice of the items' first axis.

    The results have that axis too, and every host gets all of them, in NumPy. Copies of the last item fill
    the slices to one length, and their results are dropped.
    """
    rows = by_rows()
    specs = (PartitionSpec(), rows.spec)
    sharded = jax.shard_map(function, mesh=rows.mesh, in_specs=specs, out_specs=rows.spec, check_vma=False)
    compiled = jax.jit(sharded, in_shardings=(replicated(), rows), out_shardings=rows)

    def call(shared: Any, items: Any) -> Any:
        count = len(jax.tree.leaves(items)[0])
        filled = np.minimum(np.arange(count + -count % rows.mesh.size), count - 1)

        def place(array: Any) -> jax.Array:
            if _is_key(array):
                return jax.random.wrap_key_data(place(jax.random.key_data(array)))
            shape, array = (len(filled), *array.shape[1:]), np.asarray(array)
            return jax.make_array_from_callback(shape, rows, lambda index: array[filled[index[0]]])  # type: ignore[index]

        results = jax.block_until_ready(compiled(shared, jax.tree.map(place, items)))
        gathered = multihost_utils.process_allgather(results, tiled=True)
        return jax.tree.map(lambda part: part[:count], gathered)

    return call


def for_each(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """`vmap` over the second argument. One item is taken on its own, which a CPU runs much faster."""

    def mapped(shared: Any, items: Any) -> Any:
        if len(jax.tree.leaves(items)[0]) > 1:
            return jax.vmap(function, in_axes=(None, 0))(shared, items)
        result = function(shared, jax.tree.map(lambda part: part[0], items))
        return jax.tree.map(lambda part: part[None], result)

    return mapped


def stacked(trees: Sequence[Any]) -> Any:
    """Pytrees of one form, as the items of `spread`."""
    return jax.tree.map(lambda *parts: (jnp if _is_key(parts[0]) else np).stack(parts), *trees)


def unstacked(tree: Any) -> list[Any]:
    count = len(jax.tree.leaves(tree)[0])
    return [jax.tree.map(operator.itemgetter(number), tree) for number in range(count)]


def _is_key(array: Any) -> bool:
    return isinstance(array, jax.Array) and jnp.issubdtype(array.dtype, jax.dtypes.prng_key)
