"""The quantities that a `MatterPower` gives. Each function builds the call signature of one."""

from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.calls.quantities import Names
from emulib.calls.signature import Signature
from emulib.calls.validator import Values
from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.power.spectrum import Spectrum
from emulib.data.arguments import flag
from emulib.emulator import Emulator
from emulib.errors import UnsupportedError
from emulib.jit.guards import guard, with_nan
from emulib.jit.namespace import xp


def nonlinear_output(model: Emulator, given: Names) -> str:
    """The output that `power` means."""
    has_feedback = any(output.name == "power_feedback" for output in model.outputs)
    return "power_feedback" if "logT_AGN" in given and has_feedback else "power"


def _spectrum(
    model: Emulator, given: Names, h_units: bool, extrapolate: bool, cold: bool
) -> Spectrum:
    """The non-linear spectrum. That of cold matter is as CAMB makes it, unless it was learned."""
    name, field = (
        nonlinear_output(model, given),
        "power_linear_cold" if flag("cold", cold) else None,
    )
    if field and name == "power" and any(o.name == "power_cold" for o in model.outputs):
        name, field = "power_cold", None
    return Spectrum(model, name, h_units, extrapolate, field)


def power(model: Emulator, given: Names, *options: bool) -> Signature:
    """The non-linear spectrum."""
    spectrum = _spectrum(model, given, *options)
    return spectrum.signature(spectrum.power, given)


def power_error(model: Emulator, given: Names, *options: bool) -> Signature:
    """The non-linear spectrum's fractional error."""
    spectrum = _spectrum(model, given, *options)
    return spectrum.signature(spectrum.error, given)


def weyl(
    model: Emulator, given: Names, h_units: bool, extrapolate: bool, nonlinear: bool
) -> Signature:
    """The spectrum of the Weyl potential."""
    name = nonlinear_output(model, given) if flag("nonlinear", nonlinear) else "power_linear"
    spectrum = Spectrum(model, name, h_units, extrapolate, WEYL)
    return spectrum.signature(spectrum.power, given)


def linear(
    model: Emulator, given: Names, h_units: bool, extrapolate: bool, cold: bool
) -> Signature:
    """The linear spectrum."""
    name = "power_linear_cold" if flag("cold", cold) else "power_linear"
    spectrum = Spectrum(model, name, h_units, extrapolate)
    return spectrum.signature(spectrum.power, given)


def _spellings(model: Emulator, given: Names) -> Signature:
    """Every spelling that follows, words aside."""
    translation: Any = model._validator(given, ["logT_AGN"])
    names = [name for name in translation.routes if not model.space.options(name)]
    if "logT_AGN" in translation.defaults:
        names.remove("logT_AGN")
    steps = [step for step in translation.steps_to(names) if step not in translation.steps]

    def formula(points: Array, values: Values) -> Array:
        values = translation.derive(values, steps)
        return xp.stack([xp.broadcast_to(values[name], (len(points),)) for name in names], axis=1)

    return Signature(translation, formula, labels=tuple(names))


def derived(model: Emulator, given: Names) -> Signature:
    """The spellings, and `rdrag` if the model has it in Mpc."""
    spelled = _spellings(model, given)
    found = [o for o in model.outputs if (o.name, o.dims, o.units) == ("rdrag", (), "Mpc")]
    if not found:
        return spelled

    def formula(points: Array, values: Values) -> Array:
        rdrag = found[0].from_target(model._target_at(found[0], points, {}))
        return xp.concatenate([spelled.formula(points, values), rdrag[:, None]], axis=1)

    return Signature(spelled.validator, formula, labels=(*(spelled.labels or ()), "rdrag"))


def sigma8(model: Emulator, given: Names) -> Signature:
    """sigma8(z). Where its value today follows from the parameters, it passes through that."""
    spelled = _spellings(model, given)
    labels, outputs = spelled.labels or (), {output.name: output for output in model.outputs}

    def history(points: Array, z: Array) -> Array:
        output = model.output("sigma8_z")
        z = output.axes[0].check(z, model._trained_range)
        return with_nan(xp.exp(model._target_at(output, points, {"z": z})), z)

    def refusal(*_: Array) -> UnsupportedError:
        return UnsupportedError(f"{model.label} has no sigma8_z, so it knows sigma8 only at z=0")

    def formula(points: Array, values: Values, z: Array) -> Array:
        if "sigma8" not in labels:
            return history(points, z)
        today = spelled.formula(points, values)[:, labels.index("sigma8"), None]
        if "sigma8_z" not in outputs:
            return today + guard(z, 0.0, 0.0, refusal)
        first = outputs["sigma8_z"].axes[0].values[0]
        if first > 0:
            return xp.where(z == 0, today, history(points, xp.where(z == 0, first, z)))
        emulated = history(points, xp.concatenate([z, np.zeros(1)]))
        return today * (emulated[:, :-1] / emulated[:, -1:])

    return Signature(spelled.validator, formula, {"z": "1"})
