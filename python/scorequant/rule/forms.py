"""A rule as plain arrays, which is all that the core and the writers know of it."""

from typing import NamedTuple

from .._base.arguments import Floats, Names


class Forms(NamedTuple):
    """A row's bin is the first largest of ``slopes @ projection @ (row - origin) + offsets``."""

    origin: Floats
    projection: Floats
    slopes: Floats
    offsets: Floats
    names: Names | None = None

    @property
    def titles(self) -> Names:
        """The columns' names, made up if they have none."""
        return self.names or tuple(f"column_{column}" for column in range(len(self.origin)))
