"""Formula text to terms. formulaic parses it; nothing is evaluated here."""

import ast
import keyword
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any, NamedTuple

from jaxcount.data.expression import Expression, read_expression
from jaxcount.data.limits import MAX_FORMULA_PRODUCTS
from jaxcount.data.table import normal

_STRING = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_QUOTED = rf"`[^`]*`|{_STRING}"
_ALIAS = re.compile(r"_column\d+_")


class Formula(NamedTuple):
    """The right-hand side of one part. The intercept is the term with no factors."""

    text: str
    terms: tuple[tuple[Expression, ...], ...]
    offsets: tuple[Expression, ...] = ()

    @property
    def expressions(self) -> list[Expression]:
        return list(dict.fromkeys([*(x for term in self.terms for x in term), *self.offsets]))

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for x in self.expressions for name in x.columns))

    def without(self, label: str) -> str:
        """The text of this formula less one term."""
        kept = [term for term in self.terms if term_label(term) != label]
        pieces = [":".join(x.source for x in term) for term in kept if term]
        pieces += [x.source for x in self.offsets]
        return "~ " + " + ".join(["1" if () in kept else "0", *pieces])


INTERCEPT = Formula("~ 1", ((),))


def term_label(term: tuple[Expression, ...]) -> str:
    return ":".join(x.label for x in term) or "Intercept"


def split_formula(text: Any) -> tuple[str, str]:
    """The two sides of the tilde; the left is empty if there is no response."""
    if not isinstance(text, str):
        raise ValueError(
            f"A formula is text such as 'y ~ x', not a {type(text).__name__}. "
            "Pass arrays by keyword, as counts= and design=."
        )
    masked = re.sub(_QUOTED, lambda match: "_" * len(match[0]), text)
    depth = 0
    for at, character in enumerate(masked):
        depth += (character in "({[") - (character in ")}]")
        if character == "~" and depth == 0:
            return text[:at].strip(), text[at + 1 :].strip()
    return "", text.strip()


def parse_response(text: str, columns: Collection[str]) -> Expression:
    if (name := normal(text)) in columns:
        return Expression(name, _quote(name), None, (name,))
    formula = parse_formula(text, columns)
    terms = [term for term in formula.terms if term]
    if len(terms) != 1 or len(terms[0]) != 1:
        raise ValueError(
            f"The left of '~' must be one column of counts, not {text!r}. For several responses, "
            "use fit_many with counts=; for a sum, write I(a + b)."
        )
    return terms[0][0]


def parse_formula(text: str, columns: Collection[str], taken: Collection[str] = ()) -> Formula:
    """Parse a right-hand side. A dot stands for every column that is not `taken`."""
    text = normal(text).strip()
    if text == "1":
        return INTERCEPT
    if not text:
        raise ValueError("The formula has nothing after '~'. Write '~ 1' for an intercept alone.")
    if "." in text:
        rest = " + ".join(_quote(name) for name in columns if name not in taken) or "1"
        dot = rf"({_QUOTED})|(?<![\w.)\]])\.(?![\w.])"
        text = re.sub(dot, lambda match: match[1] or f"({rest})", text)
    return _parse(text, tuple(name for name in columns if name in text))


