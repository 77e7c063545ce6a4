"""Maximum likelihood and profile likelihoods for any Python function."""

from .function import LikelihoodError
from .local.problem import Active
from .profile import fit_likelihood, profile_contour, profile_intervals, profile_likelihood
from .results import (
    ContourResult,
    LikelihoodFit,
    Maximum,
    Piece,
    ProfileIntervals,
    ProfilePoint,
    ProfileResult,
)

__all__ = [
    "Active",
    "ContourResult",
    "LikelihoodError",
    "LikelihoodFit",
    "Maximum",
    "Piece",
    "ProfileIntervals",
    "ProfilePoint",
    "ProfileResult",
    "fit_likelihood",
    "profile_contour",
    "profile_intervals",
    "profile_likelihood",
]
