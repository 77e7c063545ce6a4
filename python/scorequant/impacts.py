"""The result of ``rank_nuisances``."""

from .workspace.impacts import NuisanceRanking

__all__ = ["NuisanceRanking"]
