"""Points on the faces, edges and corners of the box."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.arrays import Array
from emulib_backends.samplers.sobol import Sobol


@attrs.frozen
class Edges(Sampler):
    """Sobol points, of which many sit exactly at an end of some ranges.

    Emulators are worst at the edges, so join some of these to a training design. A choice has no
    ends, and is drawn evenly.

    Parameters
    ----------
    share : float
        The share of each parameter's values that are at an end. 1 gives corners.
    """

    name = "edges"
    share: float = 0.4

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise SettingError(f"share must lie between 0 and 1, not {self.share}")

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        cube = ParameterSpace(dict.fromkeys(space.names, (0, 1)))
        unit = Sobol().draw(cube, n, rng)
        stretched = np.clip(0.5 + (unit - 0.5) / max(1 - self.share, 1e-12), 0, 1)
        is_choice = [bool(space.options(name)) for name in space.names]
        return space.from_unit(np.where(is_choice, unit, stretched))
