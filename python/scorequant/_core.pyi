from typing import Any

from numpy.typing import NDArray

from ._runtime import Call
from .arguments import Floats, Labels
from .certify._table import ExactTable
from .criteria import Model
from .inputs import ScoreSample
from .partition import DExchangeConfig
from .quantizer import Quantizer

__version__: str

def available_threads() -> int: ...
def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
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
def certify_geometry(
    table: ExactTable, labels: NDArray[Any], n_cells: int, call: Call
) -> dict[str, Any]: ...
def certify_partition(
    table: ExactTable, n_cells: int, places: int, max_distinct_rows: int, seconds: float, call: Call
) -> dict[str, Any]: ...
