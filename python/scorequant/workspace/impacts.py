"""Which nuisances cost the most."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._base.arguments import Floats, Names
from .._base.display import Result, Summary


@dataclass(frozen=True, eq=False, repr=False)
class NuisanceRanking(Result):
    """The nuisances of a fit, from the largest impact on one parameter to the smallest.

    Attributes
    ----------
    parameter, sigma
        The parameter of interest and its uncertainty.
    names, nuisance_sigmas
        Each nuisance and its own uncertainty after the fit.
    impacts
        How far the estimate moves when a nuisance is held one such uncertainty above its value.
    sigmas_if_fixed
        The parameter's uncertainty if that nuisance alone were known: ``√(sigma² - impact²)``.
    impacts_down, pulls
        For a fit to data: the move when it is held one uncertainty below, and how far its estimate
        is from its constraint's centre. There ``pulls`` and ``nuisance_sigmas`` are in units of the
        constraint's width, and a free parameter's pull is NaN.
    problems
        What to know before using the numbers, in words.
    """

    parameter: str
    sigma: float
    names: Names
    nuisance_sigmas: Floats
    impacts: Floats
    sigmas_if_fixed: Floats
    impacts_down: Floats | None = None
    pulls: Floats | None = None
    problems: tuple[str, ...] = ()

    def summary(self) -> Summary:
        title = f"Impacts of the nuisances on {self.parameter}"
        return Summary(title, [(f"sigma({self.parameter})", self.sigma)], self.problems)

    def table(self) -> Mapping[str, Any]:
        table = {
            "nuisance": list(self.names),
            "impact": self.impacts,
            "impact_down": self.impacts_down,
            "sigma_if_fixed": self.sigmas_if_fixed,
            "pull": self.pulls,
            "nuisance_sigma": self.nuisance_sigmas,
        }
        return {name: column for name, column in table.items() if column is not None}
