from typing import Any

from numpy.typing import NDArray

from ._base.arguments import Floats, Labels
from ._base.threads import Call
from .binning.partition import DExchangeConfig
from .binning.settings import Settings
from .certify._table import ExactTable
from .data.criteria import Model
from .data.sample import ScoreSample
from .data.table import Frame, Shape, Totals
from .rule.forms import Forms
from .rule.quantizer import Quantizer

__version__: str
RESOLVED_NUISANCES: float
# The column of bin sums that holds the yield. The slopes follow it.
MASS: int

def available_threads() -> int: ...
def simd_level() -> str: ...
def simd_levels() -> list[str]: ...
def report(
    sample: ScoreSample, model: Model, labels: Labels, bins: int, call: Call
) -> dict[str, Any]: ...
def predict(rule: Quantizer | Forms, scores: NDArray[Any], call: Call) -> Labels: ...
def totals(sample: ScoreSample, call: Call) -> Totals: ...
def merge_totals(left: Totals, right: Totals) -> Totals: ...
def check_frame(frame: Frame) -> None: ...
def draw(
    sample: ScoreSample, start: int, frame: Frame, size: int, seed: int, call: Call
) -> tuple[Labels, Floats]: ...
def choose(
    drawn: ScoreSample, inflation: Floats, frame: Frame, settings: Settings, call: Call
) -> dict[str, Any]: ...
def choose_edges(
    sample: ScoreSample,
    values: Floats,
    variances: Floats | None,
    frame: Frame,
    settings: Settings,
    call: Call,
) -> dict[str, Any]: ...
def tally(sample: ScoreSample, frame: Frame, shapes: list[Shape], call: Call) -> list[Floats]: ...
def judge(
    frame: Frame, limits: list[float], epsilon: float, sums: Floats
) -> tuple[bool, bool, float, float]: ...
def refine(
    drawn: ScoreSample,
    inflation: Floats,
    frame: Frame,
    aim: tuple[list[float], float, float],
    current: tuple[Shape, Floats],
    call: Call,
) -> list[Shape]: ...
def cut_grid(
    frame: Frame, limits: list[float], settings: Settings, grid: Shape, small: Floats, call: Call
) -> tuple[Shape, Floats]: ...
def turn_grid(frame: Frame, grid: Shape, sums: Floats) -> tuple[float, Shape] | None: ...
def finish(frame: Frame, shape: Shape, sums: Floats) -> dict[str, Any]: ...
def measure(
    sample: ScoreSample,
    frame: Frame,
    bins: Labels | Quantizer,
    count: int,
    whole: Floats | None,
    call: Call,
) -> list[Floats]: ...
def assemble(
    frame: Frame, sums: Floats, marked: bool, influence: Floats, share: float
) -> dict[str, Any]: ...
def ceilings(sample: ScoreSample, model: Model, bins: list[int], call: Call) -> list[float]: ...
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
