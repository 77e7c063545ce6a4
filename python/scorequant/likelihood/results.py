"""What the likelihood calls return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.display import Result, Summary, show
from ..limits import MAX_PARAMETERS
from .local.problem import Active
from .space import parameter_index
from .types import EndKind, Floats, Status


@dataclass(frozen=True, eq=False)
class Maximum:
    """A local maximum: its parameters and its log likelihood."""

    parameters: Floats
    loglik: float


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(Result):
    """The joint maximum of a likelihood. ``fit["name"]`` is one estimate.

    Attributes
    ----------
    names, parameters, loglik
        The maximum. For a supremum, a point whose log likelihood is within about 1e-8 of it.
    standard_errors, covariance
        From the observed information, with active limits held. NaN where that has no meaning:
        for a parameter that is fixed, on its bound, diverging or on a ridge.
    attained, diverging
        Whether the supremum is reached, and if not, the limit to which each culprit tends.
    flat
        Parameters that can move together at no cost in likelihood.
    active
        The bounds and constraints that hold the maximum.
    maxima
        The distinct local maxima found, highest first.
    start_loglik
        The local maximum to which the start alone led.
    n_starts, n_agree
        How many ascents were made, and how many of them ended at this height.
    n_nonfinite, calls
        Calls that gave NaN or an infinity, and all calls of each function, in the whole job.
    integration_error
        For a model that integrates numerically, the largest change in a reported log likelihood
        when the nodes are doubled.
    problems
        What to know before using the numbers, in words.
    n_held
        How many parameters are fixed, or used up by equality constraints.
    """

    names: tuple[str, ...]
    parameters: Floats
    loglik: float
    standard_errors: Floats
    covariance: Floats
    attained: bool
    diverging: Mapping[str, float]
    flat: tuple[str, ...]
    active: tuple[Active, ...]
    maxima: tuple[Maximum, ...]
    start_loglik: float
    n_starts: int
    n_agree: int
    n_nonfinite: int
    calls: Mapping[str, int]
    problems: tuple[str, ...]
    title: str = "Maximum likelihood fit"
    facts: tuple[tuple[str, object], ...] = ()
    integration_error: float | None = None
    n_held: int = 0
    _shown_rows = MAX_PARAMETERS

    @property
    def aic(self) -> float:
        """Akaike's information criterion: twice the free parameters less twice `loglik`."""
        return 2 * (len(self.names) - self.n_held - self.loglik)

    @property
    def estimates(self) -> dict[str, float]:
        """The parameters by name."""
        return dict(zip(self.names, self.parameters.tolist(), strict=True))

    def __getitem__(self, parameter: str | int) -> float:
        return float(self.parameters[parameter_index(parameter, self.names, "parameter")])

    def summary(self) -> Summary:
        facts = [("log likelihood", f"{self.loglik:.6f}"), ("AIC", f"{self.aic:.3f}"), *self.facts]
        facts += [("active", ", ".join(a.label for a in self.active))] if self.active else []
        facts += [("starts that agree", f"{self.n_agree} of {self.n_starts}")]
        return Summary(self.title, facts, self.problems)

    def table(self) -> Mapping[str, Any]:
        z = self.parameters / np.where(self.standard_errors > 0, self.standard_errors, np.nan)
        return {
            "parameter": list(self.names),
            "estimate": self.parameters,
            "standard_error": self.standard_errors,
            "z": z,
            "p_value": np.array([math.erfc(abs(one) / math.sqrt(2)) for one in z]),
        }


