"""Records Python's answers in the tables beside this file. Run it after changing the operands or formats."""

import math
import operator
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

NUMBERS: list[float] = [False, True, 0, -1, 3, -7, 63, 2**53 + 1, 2**63 - 1, -(2**63)]
NUMBERS += [-0.0, 0.1, 1.0, -2.5, 2.0**53, 2.0**63, math.inf, math.nan]
FORMATTED = [True, 0, 65, -1234567, -0.0, 0.5, -0.00004, 99.996, 123456.0, 1e16, 1.5e-7, -math.inf, math.nan, "né"]
FORMATS_WITHOUT_SPACES = (
    "d 5d 05d +d <5 ^6 *^7 =+8 08 <05 , _ 010, 09,d x #x #X #012_b #o c 5c .0f .2f #.0f 8.3F 012,.2f z.1f e .0e #.0e "
    ".2E g .0g .3g #g #.3G .1 .2 .3 .6 # % .1% 8.0% s .1s é>6s +s ,x ,c .2d zd .f 5.2.1f ,_ ff q -8 0=9, x=9,"
)
FORMATS = [*FORMATS_WITHOUT_SPACES.split(), " d", " .2f"]
UNARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in ["trunc", "floor", "ceil", "isnan", "isinf"]},
    "neg": operator.neg, "abs": abs, "invert": lambda x: ~(x + 0), "float": float, "round": round,
}
BINARY: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ["add", "sub", "mul", "mod", "eq", "ne", "lt", "le", "gt", "ge"]},
    "div": operator.truediv, "floor_div": operator.floordiv, "shr": operator.rshift,
    "bit_and": operator.and_, "bit_or": operator.or_, "bit_xor": operator.xor,
    "shl": lambda a, b: a << (min(b, 99) if isinstance(b, int) else b),  # Larger shifts only overflow more slowly.
}


def shown(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def answer(function: Callable[..., Any], *operands: object) -> str:
    try:
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError):
        return "error"
    if isinstance(result, str):
        return f"'{result}'".replace("\0", "\\0")
    return "error" if isinstance(result, int) and not -(2**63) <= result < 2**63 else shown(result)


def write(name: str, columns: Iterable[object], rows: dict[str, list[str]]) -> None:
    table = {"operands": [shown(value) for value in columns], **rows}
    text = "".join("\t".join([label, *cells]) + "\n" for label, cells in table.items())
    Path(__file__).with_name(name).write_text(text, encoding="utf-8")


unary = {name: [answer(f, x) for x in NUMBERS] for name, f in UNARY.items()}
binary = {f"{name} {shown(a)}": [answer(f, a, b) for b in NUMBERS] for name, f in BINARY.items() for a in NUMBERS}
write("arithmetic.tsv", NUMBERS, unary | binary)
write("formats.tsv", FORMATTED, {spec: [answer(format, x, spec) for x in FORMATTED] for spec in FORMATS})
