"""What a fit must respect, and how it searches."""

import math
import numbers
from dataclasses import dataclass, fields

from .._base.arguments import read_integer
from .._base.errors import ScoreQuantError
from ..data.table import MemoryTable, Table
from ..limits import MAX_RESTARTS
from .partition import DExchangeConfig, seeded


def read_number(value: object, argument: str) -> float:
    """Return a finite number that is not negative."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    number = float(value) if real and isinstance(value, numbers.Real) else math.nan
    if not 0 <= number < math.inf:
        raise ScoreQuantError(f"{argument} must be a finite number, 0 or more, not {value!r}")
    return number


@dataclass(frozen=True)
class Floors:
    """The least that every bin must hold, on the rows that the rule is fitted to.

    Floors that you give are hard limits. Every bin has a positive yield whatever they are.

    Parameters
    ----------
    rows
        Rows in the bin.
    total
        Its yield, ``Σ w``.
    background
        The yield of the rows that ``ScoreSample(background=...)`` marks. By default it must be
        positive; 0 lifts that.
    effective_rows
        ``(Σ w)² / Σ w²``, of the whole bin and of its background rows. The default is 10, or a
        third of the average bin on a tiny table, and less if the rows allow no more. 0 lifts it.
    """

    rows: float | None = None
    total: float | None = None
    background: float | None = None
    effective_rows: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None:
                vars(self)[field.name] = read_number(value, f"Floors({field.name}=)")


def read_floors(floors: object) -> Floors:
    """Return the given floors, or the default ones."""
    if not isinstance(floors, Floors | None):
        raise ScoreQuantError(f"floors must be a Floors, as in Floors(rows=20), not {floors!r}")
    return floors or Floors()


@dataclass(frozen=True)
class SoftVoronoiConfig:
    """Fit a rule with soft assignments, anneal it, and harden it.

    Each row is shared among the cells by a softmax, and the criterion of the shared sums is
    climbed with its exact gradient. The start is the hard rule that does best on held-out rows.

    Parameters
    ----------
    seed
        What the call's ``seed`` is, if it gives none.
    initializer_restarts
        Seeded starts in the search for the first hard rule.
    max_iter
        Steps of the optimiser at each temperature.
    temperature
        The first temperature, in units of a typical row's margin to its second-best cell.
    temperature_end_ratio
        The last temperature over the first. It falls by about half from stage to stage.
    """

    seed: int = 0
    initializer_restarts: int = 8
    max_iter: int = 40
    temperature: float = 0.5
    temperature_end_ratio: float = 0.1

    def __post_init__(self) -> None:
        ranges = {
            "seed": (0, 2**64 - 1),
            "initializer_restarts": (1, MAX_RESTARTS),
            "max_iter": (1, 2**31),
        }
        for name, (low, high) in ranges.items():
            vars(self)[name] = read_integer(getattr(self, name), name, low, high)
        for name, top in (("temperature", 100), ("temperature_end_ratio", 1)):
            vars(self)[name] = read_number(getattr(self, name), name)
            if not 1e-6 <= getattr(self, name) <= top:
                raise ScoreQuantError(f"{name} must be from 1e-6 to {top}, not {vars(self)[name]}")


Config = SoftVoronoiConfig | DExchangeConfig


@dataclass(frozen=True)
class Settings:
    """The arguments of one fit, as the core reads them."""

    n_bins: int
    floors: Floors
    seed: int
    starts: int
    max_scans: int
    soft: SoftVoronoiConfig | None
    in_memory: bool
    along: bool = False
    sampled: bool = True


def read_settings(
    n_bins: int, floors: Floors | None, config: Config | None, seed: int | None, table: Table
) -> Settings:
    """Check a call's floors, config and seed against its table."""
    floors = read_floors(floors)
    config = DExchangeConfig() if config is None else config
    if floors.background and "background" not in table.parts:
        raise ScoreQuantError(
            "floors sets a background, but data does not say which rows are background; "
            "pass ScoreSample(..., background=mask)"
        )
    soft = config if isinstance(config, SoftVoronoiConfig) else None
    if soft is not None:
        config = DExchangeConfig(seed=soft.seed, initializer_restarts=soft.initializer_restarts)
    if not isinstance(config, DExchangeConfig):
        raise ScoreQuantError(
            f"config must be a SoftVoronoiConfig, a DExchangeConfig or None, not {config!r}"
        )
    return Settings(
        n_bins=n_bins,
        floors=floors,
        seed=seeded(config, seed).seed,
        starts=min(config.initializer_restarts * config.solver_restarts, MAX_RESTARTS),
        max_scans=config.max_scans,
        soft=soft,
        in_memory=isinstance(table, MemoryTable),
    )
