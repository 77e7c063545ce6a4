"""Figures. Each draws on ``ax``, or on a new figure, and returns the axes."""

from .bins import cells, efficient_score, yields
from .information import impacts, retention, retention_by_direction
from .likelihood import contour, nuisance_paths, profile, sensitivity
from .rebin import cuts, rebin_scan

__all__ = [
    "cells",
    "contour",
    "cuts",
    "efficient_score",
    "impacts",
    "nuisance_paths",
    "profile",
    "rebin_scan",
    "retention",
    "retention_by_direction",
    "sensitivity",
    "yields",
]
