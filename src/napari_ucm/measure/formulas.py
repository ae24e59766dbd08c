"""Columns from an expression of other columns. The text is parsed and walked here, and is never run."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Array
from .columns import is_property_column, property_of

OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
}
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "log2", "log10")},
    "min": np.minimum,
    "max": np.maximum,
}
RESERVED = ("class", "unit", "time", "time_unit", "parent", "parent_share", "track", "speed", "file", "pi")
LONGEST = 500  # characters; which also bounds how deep an expression nests
_NAME = re.compile(r"`([^`]+)`|(?<![\w.])([^\W\d]\w*)(?![\w]|\s*\()")


@dataclass(frozen=True)
class Formula:
    """A column that is computed from others.

    Examples
    --------
    >>> formula = parse_formula("double=2 * area")
    >>> str(formula), formula.values(lambda name: np.array([3, 4])).tolist()
    ('double = 2 * area', [6.0, 8.0])
    """

    name: str
    expression: str
    operands: tuple[str, ...]  # the columns that it reads; in `parsed`, the first is _0
    parsed: ast.expr

    def __str__(self) -> str:
        return f"{self.name} = {self.expression}"

    def values(self, column: Callable[[str], Array]) -> Array:
        """A comparison gives 1 or 0. Where a value is missing or undefined, as after dividing by 0, NaN."""
        operands = [np.asarray(np.pi if name == "pi" else column(name), float) for name in self.operands]
        with np.errstate(all="ignore"):
            values = _evaluated(self.parsed, operands)
        return np.where(np.isfinite(values), values, np.nan)


def _evaluated(node: ast.expr, operands: list[Array]) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return np.float64(str(number + 0))
        case ast.Name(id=place):
            return operands[int(place[1:])]
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in OPERATORS:
            function, arguments = OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(unary, operand) if type(unary) in OPERATORS:
            function, arguments = OPERATORS[type(unary)], [operand]
        case ast.Call(ast.Name(id=name), arguments, []) if name in FUNCTIONS:
            if len(arguments) != (function := FUNCTIONS[name]).nin:
                raise SyntaxError
        case _:
            raise SyntaxError
    values = [_evaluated(each, operands) for each in arguments]
    return np.where(np.isnan(values[0]) | np.isnan(values[-1]), np.nan, function(*values))


@lru_cache(256)
def parse_formula(text: str) -> Formula:
    """From NAME = EXPRESSION. A column whose name has spaces or signs goes in `backticks`."""
    name, _, expression = (part.strip() for part in text.partition("="))
    if not name.isidentifier() or not 0 < len(expression) <= LONGEST:
        raise ValueError(f"A column is NAME = EXPRESSION, such as size = sqrt(area), not {text[:LONGEST]!r}.")
    if len(name) == 1 or name in (*RESERVED, "mended") or is_property_column(name):  # one letter is an axis
        raise ValueError(f"The table may have a column {name!r} of its own. Give yours another name.")
    operands: list[str] = []

    def numbered(found: re.Match[str]) -> str:
        operands.append(found[1] or found[2])
        return f"_{len(operands) - 1}"

    try:
        parsed = ast.parse(_NAME.sub(numbered, expression), mode="eval").body
        formula = Formula(name, expression, tuple(operands), parsed)
        formula.values(lambda _: np.ones(1))
    except SyntaxError, ValueError, IndexError:
        raise ValueError(
            f"Cannot read {expression!r}. It may have columns, numbers, + - * / **, a comparison, brackets "
            f"and {', '.join(FUNCTIONS)}. Put a column with spaces or signs in `backticks`."
        ) from None
    if not set(operands) - {"pi"}:
        raise ValueError(f"The expression {expression!r} has no column.")
    return formula


def as_texts(columns: Mapping[str, str] | Iterable[str]) -> list[str]:
    """Each as NAME = EXPRESSION."""
    if isinstance(columns, Mapping):
        return [f"{name} = {expression}" for name, expression in columns.items()]
    return [columns] if isinstance(columns, str) else list(map(str, columns))


def check_columns(columns: Mapping[str, str] | Iterable[str]) -> tuple[str, ...]:
    """As texts in their usual spelling. Each may read the table's columns, and the formulas before it."""
    texts: dict[str, str] = {}
    for formula in map(parse_formula, as_texts(columns)):
        if formula.name in texts:
            raise ValueError(f"The column {formula.name!r} is given twice.")
        for name in formula.operands:
            if name not in (*texts, *RESERVED, "t"):
                property_of(name)
        texts[formula.name] = str(formula)
    return tuple(texts.values())


def by_name(columns: Iterable[str]) -> dict[str, Formula]:
    return {formula.name: formula for formula in map(parse_formula, columns)}


def inputs_of(column: str, columns: Iterable[str]) -> list[str]:
    """The measured columns that one is computed from: itself, unless it is among these formulas."""
    formulas = by_name(columns)
    needed = {column}
    for formula in reversed(formulas.values()):
        if formula.name in needed:
            needed.update(formula.operands)
    return sorted(needed - formulas.keys() - {"pi"})
