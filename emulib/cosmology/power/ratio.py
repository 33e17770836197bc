"""How `emulib train` learns spectra on a base model, and when it tries `hmcode` as one."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.power.layout import has_spectra, spectrum_layout
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.ratio_features import RatioFeatures
from emulib.cosmology.theory.linear_theory import has_linear_theory
from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.averaged import Averaged
from emulib.emulators.on_base import OnBase
from emulib.emulators.reduced_basis import ReducedBasis
from emulib.emulators.thinned import Thinned
from emulib.emulators.trying_base import TryingBase

_TRIED = "hmcode@1"
"""On N-body suites it is as good a base as later versions, and it is smaller and quicker."""
_MOST_ROWS, _FEWEST_REDSHIFTS = 256, 4
"""For a Gaussian process with a row for each run and redshift, which must fit in a moment."""
_MOST_RUNS_TO_TRY = 200
"""With more, a base gains little, and a model with one would be slow to train and to call."""
_FEW_RUNS = 24
"""So few leave a kernel's length scales in doubt, and a view by plain parameters steadies them."""
_COMPONENTS = 12


def with_base(base: Any, table: Table, build: Callable[[bool], Any], physical: bool) -> Emulator:
    """The default emulator for a `base`, from the one that `build(physical)` gives without."""
    is_given = not isinstance(base, bool | np.bool_ | None)
    if not has_spectra(table):
        return OnBase(base, build(physical)) if is_given else build(physical)
    table = spectrum_layout(table)
    plain = build(False).emulator
    with_physics = physical and _suits_physics(table, plain)
    ratio = _by_redshift(table, plain) if with_physics else plain
    if is_given:
        return MatterPower(OnBase(base, ratio))
    if not base or not with_physics or len(np.unique(table.groups())) > _MOST_RUNS_TO_TRY:
        return build(physical)
    return MatterPower(TryingBase(build(physical).emulator, _TRIED, ratio))


def _suits_physics(table: Table, plain: Any) -> bool:
    has_gp = isinstance(plain, ReducedBasis) and getattr(plain.learner, "name", "") == "gp"
    return has_gp and has_linear_theory(table.space)


def _by_redshift(table: Table, plain: Any) -> Emulator:
    """What learns the ratio.

    The ratio to a halo model depends mostly on the linear spectrum at that time, however it came
    about. So each redshift of a run is an example of its own, from which other runs learn. An
    emulator of whole runs errs in other ways, and has a share too.
    """
    features = RatioFeatures(plain.features.log)
    by_run = attrs.evolve(plain, components=_COMPONENTS, features=features)
    redshifts, few = len(shared_axes(table.outputs)["z"]), len(table) <= _FEW_RUNS
    room = _MOST_ROWS // (len(table) * (2 if few else 1))
    if room < min(redshifts, _FEWEST_REDSHIFTS):
        return by_run
    emulator: Any = attrs.evolve(by_run, along="z")
    if few:
        emulator = Averaged(emulator, attrs.evolve(emulator, features=plain.features))
    emulator = Averaged(emulator, by_run, share=1 / 3)
    return emulator if redshifts <= room else Thinned(emulator, "z", room)
