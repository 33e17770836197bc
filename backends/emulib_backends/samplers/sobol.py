"""Scrambled Sobol points (Sobol 1967; Owen 1998), from SciPy."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler
from emulib.arrays import Array


@attrs.frozen
class Sobol(Sampler):
    """Fills the space evenly at every size, so a design can be extended. The usual choice."""

    name = "sobol"

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        from scipy.stats import qmc

        unit = qmc.Sobol(len(space), rng=rng).random_base2(int(n - 1).bit_length())
        return space.from_unit(unit[:n])
