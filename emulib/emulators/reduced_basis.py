"""The default emulator: principal components, a learner for their weights, and splines along the axes."""

import math

import attrs
import numpy as np

from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.emulator import Axes
from emulib.emulators.basis import Basis
from emulib.emulators.features import Features
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.emulators.weights import NodeWeights, SharedWeights, principal_axes
from emulib.errors import DatasetError, SettingError
from emulib.learner import Learner
from emulib.numerics import foreign
from emulib.numerics.arrays import Array
from emulib.numerics.blocks import in_blocks, width_of
from emulib.numerics.namespace import xp
from emulib.numerics.splines import Spline
from emulib.parts.settings import of_kind, whole_number
from emulib.progress import track

_MOST_INCOMPLETE_RUNS = 0.2
NO_AXIS = np.zeros(1)


@attrs.define(eq=False)
class ReducedBasis(FormulaEmulator):
    """Expands each output in at most `components` principal components, and learns their weights.

    It is smooth between the nodes, and keeps every feature that they resolve, such as baryon
    wiggles. `along` names an axis to leave out of the basis. The learner then gets that axis as an
    input, which suits a network; or with `per_node`, one learner is fitted at each of its nodes,
    which suits a Gaussian process. An output with no other axis keeps it in the basis. `features`
    chooses the learner's inputs, and a baseline to divide out.
    """

    name = "reduced_basis"
    learner: Learner = attrs.field(validator=of_kind("learner"))
    components: int = attrs.field(default=64, validator=whole_number(1))
    along: str | None = None
    per_node: bool = False
    features: Features = attrs.field(factory=Features)
    bases: dict[str, Basis] = attrs.field(init=False, repr=False)

    def prepare(self, table: Table) -> Table:
        """Leave out runs that lack some cells, such as one redshift, if they are at most a fifth of all."""
        runs = table.trimmed()
        gaps = np.any(
            [
                np.isnan(values).reshape(len(runs), -1).any(axis=1)
                for values in runs.values.values()
            ],
            axis=0,
        )
        if not 0 < gaps.mean() <= _MOST_INCOMPLETE_RUNS or not table.highest_fidelity().all():
            return table
        note = f"the runs {runs.name_runs(gaps)} lack some values, and are left out"
        return attrs.evolve(runs.take(~gaps), assumptions=(*runs.assumptions, note))

    def learn(self, table: Table) -> None:
        self.single_fidelity(table)
        if self.along is not None and self.along not in shared_axes(table.outputs):
            raise SettingError(
                f"along={self.along!r} is not among the axes, {list(shared_axes(table.outputs))}"
            )
        self.bases = {
            output.name: self._basis(table, output) for output in track(table.outputs, "fitting")
        }

    def _along(self, output: Output) -> Axis | None:
        return next(
            (axis for axis in output.axes if axis.name == self.along and len(output.axes) > 1), None
        )

    def _basis(self, table: Table, output: Output) -> Basis:
        target = output.target(table.values[output.name])
        if (gaps := np.isnan(target).reshape(len(table), -1).any(axis=1)).any():
            raise DatasetError(
                f"{output.name} is NaN in some cells of the runs "
                f"{table.name_runs(np.flatnonzero(gaps))}, and ReducedBasis needs full grids; "
                "drop those runs or nodes, or use Pointwise (--pointwise)"
            )
        if (
            baseline := self.features.baseline(self.space, output, table.points, output.grid)
        ) is not None:
            target = target - baseline
        along = self._along(output)
        if along is not None:
            target = np.moveaxis(target, 1 + output.dims.index(along.name), 1)
        splines = [Spline.on(axis) for axis in output.axes if axis is not along]
        shape = [len(spline.axis) for spline in splines]

        rows = target.reshape(-1, math.prod(shape))
        mean = rows.mean(axis=0)
        rows = rows - mean
        vectors = principal_axes(rows, self.components)
        weights = rows @ vectors.T
        truncation = max(0.0, float(np.vdot(rows, rows) - np.vdot(weights, weights)) / rows.size)

        at = NO_AXIS if along is None else along.values
        x = self.features.inputs(self.space, output, along, at)(table.points)
        weights = weights.reshape(*x.shape[:2], -1)
        model: SharedWeights | NodeWeights
        if along is not None and self.per_node:
            model = NodeWeights.fit(self.learner, x, weights, Spline.on(along))
        else:
            model = SharedWeights.fit(self.learner, x, weights)

        coefficients = np.vstack([mean, vectors]).reshape(-1, *shape)
        for dim, spline in enumerate(splines, 1):
            coefficients = np.ascontiguousarray(spline.coefficients(coefficients, dim))
        return Basis(
            splines, coefficients[:1], coefficients[1:], model, truncation, baseline is not None
        )

    @property
    def is_formula(self) -> bool:
        methods = self.features.inputs, self.features.baseline
        return super().is_formula and all(map(foreign.is_formula, methods))

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        basis, along = self.bases[output.name], self._along(output)
        at = NO_AXIS if along is None else axes[along.name]
        inputs = self.features.inputs(self.space, output, along, basis.weights.inputs_at(at))
        target = basis.expand(basis.weights.predict(inputs(points), at), axes)
        if along is None:
            target = target[:, 0]
        else:
            target = xp.moveaxis(target, 1, 1 + output.dims.index(along.name))
        if basis.has_baseline:
            target = target + self.features.baseline(self.space, output, points, axes)
        return target

    @foreign.formula
    def spread(self, output: Output, points: Array) -> Array | None:
        basis, along = self.bases[output.name], self._along(output)
        at = NO_AXIS if along is None else along.values
        inputs = self.features.inputs(self.space, output, along, at)
        if foreign.is_formula(self.features.inputs):
            x = in_blocks(inputs, width_of([]), points)
        else:
            x = foreign.call_foreign(self.features, inputs, points)
        variance = basis.weights.variance(x)
        if variance is None:
            return None
        return xp.sqrt(variance / basis.mean.size + basis.truncation + 1e-300)
