"""Maximum likelihood and profile likelihoods for any Python function."""

from .contour import profile_contour
from .function import LikelihoodError
from .problem import Active
from .profile import fit_likelihood, profile_likelihood
from .results import ContourResult, LikelihoodFit, Maximum, Piece, ProfilePoint, ProfileResult

__all__ = [
    "Active",
    "ContourResult",
    "LikelihoodError",
    "LikelihoodFit",
    "Maximum",
    "Piece",
    "ProfilePoint",
    "ProfileResult",
    "fit_likelihood",
    "profile_contour",
    "profile_likelihood",
]
