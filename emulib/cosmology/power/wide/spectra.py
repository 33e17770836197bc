"""Spectra over very wide priors, as products of factors that are each easy to learn."""

import functools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.power.wide import switch
from emulib.cosmology.power.wide.examples import between_nodes
from emulib.cosmology.power.wide.factors import Factor, stretched, stretched_spline
from emulib.cosmology.power.wide.inputs import LAST_LATE_Z, Inputs
from emulib.cosmology.power.wide.suitability import check_suitable
from emulib.cosmology.power.wide.switch import Switch
from emulib.data.outputs import Output
from emulib.data.table import Table
from emulib.emulator import Axes
from emulib.emulators.formula_emulator import FormulaEmulator
from emulib.learner import Learner
from emulib.numerics.arrays import Array
from emulib.numerics.guards import unless_none
from emulib.numerics.namespace import xp
from emulib.numerics.splines import Spline
from emulib.parts.settings import of_kind, whole_number
from emulib.progress import track

_LINEAR = "power_linear"
_PARENTS = {"power_linear_cold": _LINEAR, WEYL: _LINEAR, "fsigma8": "sigma8_z"}
_BOOSTED = ("power", "power_feedback")
_PARENTS |= dict.fromkeys(_BOOSTED, _LINEAR)
"""The outputs that are learned as their ratio to another."""
_PIVOT = 0.05
_NO_Z = np.zeros(0)
_SHARE_OF_EARLY_BOOSTS = 0.25
_COMPONENTS_OF_A_RATIO = 16


