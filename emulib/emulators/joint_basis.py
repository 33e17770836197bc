"""One basis for all of a dataset's outputs."""

import attrs
import numpy as np

from emulib.data.table import Table
from emulib.emulators.basis import Basis
from emulib.emulators.expansion import Examples, best_expansion
from emulib.emulators.reduced_basis import NO_AXIS, ReducedBasis
from emulib.emulators.repeats import without_copies
from emulib.emulators.weights import Regression, SharedWeights


@attrs.define(eq=False)
class JointBasis(ReducedBasis):
    """Principal components of all the outputs side by side, each node scaled by its spread.

    Noisy outputs that move together then average out each other's noise.
    The outputs must depend on the same parameters.
    """

    name = "joint_basis"

    def learn(self, table: Table) -> None:
        self._check_single_fidelity(table)
        table = without_copies(table)
        targets = [output.target(table.values[output.name]) for output in table.outputs]
        centres = [np.nanmean(target) for target in targets]
        sizes = [np.sqrt(np.nanvar(target, axis=0).mean()) or 1.0 for target in targets]
        columns = [
            ((target - centre) / size).reshape(len(table), -1)
            for target, centre, size in zip(targets, centres, sizes, strict=True)
        ]
        x = self.features.inputs(self.space, table.outputs[0], None, NO_AXIS)(table.points)
        examples = Examples.of(x, np.hstack(columns)[:, None], None, None, [])
        whole = best_expansion([examples], self.learner, self.components)
        weights = SharedWeights(Regression.fit(self.learner, examples.x, whole.weights))

        self.bases, start = {}, 0
        for output, centre, size in zip(table.outputs, centres, sizes, strict=True):
            own = slice(start, start + int(np.prod(output.shape)))
            values = centre + size * examples.values[:, own]
            part = attrs.evolve(
                whole,
                examples=attrs.evolve(examples, values=values, axes=output.axes),
                mean=centre + size * whole.mean[own],
                scales=size * whole.scales[own],
                vectors=whole.vectors[:, own],
                errors=None if whole.errors is None else size * whole.errors[own],
            )
            self.bases[output.name], start = Basis.of(part, weights, False, ""), own.stop
