"""What each command does."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxcount import api
from jaxcount.cli.inputs import locate, read_job, read_new_rows
from jaxcount.cli.messages import Exit, printable
from jaxcount.cli.output import check_targets, opened, write_csv, write_json
from jaxcount.core.status import Status
from jaxcount.extras import require
from jaxcount.inference.model import Model
from jaxcount.observations import PARTS
from jaxcount.results import Fits, summary

_MOST_ROWS = 200  # of estimates, below a batch's summary


def fit(arguments: Namespace) -> Exit:
    _check_files(arguments)
    test = _test(arguments)
    data, keywords, many = read_job(arguments)
    if test and not many:
        raise ValueError("That test is for many datasets. For one, use --show drop-one.")
    result: Any = (api.fit_many if many else api.fit)(
        arguments.formula, data, arguments.family, **keywords, **_options(arguments)
    )
    if arguments.save:
        result.save(arguments.save)
    _report(result, arguments.report)
    if test:
        _print(result.test(**test), arguments)
    elif arguments.show or _format(arguments) != "table":
        name = (arguments.show or "table").replace("-", "_")
        has_level = name in ("table", "parameters", "marginal_effects")
        _print(getattr(result, name)(**{"level": arguments.level} if has_level else {}), arguments)
    else:
        _print(_summary(result, arguments.level), arguments)
    return _exit_code([result.model])


def compare(arguments: Namespace) -> Exit:
    _check_files(arguments)
    data, keywords, _ = read_job(arguments)
    families = [x for listed in arguments.families or [api.COMPARED] for x in listed]
    result = api.compare(arguments.formula, data, families, **keywords, **_options(arguments))
    _report(result, arguments.report)
    if arguments.show == "best":
        best = {name: np.array(result.best(name), object) for name in ("aic", "bic")}
        _print(result.models[0].frame({}, best), arguments)
    elif arguments.show or _format(arguments) != "table":
        _print(getattr(result, arguments.show or "table")(), arguments)
    else:
        _print(result.summary(), arguments)
    return _exit_code(result.models)


def predict(arguments: Namespace) -> Exit:
    _check_files(arguments)
    result = api.load(arguments.model, trusted=arguments.trusted)
    problem = result.model.problem
    if any(problem.formulas[part] is None for part in result.model.family.parts):
        raise ValueError(f"{arguments.model} was fitted without a formula. Predict from Python.")
    rows, keywords = read_new_rows(arguments, problem)
    keywords |= {"kind": arguments.kind, "k": arguments.k}
    if arguments.interval is None:
        values = result.predict(rows, q=arguments.q, **keywords)
        found = pd.DataFrame({"estimate": values.T.ravel()})
    elif arguments.q is not None:
        raise ValueError("A quantile has no interval. Leave out --q or --interval.")
    else:
        keywords |= {"interval": arguments.interval, "level": arguments.level}
        found = result.predict_interval(rows, **keywords).filter(regex="^(?!dataset$|row$)")
    if problem.many and not any(name in rows for name in problem.by):  # each row, in each dataset
        found.insert(0, "dataset", problem.names.to_flat_index().repeat(len(rows)))
    echoed = rows.iloc[np.arange(len(found)) % len(rows)].reset_index(drop=True)
    _print(echoed.join(found, lsuffix="_input"), arguments)
    return _exit_code([result.model])


COMMANDS = {"fit": fit, "compare": compare, "predict": predict}


def _check_files(arguments: Namespace) -> None:
    given = {name: value for name, value in vars(arguments).items() if value is not None}
    inputs = [given[name] for name in ("model", "file", "samples", "names") if name in given]
    check_targets(
        [given[name] for name in ("output", "report", "save") if name in given],
        [Path("/dev/stdin") if name == "-" else locate(name) for name in inputs],
    )
    if "report" in given:
        require("matplotlib", "plot", "--report")


def _test(arguments: Namespace) -> dict[str, Any]:
    """The keywords of `Fits.test`, if a test is asked for."""
    terms = arguments.test and [_term(name) for name in arguments.test]
    asked = {"term": terms, "contrast": arguments.contrast, "reduced": arguments.reduced}
    asked = {name: value for name, value in asked.items() if value is not None}
    settings = {x: getattr(arguments, x) for x in ("method", "adjust") if getattr(arguments, x)}
    if len(asked) + bool(arguments.show) > 1:
        raise ValueError("Give only one of --test, --contrast, --reduced and --show.")
    if settings and not asked:
        raise ValueError("--method and --adjust are for a test. Name its term with --test.")
    return asked | settings


def _term(name: str) -> str | tuple[str, str]:
    """A term of the count part, or of another as in "zero:x"."""
    part, colon, term = name.partition(":")
    return (part, term) if colon and part in PARTS else name


def _options(arguments: Namespace) -> dict[str, Any]:
    options = {name: getattr(arguments, name) for name in ("cov", "scale", "solver", "checkpoint")}
    return options | {
        "ridge": _by_term(arguments.ridge),
        "lasso": _by_term(arguments.lasso),
        "bounds": _by_term(arguments.bound),
        "solver_options": arguments.solver_option and dict(arguments.solver_option),
    }


def _by_term(settings: Iterable[tuple[str, Any]] | None) -> dict[Any, Any] | None:
    """Keyed as `fit` wants them: a setting with no name is for every part."""
    keyed: dict[Any, Any] = {}
    for name, value in settings or ():
        keyed |= {_term(name): value} if name else dict.fromkeys(PARTS, value)
    return keyed or None


def _summary(result: Any, level: float) -> str:
    blocks = summary.describe(result.model)
    if not isinstance(result, Fits):
        for i, block in enumerate(blocks):  # whose own tables have 95% intervals
            if isinstance(block, pd.DataFrame) and "conf_low" in block:
                table = result.table(level) if "term" in block else result.parameters(level)
                blocks[i] = table.loc[block.index]
    elif len(result) * len(result.model.labels) <= _MOST_ROWS:
        blocks += ["Estimates:", result.table(level)]
    else:
        blocks.append("--show table lists every estimate.")
    return summary.as_text(blocks).replace("Intervals: 95%", f"Intervals: {100 * level:g}%")


def _format(arguments: Namespace) -> str:
    """As it was asked for, or else as the output file's name implies."""
    implied = Path(arguments.output or "").suffix.lower().lstrip(".")
    return arguments.format or (implied if implied in ("csv", "json") else "table")


def _print(content: pd.DataFrame | str, arguments: Namespace) -> None:
    form = _format(arguments)
    with opened(arguments.output, form) as stream:
        if form == "table":
            text = content if isinstance(content, str) else summary.as_text([content])
            for method in ("table", "stats"):
                text = text.replace(f"; {method}() has them", f"; --show {method} has them")
            print(printable(text), file=stream)
        else:
            (write_csv if form == "csv" else write_json)(content, stream)


def _report(result: Any, path: str | None) -> None:
    if path:
        from jaxcount.plots import report

        report(result, path)


def _exit_code(models: Sequence[Model]) -> Exit:
    """Some empty datasets, as among genes, are an ordinary part of a batch."""
    failed = any((model.estimates.status == Status.NOT_CONVERGED).any() for model in models)
    usable = any(model.usable.any() for model in models)
    return Exit.OK if usable and not failed else Exit.NO_ESTIMATES
