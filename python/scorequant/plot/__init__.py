"""Figures. Each draws on ``ax``, or on a new figure, and returns the axes."""

from .bins import cells, efficient_score
from .information import impacts, pulls, retention, retention_by_direction
from .likelihood import contour, nuisance_paths, profile, sensitivity
from .rebin import cuts, rebin_scan
from .stacks import channels, yields

__all__ = [
    "cells",
    "channels",
    "contour",
    "cuts",
    "efficient_score",
    "impacts",
    "nuisance_paths",
    "profile",
    "pulls",
    "rebin_scan",
    "retention",
    "retention_by_direction",
    "sensitivity",
    "yields",
]
