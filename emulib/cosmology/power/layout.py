"""Checks a dataset of power spectra, and brings it to the layout that `MatterPower` works in."""

from collections.abc import Sequence

import attrs

from emulib.cosmology.parameters import BARYONS_2016, NAMES, spellings
from emulib.cosmology.stated import check_spellings, checked_parameters, with_assumptions
from emulib.data.converting import conversion, in_form_of
from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.table import Table
from emulib.data.units import match
from emulib.errors import DatasetError

SPECTRA = ("power", "power_linear", "power_feedback", "power_linear_cold")
K_UNITS = ("h/Mpc", "1/Mpc")
POWER_UNITS = ("(Mpc/h)^3", "Mpc^3")
WEYL = "power_linear_weyl"
_POSITIVE = ("As", "sigma8", "sigma8_z", "fsigma8")
_OVER_Z = (*SPECTRA, "sigma8_z", "fsigma8")


def has_spectra(table: Table) -> bool:
    """Whether a table holds P(k, z), or P(k) at one stated redshift."""
    wanted = {"k"} if "z" in table.space.fixed else {"z", "k"}
    return any(output.name in SPECTRA and set(output.dims) == wanted for output in table.outputs)


def spectrum_layout(table: Table) -> Table:
    """Spectra over (z, k), in known units and logarithmic, in a space that states what is assumed.

    Raises
    ------
    DatasetError
        If the table has no spectra, or if a name, a unit or a value can't be what it claims.
    """
    if not has_spectra(table):
        found = ", ".join(f"{output.name}({', '.join(output.dims)})" for output in table.outputs)
        raise DatasetError(
            f"MatterPower needs an output `power` over z and k, and the dataset has {found}"
        )
    check_spellings(table.space)
    for name in (name for name in NAMES if name in table.values):
        if not any(other in table.space for other in spellings(name)):
            raise DatasetError(
                f"{name} is a variable, so it would be an output; make it a parameter with "
                "set_coords"
            )
    table = _with_redshift_axis(checked_parameters(table))
    table = with_assumptions(_in_known_units(table))

    given = shared_axes(table.outputs)
    if given["k"].values.min() <= 0:
        raise DatasetError(
            f"k={given['k'].values.min():.6g} is not positive; drop it, or undo a logarithm"
        )
    axes = given | {
        "z": Axis("z", given["z"].values, log=True, shift=1.0),
        "k": Axis("k", given["k"].values, given["k"].units, log=True),
    }
    has_feedback = "logT_AGN" in table.space.ranges and "power_feedback" in table.values
    outputs = []
    for output in table.outputs:
        known = output.name in (*SPECTRA, *_POSITIVE)
        ignores = dict.fromkeys(output.ignores)
        if has_feedback and known and output.name != "power_feedback":
            ignores["logT_AGN"] = None
        if "power_hmcode2016" in table.values and output.name != "power_hmcode2016":
            ignores |= dict.fromkeys(name for name in BARYONS_2016 if name in table.space.ranges)
        own = [axes[dim] for dim in output.dims]
        outputs.append(attrs.evolve(output, axes=own, log=known or output.log, ignores=ignores))
    return table.with_outputs(outputs)


def _with_redshift_axis(table: Table) -> Table:
    """The table with its one fixed redshift, if it has that, as an axis with one node."""
    if "z" not in table.space.fixed:
        return table
    fixed = dict(table.space.fixed)
    z = Axis("z", [fixed.pop("z")])
    for output in table.outputs:
        if output.name in SPECTRA or (output.name in _OVER_Z and not output.axes):
            with_z = attrs.evolve(output, axes=[z, *output.axes])
            table = table.remade(with_z, lambda rows: rows[:, None])
    return attrs.evolve(table, space=attrs.evolve(table.space, fixed=fixed))


def _in_known_units(table: Table) -> Table:
    """The table with its spectra over (z, k), and in Mpc with or without h as they were."""
    axes = shared_axes(table.outputs)
    conversion("z", axes["z"].units, "")
    k = attrs.evolve(axes["k"], units=_known_unit("k", axes["k"].units, K_UNITS))
    spectra = [
        Output(output.name, [axes["z"], k], _known_unit(output.name, output.units, POWER_UNITS))
        for output in table.outputs
        if output.name in SPECTRA
    ]
    return in_form_of(table, spectra)


def _known_unit(name: str, written: str, known: Sequence[str]) -> str:
    found = match(written, known)
    if found is None:
        has = f"the units {written!r}" if written else "no attribute `units`"
        raise DatasetError(f"{name} has {has}; set `units` to {' or '.join(reversed(known))}")
    return found[0]
