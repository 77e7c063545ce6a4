"""Figures. Each draws on ``ax``, or on a new figure, and returns the axes."""

from .bins import cells, efficient_score, yields
from .information import impacts, retention, retention_by_direction

__all__ = [
    "cells",
    "efficient_score",
    "impacts",
    "retention",
    "retention_by_direction",
    "yields",
]
