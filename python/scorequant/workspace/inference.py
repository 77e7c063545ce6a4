"""Fits, limits and rankings of one measurement, and what to know before using them."""

import math
from collections.abc import Callable
from functools import cache
from statistics import NormalDist
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.display import show
from .._base.errors import ScoreQuantError
from .._base.threads import Call
from ..likelihood import Active, Maximum
from ..likelihood.results import listed
from .impacts import NuisanceRanking
from .layout import CONSTRAINT, FREE, HIGH, LOW, POISSON, START, Layout
from .results import BAND, Exclusion, ExpectedSensitivity, WorkspaceFit

# With one bin of fewer events than this, asymptotic limits are a tenth or more below exact ones.
_FEW_EVENTS = 5.0
# A yield this far below zero changes a log likelihood by as much, which no result would show.
_NEGLIGIBLE_YIELD = 0.01
_NOT_CONVERGED = (
    "A fit did not converge, so these figures may be wrong. Look for bins that expect no events "
    "or fewer than none, and for nuisances that nothing constrains."
)


@cache
def limit_heights(level: float = 0.95) -> tuple[float, ...]:
    """``√q̃`` on the background's Asimov data at each expected limit: arXiv:1007.1727, eq. 89."""
    normal = NormalDist()
    return tuple(n - normal.inv_cdf((1 - level) * normal.cdf(n)) for n in BAND)


def interest_of(layout: Layout) -> tuple[int, str, Floats]:
    """The place in a point of a parameter of interest that can move, its name and its settings."""
    if layout.interest is None:
        raise ScoreQuantError("the measurement has no parameter of interest; set its poi")
    position = layout.shared[layout.interest]
    name, settings = layout.names[position], layout.table[position]
    if settings[LOW] == settings[HIGH]:
        raise ScoreQuantError(f"the parameter of interest, {name!r}, is fixed; let it float")
    return layout.interest, name, settings


def total_yields(layout: Layout, point: Floats) -> Floats:
    """What every bin expects, channel after channel."""
    return np.concatenate([samples.sum(axis=0) for samples in layout.core.yields(point)])


def _start_yields(layout: Layout, value: float) -> Floats:
    point = layout.point(layout.table[:, START])
    point[layout.interest] = value
    return total_yields(layout, point)


def _few_events(layout: Layout, value: float) -> list[str]:
    """Count the events that decide between zero and this value, by their statistic's skewness.

    Each bin weighs ``w = signal / yield``, and ``(Σ w² yield)³ / (Σ w³ yield)²`` is the yield of
    the one bin that would be as skewed.
    """
    if not 0 < abs(value) < math.inf:
        return []
    background = _start_yields(layout, 0.0)
    signal = _start_yields(layout, value) - background
    yields = np.maximum(background + signal / 2, 0.0)
    weights = np.abs(signal) / np.maximum(np.maximum(yields, np.abs(signal) / 2), 1e-300)
    variance, skew = weights**2 @ yields, weights**3 @ yields
    if skew == 0 or (events := variance * (variance / skew) ** 2) >= _FEW_EVENTS:
        return []
    return [
        f"The result rests on about {events:.2g} events, too few for the asymptotic formulae. "
        "Confirm it with pseudo-experiments, as pyhf's calctype='toybased' does."
    ]


def _negative_yields(layout: Layout, points: list[Floats]) -> list[str]:
    yields = np.min([total_yields(layout, point) for point in points], axis=0)
    if yields.min() > -_NEGLIGIBLE_YIELD:
        return []
    return [
        f"A fit expects {yields.min():.3g} events in {layout.name_bin(int(yields.argmin()))}, "
        "where none were seen. pyhf's likelihood rewards that; merge such bins, as rebin does."
    ]


def _limit_problems(layout: Layout, limits: list[float], median: float) -> list[str]:
    _, name, settings = interest_of(layout)
    if math.isinf(max(limits)):
        return [f"Nuisances can hide any amount of signal, so a limit on {name} is infinite."]
    problems = _few_events(layout, median)
    if max(limits) > settings[HIGH]:
        problems.append(
            f"Limits reach {show(max(limits))}, beyond the bound {name} <= {settings[HIGH]:g}. "
            "They were found without that bound; raise it to get them from another tool."
        )
    return problems


