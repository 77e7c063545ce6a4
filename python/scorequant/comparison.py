"""The result of `compare_binnings`."""

from .binning.comparison import BinningComparison

__all__ = ["BinningComparison"]
