"""Time jaxcount and a peer in the same run, on the same data and the same cores."""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.io

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "reference" / "real"


class Timing(NamedTuple):
    first: float  # seconds, compiling included
    warm: float  # the median of the later calls
    result: Any


def timed(call: Callable[[], Any], repeats: int = 5) -> Timing:
    seconds = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], statistics.median(seconds[1:] or seconds), result)


def read_pbmc() -> tuple[Any, pd.DataFrame]:
    """10x Genomics' PBMC 4k: sparse counts, cells x genes, and a table of the cells."""
    counts = scipy.io.mmread(REAL_DATA / "pbmc4k_counts.mtx.gz").tocsc()
    return counts, pd.read_csv(REAL_DATA / "pbmc4k_samples.csv")


def peak_megabytes() -> float:
    """This process's peak resident memory."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_pinned(arguments: list[str], cores: int) -> str:
    """Run Python afresh on the first `cores` cores (Linux), and return what it prints."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = ["taskset", "-c", ",".join(map(str, allowed)), sys.executable, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def run_r(code: str, **matrices: np.ndarray) -> Any:
    """Run R code with these numeric matrices defined, and return its variable `result`."""
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, matrix in matrices.items():
            np.asarray(matrix, float).T.tofile(Path(folder, name))
            lines.append(
                f'{name} <- matrix(readBin("{name}", "double", {matrix.size}), {len(matrix)})'
            )
        lines += [
            code,
            'jsonlite::write_json(result, "out", digits=NA, auto_unbox=TRUE, na="null")',
        ]
        Path(folder, "script.R").write_text("\n".join(lines))
        subprocess.run(["Rscript", "script.R"], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return json.loads(Path(folder, "out").read_text())
