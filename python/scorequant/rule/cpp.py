"""A rule as a C++ header."""

import re
from string import Template

from .._base.arguments import Floats
from .._base.errors import ScoreQuantError
from .forms import Forms

# Keywords up to C++26, reserved forms, and the macros and types that <cmath> brings with it.
_TAKEN = re.compile(
    r"""alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|class|compl
    |concept|const|consteval|constexpr|constinit|const_cast|continue|contract_assert|co_await
    |co_return|co_yield|decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export
    |extern|false|float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not
    |not_eq|nullptr|operator|or|or_eq|private|protected|public|register|reinterpret_cast|requires
    |return|short|signed|sizeof|static|static_assert|static_cast|struct|switch|template|this
    |thread_local|throw|true|try|typedef|typeid|typename|typeof|union|unsigned|using|virtual|void
    |volatile|while|xor|xor_eq
    |std|scorequant_rules|_[A-Z]\w*|\w*__\w*|linux|unix|errno|math_errhandling
    |(u?int\w*|size|ssize|ptrdiff|wchar|char\d+|float|double|l*div|time|clock|off|id|key|mode)_t
    |u_?(char|short|int|long)|fd_(set|mask)|time(spec|val)|random_data
    |NULL|EOF|S?NAN(F\d*X?|L)?|INFINITY|MAXFLOAT|(HUGE_VAL|FP_|MATH_ERR|EXIT_)\w*|RAND_MAX
    |M_(E|PI(_[24])?|[12]_PI|2_SQRTPI|SQRT(2|1_2)|LN(2|10)|LOG(2|10)E)(l|f\d*x?)?""",
    re.VERBOSE,
)

# The operations and their order are those of the Rust core, so that close calls agree too.
_HEADER = Template("""\
// A binning rule written by scorequant. It needs C++11 and nothing else.
#pragma once

#include <cmath>

// Within this, the name below may be that of a function too, as gamma and signal are.
inline namespace scorequant_rules {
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
}  // namespace scorequant_rules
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
    if _TAKEN.fullmatch(name):
        raise ScoreQuantError(f"name is {name!r}, which C++ keeps for itself; choose another")
    arrays = ("origin", "projection", "slopes", "offsets")
    return _HEADER.substitute(
        {array: _braces(getattr(forms, array)) for array in arrays},
        name=name,
        n_bins=len(forms.offsets),
        n_columns=len(forms.origin),
        rank=len(forms.projection),
        columns=", ".join(map(_string_literal, forms.titles)),
    )