def _quote(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def _is_awkward(name: str) -> bool:
    """Whether a name can be told in a formula without backticks, though Python cannot read it."""
    if name.isascii() and name.isidentifier():
        return keyword.iskeyword(name)
    return bool(re.fullmatch(r"[\w.]+( [\w.]+)*", name) and re.search(r"[^\d. ]", name))


@lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    aliases: dict[str, str] = {}  # column -> an identifier that Python accepts
    written: dict[str, str] = {}  # identifier -> the column as the formula has it

    def hide(match: re.Match[str]) -> str:
        if match[0][0] in "'\"":
            return match[0]
        alias = aliases.setdefault(match[0].strip("`"), f"_column{len(aliases)}_")
        written.setdefault(alias, match[0])
        return alias

    awkward = sorted(filter(_is_awkward, columns), key=len, reverse=True)
    bare = "".join(rf"|(?<![\w.]){re.escape(name)}(?![\w.])" for name in awkward)
    hidden = re.sub(_QUOTED + bare, hide, text)
    names = {alias: name for name, alias in aliases.items()}

    def expression(factor: Any) -> Expression:
        source = _ALIAS.sub(lambda match: written.get(match[0], match[0]), factor.expr)
        if factor.eval_method.value == "lookup":
            name = names.get(factor.expr, factor.expr)
            return Expression(name, _quote(name), None, (name,))
        if factor.eval_method.value == "literal":
            raise ValueError(f"{source} cannot be a term. For arithmetic, write I(2 * x).")
        return read_expression(source, ast.parse(factor.expr, mode="eval"), names, columns)

    terms, offsets = [], []
    for parsed in _formulaic_terms(hidden, text):
        term = tuple(expression(factor) for factor in parsed.factors if factor.expr != "1")
        if not any(x.function == "offset" for x in term):
            terms.append(term)
        elif len(term) == 1:
            offsets.append(term[0])
        else:
            raise ValueError(f"An offset cannot be in an interaction, as in {term_label(term)}.")
    return Formula(f"~ {text}", tuple(terms), tuple(offsets))


def _formulaic_terms(hidden: str, text: str) -> list[Any]:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser
    from formulaic.parser.algos.tokenize import tokenize

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    try:
        if "|" in hidden:
            _refuse_bars([token.token for token in tokenize(hidden)], text)
        if re.search(r"-\s*offset\(", hidden):
            raise ValueError("An offset cannot be subtracted. Write + offset(-x).")
        tree = parser.get_ast(hidden)
        _count_terms(tree, text)
        terms = tree.to_terms()
    except (FormulaicError, SyntaxError, RecursionError) as error:
        reason = _ALIAS.sub("a column", str(error).partition("\n")[0])
        raise ValueError(
            f"Cannot read the formula {text!r}: {reason.rstrip('.')}. Check the column names; "
            "one with spaces or symbols goes in backticks, as in `depth (m)`."
        ) from None
    return sorted(terms, key=lambda term: term.degree)


def _refuse_bars(tokens: list[str], text: str) -> None:
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token in ("|", "||") and depth:
            raise ValueError(
                f"Random effects such as (1 | site) are not offered, but {text!r} has one. Fit "
                "each site on its own with by='site', or keep one model and allow for "
                "correlation within sites with cluster='site'."
            )
        if token in ("|", "||"):
            raise ValueError(
                f"A formula has one part, but {text!r} has a '|'. Give the zero part as "
                "zero='~ z'. Random effects are not offered: see by= and cluster=."
            )


def _count_terms(node: Any, text: str) -> int:
    """A bound on the terms that a syntax tree forms, so that a runaway power is never expanded."""
    if not hasattr(node, "operator"):
        return 1
    operands = list(node.args)
    while node.operator.symbol in "+-" and str(getattr(operands[0], "operator", "")) in ("+", "-"):
        operands[:1] = operands[0].args  # a long sum is too deep to recurse into
    counts = [_count_terms(operand, text) for operand in operands]
    symbol, count = node.operator.symbol, sum(counts)
    if symbol in ("**", "^") and not hasattr(node.args[0], "operator"):
        raise ValueError(
            f"In {text!r}, {symbol} crosses a term with itself, which adds nothing. "
            "For a power, write I(x**2) or poly(x, 2)."
        )
    if symbol in ("**", "^"):
        order = str(getattr(node.args[1], "token", ""))
        count = max(counts[0], 2) ** min(int(order), 64) if order.isdecimal() else counts[0]
    elif symbol in (":", "*"):
        count = counts[0] * counts[1] + (count if symbol == "*" else 0)
    if count > MAX_FORMULA_PRODUCTS:
        raise ValueError(
            f"The formula {text!r} forms more products of terms than the limit of "
            f"{MAX_FORMULA_PRODUCTS:,}. Use interactions of a lower order."
        )
    return count
