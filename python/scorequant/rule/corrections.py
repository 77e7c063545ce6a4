"""A rule in correctionlib's format."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .._base.arguments import Floats, Names
from .._base.errors import ScoreQuantError
from ..data.feature_map import Axis, FeatureRule, Splines, Term
from ..limits import MAX_FORMULA_CELLS, MAX_FORMULA_TERMS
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


def _check_size(n_terms: int) -> None:
    if n_terms > MAX_FORMULA_TERMS:
        raise ScoreQuantError(
            f"this rule needs a formula of {n_terms:,} terms, past the limit of "
            f"{MAX_FORMULA_TERMS:,}; use to_cpp"
        )


def _formula(expression: str, names: Names) -> dict[str, Any]:
    """A node that gives NaN unless every input is finite."""
    expression += "".join(f"+0*x[{index}]" for index in range(len(names)))
    return {
        "nodetype": "formula",
        "parser": "TFormula",
        "variables": names,
        "expression": expression,
    }


def _affine(matrix: Floats, offsets: Floats, inputs: Sequence[str]) -> list[str]:
    return [
        "+".join([_number(offset), *map("{}*{}".format, map(_number, row), inputs)])
        for row, offset in zip(matrix, offsets, strict=True)
    ]


def _document(name: str, inputs: list[dict[str, str]], n_bins: int, **nodes: Any) -> str:
    correction = {
        "name": str(name),
        "description": f"The bin of an event, from 0 to {n_bins - 1}",
        "version": 1,
        "inputs": inputs,
        "output": {"name": "bin", "type": "real"},
        **nodes,
    }
    return json.dumps({"schema_version": 2, "corrections": [correction]}, indent=1) + "\n"


def correction_json(forms: Forms, name: str) -> str:
    """Return a file whose correction ``name`` gives an event's bin from its scores."""
    matrix = forms.slopes @ forms.projection
    _check_size(matrix.size * (len(matrix) - 1).bit_length())
    centred = [f"(x[{index}]-{_number(origin)})" for index, origin in enumerate(forms.origin)]
    node = _formula(_first_largest(_affine(matrix, forms.offsets, centred), 0), forms.titles)
    inputs = [{"name": title, "type": "real"} for title in forms.titles]
    return _document(name, inputs, len(matrix), data=node)


def _place(axis: Axis, value: str) -> str:
    knots, rises = list(map(_number, axis.knots)), np.diff(axis.places) / np.diff(axis.knots)
    steps = [f"(min(max({value},{low}),{high})-{low})" for low, high in pairwise(knots)]
    return _affine(rises[None], axis.places[:1], steps)[0]


def _interpolated(term: Term, values: Floats, places: Sequence[str]) -> str:
    """A table's value at the places: each node's, times a tent around that node."""
    if not term:
        return _number(values.item())
    (feature, size), rest = term[0], term[1:]
    return "+".join(
        f"max(0,1-abs({size - 1}*{places[feature]}-{node}))*({_interpolated(rest, part, places)})"
        for node, part in enumerate(values.reshape(size, -1))
    )


def _functions(splines: Splines, places: Sequence[str]) -> list[str]:
    columns = (Splines(splines.terms, column[:, None]).pruned() for column in splines.values.T)
    return [
        "+".join(["0", *(_interpolated(*table, places) for table in one.tables().items())])
        for one in columns
    ]


def _rewrite(name: str, rule: dict[str, Any], content: dict[str, Any]) -> dict[str, Any]:
    return {"nodetype": "transform", "input": name, "rule": rule, "content": content}


def _by_variable(rule: FeatureRule) -> dict[str, Any]:
    """The bin from the places, for a rule of one variable, which then takes the first's input."""
    names = rule.map.titles
    places = [f"x[{index}]" for index in range(len(names))]
    yields = [f"exp({function})" for function in _functions(rule.map.log_yields, places)]
    total = "+".join(map("{}*({})".format, yields, _functions(rule.map.means, places)))
    choice = _first_largest(_affine(rule.slopes, rule.offsets, ["x[0]"]), 0)
    variable = _formula(f"({total})/({'+'.join(yields)})", names)
    return _rewrite(names[0], variable, _formula(choice, names))


def _challenge(rule: FeatureRule) -> dict[str, Any]:
    """The first input after one bin has challenged the leader. See `_by_challenges`.

    The parameters are twice the leader's number, twice the step to the challenger's, and the
    differences of their offsets and slopes. Only a sign matters, so the denominator is left out.
    """
    names, rank = rule.map.titles, rule.slopes.shape[1]
    places = ["(x[0]-[0])", *(f"x[{index}]" for index in range(1, len(names)))]
    means, leads = iter(_functions(rule.map.means, places)), []
    for log_yield in _functions(rule.map.log_yields, places):
        lead = "".join(f"+[{3 + part}]*({next(means)})" for part in range(rank))
        leads.append(f"exp({log_yield})*([2]{lead})")
    return _formula(f"x[0]+[1]*(({'+'.join(leads)})>0)", names)


def _by_challenges(rule: FeatureRule) -> dict[str, Any]:
    """The bin from the places. Each challenges the leader so far, in turn.

    The first input holds its place plus twice the leader's number.
    """
    first, forms = rule.map.titles[0], np.column_stack([rule.offsets, rule.slopes])

    def by_leader(nodes: list[dict[str, Any]]) -> dict[str, Any]:
        edges = [2 * leader - 0.5 for leader in range(len(nodes) + 1)]
        binning = {"nodetype": "binning", "input": first, "edges": edges, "flow": "clamp"}
        return binning | {"content": nodes}

    def challenge(leader: int, bin_: int) -> dict[str, Any]:
        parameters = [2.0 * leader, 2.0 * (bin_ - leader), *(forms[bin_] - forms[leader])]
        return {"nodetype": "formularef", "index": 0, "parameters": parameters}

    node = by_leader([_formula(str(leader), rule.map.titles) for leader in range(len(forms))])
    for bin_ in range(len(forms) - 1, 0, -1):
        node = _rewrite(first, by_leader([challenge(k, bin_) for k in range(bin_)]), node)
    return node


def feature_correction_json(rule: FeatureRule, name: str) -> str:
    """Return a file whose correction ``name`` gives an event's bin from its features.

    The format can keep an intermediate value only in place of an input, so each feature is first
    replaced by its place.
    """
    (n_bins, rank), feature_map = rule.slopes.shape, rule.map
    tables = (feature_map.log_yields.values, feature_map.means.values)
    _check_size(sum(int(np.count_nonzero(table)) for table in tables))
    if rank > 1 and n_bins > MAX_FORMULA_CELLS:
        raise ScoreQuantError(
            f"this rule has {n_bins} bins in {rank} dimensions, past the limit of "
            f"{MAX_FORMULA_CELLS} for correctionlib; use to_cpp"
        )
    node, shared = (
        (_by_variable(rule), []) if rank == 1 else (_by_challenges(rule), [_challenge(rule)])
    )
    inputs = []
    for title, axis in zip(feature_map.titles, feature_map.axes, strict=True):
        node = _rewrite(title, _formula(_place(axis, "x[0]"), (title,)), node)
        inputs.append({"name": title, "type": "real"})
        if axis.categories:
            inputs[-1]["description"] = f"The category's place in {list(axis.categories)}, from 0"
    return _document(name, inputs, n_bins, data=node, generic_formulas=shared)
