"""Build a `ScoreSample` from a density, a mixture, classifiers, variations or templates."""

from .densities import Grid, from_log_density, from_quadrature, quadrature_grid
from .histograms import from_templates
from .mixtures import (
    Closure,
    check_closure,
    from_classifier,
    from_components,
    from_shifted_classifiers,
)
from .variations import for_new_events, from_variations
from .varied import VariedEvents

__all__ = [
    "Closure",
    "Grid",
    "VariedEvents",
    "check_closure",
    "for_new_events",
    "from_classifier",
    "from_components",
    "from_log_density",
    "from_quadrature",
    "from_shifted_classifiers",
    "from_templates",
    "from_variations",
    "quadrature_grid",
]
