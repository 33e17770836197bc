"""Brings a table to other units, where a factor does that, and its axes to another order."""

from collections.abc import Iterable, Mapping
from functools import partial
from operator import methodcaller

import attrs
import numpy as np

from emulib.data.outputs import Output, shared_axes
from emulib.data.ranges import Choice, Log
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table
from emulib.data.units import match
from emulib.errors import DatasetError


def conversion(name: str, stated: str, wanted: str) -> float:
    """The factor that takes the quantity `name` from one unit to another, or a `DatasetError`."""
    found = match(stated, [wanted])
    # Units that were left out can't be told from "1", so neither is scaled to per cent.
    if found is None or (found[1] != 1 and {stated, wanted} & {"", "1"}):
        spectra = (
            ". Between h units and plain ones, emulib.cosmology.convert_units converts power "
            "spectra, and so does `emulib validate`"
        )
        raise DatasetError(
            f"{name} is in {stated or 'no stated units'}, which emulib can't convert to "
            f"{wanted or 'no stated units'}; convert it, or mend its `units`"
            + (spectra if "Mpc" in wanted else "")
        )
    return found[1]


def in_form_of(table: Table, models: Iterable[Output]) -> Table:
    """The table with the units, and the order of axes, of those `models` that it has by name.

    It keeps its own nodes.
    """
    by_name = {model.name: model for model in models if model.name in table.values}
    axes = shared_axes(table.outputs)
    for name, wanted in shared_axes(by_name.values()).items():
        if axis := axes.get(name):
            scale = conversion(name, axis.units, wanted.units)
            axes[name] = attrs.evolve(
                axis, values=axis.values * scale, shift=axis.shift * scale, units=wanted.units
            )
    for output in table.outputs:
        model = by_name.get(output.name, output)
        if set(output.dims) != set(model.dims):
            raise DatasetError(
                f"{output.name} runs along {output.dims}, where {model.dims} is needed"
            )
        new = attrs.evolve(output, axes=[axes[dim] for dim in model.dims], units=model.units)
        order = [0, *(1 + output.dims.index(dim) for dim in model.dims)]
        table = table.remade(new, methodcaller("transpose", order))
        if (scale := conversion(output.name, output.units, model.units)) != 1:
            table = table.remade(new, partial(np.multiply, scale, dtype=float))
    return table


def with_parameter_units(table: Table, wanted: Mapping[str, str]) -> Table:
    """The table with its parameters in the `wanted` units. One that states none is in them."""
    wanted = {name: units for name, units in wanted.items() if name in table.space}
    scales = {
        name: conversion(name, table.units.get(name, units), units)
        for name, units in wanted.items()
    }
    scales = {name: scale for name, scale in scales.items() if scale != 1}
    table = attrs.evolve(table, units=table.units | wanted)
    if not scales:
        return table
    points = table.points * np.array([scales.get(name, 1.0) for name in table.space.names])
    return attrs.evolve(table, space=_scaled_space(table.space, scales), points=points)


def _scaled_space(space: ParameterSpace, scales: Mapping[str, float]) -> ParameterSpace:
    ranges, fixed = dict(space.ranges), dict(space.fixed)
    for name, scale in scales.items():
        if isinstance(ranges.get(name), Choice) or isinstance(fixed.get(name), str):
            raise DatasetError(f"{name} is text, so it can't have units; remove them")
        if name in fixed:
            fixed[name] *= scale
            continue
        ends = (ranges[name][0] * scale, ranges[name][1] * scale)
        ranges[name] = Log(*ends) if isinstance(ranges[name], Log) else ends
    constraints = [_scaled_constraint(constraint, scales) for constraint in space.constraints]
    return attrs.evolve(space, ranges=ranges, constraints=constraints, fixed=fixed)


def _scaled_constraint(constraint: Constraint, scales: Mapping[str, float]) -> Constraint:
    own = {name: scales.get(name, 1.0) for name in constraint.terms}
    if constraint.form == "sum":
        terms = {name: weight / own[name] for name, weight in constraint.terms.items()}
        return attrs.evolve(constraint, terms=terms)
    scale = constraint.value(own)
    low, high = (end and end * scale for end in (constraint.low, constraint.high))
    return attrs.evolve(constraint, low=low, high=high)
