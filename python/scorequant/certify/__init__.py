"""Certificates: what can be proved about a binning in exact rational arithmetic."""

from .geometry import GeometryCertificate, Move, certify_geometry
from .margins import Margins
from .optimum import Labelling, PartitionCertificate, certify_partition

__all__ = [
    "GeometryCertificate",
    "Labelling",
    "Margins",
    "Move",
    "PartitionCertificate",
    "certify_geometry",
    "certify_partition",
]
