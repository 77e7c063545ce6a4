"""What a workspace's calls return."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from .._base.arguments import Floats
from .._base.display import Result, Summary
from ..likelihood.results import LikelihoodFit

# The fluctuations of the background, in standard deviations, at which expectations are given.
BAND = (-2, -1, 0, 1, 2)


@dataclass(frozen=True, eq=False, repr=False)
class ExpectedSensitivity(Result):
    """What a model promises before the data are seen, from its Asimov data at the starting values.

    Attributes
    ----------
    parameter, truth
        The parameter of interest, and the value that ``sigma``, ``interval`` and ``significance``
        assume.
    sigma
        Its standard error from the Fisher information, with every nuisance profiled.
    interval
        Its 68.27% profile likelihood interval, within its bounds.
    significance
        The median significance against zero, ``√q₀``.
    limit, limit_band
        The median 95% CLs upper limit if there is no signal, and the limits at -2, -1, 0, 1 and 2
        standard deviations of the background.
    problems
        What to know before using the numbers, in words.
    """

    parameter: str
    truth: float
    sigma: float
    interval: tuple[float, float]
    significance: float
    limit: float
    limit_band: Floats
    problems: tuple[str, ...]

    def summary(self) -> Summary:
        facts = [
            ("sigma", self.sigma),
            ("68.27% interval", self.interval),
            ("significance", self.significance),
            ("95% limit without signal", self.limit),
        ]
        title = f"Expected sensitivity at {self.parameter} = {self.truth:g}"
        return Summary(title, facts, self.problems)

    def table(self) -> Mapping[str, Any]:
        return {"background_sigmas": list(BAND), "limit": self.limit_band}


@dataclass(frozen=True, eq=False, repr=False)
class Exclusion(Result):
    """A CLs value or an upper limit, by the asymptotic formulae for ``q̃``.

    Attributes
    ----------
    title
        Which of the two this is.
    observed
        On the observed data.
    expected
        At -2, -1, 0, 1 and 2 standard deviations of the background, as fitted to the observed data
        with no signal. The middle one is the median.
    problems
        What to know before using the numbers, in words.
    """

    title: str
    observed: float
    expected: Floats
    problems: tuple[str, ...]

    def summary(self) -> Summary:
        facts = [("observed", self.observed), ("median expected", self.expected[2])]
        return Summary(self.title, facts, self.problems)

    def table(self) -> Mapping[str, Any]:
        return {"background_sigmas": list(BAND), "expected": self.expected}


@dataclass(frozen=True, eq=False, repr=False)
class WorkspaceFit(LikelihoodFit):
    """A `LikelihoodFit` of every parameter, in pyhf's order.

    ``covariance`` grows as the square of the bins, so it is worked out when first read.

    Attributes
    ----------
    converged
        Whether the maximum was reached.
    pulls, pull_errors
        Each estimate's distance from its constraint's centre, and its standard error, in units of
        the constraint's width. A free parameter has a NaN pull and its plain error.
    """

    converged: bool = field(kw_only=True)
    pulls: Floats = field(kw_only=True)
    pull_errors: Floats = field(kw_only=True)
    _covariance: Callable[[], Floats] = field(kw_only=True)

    # Most are factors of one bin, of which there may be thousands.
    _shown_rows = 100

    def __post_init__(self) -> None:
        del vars(self)["covariance"]

    @cached_property  # type: ignore[misc]
    def covariance(self) -> Floats:
        return self._covariance()

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [*self.facts, ("log likelihood", f"{self.loglik:.6f}")]
        return Summary(self.title, [*facts, ("converged", self.converged)], self.problems)