def sensitivity(layout: Layout, truth: float, call: Call) -> ExpectedSensitivity:
    """See `Workspace.sensitivity`."""
    interest, name, settings = interest_of(layout)
    found = layout.core.sensitivity(interest, truth, limit_heights(), call)
    (low, high), limits = found["interval"], found["limits"]
    problems = [] if found["converged"] else [_NOT_CONVERGED]
    if math.isinf(found["sigma"]):
        problems.append(f"The nuisances can mimic {name}, so it has no standard error.")
    if low <= settings[LOW] or high >= settings[HIGH]:
        bound = f">= {settings[LOW]:g}" if low <= settings[LOW] else f"<= {settings[HIGH]:g}"
        problems.append(f"The interval ends on the bound {name} {bound}.")
    yields = np.minimum(_start_yields(layout, 0.0), _start_yields(layout, truth))
    if yields.min() < -_NEGLIGIBLE_YIELD:
        where = layout.name_bin(int(yields.argmin()))
        problems.append(
            f"The model expects {yields.min():.3g} events in {where}. Such bins have no Asimov "
            "data and are left out; merge them, as rebin does."
        )
    problems += _limit_problems(layout, limits, limits[2])
    figures = (found["sigma"], (low, high), found["significance"], limits[2], np.array(limits))
    return ExpectedSensitivity(name, truth, *figures, tuple(problems))


def _exclusion(layout: Layout, title: str, found: dict[str, Any], problems: list[str]) -> Exclusion:
    problems += _negative_yields(layout, [*map(layout.core.point, found["fits"])])
    problems = problems if found["converged"] else [_NOT_CONVERGED, *problems]
    return Exclusion(title, found["observed"], np.array(found["expected"]), tuple(problems))


def cls(layout: Layout, value: float, call: Call) -> Exclusion:
    """See `Workspace.cls`."""
    interest, name, _ = interest_of(layout)
    found = layout.core.cls(interest, value, call)
    return _exclusion(layout, f"CLs at {name} = {value:g}", found, _few_events(layout, value))


def upper_limit(layout: Layout, level: float, call: Call) -> Exclusion:
    """See `Workspace.upper_limit`."""
    interest, name, _ = interest_of(layout)
    found = layout.core.limits(interest, 1 - level, limit_heights(level), call)
    limits = [found["observed"], *found["expected"]]
    problems = _limit_problems(layout, limits, found["expected"][2])
    return _exclusion(layout, f"{100 * level:.4g}% CLs upper limit on {name}", found, problems)


def covariance(layout: Layout, fitted: Floats, errors: Floats, call: Call) -> Floats:
    """The covariance of all parameters, with NaN for those that have no standard error."""
    full = layout.core.covariance(layout.point(fitted)[: len(layout.shared)], call)
    if full is None:
        return np.full((len(errors), len(errors)), np.nan)
    ordered: Floats = full[np.ix_(layout.places, layout.places)]
    ordered[np.isnan(errors)] = ordered[:, np.isnan(errors)] = np.nan
    return ordered


def fit(
    layout: Layout,
    call: Call,
    find_covariance: Callable[[Floats, Floats], Callable[[], Floats]],
) -> WorkspaceFit:
    """See `Workspace.fit`."""
    names, table = layout.names, layout.table
    found = layout.core.fit(table[layout.shared, START], call)
    fitted, loglik = found["point"][layout.places], layout.core.peak - found["loss"]
    problems = [] if found["converged"] else [_NOT_CONVERGED]
    if found["errors"] is None:
        errors = np.full(len(names), np.nan)
        problems.append("The likelihood is not quadratic here, so there are no standard errors.")
    else:
        errors = found["errors"][layout.places]
    if flat := tuple(names[index] for index in np.flatnonzero(np.isinf(errors))):
        problems.append(f"The data do not determine {listed(flat)}; fix or constrain one of them.")

    active, is_fixed = [], table[:, LOW] == table[:, HIGH]
    is_bound = ~is_fixed & ((fitted <= table[:, LOW]) | (fitted >= table[:, HIGH]))
    for index in np.flatnonzero(is_bound).tolist():
        place, side = layout.places[index], ">=" if fitted[index] <= table[index, LOW] else "<="
        slope = -abs(found["gradient"][place]) if place < len(layout.shared) else math.nan
        active.append(Active(f"{names[index]} {side} {fitted[index]:g}", float(slope)))
    if active:
        problems.append(
            f"The fit rests on {listed([one.label for one in active])}. Standard errors are those "
            "with that held; for an interval use profile()."
        )
    errors[is_bound | np.isinf(errors)] = np.nan
    problems += _negative_yields(layout, [found["point"]])
    facts, (centres, widths) = [], _constraints(layout)
    if layout.interest is not None:
        poi = layout.shared[layout.interest]
        spread = f" ± {show(errors[poi])}" if errors[poi] > 0 else ""
        facts.append((names[poi], show(fitted[poi]) + spread))
    return WorkspaceFit(
        names=names,
        parameters=fitted,
        loglik=loglik,
        standard_errors=errors,
        covariance=errors,
        attained=True,
        diverging={},
        flat=flat,
        active=tuple(active),
        maxima=(Maximum(fitted, loglik),),
        start_loglik=loglik,
        n_starts=1,
        n_agree=1,
        n_nonfinite=0,
        calls={"hessian": found["steps"]},
        problems=tuple(problems),
        title="Fit to the observed data",
        facts=tuple(facts),
        n_held=int(is_fixed.sum()),
        converged=found["converged"],
        pulls=(fitted - centres) / widths,
        pull_errors=errors / widths,
        _covariance=find_covariance(fitted, errors),
    )


