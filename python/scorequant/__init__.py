"""Bins that keep the most Fisher information, with nuisances profiled."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import __version__ as __version__

if TYPE_CHECKING:
    from . import export as export
    from . import plot as plot
    from . import scores as scores
    from .bound import EfficientScoreBound as EfficientScoreBound
    from .bound import efficient_score_bound as efficient_score_bound
    from .certify import certify_geometry as certify_geometry
    from .certify import certify_partition as certify_partition
    from .comparison import compare_binnings as compare_binnings
    from .criteria import DOptimality as DOptimality
    from .criteria import ProfiledDOptimality as ProfiledDOptimality
    from .errors import ScoreQuantError as ScoreQuantError
    from .inputs import ScoreSample as ScoreSample
    from .intervals import IntervalPartition as IntervalPartition
    from .intervals import interval_partition as interval_partition
    from .partition import DExchangeConfig as DExchangeConfig
    from .partition import GeometryReport as GeometryReport
    from .partition import PartitionResult as PartitionResult
    from .partition import ProfiledGeometryReport as ProfiledGeometryReport
    from .partition import optimize_partition as optimize_partition
    from .quantizer import Quantizer as Quantizer
    from .reports import InformationReport as InformationReport
    from .reports import information_report as information_report

# Each public name and its module, loaded on first use so that importing the package stays quick.
# A name that is its own module is a namespace.
_MODULES = {
    "DExchangeConfig": "partition",
    "DOptimality": "criteria",
    "EfficientScoreBound": "bound",
    "GeometryReport": "partition",
    "InformationReport": "reports",
    "IntervalPartition": "intervals",
    "PartitionResult": "partition",
    "ProfiledDOptimality": "criteria",
    "ProfiledGeometryReport": "partition",
    "Quantizer": "quantizer",
    "ScoreQuantError": "errors",
    "ScoreSample": "inputs",
    "certify_geometry": "certify",
    "certify_partition": "certify",
    "compare_binnings": "comparison",
    "efficient_score_bound": "bound",
    "export": "export",
    "information_report": "reports",
    "interval_partition": "intervals",
    "optimize_partition": "partition",
    "plot": "plot",
    "scores": "scores",
}

__all__ = sorted(_MODULES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(f".{_MODULES[name]}", __name__)
        globals()[name] = module if _MODULES[name] == name else getattr(module, name)
        return globals()[name]

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
