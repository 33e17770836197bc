"""One run's result at one redshift, with what is needed to say where a value came from."""

from collections.abc import Mapping

import attrs
import numpy as np

from emulib.errors import DatasetError
from emulib.importing.options import Options
from emulib.importing.sources import Source
from emulib.numerics.arrays import Array, numbers

ROUNDED_Z = 0.0051
"""How far a redshift that is written with two decimals can be from the true one."""
_MOST_REDSHIFTS = 5000


@attrs.frozen(eq=False)
class Curve:
    """`values` along `k`, with any `errors`.

    `origin` is a row of a matrix, or a file in which each value has one of `lines`.
    """

    k: Array
    values: Array
    origin: str
    lines: Array | None = None
    errors: Array | None = None

    def place(self, node: int) -> str:
        """Where a node's value stands."""
        return self.origin if self.lines is None else f"{self.origin}, line {self.lines[node]}"

    def take(self, nodes: Array | slice) -> "Curve":
        """The curve at some of its nodes."""
        lines = None if self.lines is None else self.lines[nodes]
        errors = None if self.errors is None else self.errors[nodes]
        return Curve(self.k[nodes], self.values[nodes], self.origin, lines, errors)


@attrs.define
class Run:
    """One realisation's curves by redshift, or under None. `name` is as in the table."""

    name: str
    realisation: str = ""
    curves: dict[float | None, Curve] = attrs.field(factory=dict)

    @property
    def label(self) -> str:
        """What the dataset calls it."""
        return f"{self.name}/{self.realisation}" if self.realisation else self.name

    def add(self, z: float | None, curve: Curve) -> None:
        """Add a curve at a redshift that the run does not have yet."""
        other = self.curves.setdefault(z, curve)
        if other is not curve:
            raise DatasetError(
                f"{other.origin} and {curve.origin} both hold run {self.label}{at(z)}; "
                "remove one, or make the pattern match only one"
            )


def at(z: float | None) -> str:
    """The redshift, for a message."""
    return "" if z is None else f" at z={z:g}"


def check_redshift_count(count: int, origin: object) -> None:
    """Refuse more redshifts than the limit."""
    if count > _MOST_REDSHIFTS:
        raise DatasetError(
            f"{origin} has {count:,} redshifts, and the limit is {_MOST_REDSHIFTS:,}"
        )


def stated_redshifts(options: Options, beside: Source | None = None) -> list[float]:
    """The redshifts that the user gave, in their order."""
    z = options.z
    if isinstance(z, str):
        z = Source.parse(z, beside).numbers()
        check_redshift_count(z.size, options.z)
    if isinstance(z, Mapping):
        z = list(z.values())
    values = [] if z is None else numbers("z", z).ravel().tolist()
    if len(set(values)) < len(values) or not np.isfinite(values).all():
        raise DatasetError(f"--z must give finite redshifts, each once, not {values}")
    return [float(value) for value in values]