@dataclass(frozen=True, eq=False)
class ProfilePoint:
    """The fit at one value of the quantity of interest, with its diagnostics.

    Attributes
    ----------
    value, loglik, parameters
        The fixed value, the profile there and the full parameter vector.
    status
        ``"ok"``; ``"infeasible"`` if the bounds and constraints allow no point (``loglik`` is
        -inf); ``"undefined"`` if no finite likelihood was found, or ``"failed"`` if the search did
        not converge (``loglik`` is NaN).
    attained, diverging
        Whether the supremum is reached, and if not, the limit to which each culprit tends.
    n_starts, n_agree, spread
        The starts tried, how many ended within 1e-4 of the best, and the range of their ends.
    score
        The size of the nuisance score in the free directions, in standard errors, before the last
        Newton step. NaN where the maximum lies on a kink.
    active
        The bounds and constraints that hold the maximum, each with its one-sided check.
    flat
        Nuisances that can move together at no cost in likelihood.
    n_nonfinite
        Calls that gave NaN or an infinity, from which the search stepped back.
    """

    value: float
    loglik: float
    parameters: Floats
    status: Status
    attained: bool
    diverging: Mapping[str, float]
    n_starts: int
    n_agree: int
    spread: float
    score: float
    active: tuple[Active, ...]
    flat: tuple[str, ...]
    n_nonfinite: int

    @property
    def feasible(self) -> bool:
        """Whether the parameter space has a point with this value."""
        return self.status != "infeasible"

    @property
    def flag(self) -> str:
        """Why a figure should mark this point, in a word or two; empty for a regular one."""
        if self.status != "ok":
            return self.status
        reasons = {
            "not attained": not self.attained,
            "flat": bool(self.flat),
            "on a limit": bool(self.active),
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


@dataclass(frozen=True)
class Piece:
    """One interval of a confidence set, and the kinds of its two ends."""

    low: float
    high: float
    kinds: tuple[EndKind, EndKind]

    def __str__(self) -> str:
        left, right = "[("[math.isinf(self.low)], "])"[math.isinf(self.high)]
        return f"{left}{show(self.low)}, {show(self.high)}{right}"


@dataclass(frozen=True, eq=False, repr=False)
class ProfileResult(Result):
    """A profile likelihood and its likelihood-ratio interval.

    Attributes
    ----------
    interest
        The name of the profiled quantity.
    estimate, loglik, attained
        Its value at the joint maximum, the log likelihood there, and whether that is reached.
        The estimate is infinite when the supremum lies that way.
    interval, interval_kinds
        The piece of the confidence set that holds the estimate, as ``(low, high)``. Each end is a
        ``"crossing"`` of the threshold, a ``"bound"`` of the parameter space, ``"open"``
        (infinite), or ``"failed"`` (NaN).
    pieces
        Every piece of the confidence set, in rising order.
    level, threshold
        The confidence level, and the log likelihood at which the profile leaves the set.
    flat_range, ridge
        The range over which the profile stays at its maximum, or None, and the nuisances that
        move along it.
    grid, profile, slice
        The values asked for, the profile log likelihood at each, and the log likelihood with the
        nuisances left at their joint estimates (NaN for a function of the parameters).
    nuisance, nuisance_names
        The nuisances that maximise at each grid value, one row each.
    points
        The diagnostics of each grid value.
    fit
        The joint maximum in full, with the other maxima and the counts of calls.
    """

    interest: str
    estimate: float
    loglik: float
    attained: bool
    interval: tuple[float, float]
    interval_kinds: tuple[EndKind, EndKind]
    pieces: tuple[Piece, ...]
    level: float
    threshold: float
    flat_range: tuple[float, float] | None
    ridge: tuple[str, ...]
    grid: Floats
    profile: Floats
    slice: Floats
    nuisance: Floats
    nuisance_names: tuple[str, ...]
    points: tuple[ProfilePoint, ...]
    fit: LikelihoodFit

    @property
    def parameters(self) -> Floats:
        """The full parameter vector at the joint maximum."""
        return self.fit.parameters

    @property
    def deviance(self) -> Floats:
        """The likelihood-ratio statistic ``2 * (loglik - profile)`` at each grid value."""
        return np.maximum(2 * (self.loglik - self.profile), 0.0)

    def summary(self) -> Summary:
        confidence = f"{100 * self.level:.4g}%"
        facts: list[tuple[str, object]] = [
            ("estimate", self.estimate),
            (f"{confidence} interval", Piece(*self.interval, self.interval_kinds)),
            ("ends", ", ".join(self.interval_kinds)),
            ("log likelihood", f"{self.loglik:.6f}"),
        ]
        if self.fit.active:
            facts.append(("active", ", ".join(a.label for a in self.fit.active)))
        problems = []
        if len(self.pieces) > 1:
            problems.append(
                f"The {confidence} confidence set has {len(self.pieces)} pieces: "
                f"{' and '.join(map(str, self.pieces))}. Report them all."
            )
        if self.flat_range is not None:
            moving = f", while {listed(self.ridge)} move along a ridge" if self.ridge else ""
            problems.append(
                f"The profile is flat from {show(self.flat_range[0])} to {show(self.flat_range[1])}"
                f"{moving}. The data do not identify {self.interest} there, so the estimate is "
                "arbitrary: report results across that range."
            )
        elif "open" in self.interval_kinds:
            problems.append(
                f"The profile never falls to the threshold on one side, so the data set no limit "
                f"on {self.interest} there. Do not quote a standard error."
            )
        if any("failed" in piece.kinds for piece in self.pieces):
            problems.append(f"The fit failed near an end of the interval, which is NaN. {_REMEDY}")
        problems += self.fit.problems
        problems += point_problems([p.status for p in self.points])
        if unattained := [p for p in self.points if p.status == "ok" and not p.attained]:
            culprits = listed(list(dict.fromkeys(name for p in unattained for name in p.diverging)))
            problems.append(
                f"At {len(unattained)} grid values the supremum is not attained ({culprits}). "
                "The profile there is the limit; do not read those nuisances as estimates."
            )
        return Summary(f"Profile likelihood of {self.interest}", facts, problems)

    def table(self) -> Mapping[str, Any]:
        if not self.points:
            return {}
        return {
            "value": self.grid,
            "profile": self.profile,
            "slice": self.slice,
            "deviance": self.deviance,
            "score": np.array([p.score for p in self.points]),
            "n_starts": np.array([p.n_starts for p in self.points]),
            "n_agree": np.array([p.n_agree for p in self.points]),
            "flag": [p.flag for p in self.points],
        }


@dataclass(frozen=True, eq=False, repr=False)
class ProfileIntervals(Result):
    """Likelihood-ratio intervals about one maximum. ``intervals["name"]`` is ``(low, high)``.

    ``profiles`` has each quantity's `ProfileResult`, with all its pieces and no grid.
    """

    profiles: Mapping[str, ProfileResult]
    level: float
    fit: LikelihoodFit
    _shown_rows = MAX_PARAMETERS

    def __getitem__(self, name: str | int) -> tuple[float, float]:
        names = tuple(self.profiles)
        return self.profiles[names[parameter_index(name, names, "name")]].interval

    def summary(self) -> Summary:
        problems = list(self.fit.problems)
        for name, profile in self.profiles.items():
            own = [one for one in profile.summary().problems if one not in self.fit.problems]
            problems += [f"{name}: {one}" for one in own]
        title = f"{100 * self.level:.4g}% profile intervals"
        return Summary(title, self.fit.summary().facts, problems)

    def table(self) -> Mapping[str, Any]:
        profiles = self.profiles.values()
        numbers = np.array([(one.estimate, *one.interval) for one in profiles])
        return {
            "parameter": list(self.profiles),
            **dict(zip(("estimate", "low", "high"), numbers.T, strict=True)),
            "ends": [", ".join(one.interval_kinds) for one in profiles],
        }


@dataclass(frozen=True, eq=False, repr=False)
class ContourResult(Result):
    """The profile likelihood of two quantities on a grid.

    ``contour(x, y, profile.T, sorted(thresholds))`` draws the confidence regions.

    Attributes
    ----------
    interest, estimate, loglik
        The two names, their values at the joint maximum, and the log likelihood there.
    x, y, profile, status
        The two axes. ``profile[i, j]`` and ``status[i, j]`` belong to ``x[i]`` and ``y[j]``, and
        mean what they do in a `ProfilePoint`.
    levels, thresholds
        Joint confidence levels (two degrees of freedom), and the log likelihood on each contour.
    fit
        The joint maximum in full.
    """

    interest: tuple[str, str]
    estimate: tuple[float, float]
    loglik: float
    x: Floats
    y: Floats
    profile: Floats
    status: NDArray[np.str_]
    levels: tuple[float, ...]
    thresholds: tuple[float, ...]
    fit: LikelihoodFit

    @property
    def deviance(self) -> Floats:
        """The likelihood-ratio statistic ``2 * (loglik - profile)`` on the grid."""
        return np.maximum(2 * (self.loglik - self.profile), 0.0)

    def summary(self) -> Summary:
        facts: list[tuple[str, object]] = [
            ("estimate", self.estimate),
            ("log likelihood", f"{self.loglik:.6f}"),
            ("grid", f"{self.x.size} by {self.y.size}"),
            ("levels", self.levels),
        ]
        problems = [*self.fit.problems, *point_problems(self.status.ravel().tolist())]
        title = f"Profile likelihood of {self.interest[0]} and {self.interest[1]}"
        return Summary(title, facts, problems)

    def table(self) -> Mapping[str, Any]:
        return {
            "x": np.repeat(self.x, self.y.size),
            "y": np.tile(self.y, self.x.size),
            "profile": self.profile.ravel(),
            "deviance": self.deviance.ravel(),
            "status": self.status.ravel().tolist(),
        }


_REMEDY = "Supply a gradient, bound the nuisances, or raise n_starts."


def listed(names: Sequence[str]) -> str:
    """Names for a sentence, cut short when there are many."""
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def point_problems(statuses: Sequence[str]) -> list[str]:
    """A sentence for each kind of grid value that has no profile."""
    meanings = {
        "infeasible": "lie outside the parameter space. Their profile is -inf.",
        "undefined": "have no finite likelihood. Their profile is NaN; exclude them with bounds.",
        "failed": f"did not converge. Their profile is NaN. {_REMEDY}",
    }
    return [
        f"{statuses.count(status)} of {len(statuses)} grid values {meaning}"
        for status, meaning in meanings.items()
        if status in statuses
    ]
