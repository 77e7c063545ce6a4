"""A statsmodels model, or its results, as a log likelihood with a start, names and bounds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.errors import ScoreQuantError
from .types import Floats


def read_statsmodels(given: Any, start: Any, names: Any, bounds: Any) -> tuple[Any, Any, Any, Any]:
    """Its own derivatives are not used, since some are of the mean log likelihood."""
    fitted = given if hasattr(given, "params") else given.fit(disp=0)
    model, estimates = fitted.model, np.asarray(fitted.params, dtype=np.float64)
    own = list(getattr(model, "param_names", None) or model.data.param_names)
    if estimates.shape != (len(own),) or not math.isclose(model.loglike(estimates), fitted.llf):
        raise ScoreQuantError(
            f"the loglike of this {type(model).__name__} does not take the parameters that its "
            "fit reports. Give a function of one vector, and a start."
        )
    is_state_space = hasattr(model, "untransform_params")

    def loglik(p: Floats) -> Any:
        # Outside the range of its transform, such as the stationary region, it returns nonsense.
        if is_state_space and not np.allclose(
            model.transform_params(model.untransform_params(p)), p
        ):
            return -math.inf
        try:
            return model.loglike(p)
        except np.linalg.LinAlgError:
            return math.nan

    names = own if names is None else names
    if bounds is None or isinstance(bounds, Mapping):
        variances = [i for i, name in enumerate(own) if is_state_space and "sigma2" in name]
        bounds = dict.fromkeys(variances, (0, None)) | dict(bounds or {})
    return loglik, estimates if start is None else start, names, bounds
