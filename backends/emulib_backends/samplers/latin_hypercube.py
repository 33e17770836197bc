"""A Latin hypercube (McKay, Beckman and Conover 1979), from SciPy."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler
from emulib.arrays import Array


@attrs.frozen
class LatinHypercube(Sampler):
    """Puts one point in each of n equal slices of every range, unless a constraint removes some."""

    name = "latin_hypercube"

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        from scipy.stats import qmc

        return space.from_unit(qmc.LatinHypercube(len(space), rng=rng).random(n))
