from typing import Any

from numpy.typing import NDArray

from ._runtime import Call
from .arguments import Floats, Labels
from .criteria import Model
from .inputs import ScoreSample
from .partition import DExchangeConfig
from .quantizer import Quantizer

__version__: str

def available_threads() -> int: ...
def report(
    sample: ScoreSample, model: Model, labels: Labels, bins: int, call: Call
) -> dict[str, Any]: ...
def predict(rule: Quantizer, scores: NDArray[Any], call: Call) -> Labels: ...
def optimize_partition(
    sample: ScoreSample,
    model: Model,
    bins: int,
    config: DExchangeConfig,
    initial: Labels | None,
    call: Call,
) -> dict[str, Any]: ...
def efficient_score_bound(
    sample: ScoreSample, model: Model, bins: int, call: Call
) -> dict[str, Any]: ...
def interval_partition(
    values: Floats, weights: Floats | None, bins: int, call: Call
) -> dict[str, Any]: ...
