"""The emulator that `emulib train` builds."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.power.features import PhysicalFeatures
from emulib.cosmology.power.layout import has_spectra, spectrum_layout
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.ratio import with_base
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.arguments import flag
from emulib.data.outputs import shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators import defaults
from emulib.emulators.distilled import Distilled
from emulib.emulators.features import Features
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.learner import Learner
from emulib.numerics.arrays import Array
from emulib.parts.lookup import lookup
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table

_SCALE_FACTORS = ("ommh2", "omch2", "Omega_m", "h", "H0", "sigma8", "S8", "As")
"""Parameters in whose logarithms ln P is nearly linear."""
_MOST_TEACHER_STEPS = 12_000
_STUDENT = {"hidden": (118, 182), "initial_scale": 2.5}
"""On a teacher's many samples two layers are as accurate as three, and a fifth quicker."""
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

    Parameters
    ----------
    data : xarray.Dataset or path
    learner : Learner, optional
        By default a Gaussian process.
    pointwise : bool
        Whether each value is an example of its own: see `Pointwise`.
    physical : bool
        Whether spectra get `PhysicalFeatures`, where the parameters allow.
    base : Emulator, str, path or bool
        A fitted model, or its name or path, to learn the ratio to: see `OnBase`. True tries
        `hmcode` for spectra with physical features, and keeps it if it pays. False uses none.

    Examples
    --------
    >>> model = default_emulator("runs.nc").fit("runs.nc")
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
    basis = functools.partial(_basis, physical=physical)
    table = spectrum_layout(table)
    return MatterPower(defaults.default_emulator(table, learner, pointwise=pointwise, basis=basis))


def _basis(learner: Learner, table: Table, physical: bool) -> Emulator:
    """The reduced basis that suits a learner, for spectra."""
    plain = defaults.basis_for(learner, table)
    physical = physical and has_linear_theory(table.space)
    if isinstance(learner, lookup("learner", "mlp")):
        return _network(learner, table, plain.features.log, physical)
    if not physical:
        return plain
    z = shared_axes(table.outputs)["z"].values
    if isinstance(learner, lookup("learner", "gp")):
        features = PhysicalFeatures(plain.features.log, _anchors(z, table.space))
        return attrs.evolve(plain, features=features)
    features = PhysicalFeatures(plain.features.log)
    if learner.slow or len(table) * len(z) > _MOST_FITS:
        return attrs.evolve(plain, features=features)
    return attrs.evolve(plain, along="z", per_node=True, features=features)


def _anchors(z: Array, space: ParameterSpace) -> list[float]:
    """The redshifts of the features: the middle one in ln(1 + z), or two if w changes with time."""
    low, high = np.log1p([z.min(), z.max()])
    shares = (0.0, 0.75) if "wa" in space.ranges else (0.5,)
    return sorted({round(float(np.expm1(low + share * (high - low))), 2) for share in shares})


def _network(learner: Any, table: Table, logs: Sequence[str], physical: bool) -> Emulator:
    """A network with z as an input. Physical features would slow it, so its teacher has them."""
    ranges = table.space.ranges.items()
    factors = [name for name, (low, _) in ranges if name in _SCALE_FACTORS and low > 0]
    network = ReducedBasis(learner, 48, "z", features=Features(dict.fromkeys([*factors, *logs])))
    if not physical:
        return network
    steps = min(_MOST_TEACHER_STEPS, learner.steps or 2000 + 2 * len(table))
    features = PhysicalFeatures(network.features.log)
    teacher = attrs.evolve(network, learner=type(learner)(steps=steps), features=features)
    if not learner.hidden and learner.initial_scale <= 1:
        learner = attrs.evolve(learner, **_STUDENT)
    return Distilled(teacher, attrs.evolve(network, learner=learner, components=36))
