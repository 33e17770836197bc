"""A recipe: all that decides the numbers in a generated dataset."""

from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from emulib.data.outputs import shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.errors import SettingError
from emulib.numerics.arrays import Array
from emulib.parts.description import describe
from emulib.parts.settings import whole_number
from emulib.sampler import Sampler
from emulib.simulator import Simulator
from emulib.storage.atomic import PathLike

if TYPE_CHECKING:
    import xarray as xr


def _instance_of(base: type) -> Any:
    def validate(_: Any, field: Any, value: Any) -> None:
        if not isinstance(value, base):
            raise SettingError(
                f"{field.name} must be an instance of {base.__name__}, not {value!r:.80}"
            )

    return validate


@attrs.frozen
class Recipe:
    """`samples` runs of `simulator`, at points that `sampler` picks in `space` (by default, the simulator's).

    Each run gives `draws` rows, which differ in the simulator's cheap parameters. `subset` keeps,
    for each run, only so many random nodes of an axis, such as `{"k": 50, "z": 20}`. A run may take
    `timeout` seconds. `precision` stores the dataset compactly, with that rms relative error.
    """

    simulator: Simulator = attrs.field(validator=_instance_of(Simulator))
    sampler: Sampler = attrs.field(validator=_instance_of(Sampler))
    samples: int = attrs.field(validator=whole_number(1))
    draws: int = attrs.field(default=1, validator=whole_number(1))
    space: ParameterSpace = attrs.field(
        default=attrs.Factory(lambda r: r.simulator.space, takes_self=True),
        validator=_instance_of(ParameterSpace),
    )
    subset: dict[str, int] = attrs.field(factory=dict, hash=False)
    timeout: float | None = attrs.field(default=None, metadata={"described": False})
    precision: float | None = attrs.field(default=None, metadata={"described": False})

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "space", self._completed_space())
        if self.draws > 1 and not set(self.simulator.cheap) & set(self.space.names):
            raise SettingError(
                f"draws={self.draws} needs a simulator with cheap parameters that vary"
            )
        axes = shared_axes(self.simulator.outputs)
        for name, count in self.subset.items():
            if name not in axes or not isinstance(count, int) or not 1 <= count <= len(axes[name]):
                sizes = ", ".join(f"{axis.name} ({len(axis)} nodes)" for axis in axes.values())
                raise SettingError(
                    f"a subset of {count} nodes of {name} can't be taken; the axes are {sizes}"
                )
        for name in ("timeout", "precision"):
            value = getattr(self, name)
            if value is not None and not (
                isinstance(value, int | float) and value is not True and value > 0
            ):
                raise SettingError(f"{name} must be a positive number, not {value!r}")
        if self.precision is not None and not 1e-12 <= self.precision <= 0.1:
            raise SettingError(
                f"precision is a relative error, from 1e-12 to 0.1, not {self.precision!r}"
            )

    @staticmethod
    def read(path: PathLike) -> "Recipe":
        """The recipe in a TOML file."""
        from emulib.generation.recipe_file import read_recipe

        return read_recipe(path)

    def _completed_space(self) -> ParameterSpace:
        """The space, with the simulator's fixed values and constraints, which the dataset must state."""
        own, outer = self.space, self.simulator.space
        outer.narrowed(own.ranges, own.fixed)
        if missing := [name for name in outer.names if name not in own]:
            raise SettingError(f"the space needs a range or a value for {', '.join(missing)}")
        if not own.ranges:
            raise SettingError("no parameter varies; give at least one a range")
        added = [
            constraint for constraint in outer.constraints if constraint not in own.constraints
        ]
        return ParameterSpace(own.ranges, [*own.constraints, *added], own.fixed | outer.fixed)

    def blank(self) -> "xr.Dataset":
        """A dataset with this recipe's parameters, axes and outputs, and no runs."""
        outputs = tuple(self.simulator.outputs)
        values = {output.name: np.empty((0, *output.shape)) for output in outputs}
        return Table(self.space, np.empty((0, len(self.space))), outputs, values).to_dataset()

    def record(self) -> dict[str, Any]:
        """The recipe as JSON data, for the dataset."""
        outputs = describe(list(self.simulator.outputs))
        return describe(self) | {
            "outputs": outputs,
            "source": self.simulator.provenance().get("source"),
        }

    def design(self, begun: Array | None = None) -> Array:
        """The rows to compute, shaped (samples, draws, parameters), starting with those `begun` before."""
        points = self.sampler.points(self.space, self.samples)
        done = 0 if begun is None else len(begun)
        if begun is not None and not np.allclose(points[:done], begun[:, 0], rtol=1e-9, atol=0):
            # A longer Latin hypercube does not contain a shorter one, so new runs come from another
            # seed.
            other = attrs.evolve(self.sampler, seed=self.sampler.seed + done)
            points[done:] = other.points(self.space, self.samples)[done:]
        rows = [self._draws(run, points[run]) for run in range(done, self.samples)]
        return np.array(rows if begun is None else [*begun, *rows])

    def _draws(self, run: int, point: Array) -> Array:
        rows = np.tile(point, (self.draws, 1))
        if self.draws == 1:
            return rows
        rng = np.random.default_rng([self.sampler.seed, run, 0])
        cheap = np.isin(self.space.names, list(self.simulator.cheap))
        pending = np.arange(1, self.draws)
        for _ in range(10_000):
            slices = rng.permuted(np.tile(np.arange(len(pending))[:, None], len(point)), axis=0)
            unit = (slices + rng.random(slices.shape)) / len(pending)
            rows[pending] = np.where(cheap, self.space.from_unit(unit), point)
            if not (pending := pending[~self.space.contains(rows[pending])]).size:
                return rows
        raise SettingError(f"the constraints leave no room for other draws of run {run}")

    def for_simulator(self, rows: Array) -> Array:
        """Rows of the recipe's space, in the columns of the simulator's."""
        columns = self.space.columns(rows)
        return np.column_stack(
            [np.broadcast_to(columns[n], len(rows)) for n in self.simulator.space.names]
        )

    def thinned(self, run: int, results: dict[str, Array]) -> dict[str, Array]:
        """The results of a run, with NaN at the nodes outside its random subset."""
        rng = np.random.default_rng([self.sampler.seed, run, 1])
        axes = shared_axes(self.simulator.outputs)
        for name, count in sorted(self.subset.items()):
            dropped = rng.permutation(len(axes[name]))[count:]
            for output in self.simulator.outputs:
                if name in output.dims:
                    np.moveaxis(results[output.name], 1 + output.dims.index(name), 0)[dropped] = (
                        np.nan
                    )
        return results
