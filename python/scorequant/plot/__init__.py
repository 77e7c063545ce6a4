"""Figures. Each draws on ``ax``, or on a new figure, and returns the axes."""

from .bins import cells, efficient_score, yields
from .information import impacts, retention, retention_by_direction
from .likelihood import contour, nuisance_paths, profile, sensitivity

__all__ = [
    "cells",
    "contour",
    "efficient_score",
    "impacts",
    "nuisance_paths",
    "profile",
    "retention",
    "retention_by_direction",
    "sensitivity",
    "yields",
]
