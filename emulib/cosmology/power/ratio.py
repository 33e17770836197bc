"""How `emulib train` learns the ratio of spectra to a base model."""

from typing import Any

import attrs

from emulib.cosmology.power.ratio_features import RatioFeatures
from emulib.data.outputs import shared_axes
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.emulators.weighted_mean import WeightedMean

_MOST_ROWS, _FEWEST_REDSHIFTS = 256, 4
"""For a Gaussian process with a row for each run and redshift, which must fit in a moment."""
_FEW_RUNS = 24
"""So few hardly set a kernel's length scales, so a model in the plain parameters joins the mean."""
_COMPONENTS = 12


def ratio_emulator(table: Table, plain: Any) -> Emulator:
    """What learns the ratio, from the `plain` reduced basis for a table.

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
    by_redshift = [attrs.evolve(by_run, along="z", most_nodes=max(room, 2))]
    if few:
        by_redshift.append(attrs.evolve(by_redshift[0], features=plain.features))
    shares = [2 / 3 / len(by_redshift)] * len(by_redshift)
    return WeightedMean([*by_redshift, by_run], [*shares, 1 / 3])
