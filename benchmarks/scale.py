"""Peak memory at full scale, and how time grows with datasets, rows and cores.

Usage: python benchmarks/scale.py [--quick] [memory] [growth] [cores]
It needs Linux. Memory and growth are measured in processes of their own. `--quick` shrinks the
data 50 times.
"""

import argparse
import json
import os
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from harness import peak_megabytes, run_pinned, timed
from scipy import sparse

import jaxcount as jc

BLOCK = 2**20  # values drawn at a time, so that making the data does not set the peak
PAIRS = 7  # of timings on one core and on two


class Job(NamedTuple):
    fit: Callable[[], Any]
    megabytes: float  # of its data


def design_of(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    design = rng.standard_normal((rows, columns))
    design[:, 0] = 1
    return design


def draw_nb2(rng: np.random.Generator, mean: np.ndarray, alpha: float = 0.5) -> np.ndarray:
    return rng.negative_binomial(1 / alpha, 1 / (1 + alpha * mean))


def sparse_matrix(genes: int, cells: int = 20_000) -> Job:
    """NB2 with a covariate and size factors, on counts of which 3% are not zero."""
    rng = np.random.default_rng(0)
    design, depth = design_of(rng, cells, 2), rng.lognormal(0, 0.3, cells)
    means = np.array_split(rng.lognormal(-3.93, 1, genes), max(genes * cells // BLOCK, 1))
    pieces = (draw_nb2(rng, np.outer(mean, depth)).astype(np.int32) for mean in means)
    counts = sparse.vstack([sparse.csr_array(piece) for piece in pieces]).T.tocsr()
    return Job(
        lambda: jc.fit_many(counts=counts, design=design, exposure=depth, family="nb2"),
        (counts.data.nbytes + counts.indices.nbytes) / 2**20,
    )


def sites(number: int, visits: int = 40) -> Job:
    """ZINB on many plain samples."""
    rng = np.random.default_rng(0)
    counts = np.empty((visits, number), np.int64)
    mean = rng.lognormal(1, 0.7, number)
    for visit in counts:
        visit[:] = draw_nb2(rng, mean) * (rng.random(number) > 0.3)
    return Job(lambda: jc.fit_many(counts=counts, family="zinb"), counts.nbytes / 2**20)


def one_fit(rows: int, columns: int = 20) -> Job:
    """One NB2 regression."""
    rng = np.random.default_rng(0)
    design, slopes = design_of(rng, rows, columns), rng.normal(0.1, 0.1, columns)
    counts = np.empty(rows, np.int64)
    for start in range(0, rows, BLOCK):
        block = slice(start, start + BLOCK)
        counts[block] = draw_nb2(rng, np.exp(design[block] @ slopes))
    return Job(
        lambda: jc.fit(counts=counts, design=design, family="nb2"),
        (design.nbytes + counts.nbytes) / 2**20,
    )


def regressions(number: int, rows: int = 1_000, columns: int = 5) -> Job:
    """NB2 regressions that share a design."""
    rng = np.random.default_rng(0)
    design = design_of(rng, rows, columns)
    counts = draw_nb2(rng, np.exp(1 + design @ rng.normal(0, 0.2, (columns, number))))
    return Job(lambda: jc.fit_many(counts=counts, design=design), counts.nbytes / 2**20)


JOBS = {job.__name__: job for job in (sparse_matrix, sites, one_fit, regressions)}


def measure_here(name: str, size: int, repeats: int) -> dict[str, float]:
    warnings.simplefilter("ignore", jc.FitWarning)
    job = JOBS[name](size)
    timing = timed(job.fit, repeats)
    return {
        "seconds": timing.warm,
        "peak": peak_megabytes(),
        "data": job.megabytes,
        "failed": int((timing.result.stats().status == "not_converged").sum()),
    }


def measure(name: str, size: int, repeats: int = 3) -> dict[str, float]:
    return json.loads(run_pinned([__file__, "--job", name, str(size), str(repeats)], 2))


def memory(shrink: int) -> None:
    for title, name, size, goal in (
        ("NB2, sparse 20,000 cells x {:,} genes", "sparse_matrix", 20_000, "1,500 MB"),
        ("ZINB, {:,} sites x 40 counts", "sites", 1_000_000, "2,000 MB"),
        ("NB2, one fit of {:,} rows x 20", "one_fit", 10_000_000, "twice the data"),
    ):
        run = measure(name, size // shrink, repeats=0)
        print(
            f"{title.format(size // shrink)}: peak {run['peak']:,.0f} MB, "
            f"data {run['data']:,.0f} MB, {run['failed']} not converged (goal: under {goal})",
            flush=True,
        )


def growth(shrink: int) -> None:
    for what, name, size in (
        ("datasets (NB2, 1,000 x 5)", "regressions", 2_000),
        ("datasets (ZINB, 40 counts)", "sites", 40_000),
        ("rows (NB2, 20 columns)", "one_fit", 400_000),
    ):
        small, large = (measure(name, times * size // shrink)["seconds"] for times in (1, 10))
        print(f"10x the {what}: {large / small:.1f}x the time (goal: at most 11x)", flush=True)


def cores(shrink: int) -> None:
    """One core and two by turns in this process, as a machine's speed drifts between runs."""
    warnings.simplefilter("ignore", jc.FitWarning)
    allowed = sorted(os.sched_getaffinity(0))
    for title, name, sizes in (
        ("NB2, sparse 20,000 cells x {:,} genes", "sparse_matrix", (20_000, 1_000)),
        ("ZINB, {:,} sites x 40 counts", "sites", (1_000_000, 200_000)),
        ("NB2, {:,} responses of 1,000 x 5", "regressions", (100_000, 10_000)),
    ):
        for size in sizes:
            job, seconds = JOBS[name](size // shrink), np.empty((PAIRS, 2))
            job.fit()
            for pair, extra in np.ndindex(seconds.shape):
                os.sched_setaffinity(0, allowed[: 1 + extra])
                seconds[pair, extra] = timed(job.fit, 0).first
            ratios = seconds[:, 0] / seconds[:, 1]
            print(
                f"{title.format(size // shrink)}: two cores are {np.median(ratios):.2f}x one, "
                f"from {ratios.min():.2f} to {ratios.max():.2f} (goal: 1.7x)",
                flush=True,
            )
    os.sched_setaffinity(0, allowed)


def main() -> None:
    sections = {section.__name__: section for section in (memory, growth, cores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="|".join(sections))
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        name, size, repeats = arguments.job
        print(json.dumps(measure_here(name, int(size), int(repeats))))
        return
    for name in arguments.sections or sections:
        sections[name](50 if arguments.quick else 1)


if __name__ == "__main__":
    main()
