"""How `WideSpectra` learns each of its factors."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from emulib.arrays import Array, ArrayFunction
from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.power.wide import distillation_set, switch
from emulib.cosmology.power.wide.factors import Factor, importance, stretched
from emulib.cosmology.power.wide.inputs import LAST_LATE_Z, LINEAR, PARENTS, Inputs
from emulib.cosmology.power.wide.switch import Switch
from emulib.cosmology.theory import linear_theory
from emulib.data.spline import Spline
from emulib.data.table import Table

if TYPE_CHECKING:
    from emulib.cosmology.power.wide.spectra import WideSpectra

_SHARE_OF_EARLY_BOOSTS = 0.25
_COMPONENTS_OF_A_RATIO, _TEACHERS_COMPONENTS = 16, 100
_LEAST_BOOST = 0.01
_ALONE = np.ones(1)
_POINTS_AT_ONCE = 512


class Learning:
    """The runs of a table, made into examples for a model's learners."""

    def __init__(self, model: "WideSpectra", table: Table) -> None:
        self.model, self.space, self.table = model, table.space, table
        self.z_axis, self.k_axis = model.output(LINEAR).axes
        self.is_late = self.z_axis.values <= LAST_LATE_Z * (1 + 1e-9)
        # The draws of one run differ only in what formulae give, or in ns.
        self.runs = table.take(np.unique(table.groups(), return_index=True)[1])
        ignored = model.output(LINEAR).ignores
        self.distillation_points = distillation_set.distillation_points(
            self.space, self.runs.points, model.lessons, ignored
        )

    def _inputs(self, table: Table) -> tuple[Inputs, dict[str, Array]]:
        """A table's inputs at every z, and its ln As and ln sigma8."""
        inputs = Inputs(self.space, table.points, self.z_axis.values)
        known = inputs.c | {n: v[:, None] for n, v in table.values.items() if v.ndim == 1}
        return inputs, {name: np.log(known[name]) for name in ("As", "sigma8")}

    def rdrag(self) -> Factor:
        """The factor for the sound horizon."""
        values = np.log(self.runs.values["rdrag"][:, None]) - self._inputs(self.runs)[0].shift
        asked = Inputs(self.space, self.distillation_points, np.zeros(0))
        return self._scalar(asked.today("rdrag"), self._teacher(values, "rdrag", _ALONE)(asked))

    def amplitude(self) -> Factor:
        """The factor for sigma8^2 / As, from the model's own linear spectrum.

        Given sigma8, much of that spectrum's error then cancels. The teacher learns only how far
        the runs' sigma8 is from the integral of their spectra; CAMB's can be by 0.15%.
        """
        inputs, logs = self._inputs(self.runs)
        spline, today = Spline.on(self.k_axis), np.log(self.runs.values[LINEAR][:, :1])
        own = functools.partial(spline.evaluate, spline.coefficients(today, 2), 2)
        teacher = self._teacher(2 * logs["sigma8"] - self._variance(own, inputs), "sigma8", _ALONE)
        x, ratios = [], []
        for points in np.array_split(
            self.distillation_points, 1 + len(self.distillation_points) // _POINTS_AT_ONCE
        ):
            asked = Inputs(self.space, points, np.zeros(1))
            coefficients = self.model.linear_coefficients(asked, asked.known(LINEAR, {"As": 0}))
            learned = functools.partial(self.model.at, coefficients, asked)
            x.append(asked.today("amplitude"))
            ratios.append(self._variance(learned, asked) + teacher(asked) - 2 * asked.density_today)
        return self._scalar(np.concatenate(x), np.concatenate(ratios))

    def _variance(self, log_power: ArrayFunction, inputs: Inputs) -> Array:
        """ln sigma8^2, (n, 1), of a spectrum that gives (n, 1, m) at k (n, m)."""
        x, weights = linear_theory.top_hat(0.01, 100, 300)
        k = np.clip(x * inputs.h / 8, *self.k_axis.values[[0, -1]])
        return np.log((np.exp(log_power(k)[:, 0]) * (k / x) ** 3) @ weights[:, None])

    def difficulty(self, name: str) -> Factor:
        """The factor for ln of the rms residual of a spectrum on the runs near a point."""
        output, late = self.model.output(name), self.z_axis.values[self.is_late]
        truth = self.runs.values[name][:, self.is_late]
        found = self.model.function(output, output.grid | {"z": late})(self.runs.points)
        residuals = np.log(found / truth) * importance(self.k_axis.values)
        sizes = np.log(np.mean(residuals**2, axis=(1, 2)) + 1e-20)[:, None] / 2
        asked = Inputs(self.space, self.distillation_points, np.zeros(0))
        teacher = self._teacher(sizes, "difficulty", _ALONE)
        return self._scalar(asked.today("difficulty"), teacher(asked))

    def _scalar(self, x: Array, values: Array) -> Factor:
        return Factor.fit(self.model.small, x[:, 0], values, _ALONE, 1)

    def evolving(self, name: str, early: bool) -> Factor:
        """A linear quantity's factor up to the last late redshift, or for its `early` change."""
        nodes = self.model.spline.axis
        weights = importance(nodes.values) if name.startswith("power") else _ALONE

        def rough(inputs: Inputs) -> Array | float:
            if name != LINEAR:
                return 0.0
            c = linear_theory.cosmologies(self.space, inputs.points) | {"ns": np.zeros(1)}
            return linear_theory.log_no_wiggle(c, nodes.values / np.exp(inputs.shift))[:, None]

        inputs, _ = self._inputs(self.runs)
        used = np.ones_like(self.is_late) if early else self.is_late
        values = self._rest(name) - (self._rest(PARENTS[name]) if name in PARENTS else 0)
        if name.startswith("power"):
            values = self._stretched(values, np.broadcast_to(inputs.shift, values.shape[:2]))
        values = values - (values[:, self.is_late][:, -1:] if early else rough(inputs))
        # The change near recombination is large, and must not swamp that of later times.
        weights = weights * np.exp(-inputs.earliness[used, None] / 2)
        teacher = self._teacher(values[:, used], name, weights, early)

        x, rows = [], []
        for points, z, matrix in distillation_set.redshifts(
            inputs.z[used], self.distillation_points, early
        ):
            asked = Inputs(self.space, points, z)
            x.append(asked.over_z(name, early))
            rows.append(matrix @ teacher(asked) + (0 if early else rough(asked)))
        return self._factor(name, *(np.concatenate(np.concatenate(part)) for part in (x, rows)))

    def boost(self, name: str) -> tuple[Factor, Switch | None]:
        """The factor for a non-linear spectrum over the linear one, and where there is none."""
        inputs, logs = self._inputs(self.table)
        linear = np.log(self.table.values[LINEAR])
        boosts = np.log(self.table.values[name]) - linear
        kept, found = ~np.isnan(boosts).any(axis=2), None
        if self.model.halofit:
            spline = Spline.on(self.k_axis)
            at = functools.partial(
                spline.evaluate, spline.coefficients(np.nan_to_num(linear), 2), 2
            )
            signs = switch.signs(at, inputs.h, self.k_axis.values[-1])
            boosted = np.abs(boosts).max(axis=2) > _LEAST_BOOST
            found = Switch.fit(signs[kept], boosted[kept])
            kept &= boosted
        else:
            drawn = np.random.default_rng(0).random(kept.shape) < _SHARE_OF_EARLY_BOOSTS
            kept &= drawn | self.is_late
        x = inputs.boost(self.model.output(name).ignores, logs["sigma8"], self.model.halofit)
        rows = self._stretched(boosts[kept], np.broadcast_to(inputs.shift, kept.shape)[kept])
        return self._factor(name, x[kept], rows), found

    def _teacher(
        self, values: Array, name: str, weights: Array, early: bool = False
    ) -> Callable[[Inputs], Array]:
        """The teacher's function for the runs' values, (runs, *shape), less those with gaps.

        `weights` weigh its errors, and broadcast to the shape.
        """
        rows = values.reshape(len(values), -1)
        whole = ~np.isnan(rows).any(axis=1)
        x = Inputs(self.space, self.runs.points[whole], np.zeros(0)).today(name, early)[:, 0]
        weights = np.broadcast_to(weights, values.shape[1:]).ravel()
        factor = Factor.fit(self.model.teacher, x, rows[whole], weights, _TEACHERS_COMPONENTS)
        return lambda inputs: factor(inputs.today(name, early)).reshape(-1, *values.shape[1:])

    def _rest(self, name: str) -> Array:
        """ln of the runs' linear quantity, less all that formulae give: (runs, z, k or 1)."""
        inputs, amplitudes = self._inputs(self.runs)
        logs = np.log(self.runs.values[name]).reshape(len(self.runs), len(inputs.z), -1)
        logs -= inputs.known(name, amplitudes)[:, :, None]
        if name.startswith("power"):
            logs -= inputs.c["ns"][:, :, None] * np.log(self.k_axis.values / linear_theory.PIVOT)
            logs -= 0 if name == WEYL else inputs.curvature(self.k_axis.values)
        return logs

    def _stretched(self, values: Array, shifts: Array) -> Array:
        whole = ~np.isnan(values).any(axis=-1)
        result = np.full((*whole.shape, len(self.model.spline.axis)), np.nan)
        result[whole] = stretched(values[whole], self.k_axis, shifts[whole], self.model.spline.axis)
        return result

    def _factor(self, name: str, x: Array, rows: Array) -> Factor:
        model = self.model
        if not name.startswith("power"):
            return Factor.fit(model.small, x, rows, _ALONE, 1)
        learner, components = model.linear if name == LINEAR else model.boost, model.components
        if name.startswith(f"{LINEAR}_"):
            learner, components = model.small, _COMPONENTS_OF_A_RATIO
        weights = importance(model.spline.axis.values)
        return Factor.fit(learner, x, rows, weights, components).on(model.spline)
