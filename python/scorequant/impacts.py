"""The result of ``rank_nuisances``."""

from .report.impacts import NuisanceRanking

__all__ = ["NuisanceRanking"]
