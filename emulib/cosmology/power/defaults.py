"""The emulator that `emulib train` builds."""

import functools

import attrs

from emulib.cosmology.power.features import PhysicalFeatures
from emulib.cosmology.power.layout import has_spectra, spectrum_layout
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.ratio import with_base
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.arguments import flag
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators import defaults
from emulib.emulators.distilled import Distilled
from emulib.emulators.features import Features
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table

_SCALE_FACTORS = ("ommh2", "omch2", "Omega_m", "h", "H0", "sigma8", "S8", "As")
"""Parameters in whose logarithms ln P is nearly linear."""
_MOST_TEACHER_STEPS = 12_000
_STUDENT = {"hidden": (118, 182), "initial_scale": 2.5}
"""Two layers are as accurate as three on a teacher's many samples, and one cosmology takes a fifth less time."""
_MOST_FITS = 12 * 600
"""Runs times redshifts, above which a learner for each redshift takes long and gains little."""


def default_emulator(
    data: Data,
    learner: Learner | None = None,
    *,
    pointwise: bool = False,
    physical: bool = True,
    base: Emulator | PathLike | bool = True,
) -> Emulator:
    """An unfitted emulator for any dataset; a `MatterPower` if it holds spectra.

    Spectra get physical features where the parameters allow and `physical` is true, and a learner
    for each redshift. A network instead gets z as an input, and is distilled from one with physical
    features, which would slow it down.

    `base` is a fitted model, or its name or path, to learn the ratio to: see `OnBase`. True tries
    `hmcode` for spectra with physical features, and keeps it if it pays. False uses none.
    """
    table = as_table(data)
    pointwise, physical = flag("pointwise", pointwise), flag("physical", physical)
    build = functools.partial(_without_base, table, learner, pointwise)
    return with_base(base, table, build, physical)


def _without_base(
    table: Table, learner: Learner | None, pointwise: bool, physical: bool
) -> Emulator:
    if not has_spectra(table):
        return defaults.default_emulator(table, learner, pointwise=pointwise)
    table = spectrum_layout(table)
    redshifts = max(
        len(axis) for output in table.outputs for axis in output.axes if axis.name == "z"
    )

    def basis(learner: Learner, table: Table) -> Emulator:
        plain = defaults.basis_for(learner, table)
        with_physics = physical and has_linear_theory(table.space)
        if isinstance(learner, lookup("learner", "mlp")):
            logs = [
                name
                for name, (low, _) in table.space.ranges.items()
                if name in _SCALE_FACTORS and low > 0
            ]
            network = ReducedBasis(
                learner, 48, "z", features=Features(dict.fromkeys([*logs, *plain.features.log]))
            )
            if not with_physics:
                return network
            steps = min(_MOST_TEACHER_STEPS, learner.steps or 2000 + 2 * len(table))
            teacher = attrs.evolve(network, learner=type(learner)(steps=steps))
            quick = (
                learner
                if learner.hidden or learner.initial_scale > 1
                else attrs.evolve(learner, **_STUDENT)
            )
            return Distilled(
                attrs.evolve(teacher, features=PhysicalFeatures(network.features.log)),
                attrs.evolve(network, learner=quick, components=36),
            )
        if not with_physics:
            return plain
        features = PhysicalFeatures(plain.features.log)
        if learner.slow or len(table) * redshifts > _MOST_FITS:
            return attrs.evolve(plain, features=features)
        return attrs.evolve(plain, along="z", per_node=True, features=features)

    return MatterPower(defaults.default_emulator(table, learner, pointwise=pointwise, basis=basis))
