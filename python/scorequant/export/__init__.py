"""Take bins to other tools: pyhf, hist, correctionlib and C++."""

from ..rule.intervals import Intervals
from .code import to_correctionlib, to_cpp, to_intervals
from .templates import Templates, fill_templates, to_hist
from .workspace import to_pyhf

__all__ = [
    "Intervals",
    "Templates",
    "fill_templates",
    "to_correctionlib",
    "to_cpp",
    "to_hist",
    "to_intervals",
    "to_pyhf",
]
