"""Run work on every chunk, here or elsewhere, and gather the results in input order."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np

from jaxcount.batch.chunks import Datasets, plan_chunks
from jaxcount.batch.threads import Finished, cores, on_threads
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.families import Family
from jaxcount.observations import Observations

T = TypeVar("T")

_WORTH_COMPILING = 1_000_000  # datasets; fewer save much less time than compiling the steps takes


def fit_batch(
    family: Family,
    source: Datasets,
    *,
    start: np.ndarray | None = None,
    ridge: np.ndarray | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    devices: Any = None,
) -> Estimates:
    """Fit every dataset, from its row of `start` if that is given.

    Chunks run on this machine's cores, on an `executor` (concurrent.futures, or a Dask client), or
    on JAX `devices`. With a `checkpoint` folder, those that an earlier call finished are read back.
    """
    if executor is not None and devices is not None:
        raise ValueError("Give executor= or devices=, not both: workers fit on their own cores.")
    if executor is not None:
        from jaxcount.batch.executors import check_executor, on_executor

        check_executor(executor, family)
    plan = None
    if devices is not None:
        from jaxcount.batch.devices import DevicePlan, find_devices

        plan = DevicePlan(family, source, find_devices(devices))

    compiled = len(source.sizes) >= _WORTH_COMPILING

    def load(datasets: np.ndarray) -> tuple[Observations, np.ndarray | None]:
        return source.observations(datasets), None if start is None else start[datasets]

    def fit_chunk(datasets: np.ndarray) -> Estimates:
        observations, first = load(datasets)
        if plan is not None:
            return plan.fit(datasets, observations, first, ridge)
        return estimate(family, observations, start=first, ridge=ridge, compiled=compiled)

    def fit_chunks(chunks: Sequence[np.ndarray]) -> Finished[Estimates]:
        if executor is not None:
            return on_executor(executor, family, load, ridge, compiled, chunks)
        # With devices, one thread builds the next chunk while the other waits for its results.
        return on_threads(fit_chunk, chunks, cores() if plan is None else 2, ordered=False)

    chunks = plan_chunks(source) if plan is None else plan.chunks
    if checkpoint is None:
        return _assemble(fit_chunks(chunks), source, family.name)
    from jaxcount.batch.checkpoint import open_run

    run = open_run(checkpoint, family, source, chunks, (start, ridge, plan is None))
    return _assemble(_resumed(run, fit_chunks, chunks), source, family.name)


def gather(work: Callable[[np.ndarray], T], source: Datasets, depth: int = 1, label: str = "") -> T:
    """`work(datasets)` over all chunks. It returns a tree of arrays with a row for each dataset."""
    finished = on_threads(work, plan_chunks(source, depth), cores(), ordered=False)
    return _assemble(finished, source, label)


def run_chunks(
    work: Callable[[np.ndarray], T], source: Datasets, depth: int = 1, label: str = ""
) -> Finished[T]:
    """Each chunk's datasets and `work(datasets)`, in the order of `plan_chunks`."""
    finished = on_threads(work, plan_chunks(source, depth), cores(), ordered=True)
    return _with_progress(finished, source, label)


def _resumed(
    run: Path,
    fit_chunks: Callable[[Sequence[np.ndarray]], Finished[Estimates]],
    chunks: Sequence[np.ndarray],
) -> Finished[Estimates]:
    from jaxcount.batch.checkpoint import load_chunk, save_chunk

    missing = []
    for datasets in chunks:
        if (saved := load_chunk(run, datasets)) is None:
            missing.append(datasets)
        else:
            yield datasets, saved
    with closing(fit_chunks(missing)) as finished:
        for datasets, estimates in finished:
            save_chunk(run, datasets, estimates)
            yield datasets, estimates


def _assemble(finished: Finished[T], source: Datasets, label: str) -> T:
    whole = None
    with closing(_with_progress(finished, source, label)) as results:
        for datasets, result in results:
            if whole is None:
                whole = jax.tree.map(
                    lambda part: np.empty((len(source.sizes), *part.shape[1:]), part.dtype), result
                )
            for array, part in zip(jax.tree.leaves(whole), jax.tree.leaves(result), strict=True):
                array[datasets] = part
    assert whole is not None
    return whole


def _with_progress(finished: Finished[T], source: Datasets, label: str) -> Finished[T]:
    """The same results, with a bar on long work at a terminal."""
    total = len(source.sizes)
    if total == 1 or not (sys.stderr and sys.stderr.isatty()):
        yield from finished
        return
    from tqdm import tqdm

    bar = tqdm(total=total, desc=label, unit=" datasets", delay=2, leave=False)
    with bar, closing(finished):
        for datasets, result in finished:
            bar.update(len(datasets))
            yield datasets, result
