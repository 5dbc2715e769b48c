"""Send chunks to a concurrent.futures executor or a Dask cluster."""

import pickle
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any
from uuid import uuid4
from weakref import WeakKeyDictionary

import numpy as np

from jaxcount.batch.threads import Finished, cores, in_flight, single_blas_thread
from jaxcount.batch.worker import Task
from jaxcount.core.estimate import Estimates
from jaxcount.families import FAMILIES, Family
from jaxcount.observations import Observations

_keys: WeakKeyDictionary[Family, str] = WeakKeyDictionary()


def check_executor(executor: Any, family: Family) -> None:
    if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
        raise ValueError(
            f"executor={executor!r} cannot run tasks. Pass a concurrent.futures executor, such as "
            "ProcessPoolExecutor(4), or a dask.distributed Client."
        )
    if isinstance(executor, ProcessPoolExecutor) and not is_built_in(family):
        try:
            pickle.dumps(family)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ValueError(
                f"A process pool cannot pickle the family {family.name!r} ({error}). Build it from "
                "functions at the top level of a module, or use threads or Dask."
            ) from error


def is_built_in(family: Family) -> bool:
    return FAMILIES.get(family.name) is family


def on_executor(
    executor: Any,
    family: Family,
    load: Callable[[np.ndarray], tuple[Observations, np.ndarray | None]],
    ridge: np.ndarray | None,
    compiled: bool,
    chunks: Sequence[np.ndarray],
) -> Finished[Estimates]:
    """Fit each chunk as a task that carries its own data, so that any worker can redo it."""
    own = None if is_built_in(family) else family
    key = family.name if own is None else _keys.setdefault(own, uuid4().hex)
    submit, workers = _interface(executor)
    with single_blas_thread():  # for workers that are threads of this process
        yield from in_flight(
            lambda chunk: submit(Task(key, own, *load(chunk), ridge, compiled)),
            chunks,
            lambda: 2 * max(workers(), 1),
        )


def _interface(executor: Any) -> tuple[Callable[[Task], Future], Callable[[], int]]:
    """How to submit a task, and how to learn the number that can run at once just now."""
    distributed = sys.modules.get("distributed")  # it is loaded if the caller has a cluster
    if distributed is not None and isinstance(executor, distributed.Client):
        return _dask_interface(executor, executor.get_executor(pure=False))
    if distributed is not None and isinstance(executor, distributed.cfexecutor.ClientExecutor):
        return _dask_interface(executor._client, executor)
    return executor.submit, lambda: getattr(executor, "_max_workers", None) or cores()


def _dask_interface(
    client: Any, executor: Any
) -> tuple[Callable[[Task], Future], Callable[[], int]]:
    import dask

    def submit(task: Task) -> Future:
        # Dask would advise scattering a large chunk, but scattered data dies with its worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return executor.submit(task, key=f"jaxcount-{uuid4().hex}")

    return submit, lambda: sum(client.nthreads().values())
