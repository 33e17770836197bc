"""The abstract sampler: where in a parameter space to simulate."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import attrs
import numpy as np

from emulib.data.space import ParameterSpace, as_ranges
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.part import Part
from emulib.parts.settings import check_whole_number, whole_number

if TYPE_CHECKING:
    import xarray as xr

_MOST_DRAWS_PER_POINT = 4096


@attrs.frozen
class Sampler(Part, ABC):
    """Chooses points. A subclass writes `draw`; seeds, constraints and labels are handled here.

    `within`, such as `{"h": (0.6, 0.7)}`, keeps the points inside smaller ranges of some
    parameters.
    """

    kind = "sampler"
    seed: int = attrs.field(default=0, kw_only=True, validator=whole_number(0))
    within: dict[str, tuple[float, float]] = attrs.field(
        factory=dict, converter=as_ranges, kw_only=True, hash=False
    )

    @abstractmethod
    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        """An (n, len(space)) array of points inside the space's box. Constraints may be ignored."""

    def points(self, space: ParameterSpace, n: int) -> Array:
        """An (n, len(space)) array of points that meet the constraints, the same for the same seed."""
        check_whole_number("the number of samples", n, 1)
        space = space.narrowed(self.within)
        box = ParameterSpace(space.ranges)
        count = n
        while count <= max(n, 64) * _MOST_DRAWS_PER_POINT:
            # Starting the generator again makes a longer design begin with the shorter one.
            drawn = np.asarray(self.draw(space, count, np.random.default_rng(self.seed)), float)
            if drawn.shape != (count, len(space)):
                raise SettingError(
                    f"{type(self).__name__}.draw returned the shape {drawn.shape}, not "
                    f"{(count, len(space))}"
                )
            box.check(drawn, f"the range that {type(self).__name__}.draw was given")
            accepted = drawn[space.contains(drawn)]
            if len(accepted) >= n:
                return accepted[:n]
            count *= 2
        raise SettingError(
            f"the constraints leave almost none of the box; narrow the ranges: {space}"
        )

    def sample(self, space: ParameterSpace, n: int) -> "xr.Dataset":
        """The design as a dataset with no outputs: a coordinate along `sample` for each parameter."""
        from emulib.data.table import Table

        return Table(space, self.points(space, n)).to_dataset()
