"""Binned models in pyhf's format: reading, writing and fitting them."""

from .model import Workspace
from .results import Exclusion, ExpectedSensitivity, WorkspaceFit

__all__ = ["Exclusion", "ExpectedSensitivity", "Workspace", "WorkspaceFit"]
