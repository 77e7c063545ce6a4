"""How every result shows itself: text, HTML, a data frame and JSON."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from decimal import Decimal
from numbers import Rational
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ScoreQuantError

_DIGITS = 6
_SHOWN_ENTRIES = 24


@dataclass(frozen=True)
class Summary:
    """A title, labelled facts with the answer first, and problems with their remedies."""

    title: str
    facts: Sequence[tuple[str, object]]
    problems: Sequence[str] = ()


class Result:
    """The base of every result. A subclass gives `summary` and, if it has one, `table`."""

    _shown_rows = 16

    def summary(self) -> Summary:
        """The few facts that printing shows."""
        raise NotImplementedError

    def table(self) -> Mapping[str, Any]:
        """Columns with one entry for each bin or point; empty if the result has none."""
        return {}

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Return `table` as a data frame of ``"pandas"``, ``"polars"`` or ``"pyarrow"``."""
        import narwhals

        if not (table := self.table()):
            raise ScoreQuantError(f"{type(self).__name__} has no table; use to_json")
        return narwhals.from_dict(dict(table), backend=backend).to_native()

    def to_json(self) -> str:
        """Return the public fields as strict JSON. Fractions, NaN and infinities become text."""
        import json

        return json.dumps(_plain(self), allow_nan=False)

    def __repr__(self) -> str:
        summary = self.summary()
        lines = [_printable(summary.title), *_aligned(_facts(summary), str.ljust)]
        lines += [f"  ! {_printable(problem)}" for problem in summary.problems]
        if grid := _grid(self.table(), self._shown_rows):
            lines += ["", *_aligned(grid, str.rjust)]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        summary = self.summary()
        parts = [_tag("strong", summary.title), _html_table(_facts(summary), header=False)]
        parts += [_tag("p", f"⚠ {problem}") for problem in summary.problems]
        if grid := _grid(self.table(), self._shown_rows):
            parts.append(_html_table(grid, header=True))
        return f"<div>{''.join(parts)}</div>"


def show(value: object) -> str:
    """Format one value for people."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | np.floating):
        return f"{value:.{_DIGITS}g}"
    if isinstance(value, tuple | list | np.ndarray):
        half = _SHOWN_ENTRIES // 2
        entries = value if len(value) <= _SHOWN_ENTRIES else [*value[:half], "...", *value[-half:]]
        return f"[{', '.join(_show_each(entries))}]"
    return "-" if value is None else str(value)


def _show_each(entries: Sequence[Any] | NDArray[Any]) -> list[str]:
    """Format a list. Rising numbers, such as edges, get the digits that show their gaps."""
    floats = np.array([e for e in entries if isinstance(e, float | np.floating)], dtype=float)
    floats = floats[np.isfinite(floats)] / 2
    digits, gaps = _DIGITS, np.diff(floats)
    if len(gaps) and gaps.min() > 0:
        sizes = np.maximum(np.abs(floats[:-1]), np.abs(floats[1:]))
        digits = int(np.clip(np.log10((sizes / gaps).max()) + 3, _DIGITS, 17))
    return [f"{e:.{digits}g}" if isinstance(e, float | np.floating) else show(e) for e in entries]


def _printable(text: str) -> str:
    """Spell out line breaks and terminal codes, which a column's name may hold."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _facts(summary: Summary) -> list[list[str]]:
    return [[label, show(value)] for label, value in summary.facts]


def _grid(table: Mapping[str, Any], shown_rows: int) -> list[list[str]]:
    if not table:
        return []
    columns = [c if isinstance(c, list) else np.asarray(c) for c in table.values()]
    count, half = len(columns[0]), shown_rows // 2
    rows = range(count) if count <= shown_rows else [*range(half), None, *range(-half, 0)]
    shown = [_show_each(["..." if row is None else c[row] for row in rows]) for c in columns]
    return [list(table), *map(list, zip(*shown, strict=True))]


def _aligned(grid: list[list[str]], justify: Any) -> list[str]:
    grid = [list(map(_printable, row)) for row in grid]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return [("  " + "  ".join(map(justify, row, widths))).rstrip() for row in grid]


def _tag(name: str, text: str) -> str:
    from html import escape

    return f"<{name}>{escape(text)}</{name}>"


def _html_table(grid: list[list[str]], header: bool) -> str:
    rows = (
        "".join(
            _tag("th" if (row if header else column) == 0 else "td", text)
            for column, text in enumerate(texts)
        )
        for row, texts in enumerate(grid)
    )
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        public = (field.name for field in fields(value) if not field.name.startswith("_"))
        return {name: _plain(getattr(value, name)) for name in public}
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, float) and not np.isfinite(value):
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, Rational):
        # Python refuses to print an integer of thousands of digits, but a Decimal has no limit.
        return f"{Decimal(int(value.numerator))}/{Decimal(int(value.denominator))}".removesuffix(
            "/1"
        )
    if hasattr(value, "to_numpy"):
        return _plain(value.to_numpy())
    return [_plain(entry) for entry in value] if isinstance(value, Iterable) else str(value)
