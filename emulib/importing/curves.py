"""One run's result at one redshift, with what is needed to say where a value came from."""

from collections.abc import Mapping

import attrs
import numpy as np

from emulib.arrays import Array, numbers
from emulib.errors import DatasetError
from emulib.importing.options import Options
from emulib.importing.reading import read_array
from emulib.importing.sources import Source

ROUNDED_Z = 0.0051
"""How far a redshift that is written with two decimals can be from the true one."""
_MOST_REDSHIFTS = 5000


@attrs.frozen(eq=False)
class Curve:
    """`values` along `k`, with any `errors`, and the `units` of the axis and of the values.

    `origin` is a row of a matrix, or a file in which each value has one of `lines`. `run` is the
    run's name in the table.
    """

    k: Array
    values: Array
    units: tuple[str, str]
    origin: str
    run: str
    realisation: str = ""
    lines: Array | None = None
    errors: Array | None = None
    z: float | None = None

    @property
    def label(self) -> str:
        """What the dataset calls the run."""
        return f"{self.run}/{self.realisation}" if self.realisation else self.run

    def place(self, node: int | np.integer) -> str:
        """Where a node's value stands."""
        return self.origin if self.lines is None else f"{self.origin}, line {self.lines[node]}"

    def take(self, nodes: Array | slice) -> "Curve":
        """The curve at some of its nodes."""
        lines, errors = (None if own is None else own[nodes] for own in (self.lines, self.errors))
        about = self.units, self.origin, self.run, self.realisation
        return Curve(self.k[nodes], self.values[nodes], *about, lines, errors, self.z)


def check_redshift_count(count: int, origin: object) -> None:
    """Refuse more redshifts than the limit."""
    if count > _MOST_REDSHIFTS:
        raise DatasetError(
            f"{origin} has {count:,} redshifts, and the limit is {_MOST_REDSHIFTS:,}"
        )


def stated_redshifts(options: Options, beside: Source | None = None) -> list[float]:
    """The redshifts that the user gave, in their order."""
    z = [] if options.z is None else options.z
    if isinstance(z, str):
        z = read_array(Source.parse(z, beside)).numbers()
    values = numbers("z", list(z.values()) if isinstance(z, Mapping) else z).ravel()
    check_redshift_count(len(values), "--z")
    if len(set(values)) < len(values) or not np.isfinite(values).all():
        raise DatasetError(f"--z must give finite redshifts, each once, not {values}")
    return list(values.tolist())
