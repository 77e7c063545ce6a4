"""A rule as code that runs without scorequant."""

import json
import os
import re
from collections.abc import Sequence
from string import Template
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from ..limits import MAX_FORMULA_TERMS
from ..report.sources import rule_of
from ..rule.file import write_atomically
from ..rule.quantizer import Quantizer

# The operations and their order are those of the Rust core, so that close calls agree too.
_HEADER = Template("""\
// A binning rule written by scorequant. It needs C++11 and nothing else.
#pragma once

#include <cmath>

namespace $name {

constexpr int n_bins = $n_bins;
constexpr int n_columns = $n_columns;
constexpr const char* columns[n_columns] = {$columns};

// The bin of one event, from its scores in the order of `columns`: a pointer, an array or a
// vector. It is -1 if a score is not finite.
template <class Scores>
int bin(const Scores& scores) {
  constexpr int rank = $rank;
  static const double origin[n_columns] = $origin;
  static const double projection[rank][n_columns] = $projection;
  static const double slopes[n_bins][rank] = $slopes;
  static const double offsets[n_bins] = $offsets;

  for (int j = 0; j < n_columns; ++j) {
    if (!std::isfinite(static_cast<double>(scores[j]))) return -1;
  }
  // Scores so large that the sums overflow are tried again at a smaller scale.
  for (double scale = 1; scale > 0; scale = std::ldexp(scale, -256)) {
    double y[rank] = {};
    for (int r = 0; r < rank; ++r) {
      for (int j = 0; j < n_columns; ++j) {
        y[r] = std::fma(projection[r][j], scale * scores[j] - scale * origin[j], y[r]);
      }
    }
    int best = 0;
    double largest = 0;
    bool finite = true;
    for (int k = 0; k < n_bins; ++k) {
      double value = scale * offsets[k];
      for (int r = 0; r < rank; ++r) value = std::fma(slopes[k][r], y[r], value);
      finite = finite && std::isfinite(value);
      if (k == 0 || value > largest) {
        best = k;
        largest = value;
      }
    }
    if (finite) return best;
  }
  return -1;
}

}  // namespace $name
""")


def _column_names(rule: Quantizer) -> Sequence[str]:
    return rule.names or [f"column_{column}" for column in range(len(rule.origin))]


def _deliver(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        write_atomically(path, text)
    return text


def _braces(array: Floats) -> str:
    if array.ndim == 1:
        return "{" + ", ".join(map(repr, array.tolist())) + "}"
    return "{" + "".join(f"\n      {_braces(row)}," for row in array) + "\n  }"


def _string_literal(text: str) -> str:
    escaped = re.sub(rb"[^\w .-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def to_cpp(rule: Any, path: str | os.PathLike[str] | None = None, *, name: str = "binning") -> str:
    """Return a C++ header in which ``name::bin(scores)`` gives an event's bin.

    Parameters
    ----------
    rule
        A `Quantizer`, or a result that holds one.
    path
        Also write the header to this file.
    name
        The namespace.
    """
    quantizer = rule_of(rule)
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ScoreQuantError(f"name must be a C++ identifier such as 'binning', not {name!r}")
    arrays = ("origin", "projection", "slopes", "offsets")
    header = _HEADER.substitute(
        {array: _braces(getattr(quantizer, array)) for array in arrays},
        name=name,
        n_bins=quantizer.n_bins,
        n_columns=len(quantizer.origin),
        rank=len(quantizer.projection),
        columns=", ".join(map(_string_literal, _column_names(quantizer))),
    )
    return _deliver(header, path)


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


def to_correctionlib(
    rule: Any, path: str | os.PathLike[str] | None = None, *, name: str = "binning"
) -> str:
    """Return a correctionlib file whose correction ``name`` gives an event's bin, as a float.

    The correction takes one real input for each column. It gives NaN if one is not finite.

    Parameters
    ----------
    rule
        A `Quantizer`, or a result that holds one.
    path
        Also write the JSON to this file.
    name
        The correction's name.
    """
    quantizer = rule_of(rule)
    matrix = quantizer.slopes @ quantizer.projection
    if (terms := matrix.size * int(np.ceil(np.log2(len(matrix))))) > MAX_FORMULA_TERMS:
        raise ScoreQuantError(
            f"this rule needs a formula of {terms:,} terms, past the limit of "
            f"{MAX_FORMULA_TERMS:,}; use to_cpp"
        )
    inputs = [f"(x[{index}]-{_number(origin)})" for index, origin in enumerate(quantizer.origin)]
    forms = [
        "+".join([_number(offset), *map("{}*{}".format, map(_number, row), inputs)])
        for row, offset in zip(matrix, quantizer.offsets, strict=True)
    ]
    names = list(_column_names(quantizer))
    nan_unless_finite = "".join(f"+0*{value}" for value in inputs)
    correction = {
        "name": str(name),
        "description": f"The bin of an event, from 0 to {quantizer.n_bins - 1}",
        "version": 1,
        "inputs": [{"name": column, "type": "real"} for column in names],
        "output": {"name": "bin", "type": "real"},
        "data": {
            "nodetype": "formula",
            "parser": "TFormula",
            "variables": names,
            "expression": _first_largest(forms, 0) + nan_unless_finite,
        },
    }
    document = {"schema_version": 2, "corrections": [correction]}
    return _deliver(json.dumps(document, indent=1) + "\n", path)
