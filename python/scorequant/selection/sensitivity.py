"""How estimates change along the response effect."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._base.arguments import Floats
from .._base.display import Result, Summary, show
from ..likelihood.function import call_user
from ..likelihood.results import ProfileResult
from ..likelihood.space import parameter_index


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Result):
    """Estimates with the response effect fixed at each value of a grid.

    Attributes
    ----------
    grid
        The values of the response effect.
    estimates, standard_errors
        For each label, one value for each grid value. The errors take the response effect as known.
    profile
        The profile of the response effect on that grid, which says how far the data support each.
    """

    grid: Floats
    estimates: Mapping[str, Floats]
    standard_errors: Mapping[str, Floats]
    profile: ProfileResult

    def summary(self) -> Summary:
        own = self.profile.summary()
        supported = self.profile.profile >= self.profile.threshold
        facts: list[tuple[str, object]] = [
            (label, f"{show(values[supported].min())} to {show(values[supported].max())}")
            for label, values in self.estimates.items()
            if supported.any()
        ]
        label, interval = own.facts[1]
        facts += [
            (
                "ranges cover",
                f"the grid values in the {label} of {self.profile.interest}, {interval}",
            )
        ]
        return Summary(f"Sensitivity to {self.profile.interest}", facts, own.problems)

    def table(self) -> Mapping[str, Any]:
        columns = {self.profile.interest: self.grid, "deviance": self.profile.deviance}
        for label, values in self.estimates.items():
            columns |= {label: values, f"se({label})": self.standard_errors[label]}
        return columns


def tabulate(
    profile: ProfileResult, wanted: Any, covariance: Callable[[Floats], Floats]
) -> Sensitivity:
    """Evaluate the wanted quantities along a profile, with errors by the delta method."""
    names = profile.fit.names
    if not isinstance(wanted, Mapping):
        listed = wanted if isinstance(wanted, list | tuple) else [wanted]
        wanted = {_label(one, k, names): one for k, one in enumerate(listed)}
    functions = {str(label): _function(one, names) for label, one in wanted.items()}
    estimates, errors = (
        {label: np.full(profile.grid.size, np.nan) for label in functions} for _ in "ab"
    )
    for k, point in enumerate(profile.points):
        if point.status != "ok":
            continue
        p, root = point.parameters, None
        if point.attained and not point.flat:
            try:
                root = np.linalg.cholesky(covariance(p)[:-1, :-1])
            except np.linalg.LinAlgError:
                root = None
        for label, function in functions.items():
            estimates[label][k] = function(p)
            if root is not None:
                steps = 1e-4 * np.pad(root.T, ((0, 0), (0, 1)))
                rises = [function(p + step) - function(p - step) for step in steps]
                errors[label][k] = np.linalg.norm(rises) / 2e-4
    return Sensitivity(profile.grid, estimates, errors, profile)


def _label(wanted: Any, position: int, names: tuple[str, ...]) -> str:
    if not callable(wanted):
        return names[parameter_index(wanted, names, "an entry of estimates")]
    name = getattr(wanted, "__name__", "")
    return name if name.isidentifier() else f"function{position}"


def _function(wanted: Any, names: tuple[str, ...]) -> Callable[[Floats], float]:
    if callable(wanted):
        return lambda p: float(call_user(wanted, "an entry of estimates", p, names, ()))
    index = parameter_index(wanted, names, "an entry of estimates")
    return lambda p: float(p[index])
