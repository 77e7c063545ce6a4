"""Bins that keep the most Fisher information, with nuisances profiled."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import __version__ as __version__

if TYPE_CHECKING:
    from . import export as export
    from . import plot as plot
    from . import scores as scores
    from . import selection as selection
    from .bound import EfficientScoreBound as EfficientScoreBound
    from .bound import efficient_score_bound as efficient_score_bound
    from .certify import GeometryCertificate as GeometryCertificate
    from .certify import PartitionCertificate as PartitionCertificate
    from .certify import certify_geometry as certify_geometry
    from .certify import certify_partition as certify_partition
    from .comparison import compare_binnings as compare_binnings
    from .criteria import DOptimality as DOptimality
    from .criteria import ProfiledDOptimality as ProfiledDOptimality
    from .errors import ScoreQuantError as ScoreQuantError
    from .fit.edges import EdgesResult as EdgesResult
    from .fit.edges import fit_edges as fit_edges
    from .fit.rules import QuantizerResult as QuantizerResult
    from .fit.rules import fit_quantizer as fit_quantizer
    from .fit.scan import BinScan as BinScan
    from .fit.scan import scan_bins as scan_bins
    from .fit.settings import Floors as Floors
    from .fit.settings import SoftVoronoiConfig as SoftVoronoiConfig
    from .inputs import ScoreSample as ScoreSample
    from .intervals import IntervalPartition as IntervalPartition
    from .intervals import interval_partition as interval_partition
    from .likelihood import ContourResult as ContourResult
    from .likelihood import LikelihoodError as LikelihoodError
    from .likelihood import LikelihoodFit as LikelihoodFit
    from .likelihood import ProfileResult as ProfileResult
    from .likelihood import fit_likelihood as fit_likelihood
    from .likelihood import profile_contour as profile_contour
    from .likelihood import profile_likelihood as profile_likelihood
    from .likelihood.binned import profile_bins as profile_bins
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
    "BinScan": "fit.scan",
    "ContourResult": "likelihood",
    "DExchangeConfig": "partition",
    "DOptimality": "criteria",
    "EdgesResult": "fit.edges",
    "EfficientScoreBound": "bound",
    "Floors": "fit.settings",
    "GeometryCertificate": "certify",
    "GeometryReport": "partition",
    "InformationReport": "reports",
    "IntervalPartition": "intervals",
    "LikelihoodError": "likelihood",
    "LikelihoodFit": "likelihood",
    "PartitionCertificate": "certify",
    "PartitionResult": "partition",
    "ProfileResult": "likelihood",
    "ProfiledDOptimality": "criteria",
    "ProfiledGeometryReport": "partition",
    "Quantizer": "quantizer",
    "QuantizerResult": "fit.rules",
    "ScoreQuantError": "errors",
    "ScoreSample": "inputs",
    "SoftVoronoiConfig": "fit.settings",
    "certify_geometry": "certify",
    "certify_partition": "certify",
    "compare_binnings": "comparison",
    "efficient_score_bound": "bound",
    "export": "export",
    "fit_edges": "fit.edges",
    "fit_likelihood": "likelihood",
    "fit_quantizer": "fit.rules",
    "information_report": "reports",
    "interval_partition": "intervals",
    "optimize_partition": "partition",
    "plot": "plot",
    "profile_bins": "likelihood.binned",
    "profile_contour": "likelihood",
    "profile_likelihood": "likelihood",
    "scan_bins": "fit.scan",
    "scores": "scores",
    "selection": "selection",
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
