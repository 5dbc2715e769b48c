"""The commands and their options. This file imports nothing heavy, so that --help is instant."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from jaxcount.cli.messages import Exit, say

FAMILIES = [
    "poisson",
    "quasipoisson",
    "nb2",
    "nb1",
    "zip",
    "zinb",
    "hurdle_poisson",
    "hurdle_nb",
    "truncated_poisson",
    "truncated_nb",
    "genpoisson",
    "compoisson",
    "gnb",
    "faddy",
]
# What --show may name: each is a method of the result, with dashes for underscores.
FIT_TABLES = [
    "table",
    "stats",
    "statistics",
    "parameters",
    "frequencies",
    "marginal-effects",
    "drop-one",
    "goodness-of-fit",
]
COMPARISON_TABLES = ["table", "best", "tests", "frequencies"]

_EXAMPLES = """examples:
  jaxcount compare salamanders "count ~ 1" --by spp
  jaxcount fit survey.xlsx "count ~ depth + site" --family zinb --zero "~ depth"
  jaxcount fit claims.csv "Claims ~ Age" --exposure Holders --save claims.jaxcount
  jaxcount predict claims.jaxcount next_year.csv --interval prediction
  jaxcount fit genes.csv "~ group" --samples samples.csv --size-factors total --test group

exit codes:
  0  done; fits at a boundary or with separation are results too
  1  the input was refused, or a file could not be read or written
  2  the command line is wrong
  3  results are printed, but a fit did not converge, or none had anything to estimate from
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments") and " -" not in message:
            message += '. A formula goes in quotes, as in "y ~ x"'
        say("error", f"{message}. See '{self.prog} --help'.")
        raise SystemExit(Exit.USAGE)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> NoReturn:  # type: ignore[override]
        from importlib.metadata import version

        print(f"jaxcount {version('jaxcount')}")
        parser.exit()


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    style: dict[str, Any] = {
        "epilog": _EXAMPLES,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,
    }
    parser = _Parser("jaxcount", description="Fit and compare models of counts.", **style)
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose, add_options in (
        ("fit", "fit one family to one dataset or many", _fit),
        ("compare", "fit several families to the same rows, and rank them", _compare),
        ("predict", "predict from a saved fit", _predict),
    ):
        usage = f"jaxcount {name} {'MODEL FILE' if name == 'predict' else 'FILE FORMULA'} [options]"
        style |= {"help": purpose, "description": purpose, "usage": usage}
        add_options(commands.add_parser(name, **style))
    return parser.parse_args(argv)


def _formula(text: str) -> str:
    if "~" not in text:
        raise argparse.ArgumentTypeError(
            f'{text!r} has no "~". Write a formula in quotes, such as "count ~ 1" or "count ~ x"'
        )
    return text


def _family(text: str) -> str:
    if (name := text.strip().lower()) not in FAMILIES:
        raise argparse.ArgumentTypeError(f"{text!r} is not one of {', '.join(FAMILIES)}")
    return name


def _families(text: str) -> list[str]:
    return [_family(name) for name in text.replace(",", " ").split() or [text]]


def _level(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 0 < float(text) < 1):
        raise argparse.ArgumentTypeError(f"{text!r} is not between 0 and 1, as 0.95 is")
    return float(text)


def _setting(text: str) -> tuple[str, float]:
    name, _, value = text.rpartition("=")
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} does not end in a number") from None


