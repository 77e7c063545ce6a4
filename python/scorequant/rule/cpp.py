"""A rule as a C++ header."""

import re
from string import Template

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .forms import Forms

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


def _braces(array: Floats) -> str:
    if array.ndim == 1:
        return "{" + ", ".join(map(repr, array.tolist())) + "}"
    return "{" + "".join(f"\n      {_braces(row)}," for row in array) + "\n  }"


def _string_literal(text: str) -> str:
    escaped = re.sub(rb"[^\w .-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def cpp_header(forms: Forms, name: str) -> str:
    """Return a header in which ``name::bin`` gives an event's bin."""
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ScoreQuantError(f"name must be a C++ identifier such as 'binning', not {name!r}")
    arrays = ("origin", "projection", "slopes", "offsets")
    return _HEADER.substitute(
        {array: _braces(getattr(forms, array)) for array in arrays},
        name=name,
        n_bins=len(forms.offsets),
        n_columns=len(forms.origin),
        rank=len(forms.projection),
        columns=", ".join(map(_string_literal, forms.titles)),
    )
