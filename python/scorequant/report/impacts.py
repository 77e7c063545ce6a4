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
    """

    parameter: str
    sigma: float
    names: Names
    nuisance_sigmas: Floats
    impacts: Floats
    sigmas_if_fixed: Floats

    def summary(self) -> Summary:
        title = f"Impacts of the nuisances on {self.parameter}"
        return Summary(title, [(f"sigma({self.parameter})", self.sigma)])

    def table(self) -> Mapping[str, Any]:
        return {
            "nuisance": list(self.names),
            "impact": self.impacts,
            "sigma_if_fixed": self.sigmas_if_fixed,
            "nuisance_sigma": self.nuisance_sigmas,
        }
