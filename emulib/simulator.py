"""The abstract simulator: the expensive function that an emulator replaces."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.errors import ParameterError, SimulationError
from emulib.numerics.arrays import Array
from emulib.parts.part import Part

if TYPE_CHECKING:
    import xarray as xr


@attrs.frozen
class Simulator(Part, ABC):
    """Computes outputs at a point. A subclass gives `space`, `outputs` and `run`.

    `space` and `outputs` may be class attributes, attrs fields or properties.
    """

    kind = "simulator"

    @property
    @abstractmethod
    def space(self) -> ParameterSpace:
        """The parameters that `run` takes."""

    @property
    @abstractmethod
    def outputs(self) -> Sequence[Output]:
        """What `run` returns."""

    @abstractmethod
    def run(self, *args: Any, **parameters: Any) -> Mapping[str, Any]:
        """Each output's values by name, given every parameter (the fixed ones too) as a keyword."""

    @property
    def cheap(self) -> Sequence[str]:
        """Parameters that `run_draws` can change without paying for another run."""
        return ()

    def run_draws(self, draws: Sequence[Mapping[str, float]]) -> Sequence[Mapping[str, Any]]:
        """What `run` gives for each of several points that differ only in the `cheap` parameters."""
        return [self.run(**draw) for draw in draws]

    def provenance(self) -> dict[str, str]:
        """What a dataset records of its origin: a `source`, and optionally `citations`, one on a line."""
        return {"source": getattr(self, "name", type(self).__name__)}

    def compute(self, points: Array) -> dict[str, Array]:
        """Each checked output, (n, *its shape), at points (n, len(space)) that differ only in `cheap` parameters."""
        self.space.check(points, f"the range that {type(self).__name__} accepts")
        draws = [
            {name: v.item() for name, v in self.space.stated(point).items()} | self.space.fixed
            for point in points
        ]
        results = self.run_draws(draws)
        if len(results) != len(draws):
            raise SimulationError(
                f"run_draws returned {len(results)} results for {len(draws)} draws"
            )
        return {
            out.name: np.stack([_checked(out, result) for result in results])
            for out in self.outputs
        }

    def simulate(self, **parameters: float) -> "xr.Dataset":
        """One checked run, for parameters by name, as a dataset with a variable for each output."""
        from emulib.data.table import Table

        owner = type(self).__name__
        points, shape = self.space.stack(parameters, owner, f"the range that {owner} accepts")
        if shape:
            raise ParameterError("simulate takes one point; use emulib.generate for several")
        table = Table(
            self.space, points, tuple(self.outputs), self.compute(points), notes=self.provenance()
        )
        return table.to_dataset().isel(sample=0)


def _checked(output: Output, result: Mapping[str, Any]) -> Array:
    if not isinstance(result, Mapping) or output.name not in result:
        raise SimulationError(f"run must return a dict with the key {output.name!r}")
    values = np.asarray(result[output.name])
    if values.dtype.kind not in "fiu":
        raise SimulationError(f"{output.name} must hold real numbers, not {values.dtype}")
    if values.shape != output.shape:
        raise SimulationError(
            f"{output.name} has the shape {values.shape}, and its axes have {output.shape}"
        )
    if not np.isfinite(values).all():
        raise SimulationError(f"{output.name} holds NaN or infinity")
    if output.log and (values <= 0).any():
        raise SimulationError(f"{output.name} must be positive, and holds {values.min():.6g}")
    return values.astype(float)
