"""Models for outcomes that are missing not at random."""

from .dropout import Dropout
from .heckman import Heckman
from .logistic import LogisticSelection
from .model import SelectionModel
from .prediction import Prediction
from .sensitivity import Sensitivity

__all__ = ["Dropout", "Heckman", "LogisticSelection", "Prediction", "SelectionModel", "Sensitivity"]
