"""One axis over a job's devices, and batches split along it."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "data"


def data_mesh(devices: Sequence[Any] | None = None) -> Mesh:
    """A mesh with the one automatic axis `"data"`, over every device of the job or those given.

    Each process's devices lie together, in order of rank, and so do its rows of a batch.

    Args:
        devices: JAX devices, from any of the job's processes. Default: `jax.devices()`.

    Returns:
        A mesh of shape `[devices]`, along which `jit` partitions a program by itself.

    >>> data_mesh().axis_names
    ('data',)
    """
    chosen = jax.devices() if devices is None else list(devices)
    if not chosen:
        raise ValueError("A mesh needs at least one device. Leave devices out to use them all.")
    ordered = sorted(chosen, key=lambda device: device.process_index)
    return Mesh(np.array(ordered), (AXIS,), axis_types=(AxisType.Auto,))


def shard_batch(batch: Any, mesh: Mesh) -> Any:
    """Global arrays, split along their first axis, from the rows that each process passes.

    Args:
        batch: A pytree of this process's rows. Every process must pass equally many, and their
            number must be a multiple of its devices. Scalars are replicated.
        mesh: From `data_mesh`, or another with an axis `"data"`, or with a single axis.

    Returns:
        The same pytree. A leaf `[rows, ...]` becomes `[processes * rows, ...]`, in order of rank,
        if the mesh's axis spans the processes. No row leaves the process that passed it.

    >>> shard_batch({"labels": np.arange(8)}, data_mesh())["labels"].shape
    (8,)
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be a Mesh, such as data_mesh(), got {type(mesh).__name__}.")
    if AXIS not in mesh.axis_names and len(mesh.axis_names) != 1:
        raise ValueError(f"The mesh needs an axis {AXIS!r}, but has {mesh.axis_names}.")
    axis = AXIS if AXIS in mesh.axis_names else mesh.axis_names[0]
    shares = mesh.local_mesh.shape[axis]

    def place(keys: jax.tree_util.KeyPath, leaf: Any) -> jax.Array:
        if np.ndim(leaf) and len(leaf) % shares:
            raise ValueError(
                f"batch{jax.tree_util.keystr(keys)} has {len(leaf)} rows, which this process's"
                f" {shares} devices cannot share equally. Pad it to a multiple of {shares} and"
                " mask the padding, or drop the rest."
            )
        sharding = NamedSharding(mesh, PartitionSpec(axis) if np.ndim(leaf) else PartitionSpec())
        if sharding.is_fully_addressable:
            return jax.device_put(leaf, sharding)
        return jax.make_array_from_process_local_data(sharding, np.asarray(leaf))

    return jax.tree.map_with_path(place, batch)