def _bound(text: str) -> tuple[str, tuple[float | None, ...]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = (float(end) if end else None for end in ends.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like dose=0:1 or dose=0:") from None
    return name or "count", (low, high)


def _fit(parser: argparse.ArgumentParser) -> None:
    family = _model(parser)
    family("--family", type=_family, default="nb2", help=f"{', '.join(FAMILIES)} (default: nb2)")
    add = parser.add_argument_group("a test in each of many datasets, with FDR").add_argument
    add("--test", action="append", metavar="TERM", help="test this term; repeat it for several")
    add("--contrast", metavar="SUM", help='test a sum of coefficients, as in "g[T.b] - g[T.c]"')
    add("--reduced", metavar="FORMULA", help='test against this formula, as in "~ batch"')
    add("--method", choices=("quasi", "lr", "wald"), help="of the test (default: quasi)")
    add("--adjust", choices=("bh", "by", "holm", "none"), help="for many tests (default: bh)")
    _data(parser)
    add = _output(parser, FIT_TABLES)
    add("--level", type=_level, default=0.95, help="of the intervals (default: 0.95)")
    add("--save", metavar="FILE", help="save the fit, with its data, for `jaxcount predict`")


def _compare(parser: argparse.ArgumentParser) -> None:
    _model(parser)(
        "--families",
        "--family",
        type=_families,
        nargs="+",
        action="extend",
        metavar="A,B",
        help=f"from {', '.join(FAMILIES)} (default: poisson,nb2,zip,zinb,gnb)",
    )
    _data(parser)
    _output(parser, COMPARISON_TABLES)


def _predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file from `jaxcount fit --save`")
    add("file", metavar="FILE", help="a table of rows to predict for; - is standard input")
    kinds = ("mean", "rate", "variance", "zero", "probability", "quantile")
    add("--kind", choices=kinds, default="mean", help="what to predict (default: mean)")
    add("--k", type=int, help="the count whose probability is wanted")
    add("--q", type=_level, help="the quantile that is wanted, such as 0.5")
    add("--interval", choices=("confidence", "prediction"), help="for the mean, or a new count")
    add("--level", type=_level, default=0.95, help="of the interval (default: 0.95)")
    for role in ("exposure", "offset"):
        add(f"--{role}", metavar="COLUMN", help="or a number (default: the column of the fit)")
    add("--trusted", action="store_true", help="let the saved formula run any Python")
    _reading(parser)
    _output(parser, None)


def _model(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a CSV, TSV, Excel or Parquet table; a .mtx, .h5ad or .npy matrix; a 10x folder; - "
        "for standard input; or salamanders, insurance, quine, titanic or macoma",
    )
    parser.add_argument(
        "formula",
        type=_formula,
        metavar="FORMULA",
        help='"count ~ x + site"; or "~ x" to fit every column of counts in FILE',
    )
    add = parser.add_argument_group("the model").add_argument
    add("--by", action="append", default=[], metavar="COLUMN", help="fit each group on its own")
    add("--zero", metavar="FORMULA", help='for the zero part (default: "~ 1")')
    add("--dispersion", metavar="FORMULA", help='for the dispersion (default: "~ 1")')
    add("--exposure", metavar="COLUMN", help="time, area or effort; its log is an offset")
    add("--offset", metavar="COLUMN", help="added to the log of the mean")
    add("--weights", metavar="COLUMN", help="how often each row was seen")
    add("--censored", metavar="COLUMN", help="true where the count is a lower bound")
    add("--cluster", metavar="COLUMN", help="groups of correlated rows, for the standard errors")
    add("--cov", choices=("observed", "expected", "hc0", "cluster"), help="the standard errors")
    add("--scale", choices=("pearson", "deviance"), help="the quasi-Poisson's scale")
    more = parser.add_argument_group("penalties and solvers; a TERM may be zero:TERM").add_argument
    several: dict[str, Any] = {"action": "append", "type": _setting}
    more("--ridge", metavar="[TERM=]X", help="an L2 penalty on the slopes, or one term", **several)
    more("--lasso", metavar="[TERM=]X", help="an L1 penalty, likewise", **several)
    more("--bound", action="append", type=_bound, metavar="TERM=LOW:HIGH", help="as in dose=0:")
    more("--solver", choices=("newton", "proximal", "lbfgs", "minibatch"))
    more("--solver-option", metavar="NAME=X", help="such as epochs=20", **several)
    more("--checkpoint", metavar="FOLDER", help="keep finished fits here, and resume from them")
    return add


def _data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        'many columns of counts, with a formula like "~ x"'
    ).add_argument
    add("--samples", metavar="FILE", help="a table of covariates, with a row for each observation")
    add("--datasets", action="append", metavar="A,B:Z", help="fit only these; B:Z is a run")
    add("--names", metavar="FILE", help="a table whose first column names the datasets")
    add(
        "--transpose",
        action=argparse.BooleanOptionalAction,
        help="whether FILE has a row for each dataset (default: as --samples implies)",
    )
    add("--layer", metavar="NAME", help="the layer of an .h5ad file that holds the counts, or raw")
    add("--size-factors", choices=("total", "median_ratio"), help="use these as the exposure")
    text = "keep this column as labels, just as they are written"
    _reading(parser)("--text", action="append", default=[], metavar="COLUMN", help=text)


def _reading(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("reading a table; each is found from the file").add_argument
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--header", type=int, metavar="ROW", help="the row of column names, counted from 1")
    tabs = {"tab": "\t", "\\t": "\t"}
    add("--delimiter", type=lambda x: tabs.get(x, x), metavar="MARK", help="such as ';' or tab")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    add("--encoding", metavar="NAME", help="such as cp1251 or shift_jis")
    add("--na", action="append", metavar="TEXT", help="means missing, in place of NA and the like")
    return add


def _output(parser: argparse.ArgumentParser, tables: Sequence[str] | None) -> Any:
    add = parser.add_argument_group("output").add_argument
    formats = ("table", "csv", "json")
    add("--format", choices=formats, help="csv and json keep every digit (default: table)")
    add("--output", "-o", metavar="FILE", help="in place of standard output")
    if tables:
        add("--show", choices=tables, metavar="WHAT", help=f"one of {', '.join(tables)}")
        add("--report", metavar="FILE", help="also write an HTML page with plots")
    add("--no-cache", action="store_true", help="do not keep compiled code on disk")
    return add
