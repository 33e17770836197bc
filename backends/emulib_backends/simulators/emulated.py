"""A fitted emulator as a simulator."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

import emulib
from emulib import Emulator, Output, ParameterSpace, Simulator
from emulib.arrays import Array
from emulib.data.outputs import as_grids, regridded
from emulib.storage.atomic import PathLike


def _fitted(model: Emulator | PathLike) -> Emulator:
    model = model if isinstance(model, Emulator) else emulib.load(model)
    model.check_fitted()
    return model


def _grids(grid: Any, own: Any) -> dict[str, Array]:
    return as_grids(grid, own.model.outputs)


@attrs.frozen
class Emulated(Simulator):
    """A fitted emulator as a simulator.

    Parameters
    ----------
    model : Emulator, str or path
        The emulator, or what `emulib.load` takes.
    grid : dict of str to array, optional
        Other nodes for some axes, such as `{"z": [0, 1]}`, within their range and in their units.
    """

    name = "emulated"
    model: Emulator = attrs.field(converter=_fitted, metadata={"path": True})
    grid: dict[str, Array] = attrs.field(
        factory=dict,
        converter=attrs.Converter(_grids, takes_self=True),  # type: ignore[misc]
        eq=False,
    )

    def __attrs_post_init__(self) -> None:
        regridded(self.model.outputs, self.grid, self.model._trained_range)

    @property
    def space(self) -> ParameterSpace:
        return self.model.space

    @property
    def outputs(self) -> Sequence[Output]:
        return regridded(self.model.outputs, self.grid, self.model._trained_range)

    def run(self, **parameters: Any) -> Mapping[str, Any]:
        points, _ = self.space.stack(parameters, self.model.label, self.model._trained_range)
        pairs = zip(self.model.outputs, self.outputs, strict=True)
        return {own.name: self.model.function(own, wanted.grid)(points)[0] for own, wanted in pairs}

    def provenance(self) -> dict[str, str]:
        return self.model.card.provenance()
