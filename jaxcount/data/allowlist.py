"""What a formula from an untrusted file may contain. A formula is otherwise arbitrary Python."""

import ast
import re

from jaxcount.data.expression import CONTRASTS, ROWWISE, Expression

_CONTRASTS = {f"contr.{name}" for name in ("treatment", "sum", "helmert", "diff", "poly", "SAS")}
_ONE_ARGUMENT = """abs absolute sign sqrt cbrt square reciprocal exp exp2 expm1 log log2 log10
    log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil rint
    radians deg2rad logical_not mean median std var min max sum"""
_TWO_ARGUMENTS = (
    "power minimum maximum hypot arctan2 mod logical_and logical_or quantile percentile"
)
_METHODS = {"mean", "median", "std", "var", "min", "max", "sum", "isin", "astype"}
FUNCTIONS = frozenset(
    {*ROWWISE, *_CONTRASTS, "center", "scale", "standardize", "poly", "bs", "cr", "cs", "cc"}
    | {f"np.{name}" for name in f"{_ONE_ARGUMENT} {_TWO_ARGUMENTS}".split()}
)
_VALUES = {*CONTRASTS, *_CONTRASTS, "np.pi", "np.e", "int", "float", "str", "bool"}
_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow)
_LOGIC = (ast.BitAnd, ast.BitOr, ast.BitXor)
_COLUMN = re.compile(r"_\d+")


def check_allowed(expression: Expression) -> None:
    """Refuse, without evaluating anything, an expression that goes beyond the allowlist."""
    if expression.code is not None and not _allowed(ast.parse(expression.code, mode="eval").body):
        raise ValueError(
            f"The saved formula holds {expression.label}, which is outside the allowlist of "
            "syntax and functions. A formula can run any Python: if you trust the file's "
            "source, load it with trusted=True."
        )


def _allowed(node: ast.AST | None) -> bool:
    match node:
        case ast.Constant(value):
            return value is None or isinstance(value, int | float | str)
        case ast.Name(name) if _COLUMN.fullmatch(name):
            return True
        case ast.Name() | ast.Attribute():
            return ast.unparse(node) in _VALUES
        case ast.List(items) | ast.Tuple(items):
            return all(map(_allowed, items))
        case ast.Dict(keys, values):
            return all(map(_allowed, [*keys, *values]))
        case ast.UnaryOp(_, operand):
            return _allowed(operand)
        case ast.Compare(left, _, others):
            return all(map(_allowed, [left, *others]))
        case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS + _LOGIC):
            return all(_allowed(side) and _is_numeric(side) for side in (left, right))
        case ast.Call(function, arguments, keywords):
            named = all(x.arg and not x.arg.startswith("_") and x.arg != "out" for x in keywords)
            inside = all(map(_allowed, [*arguments, *(x.value for x in keywords)]))
            return named and inside and _is_allowed_call(function, arguments, keywords)
    return False


def _is_allowed_call(function: ast.expr, arguments: list[ast.expr], keywords: list) -> bool:
    if ast.unparse(function) in FUNCTIONS:
        return True
    if not (isinstance(function, ast.Attribute) and function.attr in _METHODS):
        return False
    if function.attr == "astype" and (
        keywords or not all(isinstance(x, ast.Name) for x in arguments)
    ):
        return False  # a type given as text can ask for any amount of memory
    return _allowed(function.value)


def _is_numeric(node: ast.AST) -> bool:
    """Whether arithmetic on it is arithmetic, where a list or text would be repeated."""
    match node:
        case ast.Constant(value):
            return isinstance(value, int | float)
        case ast.Call(ast.Name("I" | "offset"), arguments, keywords):
            return all(map(_is_numeric, [*arguments, *(x.value for x in keywords)]))
        case ast.Call(ast.Attribute(_, "astype"), arguments):
            return all(ast.unparse(x) != "str" for x in arguments)
        case ast.Call(ast.Name("C")):
            return False
    return not isinstance(node, ast.List | ast.Tuple | ast.Dict)
