"""The base of every result, for those who extend or annotate them."""

from ._base.display import Result, Summary

__all__ = ["Result", "Summary"]
