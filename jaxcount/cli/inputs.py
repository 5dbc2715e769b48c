"""From a command's files and options to the arguments of `fit_many` or `predict`."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jaxcount import datasets
from jaxcount.data import Problem, size_factors
from jaxcount.data.expression import CONTRASTS, MODULES
from jaxcount.data.formula import parse_formula, parse_response, split_formula
from jaxcount.data.table import normal
from jaxcount.files.columns import Kind
from jaxcount.files.frequencies import frequency_columns
from jaxcount.files.matrices import is_matrix, load_counts, read_names, select
from jaxcount.files.samples import read_samples, shared_dialect
from jaxcount.files.table import Dialect, Source, fold, open_table, parse_table

_PARTS = ("zero", "dispersion")
_ROLES = ("exposure", "offset", "weights", "censored", "cluster")
_FOR_WIDE = ("samples", "names", "datasets", "transpose", "layer", "size_factors")


class Job(NamedTuple):
    data: Any
    keywords: dict[str, Any]
    many: bool


def locate(name: str) -> Path:
    """The file, or else the shipped dataset of that name."""
    path = Path(name).expanduser()
    if name.lower() in datasets.NAMES and not (path.is_file() or any(path.glob("*matrix.mtx*"))):
        return Path(datasets.__file__).with_name(f"{name.lower()}.csv")
    if not path.exists() and name != "-":
        shipped = f" The shipped datasets are {', '.join(datasets.NAMES)}." * name.isalpha()
        raise ValueError(f"There is no file {name}.{shipped}")
    return path


def _dialect(arguments: Namespace) -> Any:
    return {name: getattr(arguments, name) for name in Dialect.__annotations__}


def _open(arguments: Namespace) -> Source:
    if arguments.file == "-":
        return parse_table(sys.stdin.buffer.read(), "the input", **_dialect(arguments))
    return parse_table(locate(arguments.file).read_bytes(), arguments.file, **_dialect(arguments))


def read_job(arguments: Namespace) -> Job:
    keywords = {name: getattr(arguments, name) for name in (*_PARTS, *_ROLES)}
    if split_formula(arguments.formula)[0]:
        return _long_job(arguments, keywords)
    return _wide_job(arguments, keywords)


def _long_job(arguments: Namespace, keywords: dict[str, Any]) -> Job:
    given = [name for name in _FOR_WIDE if getattr(arguments, name) is not None]
    if given or (arguments.file != "-" and is_matrix(locate(arguments.file))):
        cause = f"--{given[0].replace('_', '-')} is for" if given else f"{arguments.file} holds"
        raise ValueError(
            f"{cause} a matrix of counts, with a column for each dataset. Leave the response "
            f"out of the formula: '~ {split_formula(arguments.formula)[1]}'."
        )
    source = _respelt(_open(arguments), _mentions(arguments))
    by = _split_names(arguments.by, source.names)
    response = parse_response(split_formula(arguments.formula)[0], source.names)
    keywords |= _constants(keywords, source.names)
    kinds = _kinds(arguments, keywords, source.names, [*by, *response.columns])
    kinds |= {name: "text" if name in arguments.text else "name" for name in by}
    kinds |= dict.fromkeys(response.columns, "value" if response.code else "count")
    frame = _as_factors(source.frame(kinds), arguments.text)
    if response.code is None:
        frame, found = frequency_columns(source, frame, response.label, by, keywords)
        keywords |= found
    return Job(frame, keywords | ({"by": by if len(by) > 1 else by[0]} if by else {}), bool(by))


def _wide_job(arguments: Namespace, keywords: dict[str, Any]) -> Job:
    if arguments.by:
        raise ValueError("--by splits one column of counts. Name it in the formula: 'count ~ 1'.")
    if arguments.size_factors and arguments.exposure:
        raise ValueError("Size factors are the exposure. Give --size-factors or --exposure.")
    path = locate(arguments.file)
    source = None if arguments.file != "-" and is_matrix(path) else _open(arguments)
    beside = arguments.samples and open_table(
        locate(arguments.samples), **shared_dialect(_dialect(arguments))
    )
    source, beside = (x and _respelt(x, _mentions(arguments)) for x in (source, beside))
    own, listed = (x.names if x else [] for x in (source, beside))
    keywords |= _constants(keywords, [*own, *listed])
    # A dot means the table of samples, where there is one; it never means the counts.
    kinds = _kinds(arguments, keywords, [*listed, *own], [x for x in own if x not in listed])
    samples = read_samples(beside, {x: kinds[x] for x in kinds if x in listed}) if beside else None
    chosen = arguments.datasets and _split_names(arguments.datasets, own)
    # Size factors come from every dataset, unless --datasets is what tells counts from covariates.
    whole = arguments.size_factors and (beside or not source or arguments.transpose)
    matrix = load_counts(
        source or path,
        samples,
        {name: kind for name, kind in kinds.items() if name in own and name not in listed},
        None if arguments.names is None else read_names(locate(arguments.names)),
        None if whole else chosen,
        arguments.transpose,
        arguments.layer,
    )
    matrix = replace(matrix, obs=_as_factors(matrix.obs, arguments.text))
    if arguments.size_factors:
        keywords["exposure"] = size_factors(matrix, arguments.size_factors)
    return Job(select(matrix, chosen if whole else None, arguments.file), keywords, True)


def _as_factors(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """A formula takes a categorical as labels, though most of them be numbers."""
    return frame.assign(
        **{x: frame[x].astype("category") for x in map(normal, names) if x in frame}
    )


def _formulas(arguments: Namespace) -> list[str]:
    return [x for x in (arguments.formula, arguments.zero, arguments.dispersion) if x]


def _mentions(arguments: Namespace) -> list[str]:
    named = [getattr(arguments, role) for role in _ROLES]
    return [*_formulas(arguments), *filter(None, named), *arguments.by, *arguments.text]


def _respelt(source: Source, mentions: Iterable[str]) -> Source:
    """With each column named as the command has it, where they differ only in case or spaces."""
    text = normal("|".join(mentions))
    folded, reserved = fold(text), {*source.names, *CONTRASTS, *MODULES}

    def respell(name: str) -> str:
        if not name or fold(name) not in folded:
            return name
        words = r"\s+".join(map(re.escape, name.split()))
        found = re.findall(rf"(?<![\w.]){words}(?![\w.(])", text, re.IGNORECASE)
        return name if name in found else next((x for x in found if x not in reserved), name)

    return replace(source, names=[respell(name) for name in source.names])


def _split_names(given: Iterable[str], names: Sequence[str]) -> list[str]:
    """Lists such as "site,year", unless a column has just that name."""
    pieces = ([item] if item in names else item.split(",") for item in map(normal, given))
    return list(dict.fromkeys(piece.strip() for items in pieces for piece in items))


def _constants(keywords: Mapping[str, Any], names: Sequence[str]) -> dict[str, float]:
    """The options that hold a number for every row, and not a column's name."""
    return {
        role: float(value)
        for role in ("exposure", "offset", "weights")
        if (value := keywords.get(role)) is not None
        and value not in names
        and re.fullmatch(r"-?\d+(\.\d*)?([eE][-+]?\d+)?", value)
    }


