"""Binned models in pyhf's format: reading, writing and fitting them."""

from .model import Workspace
from .results import Exclusion, Sensitivity, WorkspaceFit

__all__ = ["Exclusion", "Sensitivity", "Workspace", "WorkspaceFit"]
