"""Brings a test set of spectra to what a fitted model predicts: its recipe and its units."""

import json

import attrs

from emulib.cosmology.power.layout import SPECTRA, has_spectra, spectrum_layout
from emulib.cosmology.power.simulator import RECIPES
from emulib.cosmology.power.units import converted
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DatasetError
from emulib.storage.migrations import physics_of
from emulib.validation.options import used_space, within_options

_NAMES = {recipe.version: name for name, recipe in RECIPES.items()}


def matched(model: Emulator, table: Table) -> Table:
    """A table with a model's outputs, whose `power` has the model's non-linear recipe and units."""
    if not has_spectra(table):
        return table
    table = _with_recipe_of(model, spectrum_layout(table))
    own = {output.name: output for output in model.outputs}
    table = table.with_outputs([o for o in table.outputs if o.name in own] or table.outputs)
    table = within_options(table, used_space(table, model.space, model.outputs))
    spectrum = next(
        (own[name] for name in SPECTRA if name in own.keys() & table.values.keys()), None
    )
    return table if spectrum is None else converted(table, spectrum.axes[1].units, spectrum.units)


def _with_recipe_of(model: Emulator, table: Table) -> Table:
    physics = model.card.physics if model.card else {}
    wanted = _NAMES.get(physics.get("halofit_version", ""))
    given = _NAMES.get(physics_of(table.notes).get("halofit_version", ""))
    if wanted is None or given in (None, wanted) or "power" not in table.values:
        return table
    name = f"power_{wanted}"
    if name not in table.values:
        raise DatasetError(
            f"the dataset's power is from the non-linear recipe {given}, and that of {model.label} "
            f"from {wanted}, so their difference is not the model's error; test on runs of "
            f"{wanted}, or drop power to test the other outputs"
        )
    outputs = {output.name: output for output in table.outputs}
    outputs["power"] = attrs.evolve(outputs.pop(name), name="power")
    values = table.values | {"power": table.values[name]}
    noise = {key: each for key, each in table.noise.items() if key != "power"}
    noise |= {"power": noise[name]} if name in noise else {}
    notes = {
        "physics": json.dumps(physics),
        "conversion": f"power is tested on the dataset's {name}",
    }
    table = table.with_outputs(list(outputs.values()), values, noise)
    return attrs.evolve(table, notes=table.notes | notes)
