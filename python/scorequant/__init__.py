"""Bins that keep the most Fisher information, with nuisances profiled."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import __version__ as __version__

if TYPE_CHECKING:
    from . import export as export
    from . import plot as plot
    from . import scores as scores
    from . import selection as selection
    from ._base.errors import ScoreQuantError as ScoreQuantError
    from .binning.bound import EfficientScoreBound as EfficientScoreBound
    from .binning.bound import efficient_score_bound as efficient_score_bound
    from .binning.comparison import compare_binnings as compare_binnings
    from .binning.edges import EdgesResult as EdgesResult
    from .binning.edges import fit_edges as fit_edges
    from .binning.intervals import IntervalPartition as IntervalPartition
    from .binning.intervals import interval_partition as interval_partition
    from .binning.partition import DExchangeConfig as DExchangeConfig
    from .binning.partition import GeometryReport as GeometryReport
    from .binning.partition import PartitionResult as PartitionResult
    from .binning.partition import ProfiledGeometryReport as ProfiledGeometryReport
    from .binning.partition import optimize_partition as optimize_partition
    from .binning.profile import profile_bins as profile_bins
    from .binning.rebin import RebinResult as RebinResult
    from .binning.rebin import rebin as rebin
    from .binning.rules import QuantizerResult as QuantizerResult
    from .binning.rules import fit_quantizer as fit_quantizer
    from .binning.scan import BinScan as BinScan
    from .binning.scan import scan_bins as scan_bins
    from .binning.settings import Floors as Floors
    from .binning.settings import SoftVoronoiConfig as SoftVoronoiConfig
    from .certify import GeometryCertificate as GeometryCertificate
    from .certify import PartitionCertificate as PartitionCertificate
    from .certify import certify_geometry as certify_geometry
    from .certify import certify_partition as certify_partition
    from .data.criteria import DOptimality as DOptimality
    from .data.criteria import ProfiledDOptimality as ProfiledDOptimality
    from .data.sample import ScoreSample as ScoreSample
    from .likelihood import ContourResult as ContourResult
    from .likelihood import LikelihoodError as LikelihoodError
    from .likelihood import LikelihoodFit as LikelihoodFit
    from .likelihood import ProfileIntervals as ProfileIntervals
    from .likelihood import ProfileResult as ProfileResult
    from .likelihood import fit_likelihood as fit_likelihood
    from .likelihood import profile_contour as profile_contour
    from .likelihood import profile_intervals as profile_intervals
    from .likelihood import profile_likelihood as profile_likelihood
    from .report.information import InformationReport as InformationReport
    from .report.information import information_report as information_report
    from .rule.quantizer import Quantizer as Quantizer
    from .workspace import Workspace as Workspace

# Each public name and its module, loaded on first use so that importing the package stays quick.
# A name that is its own module is a namespace.
_MODULES = {
    "BinScan": "binning.scan",
    "ContourResult": "likelihood",
    "DExchangeConfig": "binning.partition",
    "DOptimality": "data.criteria",
    "EdgesResult": "binning.edges",
    "EfficientScoreBound": "binning.bound",
    "Floors": "binning.settings",
    "GeometryCertificate": "certify",
    "GeometryReport": "binning.partition",
    "InformationReport": "report.information",
    "IntervalPartition": "binning.intervals",
    "LikelihoodError": "likelihood",
    "LikelihoodFit": "likelihood",
    "PartitionCertificate": "certify",
    "PartitionResult": "binning.partition",
    "ProfileIntervals": "likelihood",
    "ProfileResult": "likelihood",
    "ProfiledDOptimality": "data.criteria",
    "ProfiledGeometryReport": "binning.partition",
    "Quantizer": "rule.quantizer",
    "QuantizerResult": "binning.rules",
    "RebinResult": "binning.rebin",
    "ScoreQuantError": "_base.errors",
    "ScoreSample": "data.sample",
    "SoftVoronoiConfig": "binning.settings",
    "Workspace": "workspace",
    "certify_geometry": "certify",
    "certify_partition": "certify",
    "compare_binnings": "binning.comparison",
    "efficient_score_bound": "binning.bound",
    "export": "export",
    "fit_edges": "binning.edges",
    "fit_likelihood": "likelihood",
    "fit_quantizer": "binning.rules",
    "information_report": "report.information",
    "interval_partition": "binning.intervals",
    "optimize_partition": "binning.partition",
    "plot": "plot",
    "profile_bins": "binning.profile",
    "profile_contour": "likelihood",
    "profile_intervals": "likelihood",
    "profile_likelihood": "likelihood",
    "rebin": "binning.rebin",
    "scan_bins": "binning.scan",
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
