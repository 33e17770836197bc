"""What a field's conventions say of its files. An entry point supplies them for each field."""

import functools
from collections.abc import Callable
from importlib.metadata import entry_points

import attrs

from emulib.data.table import Table

_NOTHING = "(?!)"


@attrs.frozen(kw_only=True)
class Conventions:
    """What is known of one kind of output. The defaults know nothing.

    Attributes
    ----------
    axis_label, value_label : str
        Patterns for what headers call the two columns, beside their own names.
    axis_units, units : tuple of str
        The units that a dataset may have, to which a file's are converted. If empty, any.
    unit_in_text : str
        A pattern that finds a unit without the help of brackets.
    rewrites : tuple of (pattern, replacement)
        Applied to a header before it is read.
    other_labels, other_quantities : str
        Patterns for a column's label, and for any text, that show a file to hold something else.
    needs_z : bool
        Whether each result must have a z.
    stated_z : callable
        The values of z in a line of a header, given whether one is expected.
    check : callable
        Raises for a table whose parameters are impossible.
    """

    axis_label: str = _NOTHING
    value_label: str = _NOTHING
    axis_units: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    unit_in_text: str = _NOTHING
    rewrites: tuple[tuple[str, str], ...] = ()
    other_labels: str = _NOTHING
    other_quantities: str = _NOTHING
    needs_z: bool = False
    stated_z: Callable[[str, bool], list[float]] = lambda line, expected: []
    check: Callable[[Table], object] = lambda table: None


@functools.cache
def conventions_of(name: str, axis: str) -> Conventions:
    """The first conventions that the entry points `emulib.conventions` give for an output."""
    for point in entry_points(group="emulib.conventions"):
        found: Conventions | None = point.load()(name, axis)
        if found is not None:
            return found
    return Conventions()
