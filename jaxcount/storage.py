"""Saved models: a zip archive of one JSON description and plain .npy arrays, with no pickle."""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from jaxcount.atomic import replacing
from jaxcount.data import Problem
from jaxcount.families import FAMILIES, Family
from jaxcount.inference.model import Estimates, Model

VERSION = 1
_DESCRIPTION = "jaxcount.json"
_STRUCTURED = ("family", "problem", "estimates")  # a model's other fields are JSON or arrays


def write_model(model: Model, path: str | os.PathLike[str]) -> None:
    family = model.family
    problem, data = model.problem.to_state()
    rest = {x.name: getattr(model, x.name) for x in fields(model) if x.name not in _STRUCTURED}
    arrays = {
        "data": data,
        "estimates": model.estimates._asdict(),
        "model": {name: x for name, x in rest.items() if isinstance(x, np.ndarray)},
    }
    description = {
        "version": VERSION,
        "family": {
            "name": family.name,
            "parts": family.parts,
            "built_in": FAMILIES.get(family.name) is family,
        },
        "model": {name: x for name, x in rest.items() if name not in arrays["model"]},
        "problem": problem,
    }
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description))
        for folder, named in arrays.items():
            for name, array in named.items():
                with archive.open(f"{folder}/{name}.npy", "w", force_zip64=True) as entry:
                    np.lib.format.write_array(entry, np.asarray(array), (2, 0), allow_pickle=False)


def read_model(
    path: str | os.PathLike[str], trusted: bool = False, family: Family | None = None
) -> Model:
    """A family of the user's own is code, which no file holds: it is given again as `family`."""
    title = os.fspath(path)
    with open(Path(path).expanduser(), "rb") as file:
        description, arrays = _read_archive(file, title)
    try:
        model = Model(
            _find_family(description["family"], family, title),
            Problem.from_state(description["problem"], arrays["data"], trusted=trusted),
            Estimates(**arrays["estimates"]),
            **description["model"],
            **arrays["model"],
        )
    except (KeyError, TypeError) as error:
        raise _damaged(title, repr(error)) from error
    _check_shapes(model, title)
    return model


def _damaged(title: str, reason: object) -> ValueError:
    return ValueError(
        f"{title} is truncated or damaged, or is not a saved jaxcount model ({reason}). "
        "Copy it again, or fit the model again and save it."
    )


def _read_archive(file: Any, title: str) -> tuple[Any, dict[str, dict[str, Any]]]:
    arrays: dict[str, dict[str, np.ndarray]] = {"data": {}, "estimates": {}, "model": {}}
    try:
        with zipfile.ZipFile(file) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename.endswith(".npy")]
            # Nothing is compressed, so a small file can never ask for much memory.
            if sum(x.file_size for x in archive.infolist()) > os.fstat(file.fileno()).st_size:
                raise ValueError("its contents are larger than itself")
            description = json.loads(archive.read(_DESCRIPTION))
            if (version := description["version"]) <= VERSION:
                for entry in entries:
                    folder, name = entry.filename.removesuffix(".npy").split("/")
                    arrays[folder][name] = _read_array(archive, entry)
    except MemoryError:
        raise
    except Exception as error:  # zipfile alone has seven kinds for bytes that it cannot follow
        raise _damaged(title, error) from error
    if version > VERSION:
        raise ValueError(
            f"{title} was saved by a newer jaxcount, in format version {version}; this one reads "
            f"up to version {VERSION}. Upgrade jaxcount."
        )
    return description, arrays


def _read_array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(entry) as stream:
        np.lib.format.read_magic(stream)
        shape, _, dtype = np.lib.format.read_array_header_2_0(stream)
        if stream.tell() + math.prod(shape) * dtype.itemsize != entry.file_size:
            raise ValueError(f"{entry.filename} is not the size that it claims")
    with archive.open(entry) as stream:
        return np.lib.format.read_array(stream, allow_pickle=False)


def _find_family(saved: Mapping[str, Any], given: Family | None, title: str) -> Family:
    name, parts = saved["name"], tuple(saved["parts"])
    if saved["built_in"]:
        if name not in FAMILIES:
            raise ValueError(
                f"{title} needs the family {name!r}, which is newer. Upgrade jaxcount."
            )
        if given not in (None, name, FAMILIES[name]):
            raise ValueError(f"{title} was fitted with the built-in {name!r}. Leave out family=.")
        return FAMILIES[name]
    if not isinstance(given, Family):
        raise ValueError(
            f"{title} was fitted with a family of your own, {name!r}, and a file holds no code. "
            "Build that family again in Python, and call jaxcount.load(path, family=that)."
        )
    if (given.name, given.parts) != (name, parts):
        raise ValueError(
            f"{title} was fitted with the family {name!r}, with the parts {parts}, but family= is "
            f"{given.name!r}, with {given.parts}. Give the one that was fitted."
        )
    return given


def _check_shapes(model: Model, title: str) -> None:
    size = len(model.labels)
    for name, array in model.estimates._asdict().items():
        if array.shape != (len(model), size, size)[: max(array.ndim, 1)]:
            raise _damaged(title, f"its {name} does not suit its terms")
