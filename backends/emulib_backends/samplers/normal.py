"""Truncated normal points: the NR sets of Mohammed and Verma (2015), section 3."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.numerics.arrays import Array


@attrs.frozen
class Normal(Sampler):
    """Draws each parameter from a normal distribution cut off at its range.

    A parameter missing from `mean` is centred in its range; one missing from `std` gets a sixth of
    it.
    """

    name = "normal"
    mean: dict[str, float] = attrs.field(factory=dict, converter=dict, hash=False)
    std: dict[str, float] = attrs.field(factory=dict, converter=dict, hash=False)

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        from scipy.stats import truncnorm

        if unknown := sorted({*self.mean, *self.std} - set(space.names)):
            raise SettingError(
                f"{unknown[0]} is not among the parameters, {', '.join(space.names)}"
            )
        mean = np.array([self.mean.get(name, (a + b) / 2) for name, (a, b) in space.ranges.items()])
        std = np.array([self.std.get(name, (b - a) / 6) for name, (a, b) in space.ranges.items()])
        if not (np.isfinite(mean + std) & (std > 0)).all():
            raise SettingError(
                f"each mean must be finite and each std positive: {self.mean}, {self.std}"
            )
        low, high = (space.low - mean) / std, (space.high - mean) / std
        points = truncnorm.ppf(rng.random((n, len(space))), low, high, loc=mean, scale=std)
        return np.clip(points, space.low, space.high)
