"""What a simulator computes and an emulator predicts: outputs, and the axes that they run along."""

from collections.abc import Iterable, Mapping
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array, numbers, show, slack, stated_units
from emulib.data.arguments import in_units
from emulib.data.space import check_name
from emulib.errors import DomainError, SettingError
from emulib.jit.guards import guard
from emulib.jit.namespace import as_double, xp
from emulib.text import one_line


def as_grid(values: Any) -> Array:
    """A read-only copy of an axis's nodes, so that what was worked out from them stays true."""
    grid = np.array(numbers("an axis", values), ndmin=1)
    grid.flags.writeable = False
    return grid


def _check_description(quantity: "Axis | Output") -> None:
    check_name(quantity.name)
    if not isinstance(quantity.units, str) or quantity.log not in (None, False, True):
        raise SettingError(
            f"{quantity.name} needs text for `units`, and true or false for `log`, not "
            f"{quantity.units!r:.40} and {quantity.log!r:.40}"
        )


@attrs.frozen(init=False)
class Axis:
    """A coordinate of an output, such as time or wavenumber, with its nodes.

    Parameters
    ----------
    name : str
        A Python identifier.
    values : array_like, shape (nodes,)
        The nodes, finite and without repeats, in any order.
    units : str
        Their units. Values with a `units` attribute are converted to them, or else set them.
    log : bool
        Whether emulators work in ln(value + shift).
    shift : float
        In the axis's units. A shift of 1 suits redshift.

    Examples
    --------
    >>> t = Axis("t", np.linspace(0, 10, 50), units="s")
    """

    name: str
    values: Array = attrs.field(converter=as_grid, eq=attrs.cmp_using(np.array_equal), hash=False)
    units: str = ""
    log: bool = False
    shift: float = 0.0

    def __init__(
        self, name: str, values: Any, units: str = "", log: bool = False, shift: float = 0.0
    ) -> None:
        units = stated_units(values) if units == "" else units
        if isinstance(units, str):
            values = in_units(f"the axis {name}", values, units)
        self.__attrs_init__(name, values, units, log, shift)

    def __attrs_post_init__(self) -> None:
        _check_description(self)
        if self.values.ndim != 1 or not self.values.size or not np.isfinite(self.values).all():
            raise SettingError(f"the axis {self.name} needs a flat list of finite numbers")
        ordered = np.sort(self.values)
        repeated = ordered[1:][np.diff(ordered) == 0]
        if repeated.size:
            raise SettingError(
                f"the axis {self.name} repeats the value {repeated[0]:.6g}; keep one of each"
            )
        if self.log and ordered[0] + self.shift <= 0:
            raise SettingError(f"{self.name}={ordered[0]:.6g} is too low for a logarithmic axis")

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        span = f"{self.values.min():.6g} to {self.values.max():.6g}"
        return f"{self.name} {span} {one_line(self.units)}".rstrip()

    @property
    def is_index(self) -> bool:
        """Whether it may only number some things, such as bins, which have nothing between them."""
        is_plain = self.units in ("", "1") and not self.log
        return is_plain and np.array_equal(self.values, np.arange(len(self)))

    def coordinate(self, values: Array) -> Array:
        """The coordinate in which emulators interpolate."""
        return xp.log(values + self.shift) if self.log else values

    def from_coordinate(self, coordinate: Array) -> Array:
        """The inverse of `coordinate`."""
        return np.exp(coordinate) - self.shift if self.log else coordinate

    def check(self, values: Array, where: str) -> Array:
        """The values, or `DomainError` for one outside the nodes' span, which `where` describes."""
        low, high = float(self.values.min()), float(self.values.max())

        def refusal(values: Array, inside: Array) -> DomainError:
            value = show(values[~inside][0], low, high)
            span = f"{low:.6g} to {high:.6g} {self.units}".rstrip()
            return DomainError(f"{self.name}={value} is outside {span}, {where}", self.name)

        return guard(values, *slack(low, high), refusal)


def _axes(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    return tuple(axes)


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name, or several, as a tuple."""
    return (names,) if isinstance(names, str) else tuple(names)


@attrs.frozen
class Output:
    """A quantity with no axis, one or several.

    Parameters
    ----------
    name : str
        A Python identifier.
    axes : sequence of Axis
        What it runs along, in the order of its arrays' dimensions.
    units : str
        Its units.
    log : bool, optional
        True: it is positive, and emulators learn its logarithm. False: they learn the values as
        they are, with no transform. By default, training may choose a transform from the runs.
    ignores : str or sequence of str
        Parameters that it does not depend on.

    Examples
    --------
    >>> x = Output("x", [Axis("t", [0, 1, 2], "s")], units="m")
    """

    name: str
    axes: tuple[Axis, ...] = attrs.field(default=(), converter=_axes)
    units: str = ""
    # None and False give the same `target`, so they don't make two outputs differ.
    log: bool | None = attrs.field(default=None, eq=bool)
    ignores: tuple[str, ...] = attrs.field(default=(), converter=as_names)

    def __attrs_post_init__(self) -> None:
        _check_description(self)
        if len({self.name, *self.dims}) != 1 + len(self.axes):
            raise SettingError(
                f"the output {self.name} and its axes {self.dims} need different names"
            )

    @property
    def dims(self) -> tuple[str, ...]:
        """The names of the axes."""
        return tuple(axis.name for axis in self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of nodes of each axis."""
        return tuple(len(axis) for axis in self.axes)

    @property
    def grid(self) -> dict[str, Array]:
        """The nodes of each axis, by name."""
        return {axis.name: axis.values for axis in self.axes}

    def target(self, values: Array) -> Array:
        """What emulators learn: the values, or their logarithm."""
        return xp.log(as_double(values)) if self.log else as_double(values)

    def from_target(self, target: Array) -> Array:
        """The inverse of `target`."""
        return xp.exp(as_double(target)) if self.log else as_double(target)


def shared_axes(outputs: Iterable[Output]) -> dict[str, Axis]:
    """The axes of several outputs, by name. Outputs that share a name must share the axis."""
    axes: dict[str, Axis] = {}
    for output in outputs:
        for axis in output.axes:
            if axes.setdefault(axis.name, axis) != axis:
                raise SettingError(
                    f"two outputs have different axes called {axis.name}; rename one"
                )
    return axes


def as_grids(grids: Mapping[str, Any], outputs: Iterable[Output]) -> dict[str, Array]:
    """`as_grid` for each axis by name, in the units that the outputs have for it."""
    units = {name: axis.units or None for name, axis in shared_axes(outputs).items()}
    return {name: as_grid(in_units(name, own, units.get(name))) for name, own in grids.items()}


def regridded(outputs: Iterable[Output], grid: Mapping[str, Array], where: str) -> list[Output]:
    """The outputs with other nodes, within the old span, on the axes named in `grid`."""
    outputs = list(outputs)
    axes = shared_axes(outputs)
    for name, values in grid.items():
        if name not in axes:
            raise SettingError(
                f"the grid has {name}, which is not among the axes, {', '.join(axes)}"
            )
        axes[name].check(values, where)
        axes[name] = attrs.evolve(axes[name], values=values)
    return [attrs.evolve(output, axes=[axes[name] for name in output.dims]) for output in outputs]
