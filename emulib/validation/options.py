"""Narrows a `Choice` to the options that have runs. Nothing can be learned of the others."""

from collections.abc import Sequence

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.data.ranges import Choice, positions
from emulib.data.space import ParameterSpace
from emulib.data.table import Table


def with_tried_options(table: Table) -> Table:
    """The table in a space whose every option has a run. A choice with only one is held fixed."""
    ranges, fixed, lines = {}, {}, []
    for name, words in table.space.stated(table.points).items():
        options = table.space.options(name)
        tried = [option for option in options if option in words]
        if len(tried) == len(options):
            continue
        if len(tried) > 1:
            ranges[name] = Choice(tried)
        else:
            fixed[name] = tried[0]
        untried = " or ".join(repr(option) for option in options if option not in tried)
        lines.append(f"the domain leaves out {name} = {untried}, because no such run has values")
    if not lines:
        return table
    table = within_options(table, table.space.narrowed(ranges, fixed))
    return attrs.evolve(table, assumptions=(*table.assumptions, *lines))


def has_options(table: Table, space: ParameterSpace) -> Array:
    """Whether a space has each run's options, of the choices that it knows."""
    known = np.ones(len(table), bool)
    for name, words in table.space.stated(table.points).items():
        if space.options(name) and table.space.options(name):
            known &= np.isin(words, space.options(name))
    return known


def within_options(table: Table, space: ParameterSpace) -> Table:
    """The runs whose options a narrower space still has, as a table in that space."""
    table = table.take(has_options(table, space))
    stated, points = table.space.stated(table.points), np.empty((len(table), len(space)))
    for column, name in enumerate(space.names):
        options = space.options(name)
        points[:, column] = positions(options, stated[name]) if options else stated[name]
    return attrs.evolve(table, space=space, points=points)


def used_space(table: Table, space: ParameterSpace, outputs: Sequence[Output]) -> ParameterSpace:
    """A table's space, less the parameters that bear on none of a model's `outputs`.

    Those in the model's own `space` stay.
    """
    names = {output.name for output in outputs}
    shared = [output for output in table.outputs if output.name in names] or table.outputs
    ranges = {
        name: allowed
        for name, allowed in table.space.ranges.items()
        if name in space or not all(name in output.ignores for output in shared)
    }
    unused = table.space.ranges.keys() - ranges.keys()
    constraints = [each for each in table.space.constraints if not unused & each.terms.keys()]
    return attrs.evolve(table.space, ranges=ranges, constraints=constraints)
