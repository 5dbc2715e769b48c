"""Fit chunks as one compiled program, on a GPU or shared out over several devices.

The whole solver is traced here, so every shape costs a compilation. Rows and datasets are padded to
powers of two, and a size class of datasets keeps to one shape.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxcount.batch.chunks import Datasets, capacity, own_depth, power_of_two
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.families import Family
from jaxcount.observations import Observations

_FEWEST_ROWS = 16
_ACCELERATOR_ROOM = 8  # ordinary chunks' worth of memory for each device
# Traced, the further starts run side by side for every dataset, needed or not.
_CLIMBS, _MIXTURE_CLIMBS = 2, 8


def find_devices(devices: Any) -> tuple[Any, ...]:
    """The devices meant by a platform's name, a device or a sequence of devices."""
    if isinstance(devices, str):
        try:
            return tuple(jax.local_devices(backend=devices))
        except RuntimeError as error:
            raise ValueError(
                f"JAX has no {devices!r} device here, only {jax.local_devices()}. Install a JAX "
                "build for it, or leave devices= out."
            ) from error
    found = tuple(devices) if isinstance(devices, Sequence | np.ndarray) else (devices,)
    if not found or not all(isinstance(device, jax.Device) for device in found):
        raise ValueError(
            f"devices={devices!r} names no devices. Give a platform such as 'gpu', or some of "
            "jax.devices()."
        )
    if len({device.platform for device in found}) > 1:
        raise ValueError(f"devices={devices!r} mixes platforms. Choose those of one.")
    return tuple(dict.fromkeys(found))


class DevicePlan:
    """The chunks of a batch, and the shape that each is padded to."""

    def __init__(self, family: Family, source: Datasets, devices: Sequence[Any]) -> None:
        self.family, self.devices = family, tuple(devices[: len(source.sizes)])
        room = 1 if devices[0].platform == "cpu" else _ACCELERATOR_ROOM
        climbs = _MIXTURE_CLIMBS if family.mixture else _CLIMBS
        depth, order = own_depth(source) * climbs, np.argsort(source.effort(), kind="stable")
        classes = 2 ** np.ceil(np.log2(np.maximum(source.sizes[order], _FEWEST_ROWS))).astype(int)
        self.chunks: list[np.ndarray] = []
        self._shapes: dict[int, tuple[int, int]] = {}
        for rows in np.unique(classes).tolist():
            alike = order[classes == rows]
            most = power_of_two(capacity(source, rows, depth, room) + 1) // 2
            each = min(most, power_of_two(-(-len(alike) // len(self.devices))))
            size = each * len(self.devices)
            for start in range(0, len(alike), size):
                self.chunks.append(np.sort(alike[start : start + size]))
                self._shapes[self.chunks[-1][0]] = size, rows

    def fit(
        self,
        datasets: np.ndarray,
        observations: Observations,
        start: np.ndarray | None,
        ridge: np.ndarray | None,
    ) -> Estimates:
        """Fit one of `chunks`, in float64."""
        size, rows = self._shapes[datasets[0]]
        observations, start = jax.tree.map(
            lambda array: _repeat_last(array, 0, size) if len(array) > 1 else array,
            (_pad_rows(observations, rows), start),
        )
        observations = observations._replace(counts=_repeat_last(observations.counts, 0, size))
        arguments = observations, None if start is None else _repeat_last(start, 0, size)
        leaves, structure = jax.tree.flatten(arguments)
        split = tuple(len(leaf) == size for leaf in leaves)
        with jax.enable_x64():
            results = _program(self.family, self.devices, structure, split)(leaves, ridge)
            return Estimates(*(np.asarray(array)[: len(datasets)] for array in results))


def _pad_rows(observations: Observations, rows: int) -> Observations:
    real, weights = observations.counts.shape[1], observations.weights
    weights = np.ones((1, 1)) if weights is None else weights
    weights = np.pad(np.broadcast_to(weights, (len(weights), real)), ((0, 0), (0, rows - real)))
    padded = jax.tree.map(
        lambda array: _repeat_last(array, 1, rows) if array.shape[1] > 1 else array,
        observations._replace(weights=None, cluster=None),
    )
    return padded._replace(counts=_repeat_last(padded.counts, 1, rows), weights=weights)


def _repeat_last(array: np.ndarray, axis: int, length: int) -> np.ndarray:
    if array.shape[axis] == length:
        return array
    return array.take(np.arange(length), axis, mode="clip")


@cache
def _program(
    family: Family, devices: tuple[Any, ...], structure: Any, split: tuple[bool, ...]
) -> Callable[..., Estimates]:
    """Each device climbs its own share of the datasets, and none waits for another."""
    mesh, whole, shares = Mesh(devices, ("datasets",)), PartitionSpec(), PartitionSpec("datasets")
    layout = [shares if is_split else whole for is_split in split], whole

    def fit_share(leaves: list[jax.Array], ridge: jax.Array | None) -> Estimates:
        observations, start = structure.unflatten(leaves)
        return estimate(family, observations, start=start, ridge=ridge)

    return jax.jit(
        jax.shard_map(fit_share, mesh=mesh, in_specs=layout, out_specs=shares, check_vma=False),
        in_shardings=jax.tree.map(lambda spec: NamedSharding(mesh, spec), layout),
    )
