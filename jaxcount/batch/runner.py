"""Run work on every chunk, on all cores, and gather the results in input order."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from jaxcount.batch.chunks import Datasets, plan_chunks
from jaxcount.core.estimate import Estimates, estimate
from jaxcount.families import Family

T = TypeVar("T")


def fit_batch(
    family: Family,
    source: Datasets,
    *,
    start: np.ndarray | None = None,
    ridge: np.ndarray | None = None,
) -> Estimates:
    """Fit every dataset, from its row of `start` if that is given."""

    def fit_chunk(datasets: np.ndarray) -> Estimates:
        first = None if start is None else start[datasets]
        return estimate(family, source.observations(datasets), start=first, ridge=ridge)

    return gather(fit_chunk, source, label=family.name)


def gather(work: Callable[[np.ndarray], T], source: Datasets, depth: int = 1, label: str = "") -> T:
    """`work(datasets)` over all chunks. It returns a tree of arrays with a row for each dataset."""
    whole = None
    for datasets, result in run_chunks(work, source, depth, label):
        if whole is None:
            whole = jax.tree.map(
                lambda part: np.empty((len(source.sizes), *part.shape[1:]), part.dtype), result
            )
        for array, part in zip(jax.tree.leaves(whole), jax.tree.leaves(result), strict=True):
            array[datasets] = part
    assert whole is not None
    return whole


def run_chunks(
    work: Callable[[np.ndarray], T], source: Datasets, depth: int = 1, label: str = ""
) -> Iterator[tuple[np.ndarray, T]]:
    """Each chunk's datasets and `work(datasets)`, with a progress bar on long work at a terminal."""
    chunks = plan_chunks(source, depth)
    results = zip(chunks, _map(work, chunks), strict=True)
    if len(chunks) == 1 or not (sys.stderr and sys.stderr.isatty()):
        yield from results
        return
    from tqdm import tqdm

    with tqdm(total=len(source.sizes), desc=label, unit=" datasets", delay=2, leave=False) as bar:
        for datasets, result in results:
            bar.update(len(datasets))
            yield datasets, result


def _map(work: Callable[[np.ndarray], T], chunks: list[np.ndarray]) -> Iterator[T]:
    workers = min(_cores(), len(chunks))
    # The products are small, and BLAS threads would spin on the cores that the kernels need.
    with _blas().limit(limits=1, user_api="blas"):
        if workers == 1:
            yield from map(work, chunks)
            return
        with ThreadPoolExecutor(workers) as pool:
            pending: deque = deque()
            for chunk in chunks:
                pending.append(pool.submit(work, chunk))
                if len(pending) > workers:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


@cache
def _blas() -> Any:
    return ThreadpoolController()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
