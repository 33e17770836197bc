"""Small models of spectra with parameters that no shipped model has."""

import numpy as np

import emulib
from emulib.cosmology import MatterPower
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import Sobol

HELD = {"ombh2": 0.0224, "omch2": 0.12, "H0": 68.0, "ns": 0.965, "mnu": 0.1}
EXTENSIONS = {
    "omk": (-0.1, 0.1),
    "nnu": (2.5, 4.5),
    "A_baryon": (2, 4),
    "eta_baryon": (0.5, 0.8),
    "mass_split": emulib.Choice(["equal", "single", "normal"]),
    "wind": emulib.Choice(["off", "on"]),
}


def extended(*varied, notes=None, **fixed):
    """A model of `sigma8` and the `varied` extensions, each of which tilts the spectrum."""
    ranges = {"sigma8": (0.7, 0.9)} | {name: EXTENSIONS[name] for name in varied}
    space = emulib.ParameterSpace(ranges, fixed=HELD | fixed)
    points = Sobol().points(space, 32)
    k, z = np.geomspace(1e-3, 30, 60), np.linspace(0, 4, 6)
    power = emulib.load("hmcode").power(k, z, sigma8=points[:, 0], **HELD)
    tilt = 0.1 * space.to_unit(points)[:, 1:].sum(axis=1)
    power = power * k ** tilt[:, None, None]
    output = emulib.Output("power", [emulib.Axis("z", z), emulib.Axis("k", k, "1/Mpc")], "Mpc^3")
    table = emulib.Table(space, points, (output,), {"power": power}, notes=notes or {})
    return MatterPower(emulib.ReducedBasis(Polynomial(1))).fit(table, folds=0)
