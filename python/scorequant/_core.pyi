from typing import Any

from numpy.typing import NDArray

from ._runtime import Call
from .arguments import Labels
from .criteria import Model
from .inputs import ScoreSample
from .quantizer import Quantizer

__version__: str

def available_threads() -> int: ...
def report(
    sample: ScoreSample, model: Model, labels: Labels, bins: int, call: Call
) -> dict[str, Any]: ...
def predict(rule: Quantizer, scores: NDArray[Any], call: Call) -> Labels: ...
