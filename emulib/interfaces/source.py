"""Runs the code that a model was trained on, for a cosmology that the model does not cover."""

import re
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import own_names, spellings, unmentioned
from emulib.cosmology.power.layout import WEYL
from emulib.data.outputs import Output, shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Axes
from emulib.emulators.bin_smoothed import BinSmoothed
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.errors import DomainError
from emulib.interfaces import recipes
from emulib.interfaces.thermal import camb_may_fail
from emulib.numerics.arrays import Array
from emulib.numerics.namespace import xp
from emulib.numerics.splines import Spline
from emulib.parts.lookup import lookup

_OUR_SIMULATOR = re.compile(r"CAMB \S+, [^;\n]+; .*linear kmax (?P<kmax>[\d.e+]+)/Mpc.*")
"""The `source` that the simulator `camb` writes."""
_SPARE_REDSHIFTS = 2
"""Nodes past the last redshift that is needed, so that it is not at the end of a spline."""


@attrs.define(eq=False)
class _OneRun(FormulaEmulator):
    """Interpolates a table's only run along its axes, whatever the point."""

    coefficients: dict[str, Array] = attrs.field(init=False, factory=dict, repr=False)

    def learn(self, table: Table) -> None:
        for output in table.outputs:
            values = output.target(table.values[output.name])
            for dim, axis in enumerate(output.axes, 1):
                values = Spline.on(axis).coefficients(values, dim)
            self.coefficients[output.name] = values

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        values = self.coefficients[output.name]
        for dim, axis in enumerate(output.axes, 1):
            values = Spline.on(axis).evaluate(values, dim, axes[axis.name])
        return xp.broadcast_to(values, (len(points), *values.shape[1:]))


@attrs.frozen
class Source:
    """CAMB, with the recipe, the accuracy and the nodes of the runs that trained `model`."""

    model: MatterPower
    nonlinear: str
    kmax: float

    @classmethod
    def of(cls, model: MatterPower) -> Self | None:
        """The source that the model's card names, if it is one that can be run again."""
        lines = model.card.source.splitlines() if model.card else []
        runs = [_OUR_SIMULATOR.fullmatch(line) for line in lines]
        if not runs or not all(runs) or own_names(model.space):
            return None
        recipe = recipes.recipe(model)
        if isinstance(model.emulator, BinSmoothed) or (recipe is None and model.has("power")):
            return None
        if shared_axes(model.outputs)["k"].units != "1/Mpc":
            return None
        kmax = max(float(run["kmax"]) for run in runs if run)
        return cls(model, recipes.MODELS[recipe] if recipe else "none", kmax)

    def run(self, cosmology: Mapping[str, Any], zmax: float, weyl: bool) -> MatterPower:
        """A model that answers, up to `zmax`, for this cosmology alone.

        Raises
        ------
        DomainError
            If CAMB has no answer either.
        """
        given = unmentioned(self.model.space.fixed, cosmology) | dict(cosmology)
        axes = shared_axes(self.model.outputs)
        redshifts = np.sort(axes["z"].values)
        simulator = lookup("simulator", "camb")(
            ParameterSpace({}, fixed=given),
            k=np.sort(axes["k"].values),
            z=redshifts[: np.searchsorted(redshifts, zmax) + 1 + _SPARE_REDSHIFTS],
            nonlinear="all" if weyl else self.nonlinear,
            kmax=self.kmax,
        )
        with camb_may_fail(), np.errstate(invalid="ignore", divide="ignore"):
            found = dict(simulator.run())
        if f"power_{self.nonlinear}" in found:  # with every recipe, `power` is HMcode-2020's
            found["power"] = found[f"power_{self.nonlinear}"]

        outputs = [o for o in simulator.outputs if self.model.has(o.name) and o.axes]
        outputs = [o for o in outputs if weyl or o.name != WEYL] + [Output("As", log=True)]
        values = {output.name: np.array([found[output.name]]) for output in outputs}
        for name, array in values.items():
            if not ((array > 0) & (array < np.inf)).all():
                raise DomainError(f"CAMB failed: its {name} is not positive and finite")

        # A model needs a parameter that varies. It is only ever asked at the middle of this range.
        sigma8 = float(found["sigma8"])
        held = {name: v for name, v in simulator.space.fixed.items() if name not in spellings("As")}
        space = ParameterSpace({"sigma8": (0.99 * sigma8, 1.01 * sigma8)}, fixed=held)
        table = Table(space, np.array([[sigma8]]), tuple(outputs), values)
        model = MatterPower(_OneRun()).fitted_copy(table)
        model.label = self.model.label
        return model
