"""The matter power spectrum, as cosmologists ask for it."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.parameters import Rule, spellings
from emulib.cosmology.power.call import Call
from emulib.cosmology.power.gradients import Gradient
from emulib.cosmology.power.layout import spectrum_layout
from emulib.cosmology.power.request import Request
from emulib.cosmology.power.translation import Translation, amplitude_rules
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.bin_smoothed import BinSmoothed
from emulib.emulators.wrapper import Wrapper
from emulib.errors import UnsupportedError
from emulib.numerics.arrays import Array, numbers
from emulib.numerics.memo import Memo
from emulib.parts.settings import of_kind

_NO_CALL = (None, None, None)
_ARRAY, _FLOAT = np.ndarray, np.dtype(float)


@attrs.define(eq=False)
class MatterPower(Wrapper):
    """Wraps an emulator of P(k, z) with parameter spellings, h units and tails. It is always outermost.

    Its methods take the cosmology as keywords: `ommh2`, `omch2` or `Omega_m`; `ombh2` or `Omega_b`;
    `h` or `H0`; `ns`; `sigma8`, `S8`, `As` or `logA`; and `w0`, `wa`, `mnu`, `nnu`, `nrun` and
    `logT_AGN`. These broadcast together, and a spectrum has the shape `parameters.shape + z.shape +
    k.shape`. k is in 1/Mpc and P in Mpc^3, or with `h_units` in h/Mpc and (Mpc/h)^3. `extrapolate`
    adds tails in k; all else outside the trained domain raises `DomainError`.
    """

    name = "matter_power"
    emulator: Emulator = attrs.field(validator=of_kind("emulator"))
    _requests: Memo = attrs.field(init=False, factory=Memo, repr=False)
    _translations: Memo = attrs.field(init=False, factory=Memo, repr=False)

    def power(
        self, k: Any, z: Any, *, h_units: bool = False, extrapolate: bool = False, **cosmology: Any
    ) -> Array:
        """The non-linear spectrum of all matter: with feedback if `logT_AGN` is given, and else gravity only."""
        return self._call(self._nonlinear(cosmology), k, z, h_units, extrapolate, cosmology).power(
            cosmology
        )

    def linear_power(
        self,
        k: Any,
        z: Any,
        *,
        h_units: bool = False,
        extrapolate: bool = False,
        cold: bool = False,
        **cosmology: Any,
    ) -> Array:
        """The linear spectrum of all matter or, with `cold`, of baryons and cold dark matter alone."""
        self._nonlinear(cosmology)
        name = "power_linear_cold" if cold else "power_linear"
        return self._call(name, k, z, h_units, extrapolate, cosmology).power(cosmology)

    def power_error(
        self, k: Any, z: Any, *, h_units: bool = False, extrapolate: bool = False, **cosmology: Any
    ) -> Array:
        """The 1-sigma error of `power` against the model's source, as a fraction of P."""
        return self._call(self._nonlinear(cosmology), k, z, h_units, extrapolate, cosmology).error(
            cosmology
        )

    def power_gradient(
        self, k: Any, z: Any, *, h_units: bool = False, extrapolate: bool = False, **cosmology: Any
    ) -> dict[str, Array]:
        """dP/dname for each parameter given, with the others, and k in the caller's unit, held fixed.

        A parameter that the model holds fixed has no entry.
        """
        call = self._call(self._nonlinear(cosmology), k, z, h_units, extrapolate, cosmology)
        if (gradient := self._translations.get(key := ("gradient", *cosmology))) is None:
            if steps := [learner for learner in self.learners() if not learner.smooth]:
                raise UnsupportedError(
                    f"{self.label} has no gradient: its learner, {type(steps[0]).__name__}, is "
                    "not smooth; use a Gaussian process, a polynomial or a network"
                )
            gradient = self._translations.keep(key, Gradient(call.translation, cosmology))
        return call.gradient(gradient, cosmology)

    def sigma8(self, z: Any, **cosmology: Any) -> Array:
        """The rms of the linear density of all matter in spheres of 8 Mpc/h, shaped `parameters.shape + z.shape`."""
        z, today = numbers("z", z), self.derived(**cosmology).get("sigma8")
        if today is not None and not z.any():
            return np.multiply.outer(today, np.ones(z.shape))
        if today is None or self.output("sigma8_z").axes[0].values[0] > 0:
            return self._history("sigma8_z", z, cosmology)
        # Scaled so that it passes through the exact value today.
        history = self._history("sigma8_z", np.append(z, 0.0), cosmology)
        return (history[..., :-1] * (today / history[..., -1])[..., None]).reshape(
            np.shape(today) + z.shape
        )

    def fsigma8(self, z: Any, **cosmology: Any) -> Array:
        """f sigma8 as CAMB defines it, from the correlation of density and velocity in spheres of 8 Mpc/h."""
        return self._history("fsigma8", numbers("z", z), cosmology)

    def derived(self, **cosmology: Any) -> dict[str, Any]:
        """The cosmology in every spelling that this model can work out, such as `As` from `sigma8`."""
        self._nonlinear(cosmology)
        translation = self._translation(self.outputs[0].name, cosmology, ("logT_AGN",))
        _, shape, values = translation.points(cosmology)
        for route in translation.routes.values():
            if route and (rule := route[-1]).target not in values:
                values[rule.target] = rule.formula(*(values[name] for name in rule.inputs))
        values.pop("logT_AGN" if "logT_AGN" in translation.defaults else "", None)
        if not shape:
            return {name: float(np.ravel(value)[0]) for name, value in values.items()}
        return {
            name: np.full(math.prod(shape), value).reshape(shape) for name, value in values.items()
        }

    def smoothed(self, bins: int = 20) -> "MatterPower":
        """This model, smoothed over `bins` bins in ln k. That erases the baryon wiggles."""
        self.check_fitted()
        model = MatterPower(BinSmoothed(self.emulator, "k", bins))
        model.adopt(self)
        model.label = f"{self.label}, smoothed,"
        model.card = attrs.evolve(self.card, emulator=repr(model), checks=())
        return model

    def has(self, output: str) -> bool:
        """Whether the model has an output, such as "power_linear" or "fsigma8"."""
        self.check_fitted()
        return output in [own.name for own in self.outputs]

    def _nonlinear(self, cosmology: dict[str, Any]) -> str:
        """The output that `power` means. It takes `logT_AGN=None` out of the cosmology."""
        if "logT_AGN" in cosmology:
            if cosmology["logT_AGN"] is None:
                del cosmology["logT_AGN"]
            else:
                for output in self.outputs or ():
                    if output.name == "power_feedback":
                        return output.name
        return "power"

    def _call(
        self, name: str, k: Any, z: Any, h_units: bool, extrapolate: bool, cosmology: dict[str, Any]
    ) -> Call:
        """All that does not depend on the values of the parameters."""
        if type(k) is not _ARRAY or k.dtype is not _FLOAT:
            k = numbers("k", k)
        # Keyed by content, so that an array changed in place is a new request.
        z_key = z if type(z) is float else ((z := numbers("z", z)).shape, z.tobytes())
        key = (name, h_units, extrapolate, k.shape, k.tobytes(), z_key)
        # Comparing with the last call is quicker than hashing k.
        last_key, last_names, call = self._requests.get("last", _NO_CALL)
        if key != last_key or [*cosmology] != last_names:
            if (request := self._requests.get(key)) is None:
                request = Request(
                    self, self.output(name), k, np.asarray(z), bool(h_units), bool(extrapolate)
                )
                self._requests.keep(key, request)
            call = Call(request, self._translation(name, cosmology))
            self._requests["last"] = key, [*cosmology], call
        return call

    def _history(self, name: str, z: Array, cosmology: dict[str, Any]) -> Array:
        self._nonlinear(cosmology)
        if (function := self._requests.get(key := (name, z.tobytes()))) is None:
            output = self.output(name)
            output.axes[0].check(z.ravel(), self.trained_range)
            function = self._requests.keep(key, self.function(output, {"z": z.flatten()}))
        points, shape, _ = self._translation(name, cosmology).points(cosmology)
        return (
            function(points).reshape(shape + z.shape)
            if len(points) and z.size
            else np.empty(shape + z.shape)
        )

    def _translation(
        self, name: str, cosmology: Mapping[str, Any], unused: tuple[str, ...] | None = None
    ) -> Translation:
        if (translation := self._translations.get(key := (name, unused, *cosmology))) is None:
            unused = self.output(name).ignores if unused is None else unused
            translation = Translation(
                self.space, list(cosmology), self.label, self._amplitude_rules(), unused
            )
            self._translations.keep(key, translation)
        return translation

    def _amplitude_rules(self) -> list[Rule]:
        for output in self.outputs:
            if output.name in ("As", "sigma8") and not output.axes:
                functions = self.function(output, {}), self.point_function(output, {})
                return amplitude_rules(self.space, output.name, *functions)
        return []

    def points(self, parameters: Mapping[str, Any]) -> tuple[Array, tuple[int, ...]]:
        return self._translation(self.outputs[0].name, parameters, ()).points(parameters)[:2]

    def points_of(self, table: Table) -> Array:
        columns = {
            name: column
            for name, column in table.space.columns(table.points).items()
            if name in table.space.ranges or any(other in self.space for other in spellings(name))
        }
        unused = [
            name
            for name in self.space.names
            if all(name in o.ignores for o in self.outputs if o.name in table.values)
        ]
        translation = Translation(self.space, columns, self.label, self._amplitude_rules(), unused)
        points, values = translation.unchecked(columns, len(table))
        translation.check_held(values)
        return points

    def prepare(self, table: Table) -> Table:
        return self.emulator.prepare(spectrum_layout(table))

    def learn(self, table: Table) -> None:
        self.emulator = self.emulator.fitted_copy(table)
        self.outputs = self.emulator.outputs

    @property
    def inner(self) -> Emulator:
        return self.emulator
