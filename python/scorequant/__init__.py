"""Bins that keep the most Fisher information, with nuisances profiled."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._core import __version__ as __version__

if TYPE_CHECKING:
    from .criteria import DOptimality as DOptimality
    from .criteria import ProfiledDOptimality as ProfiledDOptimality
    from .errors import ScoreQuantError as ScoreQuantError
    from .inputs import ScoreSample as ScoreSample
    from .quantizer import Quantizer as Quantizer
    from .reports import InformationReport as InformationReport
    from .reports import information_report as information_report

# Each public name and its module, loaded on first use so that importing the package stays quick.
# A name that is its own module is a namespace.
_MODULES = {
    "DOptimality": "criteria",
    "InformationReport": "reports",
    "ProfiledDOptimality": "criteria",
    "Quantizer": "quantizer",
    "ScoreQuantError": "errors",
    "ScoreSample": "inputs",
    "information_report": "reports",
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
