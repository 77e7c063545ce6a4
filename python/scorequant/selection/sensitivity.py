"""How estimates change along the response effect."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from .._base.arguments import Floats
from .._base.display import Result, Summary, show
from ..likelihood.describe import describe_profile
from ..likelihood.interest import Interest
from ..likelihood.profiler import Profiler
from ..likelihood.results import ProfileResult
from ..likelihood.types import Mask


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """Estimates with the response effect fixed at each value of a grid.

    Attributes
    ----------
    grid
        The values of the response effect.
    estimates, standard_errors, low, high, p_values
        For each label, one value for each grid value. The errors, Wald limits and two-sided
        p-values against zero take the response effect as known.
    tipping_points
        For each label, the effect nearest to missing at random at which the test against zero
        changes its verdict; NaN if none does, short of all but certain missingness.
    profile
        The profile of the response effect on that grid, which says how far the data support each.
    """

    grid: Floats
    estimates: Mapping[str, Floats]
    standard_errors: Mapping[str, Floats]
    low: Mapping[str, Floats]
    high: Mapping[str, Floats]
    p_values: Mapping[str, Floats]
    tipping_points: Mapping[str, float]
    profile: ProfileResult

    def summary(self) -> Summary:
        profile, own = self.profile, self.profile.summary()
        label, interval = own.facts[1]
        supported, facts = profile.profile >= profile.threshold, []
        for name, values in self.estimates.items():
            if supported.any():
                span = f"{show(values[supported].min())} to {show(values[supported].max())}"
                facts.append((name, f"{span} within that set"))
            tip = self.tipping_points[name]
            side = "inside" if any(p.low <= tip <= p.high for p in profile.pieces) else "outside"
            where = f"{profile.interest} = {show(tip)}, {side} that set"
            facts.append(
                (f"{name} tips at", "no value: its verdict holds" if math.isnan(tip) else where)
            )
        first = (f"{label} of {profile.interest}", interval)
        return Summary(f"Sensitivity to {profile.interest}", [first, *facts], own.problems)

    def table(self) -> Mapping[str, Any]:
        columns = {self.profile.interest: self.grid, "deviance": self.profile.deviance}
        kinds = {"se": self.standard_errors, "low": self.low, "high": self.high, "p": self.p_values}
        for label, values in self.estimates.items():
            columns[label] = values
            columns |= {f"{kind}({label})": column[label] for kind, column in kinds.items()}
        return columns


def grid_with_zero(profiler: Profiler, count: int) -> Floats:
    """The profile's default grid, extended to missing at random."""
    if not count:
        return np.empty(0)
    grid = profiler.default_grid(count)
    if grid[0] <= 0 <= grid[-1] or count < 3:
        grid[np.abs(grid).argmin()] = 0.0
        return grid
    nearest = min(grid, key=abs)
    n_between = min(math.ceil(count * abs(nearest) / np.abs(grid).max()), count // 3)
    between = np.linspace(0, nearest, n_between, endpoint=False)
    return np.union1d(profiler.default_grid(count - n_between), between)


def tabulate(profiler: Profiler, grid: Floats, wanted: list[Interest], level: float) -> Sensitivity:
    """Evaluate the wanted quantities along a profile, with errors by the delta method."""
    model, trace, problem = profiler.model, profiler.trace, profiler.model.problem
    profile, critical = describe_profile(profiler, grid, level), float(ndtri((1 + level) / 2))

    @cache
    def solved(value: float) -> tuple[Floats, Floats, Mask] | None:
        if not (point := trace.reach(value)).is_ok:
            return None
        root, is_identified = model.error_root(point.problem, point.solution)
        is_identified[-1] = True  # the effect is taken as known
        return point.solution.x, root[problem.free], is_identified[problem.free]

    def row(quantity: Interest, value: float) -> tuple[float, ...]:
        """The estimate, its error, its two limits and its z."""
        if (found := solved(value)) is None:
            return (math.nan,) * 5
        (x, root, is_identified), scale = found, quantity.scale
        centre, slopes = quantity.of(x), quantity.gradient(problem, x)
        error = np.linalg.norm(slopes @ root) if is_identified[slopes != 0].all() else np.nan
        estimate, low, high = scale.report(centre + critical * error * np.array([0, -1, 1]))
        error *= scale.slope(centre)
        return estimate, error, low, high, estimate / error

    assert trace.sweep is not None
    steps, values = trace.sweep.steps[trace.sweep.steps <= trace.sweep.far], profiler.working(grid)
    steps = np.concatenate([steps, -steps, values[np.isfinite(values)]])
    columns: list[dict[str, Floats]] = [{} for _ in range(5)]
    tips = {}
    for quantity in wanted:
        named = quantity.checked(problem, profiler.maxima.best.interior, model.names)
        label = named.scale.name
        while label in tips:
            label += "'"
        rows = np.array([row(quantity, value) for value in values.tolist()]).reshape(-1, 5)
        rows[:, 4] = 2 * ndtr(-np.abs(rows[:, 4]))
        for column, entries in zip(columns, rows.T, strict=True):
            column[label] = entries
        tip = _tipping_point(lambda value, q=quantity: row(q, value)[4], steps, critical)  # type: ignore[misc]
        tips[label] = float(profiler.interest.scale.report(tip))
    estimates, errors, low, high, p_values = columns
    return Sensitivity(grid, estimates, errors, low, high, p_values, tips, profile)


def _tipping_point(z_at: Callable[[float], float], steps: Floats, critical: float) -> float:
    """The value nearest to zero at which the verdict of ``z_at(0)`` ceases to hold."""
    from scipy.optimize import brentq

    at_random = z_at(0.0)

    def room(value: float) -> float:
        z = z_at(value)
        return float(np.sign(at_random) * z - critical if is_significant else critical - abs(z))

    is_significant, tips = abs(at_random) > critical, []
    for side in (-1, 1) if math.isfinite(at_random) else ():
        last = 0.0
        for value in (side * np.unique(side * steps[side * steps > 0])).tolist():
            if room(value) < 0:
                tips.append(brentq(lambda v: np.nan_to_num(room(v)), last, value, rtol=1e-7))
                break
            last = value if room(value) >= 0 else last
    return float(min(tips, key=abs, default=math.nan))
