"""Independent uniform points: the R sets of Mohammed and Verma (2015), section 3."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler
from emulib.arrays import Array


@attrs.frozen
class Uniform(Sampler):
    """Draws each parameter uniformly from its range."""

    name = "uniform"

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        return space.from_unit(rng.random((n, len(space))))
