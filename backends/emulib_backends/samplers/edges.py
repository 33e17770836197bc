"""Points on the faces, edges and corners of the box."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.numerics.arrays import Array
from emulib_backends.samplers.sobol import Sobol


@attrs.frozen
class Edges(Sampler):
    """Sobol points in which a `share` of each parameter's values sit exactly at an end of its range.

    Emulators are worst at the edges, so join some of these to a training design. A share of 1 gives
    corners, for tests.
    """

    name = "edges"
    share: float = 0.4

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise SettingError(f"share must lie between 0 and 1, not {self.share}")

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        unit = space.to_unit(Sobol().draw(space, n, rng))
        return space.from_unit(0.5 + (unit - 0.5) / max(1 - self.share, 1e-12))
