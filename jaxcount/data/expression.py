"""One factor of a formula, such as `x`, `log(x)` or `C(site)`, and how it is evaluated."""

import ast
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxcount.data.columns import Column
from jaxcount.data.limits import check_design_size
from jaxcount.data.table import normal, suggest

CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
MODULES = ("np", "contr")
ROWWISE = frozenset(
    {"I", "C", "offset", "abs", "sqrt", "log", "log2", "log10", "log1p", "exp", "exp2", "exp10"}
    | {"np.where", "np.clip", "np.round", "np.digitize", "np.isin", *CONTRASTS}
)
State = dict[int, Any]  # what each call in an expression learnt from the training rows


class Expression(NamedTuple):
    label: str  # as in the names of terms
    source: str  # as it is written in a formula
    code: str | None  # Python in which column i is `_i`; None for a lone column
    columns: tuple[str, ...]
    function: str | None = None  # the outermost one
    rowwise: bool = True  # whether a row's value depends on that row alone


class Marked(NamedTuple):
    """What `C()` returns."""

    data: Any
    contrasts: Any = None
    levels: Any = None


@cache
def functions() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS

    offered = {name: TRANSFORMS[name] for name in TRANSFORMS if name not in ("Q", "hashed")}
    return offered | {
        "C": Marked,
        "offset": TRANSFORMS["I"],
        "abs": np.abs,
        "sqrt": np.sqrt,
        "log1p": np.log1p,
        "exp10": lambda x: 10.0**x,  # formulaic's is x**10
        **{builtin.__name__: builtin for builtin in (int, float, str, bool, min, max, round)},
    }


def read_expression(
    label: str, tree: ast.Expression, aliases: Mapping[str, str], columns: Collection[str]
) -> Expression:
    """Tell the columns from the functions, so that a column may be named `log` or `C`."""
    used: dict[str, int] = {}
    called = []

    def column(name: str) -> ast.Name:
        return ast.Name(f"_{used.setdefault(name, len(used))}", ast.Load())

    class Resolve(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            function = ast.unparse(node.func)
            if function == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
                return column(normal(str(node.args[0].value)))
            called.append(function)
            if not isinstance(node.func, ast.Name):
                node.func = self.visit(node.func)
            elif function not in functions():
                raise ValueError(
                    f"{label} calls the unknown function {aliases.get(function, function)!r}. "
                    f"{suggest(function, functions())} NumPy's functions are under np."
                )
            node.args = [self.visit(argument) for argument in node.args]
            node.keywords = [self.visit(keyword) for keyword in node.keywords]
            return node

        def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
            in_module = isinstance(node.value, ast.Name) and node.value.id in MODULES
            return node if in_module else self.generic_visit(node)

        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id not in columns and node.id in (*CONTRASTS, "int", "float", "str", "bool"):
                return node
            return column(aliases.get(node.id, node.id))

    body = Resolve().visit(tree).body
    function = ast.unparse(body.func) if isinstance(body, ast.Call) else None
    source = label if function else f"{{{label}}}"
    indexed = any(isinstance(node, ast.Subscript) for node in ast.walk(body))
    rowwise = not indexed and all(map(is_rowwise, called))
    return Expression(label, source, ast.unparse(body), tuple(used), function, rowwise)


def is_rowwise(function: str) -> bool:
    module, _, name = function.partition(".")
    if module == "np" and isinstance(ufunc := vars(np).get(name), np.ufunc):
        return ufunc.signature is None
    return function in ROWWISE or (module == "contr" and name.isalpha())


class _Compiled(NamedTuple):
    code: CodeType
    uses_methods: bool
    uses_logic: bool


class _BoundPowers(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow):
            return ast.Call(ast.Name("_power", ast.Load()), [node.left, node.right], [])
        return node


def _power(base: Any, exponent: Any) -> Any:
    """Python's integers have no bound, so 9**9**9 would run for hours."""
    if isinstance(base, int) and isinstance(exponent, int) and base.bit_length() * exponent > 2048:
        raise OverflowError("the power is too large")
    return base**exponent


@lru_cache(maxsize=1024)
def _compile(code: str) -> _Compiled:
    """Route every call through `_call(number, function, ...)`, which keeps its state."""
    tree = _BoundPowers().visit(ast.parse(code, mode="eval"))
    nodes = list(ast.walk(tree))
    for number, node in enumerate(nodes):
        if isinstance(node, ast.Call):
            node.args = [ast.Constant(number), node.func, *node.args]
            node.func = ast.Name("_call", ast.Load())
    return _Compiled(
        compile(ast.fix_missing_locations(tree), "<formula>", "eval"),
        any(isinstance(x, ast.Attribute) and ast.unparse(x.value) not in MODULES for x in nodes),
        any(isinstance(x, ast.BitAnd | ast.BitOr | ast.BitXor | ast.Invert) for x in nodes),
    )


def evaluate(expression: Expression, columns: list[Column], state: State) -> Any:
    """Run an expression on complete columns. An empty `state` is learnt, a filled one applied."""
    if expression.code is None:
        return columns[0]
    compiled = _compile(expression.code)

    def call(number: int, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        if getattr(function, "__is_stateful_transform__", False):
            _check_basis_size(expression.label, function, args, keywords)
            if function is functions()["bs"] and number in state:
                keywords.setdefault("extrapolation", "extend")  # as R does
            return function(*args, **keywords, _state=state.setdefault(number, {}))
        if number in state:
            return state[number]
        result = function(*args, **keywords)
        if np.isscalar(result) or function in (np.quantile, np.percentile):
            state[number] = result  # x.mean() must stay the training mean at prediction
        return result

    scope = {f"_{i}": _argument(x, expression, compiled) for i, x in enumerate(columns)}
    try:
        with np.errstate(all="ignore"):
            return eval(compiled.code, {**functions(), **scope, "_call": call, "_power": _power})
    except Exception as error:
        hints = [
            f" Column {name!r} is not numeric."
            for name, column in zip(expression.columns, columns, strict=True)
            if column.levels is not None and expression.function != "C"
        ]
        raise ValueError(
            f"Cannot evaluate {expression.label}: {str(error).rstrip('.')}.{''.join(hints)}"
        ) from error


def _argument(column: Column, expression: Expression, compiled: _Compiled) -> Any:
    if column.levels is not None:
        if compiled.uses_methods or column.kind == "other":
            return pd.Series(column.levels.take(column.values))
        return column.to_pandas()
    if expression.function == "C" or (column.kind == "boolean" and compiled.uses_logic):
        values = np.array(column.to_pandas())
    else:
        values = column.values.astype(np.float64)  # integers overflow, and True + True is True
    return pd.Series(values) if compiled.uses_methods else values


def _check_basis_size(label: str, function: Any, args: tuple, keywords: dict[str, Any]) -> None:
    if args and function in [functions()[name] for name in ("bs", "cr", "cc", "poly")]:
        sizes = [*args[1:2], *args[3:4], keywords.get("df"), keywords.get("degree")]
        width = max((size for size in sizes if isinstance(size, int | np.integer)), default=0)
        check_design_size(np.size(args[0]), int(width), f"{label} is too wide")
