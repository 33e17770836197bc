"""Checks a dataset of power spectra, and brings it to the layout that `MatterPower` works in."""

import attrs
import numpy as np

from emulib.cosmology.parameters import (
    NAMES,
    STANDARD,
    check_names,
    misspelled,
    plain_name,
    spellings,
    unmentioned,
)
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.errors import DatasetError, ParameterError

SPECTRA = ("power", "power_linear", "power_feedback", "power_linear_cold")
_POSITIVE = ("As", "sigma8", "sigma8_z", "fsigma8")
_NEUTRINO_DENSITIES = {"omnuh2", "omeganu", "omeganuh2", "omegancdm", "fnu"}
"""Beside one of these, which pass through unconverted, massless neutrinos must not be assumed."""
_K_UNITS = {"1/Mpc": "1/Mpc", "Mpc-1": "1/Mpc", "h/Mpc": "h/Mpc", "hMpc-1": "h/Mpc"}
_P_UNITS = {"Mpc3": "Mpc^3", "(Mpc/h)3": "(Mpc/h)^3"}


def has_spectra(table: Table) -> bool:
    """Whether a table holds P(k, z), or P(k) at one stated redshift."""
    wanted = {"k"} if "z" in table.space.fixed else {"z", "k"}
    return any(output.name in SPECTRA and set(output.dims) == wanted for output in table.outputs)


def _unit(name: str, written: str, known: dict[str, str]) -> str:
    if unit := known.get(written.replace("^", "").replace("**", "").replace(" ", "")):
        return unit
    found = f"the units {written!r}" if written else "no attribute `units`"
    raise DatasetError(
        f"{name} has {found}; set `units` to {' or '.join(dict.fromkeys(known.values()))}"
    )


def spectrum_layout(table: Table) -> Table:
    """Spectra over (z, k) with known units and logarithmic scales, and a space that states what is assumed."""
    if not has_spectra(table):
        found = ", ".join(f"{output.name}({', '.join(output.dims)})" for output in table.outputs)
        raise DatasetError(
            f"MatterPower needs an output `power` over z and k, and the dataset has {found}"
        )
    fixed, axes = dict(table.space.fixed), shared_axes(table.outputs)
    redshifts = axes["z"].values if "z" in axes else [fixed.pop("z")]
    z = Axis("z", redshifts, log=True, shift=1.0)
    if axes["k"].values.min() <= 0:
        raise DatasetError(
            f"k={axes['k'].values.min():.6g} is not positive; drop it, or undo a logarithm"
        )
    k = Axis("k", axes["k"].values, _unit("k", axes["k"].units, _K_UNITS), log=True)

    names = [*table.space.ranges, *fixed]
    if wrong := misspelled(names):
        name, advice = wrong.popitem()
        raise DatasetError(f"the dataset's parameter {name!r} must be renamed; {advice}")
    try:
        check_names(names, names)
    except ParameterError as error:
        raise DatasetError(f"in the dataset, {error}") from None
    for name in [name for name in NAMES if name in table.values]:
        if not any(other in names for other in spellings(name)):
            raise DatasetError(
                f"{name} is a variable, so it would be an output; make it a parameter with "
                "set_coords"
            )
    assumed, assumptions = unmentioned(STANDARD, names), table.assumptions
    if _NEUTRINO_DENSITIES & {plain_name(name) for name in names}:
        assumed.pop("mnu", None)
    if "nur" in map(plain_name, names):  # CLASS's count of massless species sets nnu
        assumed.pop("nnu", None)
    if assumed:
        listed = ", ".join(f"{name} = {value:g}" for name, value in assumed.items())
        assumptions += (f"{listed}, which the dataset does not state",)

    feedback = (
        ("logT_AGN",)
        if "logT_AGN" in table.space.ranges and "power_feedback" in table.values
        else ()
    )
    outputs, values, noise = [], {}, {}
    for output in table.outputs:
        rows, dims = table.values[output.name], output.dims
        if output.name in SPECTRA:
            if "z" not in axes:
                rows, dims = rows[:, None], ("z", *dims)
            if set(dims) != {"z", "k"}:
                raise DatasetError(f"{output.name} must run over z and k, not {dims}")
            rows = rows if dims == ("z", "k") else np.swapaxes(rows, 1, 2)
            output = Output(
                output.name,
                (z, k),
                _unit(output.name, output.units, _P_UNITS),
                True,
                output.ignores,
            )
        else:
            if "z" not in axes and output.name in ("sigma8_z", "fsigma8") and not dims:
                rows, output = rows[:, None], attrs.evolve(output, axes=[z])
            own = [{"z": z, "k": k}.get(axis.name, axis) for axis in output.axes]
            output = attrs.evolve(output, axes=own, log=output.log or output.name in _POSITIVE)
        if feedback and output.name in (*SPECTRA, *_POSITIVE) and output.name != "power_feedback":
            output = attrs.evolve(output, ignores=dict.fromkeys((*output.ignores, *feedback)))
        outputs.append(output)
        values[output.name] = rows
        if output.name in table.noise:
            own_noise = table.noise[output.name]
            swapped = output.name in SPECTRA and dims != ("z", "k")
            noise[output.name] = (own_noise.swapaxes(1, 2) if swapped else own_noise).reshape(
                rows.shape
            )
    space = attrs.evolve(table.space, fixed=fixed | assumed)
    return attrs.evolve(
        table,
        space=space,
        outputs=tuple(outputs),
        values=values,
        noise=noise,
        assumptions=assumptions,
    )
