"""Running the passes that the core asks for."""

from typing import TypeVar

from .. import _core
from ..data.criteria import Model
from ..data.table import Table

Machine = TypeVar("Machine", _core.Measurement, _core.RuleFit)


def survey(table: Table, model: Model) -> _core.Frame:
    """Make the first pass, and refuse a table that cannot measure the model's parameters."""
    return _core.Frame(table.add_up(_core.Pass.survey()), model, table.call)


def completed(machine: Machine, table: Table) -> Machine:
    """Serve a machine until it asks for no more."""
    while (request := machine.next_pass()) is not None:
        machine.absorb(table.add_up(request), table.call)
    return machine