@attrs.define(eq=False)
class WideSpectra(FormulaEmulator):
    """Emulates what the simulator `camb` computes, over ranges too wide for one network.

    A non-linear spectrum is the linear one times a boost, each from a learner of its own. Both run
    along k times the sound horizon, in which the baryon wiggles keep still. The amplitude, the
    tilt, the curvature's factor and most of the growth come from formulae, so the learners see
    only what is left. The change before z = 5 has further learners, which later calls skip.

    A run may lack some outputs, or the redshifts past 5. Wrap it in `MatterPower`.

    Parameters
    ----------
    linear : Learner
        For the linear spectrum.
    boost : Learner
        For the ratio of each non-linear spectrum to it.
    small : Learner
        For As or sigma8, `rdrag`, sigma8(z), f sigma8, and the cold and Weyl spectra's ratios.
    components : int
        The most for the linear spectrum, and for each boost.
    halofit : bool
        Whether `power` is CAMB's Halofit, which jumps to the linear spectrum at low amplitudes.

    Examples
    --------
    >>> learners = NeuralNetwork((96, 96)), NeuralNetwork((128,) * 3), NeuralNetwork((48, 48))
    >>> model = MatterPower(WideSpectra(*learners)).fit("runs.nc", test="other-runs.nc")
    """

    name = "wide_spectra"
    takes_partial_runs = True
    linear: Learner = attrs.field(validator=of_kind("learner"))
    boost: Learner = attrs.field(validator=of_kind("learner"))
    small: Learner = attrs.field(validator=of_kind("learner"))
    components: int = attrs.field(default=40, validator=whole_number(1))
    halofit: bool = attrs.field(default=False, validator=attrs.validators.instance_of(bool))
    spline: Spline = attrs.field(init=False, repr=False)
    ramp: Array = attrs.field(init=False, repr=False)
    """The spline's coefficients of ln(k / pivot)."""
    factors: dict[str, Factor] = attrs.field(init=False, repr=False)
    early: dict[str, Factor] = attrs.field(init=False, repr=False)
    switch: Switch | None = attrs.field(init=False, default=None, repr=False)

    # Predicting

    def formula(self, output: Output, points: Array, axes: Axes) -> Array:
        if "k" in output.dims:
            return self.log_product({output.name: 1}, points, axes)
        inputs = Inputs(self.space, points, axes.get("z", _NO_Z))
        if output.name == "rdrag":
            return (self._scalar("rdrag", inputs) + inputs.shift)[:, 0]
        if not output.axes:
            return self._amplitudes(inputs)[output.name][:, 0]
        known = self._known(inputs, output.name, self._amplitudes(inputs))
        return sum((self._evolving(name, inputs)[:, :, 0] for name in _chain(output.name)), known)

    def log_product(
        self, powers: Mapping[str, int], points: Array, axes: Axes, As: Array | None = None
    ) -> Array:
        """ln of the product of some spectra, each to a power, where the powers add up to 1.

        `As` saves working that out, if the caller has it.
        """
        inputs = Inputs(self.space, points, axes["z"])
        amplitudes = self._amplitudes(inputs, As)
        names = +Counter({n: p for n, p in powers.items() if n != _LINEAR})
        ns = inputs.c["ns"]
        level = self._known(inputs, WEYL if WEYL in names else _LINEAR, amplitudes)
        level = (level - ns * inputs.shift)[:, :, None]
        total = linear = self._evolving(_LINEAR, inputs) + ns[:, :, None] * self.ramp + level
        for name in names:
            if name not in _BOOSTED:
                total = total + self._evolving(name, inputs)
                continue
            boost = self.factors[name](self._boost_inputs(inputs, name, amplitudes))
            if self.switch is not None:
                if WEYL in names:  # the switch goes by the spectrum of matter
                    known = [self._known(inputs, field, amplitudes) for field in (_LINEAR, WEYL)]
                    linear = linear + (known[0] - known[1])[:, :, None]
                signs = self._signs(inputs, functools.partial(self._at, linear, inputs))
                boost = boost * self.switch(signs)
            total = total + boost
        logs = self._at(total, inputs, axes["k"])
        return logs if WEYL in names else logs + inputs.curvature(axes["k"])

    def stripped(self, names: Collection[str]) -> Self:
        kept = super().stripped(names)
        needed = {"amplitude", *(part for name in names for part in _chain(name))}
        kept.factors = {name: each for name, each in self.factors.items() if name in needed}
        kept.early = {name: each for name, each in self.early.items() if name in needed}
        return kept

    def _at(self, coefficients: Array, inputs: Inputs, k: Array) -> Array:
        return self.spline.evaluate(coefficients, 2, xp.exp(xp.log(k) + inputs.shift))

    def _signs(self, inputs: Inputs, log_linear: Any) -> Array:
        return switch.signs(log_linear, inputs.h, self.output(_LINEAR).grid["k"][-1])

    def _scalar(self, name: str, inputs: Inputs) -> Array:
        return self.factors[name](inputs.of(name))[:, :, 0]

    def _amplitudes(self, inputs: Inputs, As: Array | None = None) -> dict[str, Array]:
        """ln As and ln sigma8, each (n, 1)."""
        logs = {name: xp.log(inputs.c[name]) for name in ("As", "sigma8") if name in inputs.c}
        if As is not None and "As" not in logs:
            return logs | {"As": xp.log(As)[:, None]}
        ratio = self._scalar("amplitude", inputs) + 2 * inputs.growth_today
        if "As" in logs:
            return logs | {"sigma8": (logs["As"] + ratio) / 2}
        return logs | {"As": 2 * logs["sigma8"] - ratio}

    def _evolving(self, name: str, inputs: Inputs) -> Array:
        """What is learned of a linear quantity, (n, z, nodes)."""
        late = self.factors[name](inputs.of(name))
        if name not in self.early:
            return late

        def change() -> Array:
            return self.early[name](inputs.of(name, early=True)) * inputs.earliness[:, None]

        return late + unless_none(inputs.z > LAST_LATE_Z, change)

    def _boost_inputs(self, inputs: Inputs, name: str, amplitudes: Mapping[str, Array]) -> Array:
        return inputs.boost(self.output(name).ignores, amplitudes["sigma8"])

    @staticmethod
    def _known(inputs: Inputs, name: str, amplitudes: Mapping[str, Array]) -> Array:
        """The part of ln of a linear quantity that formulae give, without its k: (n, z)."""
        if name in ("sigma8_z", "fsigma8"):
            sigma8 = amplitudes["sigma8"] + inputs.growth - inputs.growth_today
            return sigma8 + inputs.log_rate if name == "fsigma8" else sigma8
        density = amplitudes["As"] + 2 * inputs.growth
        if name == WEYL:
            return density + 2 * xp.log(inputs.c["ommh2"] * (1 + inputs.z))
        return density

    # Learning

    def learn(self, table: Table) -> None:
        self.single_fidelity(table)
        check_suitable(table, [_LINEAR, "sigma8_z", *_PARENTS])
        self.spline = stretched_spline(self.output(_LINEAR).axes[1])
        self.ramp = self.spline.coefficients(np.log(self.spline.axis.values / _PIVOT), 0)
        self.factors, self.early = {}, {}
        inputs = Inputs(self.space, table.points, self.output(_LINEAR).grid["z"])
        amplitudes = {
            name: np.log(table.values[name][:, None] if name in table.values else inputs.c[name])
            for name in ("As", "sigma8")
        }
        for output in track(table.outputs, "fitting"):
            if output.name in _BOOSTED:
                self._learn_boost(table, output, inputs, amplitudes)
            elif output.axes:
                self._learn_evolving(table, output, inputs, amplitudes)
            elif output.name == "rdrag":
                rest = np.log(table.values["rdrag"][:, None]) - inputs.shift
                self._learn_scalar("rdrag", inputs, rest)
            else:
                ratio = 2 * amplitudes["sigma8"] - amplitudes["As"]
                self._learn_scalar("amplitude", inputs, ratio - 2 * inputs.growth_today)

    def _learn_scalar(self, name: str, inputs: Inputs, values: Array) -> None:
        known = ~np.isnan(values[:, 0])
        self.factors[name] = Factor.fit(
            self.small, inputs.of(name)[known, 0], values[known], None, 1
        )

    def _learn_evolving(
        self, table: Table, output: Output, inputs: Inputs, amplitudes: Mapping[str, Array]
    ) -> None:
        def rest(name: str) -> Array:
            """ln of an output, less all that formulae give."""
            logs = np.log(table.values[name]).reshape(len(table), len(inputs.z), -1)
            logs -= self._known(inputs, name, amplitudes)[:, :, None]
            if "k" in output.dims:
                logs -= inputs.c["ns"][:, :, None] * np.log(output.grid["k"] / _PIVOT)
                logs -= 0 if name == WEYL else inputs.curvature(output.grid["k"])
            return logs

        name = output.name
        values = rest(name) - rest(_PARENTS[name]) if name in _PARENTS else rest(name)
        for early in [False, True][: 1 + (inputs.z[-1] > LAST_LATE_Z * (1 + 1e-9))]:
            x, rows, shifts = [], [], []
            for runs, z, found in between_nodes(inputs.z, values, early):
                own = Inputs(self.space, table.points[runs], z)
                x.extend(own.of(name, early))
                rows.extend(found)
                shifts.extend(np.broadcast_to(own.shift, found.shape[:2]))
            examples = [np.concatenate(part) for part in (x, rows, shifts)]
            (self.early if early else self.factors)[name] = self._factor(output, *examples)

    def _learn_boost(
        self, table: Table, output: Output, inputs: Inputs, amplitudes: Mapping[str, Array]
    ) -> None:
        linear = np.log(table.values[_LINEAR])
        boosts = np.log(table.values[output.name]) - linear
        kept = ~np.isnan(boosts).any(axis=2)
        if self.halofit:
            spline = Spline.on(output.axes[1])
            coefficients = spline.coefficients(np.nan_to_num(linear), 2)
            signs = self._signs(inputs, functools.partial(spline.evaluate, coefficients, 2))
            boosted = np.abs(boosts).max(axis=2) > 0.01
            self.switch = Switch.fit(signs[kept], boosted[kept])
            kept &= boosted
        else:
            drawn = np.random.default_rng(0).random(kept.shape) < _SHARE_OF_EARLY_BOOSTS
            kept &= drawn | (inputs.z <= LAST_LATE_Z * (1 + 1e-9))
        x = self._boost_inputs(inputs, output.name, amplitudes)[kept]
        shifts = np.broadcast_to(inputs.shift, kept.shape)[kept]
        self.factors[output.name] = self._factor(output, x, boosts[kept], shifts)

    def _factor(self, output: Output, x: Array, rows: Array, shifts: Array) -> Factor:
        if "k" not in output.dims:
            return Factor.fit(self.small, x, rows, None, 1)
        rows = stretched(rows, output.axes[1], shifts, self.spline.axis)
        if output.name in (_LINEAR, *_BOOSTED):
            learner = self.linear if output.name == _LINEAR else self.boost
            return Factor.fit(learner, x, rows, self.spline, self.components)
        return Factor.fit(self.small, x, rows, self.spline, _COMPONENTS_OF_A_RATIO)


def _chain(name: str) -> Sequence[str]:
    """An output and those that it is a ratio to."""
    return [name, *_chain(_PARENTS[name])] if name in _PARENTS else [name]
