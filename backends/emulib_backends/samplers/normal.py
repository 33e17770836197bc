"""Truncated normal points: the NR sets of Mohammed and Verma (2015), section 3."""

import attrs
import numpy as np

from emulib import ParameterSpace, Sampler, SettingError
from emulib.arrays import Array
from emulib.data.ranges import Log, Range, unit_ends


@attrs.frozen
class Normal(Sampler):
    """Draws each parameter from a normal distribution cut off at its range.

    A `Log` parameter is normal in its logarithm, an `Integer` is rounded, and a `Choice` is drawn
    evenly.

    Parameters
    ----------
    mean : dict of str to float, optional
        By default, the middle of the range. For a `Log` parameter, the value at the peak.
    std : dict of str to float, optional
        By default, a sixth of the range. For a `Log` parameter, that of its natural logarithm.
    """

    name = "normal"
    mean: dict[str, float] = attrs.field(factory=dict, converter=dict, hash=False)
    std: dict[str, float] = attrs.field(factory=dict, converter=dict, hash=False)

    def draw(self, space: ParameterSpace, n: int, rng: np.random.Generator) -> Array:
        from scipy.stats import truncnorm

        numeric = [name for name in space.names if not space.options(name)]
        for name in (*self.mean, *self.std):
            if name not in numeric:
                raise SettingError(
                    f"{name} is not among the parameters that take numbers, {', '.join(numeric)}"
                )
        unit = rng.random((n, len(space)))
        for column, (name, allowed) in enumerate(space.ranges.items()):
            if name in numeric:
                mean, std = self._in_unit_range(name, allowed)
                ends = -mean / std, (1 - mean) / std
                unit[:, column] = truncnorm.ppf(unit[:, column], *ends, loc=mean, scale=std)
        return space.from_unit(unit)

    def _in_unit_range(self, name: str, allowed: Range) -> tuple[float, float]:
        """The mean and the standard deviation, where the range runs from 0 to 1."""
        low, high = unit_ends(allowed)
        mean = (low + high) / 2
        if name in self.mean:
            with np.errstate(all="ignore"):
                mean = np.log(self.mean[name]) if isinstance(allowed, Log) else self.mean[name]
        std = self.std.get(name, (high - low) / 6)
        if not (np.isfinite(mean + std) and std > 0):
            raise SettingError(
                f"each mean must be finite, and positive for a log parameter, and each std "
                f"positive: {self.mean}, {self.std}"
            )
        return (mean - low) / (high - low), std / (high - low)
