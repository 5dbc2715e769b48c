"""Finished chunks on disk, from which an interrupted batch resumes.

A run's files go in a subfolder whose name is made of digests of its data, family and options. So
no index has to be kept in step with them, and nothing else in the caller's folder is touched.
"""

import hashlib
import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from jaxcount.atomic import replacing
from jaxcount.batch.executors import is_built_in
from jaxcount.core.estimate import Estimates
from jaxcount.core.rows import row_derivatives
from jaxcount.families import Family

_FORMAT = 1
_RUN = re.compile(r"jaxcount-(?P<data>[0-9a-f]{16})-(?P<family>[0-9a-f]{8})-[0-9a-f]{16}")
_REMEDY = "Give this run a folder of its own, or delete the jaxcount-* folders in that one."

# `compare` fits one family after another to the same object, and they share a folder.
_opened: WeakKeyDictionary[Any, set[Path]] = WeakKeyDictionary()


def open_run(
    path: str | os.PathLike[str],
    family: Family,
    source: Any,
    chunks: Sequence[np.ndarray],
    options: Sequence[Any],
) -> Path:
    """This run's subfolder. A checkpoint of any other data, family or options is refused."""
    if not isinstance(path, str | os.PathLike) or path == "":
        raise ValueError(f"checkpoint={path!r} is not a path. Name a folder.")
    folder = Path(path).expanduser().resolve()
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"checkpoint={str(path)!r} is a file. Name a folder, new or existing.")
    data, name = _digest(source.fingerprint()), _digest(family.name)[:8]
    settings = _digest(_FORMAT, Estimates._fields, *_behaviour(family), *options, *chunks)
    run = folder / f"jaxcount-{data}-{name}-{settings}"

    folder.mkdir(parents=True, exist_ok=True)
    runs = list(filter(None, map(_RUN.fullmatch, os.listdir(folder))))
    for clash, what in (
        (any(other["data"] != data for other in runs), "other data, formulas, offsets or weights"),
        (any(other["family"] == name for other in runs), "other options, or by another version"),
        (runs and folder not in _opened.get(source, ()), f"another family than {family.name}"),
    ):
        if clash and not run.is_dir():
            raise ValueError(f"The checkpoint in {str(path)!r} was made with {what}. {_REMEDY}")
    run.mkdir(exist_ok=True)
    _opened.setdefault(source, set()).add(folder)
    return run


def save_chunk(run: Path, datasets: np.ndarray, estimates: Estimates) -> None:
    """Write a chunk whole or not at all."""
    with replacing(_file(run, datasets)) as file:
        np.savez(file, datasets=datasets, **estimates._asdict())


def load_chunk(run: Path, datasets: np.ndarray) -> Estimates | None:
    """A chunk's saved fits, or None if they are missing or damaged and must be made again."""
    try:
        with open(_file(run, datasets), "rb") as file, np.lib.npyio.NpzFile(file) as saved:
            if np.array_equal(saved["datasets"], datasets):
                return Estimates(*(saved[field] for field in Estimates._fields))
    except (FileNotFoundError, zipfile.BadZipFile, KeyError, ValueError, EOFError):
        pass
    return None


def _file(run: Path, datasets: np.ndarray) -> Path:
    return run / f"chunk-{datasets[0]}.npz"


def _behaviour(family: Family) -> list[Any]:
    """Values at a few points, which tell a caller's family from an edited one of its name."""
    if is_built_in(family):
        return []
    counts = np.array([0.0, 1, 2, 3, 5, 8, 21, 144])
    at = {part: np.sin(counts + index) for index, part in enumerate(family.parts)}
    values = [row_derivatives(family.log_kernel, counts, None, [*at.values()], family.costly)[0]]
    if family.log_base is not None:
        dispersion = [at[part] for part in family.parts if part == "dispersion"]
        values.append(row_derivatives(family.log_base, counts, None, dispersion)[0])
    return [family.parts, dict(family.exposure), np.array(values, np.float32)]


def _digest(*items: Any) -> str:
    digest = hashlib.sha256()
    for item in items:
        if isinstance(item, np.ndarray):
            digest.update(f"{item.dtype}{item.shape}".encode() + item.tobytes())
        else:
            digest.update(repr(item).encode())
    return digest.hexdigest()[:16]
