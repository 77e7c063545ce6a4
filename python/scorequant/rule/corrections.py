"""A rule in correctionlib's format."""

import json
from collections.abc import Sequence

import numpy as np

from .._base.errors import ScoreQuantError
from ..limits import MAX_FORMULA_TERMS
from .forms import Forms


def _number(value: float) -> str:
    # The formula grammar has no plus sign in exponents.
    return f"({float(value)!r})".replace("e+", "e")


def _largest(forms: Sequence[str]) -> str:
    half = len(forms) // 2
    return f"max({_largest(forms[:half])},{_largest(forms[half:])})" if half else forms[0]


def _first_largest(forms: Sequence[str], first: int) -> str:
    """A knockout between halves, since a formula can name no intermediate value."""
    half = len(forms) // 2
    if not half:
        return str(first)
    right_wins = f"({_largest(forms[half:])}>{_largest(forms[:half])})"
    left, right = _first_largest(forms[:half], first), _first_largest(forms[half:], first + half)
    return f"max({left},{right_wins}*{right})"


def correction_json(forms: Forms, name: str) -> str:
    """Return a file whose correction ``name`` gives an event's bin."""
    matrix = forms.slopes @ forms.projection
    if (terms := matrix.size * int(np.ceil(np.log2(len(matrix))))) > MAX_FORMULA_TERMS:
        raise ScoreQuantError(
            f"this rule needs a formula of {terms:,} terms, past the limit of "
            f"{MAX_FORMULA_TERMS:,}; use to_cpp"
        )
    inputs = [f"(x[{index}]-{_number(origin)})" for index, origin in enumerate(forms.origin)]
    sums = [
        "+".join([_number(offset), *map("{}*{}".format, map(_number, row), inputs)])
        for row, offset in zip(matrix, forms.offsets, strict=True)
    ]
    names = list(forms.titles)
    nan_unless_finite = "".join(f"+0*{value}" for value in inputs)
    correction = {
        "name": str(name),
        "description": f"The bin of an event, from 0 to {len(forms.offsets) - 1}",
        "version": 1,
        "inputs": [{"name": column, "type": "real"} for column in names],
        "output": {"name": "bin", "type": "real"},
        "data": {
            "nodetype": "formula",
            "parser": "TFormula",
            "variables": names,
            "expression": _first_largest(sums, 0) + nan_unless_finite,
        },
    }
    document = {"schema_version": 2, "corrections": [correction]}
    return json.dumps(document, indent=1) + "\n"
