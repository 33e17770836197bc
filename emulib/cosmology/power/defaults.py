"""The emulator that `emulib train` builds."""

import functools
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.features import PhysicalFeatures
from emulib.cosmology.power.layout import SPECTRA, has_spectra, spectrum_layout
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.ratio import ratio_emulator
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.arguments import flag
from emulib.data.outputs import shared_axes
from emulib.data.space import ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators import defaults
from emulib.emulators.base_model import BaseModel
from emulib.emulators.contest import Contest
from emulib.emulators.distilled import Distilled
from emulib.emulators.features import Features
from emulib.emulators.on_base import OnBase, as_base
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.storage.atomic import PathLike
from emulib.storage.datasets import Data, as_table
from emulib.validation.residuals import variances_of_known

_BASE = "hmcode@1"
"""On N-body suites it is as good a base as later versions, and it is smaller and quicker."""
_MOST_RUNS_FOR_A_BASE = 200
"""With more, a base gains little, and a model with one would be slow to train and to call."""
_ERROR_OF_THE_BASE = 0.002
"""About that of its own network, so that spectra this accurate have nothing to gain from it."""
_PRICE_OF_A_BASE = 0.25
"""It makes a call three times as long."""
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
        By default, a few general methods compete on held-out runs.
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
    given = None if isinstance(base, bool | np.bool_ | None) else as_base(base)
    if not has_spectra(table):
        return _general(table, learner, pointwise, given)
    table = spectrum_layout(table)
    if defaults.only_subsets(table) and learner is None:
        pointwise = True  # the paper's layout, and so its learner
    physical = physical and has_linear_theory(table.space)
    plain = defaults.basis_for(learner or lookup("learner", "gp")(), table)
    is_process = isinstance(plain.learner, lookup("learner", "gp"))
    if not (physical and is_process and table.highest_fidelity().all()) or pointwise:
        basis = functools.partial(_basis, physical=physical and given is None)
        learner = plain.learner if physical and not pointwise else learner
        return MatterPower(_general(table, learner, pointwise, given, basis=basis))

    ratio, alone = ratio_emulator(table, plain), _basis(plain.learner, table, physical)
    if given is not None:
        return MatterPower(OnBase(given, ratio))
    if not base or len(np.unique(table.groups())) > _MOST_RUNS_FOR_A_BASE:
        return MatterPower(alone)
    candidates = {defaults.PROCESS: alone, f"the ratio to {_BASE}": OnBase(_BASE, ratio)}
    name = next(name for name in SPECTRA if name in table.values)
    with np.errstate(all="ignore"):  # `fit` refuses impossible values, by name
        spread = np.sqrt(np.mean(variances_of_known(np.log(table.values[name]))))
    enough = float(np.fmin(_ERROR_OF_THE_BASE / (spread + 1e-300), 1))
    return MatterPower(Contest(candidates, enough, _PRICE_OF_A_BASE))


def _general(
    table: Table, learner: Learner | None, pointwise: bool, base: BaseModel | None, **more: Any
) -> Emulator:
    """The default for any dataset, on a base if one is given."""
    build = functools.partial(
        defaults.default_emulator, table, learner, pointwise=pointwise, **more
    )
    if base is None:
        return build()
    if all(base.source(table.space, output) for output in table.outputs):
        return build(around=functools.partial(OnBase, base))
    return OnBase(base, build())  # a contest learns each output alone, and the base lacks some


def _basis(learner: Learner, table: Table, physical: bool) -> Emulator:
    """The reduced basis that suits a learner, for spectra."""
    plain = defaults.basis_for(learner, table)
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
