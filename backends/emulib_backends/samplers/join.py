"""Several samplers in a row, as in the ER sets of Mohammed and Verma (2015), section 3."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.arrays import Array


@attrs.frozen
class Join(Sampler):
    """Takes points from each of several samplers in turn.

    Parameters
    ----------
    parts : sequence of Sampler
        The samplers.
    counts : sequence of int
        The number of points from each part but the last, which gives all the rest.

    Examples
    --------
    >>> er100 = Join([Given(nodes), Uniform()], counts=[38]).sample(space, 100)
    """

    name = "join"
    parts: tuple[Sampler, ...] = attrs.field(converter=tuple)
    counts: tuple[int, ...] = attrs.field(converter=tuple)

    def __attrs_post_init__(self) -> None:
        if len(self.counts) != len(self.parts) - 1 or any(count < 1 for count in self.counts):
            raise SettingError(
                f"counts needs a positive number for each part but the last, not {self.counts}"
            )

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        blocks = []
        for part, count in zip(self.parts, (*self.counts, n), strict=True):
            # Each part gets its own stream, or two parts with one seed would repeat their points.
            seed = part.seed + int(rng.integers(2**31))
            taken = min(count, n)
            if taken:
                blocks.append(attrs.evolve(part, seed=seed).points(space, taken))
                n -= taken
        return np.concatenate(blocks)
