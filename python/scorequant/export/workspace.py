"""A pyhf workspace whose Fisher information is the report's."""

import os
from collections.abc import Mapping
from typing import Any

from .._base.arguments import read_mapping
from .._base.errors import ScoreQuantError
from ..workspace.linear import write_workspace
from .templates import bins_of


def to_pyhf(
    source: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    observed: Any = None,
    channel: str = "bins",
    nonnegative: bool = False,
) -> dict[str, Any]:
    """Return a workspace for `Workspace` or pyhf, whose fit gets the report's ``sigma``.

    It has one measurement for each parameter of interest, named after it. Parameters start at the
    reference point. Those of interest keep the units of their columns.

    Parameters
    ----------
    source
        A report, a result that holds one, or `Templates` for one sample for each process.
        ``{channel: any of these}`` joins several channels, whose columns are matched by name.
    path
        Also write the workspace to this JSON file.
    observed
        The count in each bin, or ``{channel: counts}``. By default the Asimov data.
    channel
        The name of a single channel.
    nonnegative
        Bound the parameters of interest at zero, as the default test statistic of
        ``pyhf.infer.hypotest`` requires.
    """
    if not isinstance(source, Mapping):
        contents = bins_of(source)._contents()
        counts = {channel: contents.read_observed(observed)}
        return write_workspace({channel: contents}, counts, nonnegative, path)
    data = read_mapping(observed, "observed", "{channel: counts}")
    if not source or (observed is not None and data.keys() != source.keys()):
        raise ScoreQuantError(
            f"source has the channels {list(source)} and observed has {list(data)}; give at least "
            "one channel, and data for all or none"
        )
    channels = {str(name): bins_of(one)._contents() for name, one in source.items()}
    counts = {
        name: contents.read_observed(data.get(key), f"observed[{key!r}]")
        for key, (name, contents) in zip(source, channels.items(), strict=True)
    }
    return write_workspace(channels, counts, nonnegative, path)
