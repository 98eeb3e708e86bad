"""A notebook's parameters: what its ``parameters`` cell declares, and what a reader may set.

A declaration is an annotated literal whose comment may end with a range or a list of choices::

    steps: int = 1000  # iterations; in [1, 1e9]
    features: str = "tiles"  # feature map; one of tabular, tiles, random

Values arrive as text, from the command line or a file, and are read by the declared type.
"""

import ast
import io
import math
import re
import tokenize
from dataclasses import dataclass
from typing import Any

from pgcore.numerics.spelling import suggestion

_RANGE = re.compile(r"\bin ([\[(])(\S+), (\S+)([\])])$")
_CHOICES = re.compile(r"\bone of (.+)$")
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NOTHING = ("none", "null", "~", "")
_SCALARS = ("str", "int", "float", "bool")


@dataclass(frozen=True)
class Parameter:
    """One declaration. ``None`` is allowed if it is the default or the description names it."""

    name: str
    type: str
    default: Any
    description: str

    def read(self, text: Any) -> Any:
        """The value that a person means by this text, or by this list of texts."""
        optional = self.default is None or "None" in self.description
        if optional and str(text).strip().lower() in _NOTHING:
            return None
        if not self.type.startswith("list["):
            return self._read_one(text, self.type)
        if isinstance(text, str):
            text = split(re.sub(r"^\s*[\[(](.*)[\])]\s*$", r"\1", text))
        if not isinstance(text, list) or not text:
            raise ValueError(f"{self.name} must be a list with at least one entry, such as [1, 2]")
        return [self._read_one(item, self.type[5:-1]) for item in text]

    def _read_one(self, text: Any, kind: str) -> Any:
        if not isinstance(text, str):
            raise ValueError(f"{self.name} must be a single {kind}, not {text!r}")
        if kind == "bool":
            if text.lower() not in _TRUTH:
                raise ValueError(f"{self.name} must be true or false, not {text!r}")
            return _TRUTH[text.lower()]
        if kind != "str":
            return self._read_number(text, whole=kind == "int")
        if (listed := _CHOICES.search(self.description)) and text not in split(listed[1]):
            hint = suggestion(text, split(listed[1]))
            raise ValueError(f"{self.name} must be {listed[0]}, not {text!r}{hint}")
        return text

    def _read_number(self, text: str, *, whole: bool) -> float:
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a finite number"
            raise ValueError(f"{self.name} must be {kind}, not {text!r}")
        if limits := _RANGE.search(self.description):
            opening, low, high, closing = limits.groups()
            above = number >= float(low) if opening == "[" else number > float(low)
            below = number <= float(high) if closing == "]" else number < float(high)
            if not (above and below):
                raise ValueError(f"{self.name} must be {limits[0]}, not {text}")
        # A float would drop the last digits of a long seed.
        return int(text if text.isdecimal() else number) if whole else number


def declared(source: str) -> dict[str, Parameter]:
    """The parameters that a cell's source declares, by name."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    statements = ast.parse(source).body
    comments = {t.start[0]: t.string.lstrip("# ") for t in tokens if t.type == tokenize.COMMENT}
    parameters = {}
    for statement in statements:
        match statement:
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value) if (
                kind := ast.unparse(annotation)
            ).removeprefix("list[").removesuffix("]") in _SCALARS:
                lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
                comment = " ".join(comments[line] for line in lines if line in comments)
                parameters[name] = Parameter(name, kind, ast.literal_eval(value), comment.strip())
            case _:
                raise ValueError(
                    "a parameter must read like `steps: int = 100`, its type one of "
                    f"{', '.join(_SCALARS)} or a list of one, not `{ast.unparse(statement)}`"
                )
    return parameters


def split(text: str, *, options: bool = False) -> list[str]:
    """Split at commas, except inside brackets or in an item that is quoted.

    With ``options``, a comma before ``NAME=`` also stays, as an MDP's options need.

    >>> split('0.1, [1, 2], "a, b"')
    ['0.1', '[1, 2]', 'a, b']
    >>> split("garnet:states=9,actions=2,chain", options=True)
    ['garnet:states=9,actions=2', 'chain']
    """
    kept_comma = r"|,(?=\s*\w+=)" if options else ""
    item = rf"""\s*(?:(["'])(.*?)\1\s*(?=,|$)|((?:\[[^\]]*\]|[^,]{kept_comma})+))"""
    return [quoted or bare.strip() for _, quoted, bare in re.findall(item, text.strip())]