def _kinds(
    arguments: Namespace, keywords: Mapping[str, Any], names: Sequence[str], taken: Sequence[str]
) -> dict[str, Kind]:
    """How to read each column that the model uses. No other is read, so no other is refused."""
    roles = {role: normal(keywords[role]) for role in _ROLES if isinstance(keywords[role], str)}
    columns = dict.fromkeys(filter(None, names))
    kinds: dict[str, Kind] = {}
    for text in _formulas(arguments):
        formula = parse_formula(split_formula(text)[1], columns, {*taken, *roles.values()})
        for expression in formula.expressions:
            is_factor = (expression.code or "").startswith(("C(_0)", "C(_0,"))
            for name in expression.columns:
                kinds[name] = kinds.get(name, "factor") if is_factor else "value"
    for role, name in roles.items():
        kinds[name] = kinds.get(name, "name") if role == "cluster" else "value"
    return kinds | dict.fromkeys(map(normal, arguments.text), "text")


def read_new_rows(arguments: Namespace, problem: Problem) -> tuple[pd.DataFrame, dict[str, Any]]:
    """All of a file's columns, with those that the model uses read as they were for the fit."""
    keywords = {role: getattr(arguments, role) for role in ("exposure", "offset")}
    labelled = {name: problem.model.columns[name].levels is not None for name in problem.variables}
    for level, name in enumerate(problem.by):
        labelled[name] = not pd.api.types.is_numeric_dtype(problem.names.get_level_values(level))
    for role, given in keywords.items():
        labelled[given or problem.sources.get(role, "")] = False
    source = _respelt(_open(arguments), labelled)
    keywords |= _constants(keywords, source.names)
    kinds: dict[str, Kind] = {
        name: "text" if labelled.get(name, True) else "value"
        for name in source.names
        if name and (name in labelled or source.names.count(name) == 1)
    }
    return source.frame(kinds), keywords
