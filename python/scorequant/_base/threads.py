"""The threads and the progress bar of one call."""

import os
import sys
import time
from typing import Any, Self

from .. import _core
from ..limits import MAX_THREADS
from .arguments import read_integer
from .errors import ScoreQuantError

_QUIET_SECONDS = 2.0
_CORES = _core.available_threads()


def _default_threads() -> int:
    # OpenMP allows a list, one entry for each level of nesting.
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(int(wanted), _CORES) if wanted.isdecimal() and int(wanted) else _CORES


class Call:
    """A context for one long call, which the Rust core polls.

    ``progress=None`` shows a bar after two seconds, on a terminal or in a notebook only. ``True``
    always shows one, and ``False`` never does.
    """

    def __init__(self, title: str, n_threads: int | None, progress: bool | None) -> None:
        if progress not in (None, True, False):
            raise ScoreQuantError(f"progress must be True, False or None, not {progress!r}")
        self.n_threads = (
            _default_threads()
            if n_threads is None
            else read_integer(n_threads, "n_threads", 1, MAX_THREADS)
        )
        self._title = title
        self._progress = progress
        self._started = time.monotonic()
        self._span = (0.0, 1.0)
        self._bar: Any = None

    def stage(self, start: float, end: float) -> Self:
        """Let the updates that follow fill this part of the bar."""
        self._span = (start, end)
        self.update(0.0)
        return self

    def update(self, fraction: float) -> None:
        """Show the share of the current stage that is done."""
        if self._bar is None and self._wants_bar():
            from tqdm.auto import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
            self._bar = tqdm(total=1.0, desc=self._title, leave=False, bar_format=layout)
        if self._bar is not None:
            start, end = self._span
            self._bar.n = max(self._bar.n, min(start + fraction * (end - start), 1.0))
            self._bar.update(0)

    def _wants_bar(self) -> bool:
        if self._progress is not None:
            return self._progress
        if time.monotonic() - self._started < _QUIET_SECONDS:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

    def __enter__(self) -> Self:
        self.update(0.0)
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
