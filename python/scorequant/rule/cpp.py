"""A rule as a C++ header."""

import re
from collections.abc import Sequence
from string import Template

from .._base.arguments import Floats, Names
from .._base.errors import ScoreQuantError
from ..data.feature_map import FeatureRule, Term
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

$body
}  // namespace $name
}  // namespace scorequant_rules
""")

# The operations and their order are those of the Rust core, so that close calls agree too.
_FROM_SCORES = Template("""\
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
""")

_FROM_FEATURES = Template("""\
namespace detail {

// An even grid over the places of up to three features.
struct Term {
  int n_features, features[3], sizes[3];
};

// A feature's place from 0 to 1.
template <int n>
double place(double x, const double (&knots)[n], const double (&places)[n]) {
  x = std::fmin(std::fmax(x, knots[0]), knots[n - 1]);
  int cell = 0;
  while (cell < n - 2 && x >= knots[cell + 1]) ++cell;
  const double share = (x - knots[cell]) / (knots[cell + 1] - knots[cell]);
  return std::fma(share, places[cell + 1] - places[cell], places[cell]);
}

// Adds up the terms, each interpolated between the corners of the event's cell.
template <int n_terms, int n_nodes, int width>
void add_terms(const double* places, const Term (&terms)[n_terms],
               const double (&values)[n_nodes][width], double (&sums)[width]) {
  int first = 0;
  for (const Term& term : terms) {
    int nodes[8] = {first}, count = 1, stride = 1;
    double weights[8] = {1};
    for (int side = term.n_features - 1; side >= 0; --side) {
      const double place = places[term.features[side]], n_cells = term.sizes[side] - 1;
      const double cell = std::fmin(std::floor(place * n_cells), n_cells - 1);
      const double share = std::fma(place, n_cells, -cell);
      for (int c = 0; c < count; ++c) {
        nodes[c] += static_cast<int>(cell) * stride;
        nodes[count + c] = nodes[c] + stride;
        weights[count + c] = weights[c] * share;
        weights[c] *= 1 - share;
      }
      count *= 2;
      stride *= term.sizes[side];
    }
    for (int c = 0; c < count; ++c) {
      for (int k = 0; k < width; ++k) sums[k] = std::fma(weights[c], values[nodes[c]][k], sums[k]);
    }
    first += stride;
  }
}

// exp(x) for x <= 0, with the same last bit on every system.
inline double exponential(double x) {
  x = std::fmax(x, -700.0);
  const double halvings = -std::floor(std::fma(x, 1.4426950408889634, 0.5));
  const double rest = std::fma(halvings, 0.6931471805599453, x);
  double series = 1;
  for (int power = 12; power > 0; --power) series = std::fma(series, rest * (1.0 / power), 1.0);
  return std::ldexp(series, -static_cast<int>(halvings));
}

}  // namespace detail

$categories\
// The bin of one event, from its features in the order of `columns`: a pointer, an array or a
// vector. It is -1 if a feature is not finite.
template <class Features>
int bin(const Features& features) {
  constexpr int n_processes = $n_processes, rank = $rank;
$axes
  static const detail::Term log_yield_terms[] = $log_yield_terms;
  static const double log_yield_values[][n_processes] = $log_yield_values;
  static const detail::Term mean_terms[] = $mean_terms;
  static const double mean_values[][n_processes * rank] = $mean_values;
  static const double slopes[n_bins][rank] = $slopes;
  static const double offsets[n_bins] = $offsets;

  for (int j = 0; j < n_columns; ++j) {
    if (!std::isfinite(static_cast<double>(features[j]))) return -1;
  }
  const double places[n_columns] = {$places
  };
  double log_yields[n_processes] = {}, means[n_processes * rank] = {};
  detail::add_terms(places, log_yield_terms, log_yield_values, log_yields);
  detail::add_terms(places, mean_terms, mean_values, means);

  double highest = log_yields[0], total = 0, y[rank] = {};
  for (double log_yield : log_yields) highest = std::fmax(highest, log_yield);
  for (int p = 0; p < n_processes; ++p) {
    const double share = detail::exponential(log_yields[p] - highest);
    total += share;
    for (int r = 0; r < rank; ++r) y[r] = std::fma(share, means[p * rank + r], y[r]);
  }
  for (double& value : y) value /= total;
  int best = 0;
  double largest = 0;
  for (int k = 0; k < n_bins; ++k) {
    double value = offsets[k];
    for (int r = 0; r < rank; ++r) value = std::fma(slopes[k][r], y[r], value);
    if (k == 0 || value > largest) {
      best = k;
      largest = value;
    }
  }
  return best;
}
""")


def _braces(array: Floats) -> str:
    if array.ndim == 1:
        return "{" + ", ".join(map(repr, array.tolist())) + "}"
    return "{" + "".join(f"\n      {_braces(row)}," for row in array) + "\n  }"


def _string_literal(text: str) -> str:
    escaped = re.sub(rb"[^\w .-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'


def _literals(texts: Names) -> str:
    return ", ".join(map(_string_literal, texts))


def _header(name: str, n_bins: int, columns: Names, body: str) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()):
        raise ScoreQuantError(f"name must be a C++ identifier such as 'binning', not {name!r}")
    if _TAKEN.fullmatch(name):
        raise ScoreQuantError(f"name is {name!r}, which C++ keeps for itself; choose another")
    return _HEADER.substitute(
        name=name, n_bins=n_bins, n_columns=len(columns), columns=_literals(columns), body=body
    )


def cpp_header(forms: Forms, name: str) -> str:
    """Return a header in which ``name::bin`` gives an event's bin from its scores."""
    arrays = ("origin", "projection", "slopes", "offsets")
    body = _FROM_SCORES.substitute(
        {array: _braces(getattr(forms, array)) for array in arrays}, rank=len(forms.projection)
    )
    return _header(name, len(forms.offsets), forms.titles, body)


def _terms(terms: Sequence[Term]) -> str:
    def initialiser(term: Term) -> str:
        features, sizes = (", ".join(str(side[part]) for side in term) for part in (0, 1))
        return f"{{{len(term)}, {{{features}}}, {{{sizes}}}}}"

    return "{" + "".join(f"\n      {initialiser(term)}," for term in terms) + "\n  }"


def feature_cpp_header(rule: FeatureRule, name: str) -> str:
    """Return a header in which ``name::bin`` gives an event's bin from its features."""
    axes = list(enumerate(rule.map.axes))
    body = _FROM_FEATURES.substitute(
        categories="".join(
            f"// Pass column {j} as its place in this list, from 0.\n"
            f"constexpr const char* categories_{j}[] = {{{_literals(axis.categories)}}};\n\n"
            for j, axis in axes
            if axis.categories
        ),
        n_processes=rule.map.n_processes,
        rank=rule.slopes.shape[1],
        axes="\n".join(
            f"  static const double {part}_{j}[] = {_braces(getattr(axis, part))};"
            for j, axis in axes
            for part in ("knots", "places")
        ),
        places="".join(
            f"\n      detail::place(features[{j}], knots_{j}, places_{j})," for j, _ in axes
        ),
        log_yield_terms=_terms(rule.map.log_yields.terms),
        log_yield_values=_braces(rule.map.log_yields.values),
        mean_terms=_terms(rule.map.means.terms),
        mean_values=_braces(rule.map.means.values),
        slopes=_braces(rule.slopes),
        offsets=_braces(rule.offsets),
    )
    return _header(name, len(rule.offsets), rule.map.titles, body)