def _constraints(layout: Layout) -> tuple[Floats, Floats]:
    """The centre and the width of each constraint; NaN and 1 for a free or a fixed parameter."""
    kinds, data, widths = layout.table[:, CONSTRAINT:].T
    centres = np.where(kinds == POISSON, data / widths, data)
    widths = np.where(kinds == POISSON, widths**-0.5, widths)
    applies = (kinds != FREE) & (layout.table[:, LOW] < layout.table[:, HIGH])
    return np.where(applies, centres, np.nan), np.where(applies, widths, 1.0)


def yield_errors(layout: Layout, fitted: WorkspaceFit | None) -> Floats:
    """Each bin's uncertainty to first order, from a fit's covariance or from the constraints."""
    centres, widths = _constraints(layout)
    values = layout.table[:, START] if fitted is None else fitted.parameters
    errors = widths * np.isfinite(centres) if fitted is None else fitted.standard_errors
    moving = np.flatnonzero(errors > 0)
    point = layout.point(values)
    yields, shifts = total_yields(layout, point), []
    for place, error in zip(layout.places[moving], errors[moving], strict=True):
        moved = point.copy()
        moved[place] += 1e-5 * error
        shifts.append(1e5 * (total_yields(layout, moved) - yields))
    mixed = changes = np.reshape(shifts, (len(moving), len(yields)))
    if fitted is not None:
        sizes = np.outer(errors[moving], errors[moving])
        mixed = fitted.covariance[np.ix_(moving, moving)] / sizes @ changes
    return np.asarray(np.sqrt(np.maximum((mixed * changes).sum(axis=0), 0)))


def rank_nuisances(layout: Layout, fitted: WorkspaceFit, call: Call) -> NuisanceRanking:
    """See `Workspace.rank_nuisances`."""
    interest, name, _ = interest_of(layout)
    poi, errors = layout.shared[interest], fitted.standard_errors
    ranked = np.flatnonzero((errors > 0) & (layout.places != interest))
    values = fitted.parameters[ranked, None] + errors[ranked, None] * [1, -1]
    values = np.clip(values, layout.table[ranked, LOW, None], layout.table[ranked, HIGH, None])
    held = zip(layout.places[ranked].repeat(2).tolist(), values.ravel().tolist(), strict=True)
    best = fitted.parameters[layout.shared]
    moves = (
        np.reshape(layout.core.refit(interest, best, list(held), call), (-1, 2)) - best[interest]
    )
    order = np.argsort(-np.nan_to_num(np.abs(moves)).max(axis=1), kind="stable")
    (up, down), ranked = moves[order].T, ranked[order]
    problems = fitted.problems
    if failed := [layout.names[index] for index in ranked[np.isnan(up + down)]]:
        problems += (f"No fit converged with {listed(failed)} held, so that impact is NaN.",)
    return NuisanceRanking(
        parameter=name,
        sigma=float(errors[poi]),
        names=tuple(layout.names[index] for index in ranked),
        nuisance_sigmas=fitted.pull_errors[ranked],
        impacts=up,
        sigmas_if_fixed=np.sqrt(np.maximum(errors[poi] ** 2 - (up - down) ** 2 / 4, 0)),
        impacts_down=down,
        pulls=fitted.pulls[ranked],
        problems=problems,
    )
