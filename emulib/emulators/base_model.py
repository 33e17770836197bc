"""A fitted model in the role of a base: read in another dataset's parameters, axes and units."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from emulib.arrays import Array, slack
from emulib.data.converting import conversion
from emulib.data.outputs import Axis, Output
from emulib.data.ranges import positions
from emulib.data.space import ParameterSpace
from emulib.emulator import Axes, Emulator
from emulib.emulators.continuation import continued
from emulib.errors import DatasetError
from emulib.jit.namespace import xp
from emulib.parts.part import Part
from emulib.text import shown

_SAME_POINT = 1e-3
"""As a share of each range. Tables are often written with four digits."""
_VARYING_FACTOR = (1 / 3, 3.0)
"""The bounds of a factor between units that depends on a parameter, as h does."""


@attrs.frozen(eq=False, repr=False)
class BaseModel(Part):
    """Matches parameters, outputs and axes by name. A field's subclass knows other spellings.

    Each method takes the `space` or the `output` of the dataset, not the model's own.
    """

    name = "base_model"
    positive: ClassVar[tuple[str, ...]] = ()
    """Parameters in whose logarithms the model is nearly linear."""
    model: Emulator
    title: str

    def __repr__(self) -> str:
        return repr(self.title)

    def source(self, space: ParameterSpace, output: Output) -> Output | None:
        """The model's output that stands for one of the dataset's, if it has one."""
        return next((own for own in self.model.outputs if own.name == output.name), None)

    def trimmed(self, space: ParameterSpace, outputs: Collection[Output]) -> Self:
        """This base, with only the parts of the model that it needs for some outputs."""
        names = self.needed(space, outputs)
        model = self.model._stripped(names)
        model.outputs = tuple(output for output in model.outputs if output.name in names)
        return attrs.evolve(self, model=model)

    def needed(self, space: ParameterSpace, outputs: Collection[Output]) -> set[str]:
        """The names of the model's outputs that `values` asks for."""
        sources = [self.source(space, output) for output in outputs]
        return {source.name for source in sources if source is not None}

    def target(self, space: ParameterSpace, output: Output, points: Array, axes: Axes) -> Array:
        """The model's `_target_at` for the dataset's output, in that output's units and order."""
        source: Any = self.source(space, output)
        if set(source.dims) != set(output.dims):
            raise DatasetError(
                f"{output.name} runs along ({', '.join(output.dims)}), and in the base {self!r} "
                f"along ({', '.join(source.dims)}); give the axes the same names"
            )
        values = self.values(space, output, points)
        return self.target_for(values, output, source, len(points), axes)

    def target_for(
        self, values: dict[str, Any], output: Output, source: Output, rows: int, axes: Axes
    ) -> Array:
        """`target`, from the `values` of the model's parameters."""
        own_points = self.points(values, rows)
        own_axes, past = {}, []
        for axis in output.axes:
            own = source.axes[source.dims.index(axis.name)]
            factor = self.factor(axis, own, values)
            own_axes[axis.name] = axes[axis.name] * factor
            extremes = [factor] if isinstance(factor, float) else _VARYING_FACTOR
            if _reaches_past(np.outer(axis.values, extremes), own):
                past.append(axis.name)
        target = continued(self.model, source, own_points, own_axes, past, self.positive)
        target = target.transpose(0, *(1 + source.dims.index(dim) for dim in output.dims))
        factor = 1 / self.factor(output, source, values)
        if not isinstance(factor, float):
            factor = factor.reshape(-1, *[1] * len(output.axes))
        return target + xp.log(factor) if source.log else target * factor

    def factor(self, stated: Axis | Output, own: Axis | Output, values: dict[str, Any]) -> Any:
        """From the dataset's units to the model's: a float, or (n, 1) if it depends on `values`."""
        return float(conversion(stated.name, stated.units, own.units))

    def lacking(self, space: ParameterSpace) -> dict[str, Any]:
        """The model's parameters that the dataset does not set, each at the middle of its range."""
        own = self.model.space
        middle = own.stated(own.from_unit(np.full((1, len(own)), 0.5)))
        return {name: column.item() for name, column in middle.items() if name not in space}

    def values(self, space: ParameterSpace, output: Output, points: Array) -> dict[str, Any]:
        """For each of the model's parameters, a flat array in its units, with n values or one."""
        values = {}
        columns = space.columns(points) | self.lacking(space)
        for name in self.model.space.names:
            if name in columns:
                values[name] = self._converted(name, space, columns[name])
        for name in output.ignores:
            values |= self._held(name)
        return values

    def _held(self, name: str) -> dict[str, Array]:
        own = self.model.space
        middle = own.from_unit(np.full((1, len(own)), 0.5))
        return {name: own.columns(middle)[name]} if name in own.ranges else {}

    def _converted(self, name: str, space: ParameterSpace, column: Any) -> Array:
        """One of the dataset's parameters, as a column of the model's points."""
        own = self.model.space
        words = [column] if isinstance(column, str) else space.options(name)
        if bool(words) != bool(own.options(name)):
            raise DatasetError(
                f"{name} is a word in one of the dataset and the base {self!r}, and a number in "
                "the other; rename it in the dataset"
            )
        if words:
            # The first option stands in for one that the model does not have.
            places = np.nan_to_num(positions(own.options(name), words))
            if isinstance(column, str):
                return places
            chosen: Any = sum(place * (column == i) for i, place in enumerate(places))
            return chosen
        if name in space.units and name in own.units:
            column = column * conversion(name, space.units[name], own.units[name])
        return np.array([column], float) if isinstance(column, int | float) else column

    def points(self, values: dict[str, Any], rows: int) -> Array:
        """The model's points, (rows, its parameters), which may lie outside its space."""
        columns = [xp.broadcast_to(values[name], (rows,)) for name in self.model.space.names]
        return xp.stack(columns, axis=1)

    def share_seen(self, space: ParameterSpace, output: Output, points: Array) -> float:
        """The share of some runs' points at which the model itself was trained."""
        from scipy.spatial import KDTree

        own, seen = self.model.space, self.model.training_points
        if seen is None:
            return 0.0
        with np.errstate(all="ignore"):
            unit = own.to_unit(self.points(self.values(space, output, points), len(points)))
        distances, _ = KDTree(own.to_unit(seen)).query(np.nan_to_num(unit, nan=-1.0), p=np.inf)
        return float(np.mean(distances < _SAME_POINT))

    def unknown(self, space: ParameterSpace) -> list[str]:
        """The parameters that vary in the dataset, and not in the model."""
        return [name for name in space.names if name not in self.model.space.ranges]

    def describe(self, space: ParameterSpace, outputs: Collection[Output]) -> Iterator[str]:
        """Lines for the card: where the model is from, and how it was matched to the dataset."""
        card = self.model.card
        if card is not None and card.source:
            yield f"the base is from: {' '.join(card.source.split())}"
        if self.unknown(space):
            yield f"the base does not vary {', '.join(self.unknown(space))}; the runs supply that"
        sources = [self.source(space, output) for output in outputs]
        held = [
            f"{name} = {shown(value, 6)}"
            for name, value in self.lacking(space).items()
            if any(source and name not in source.ignores for source in sources)
        ]
        if held:
            yield f"the base is taken at {', '.join(held)}, which the dataset does not state"


def _reaches_past(values: Array, axis: Axis) -> bool:
    low, high = slack(axis.values[0], axis.values[-1])
    return bool(values.min() < low or values.max() > high)
