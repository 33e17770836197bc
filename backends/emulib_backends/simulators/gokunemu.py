"""Spectra from GokuNEmu (Yang et al. 2025, arXiv:2507.07177), an emulator of the Goku runs."""

import functools
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, ClassVar

import attrs
import numpy as np

from emulib import Constraint, ParameterSpace
from emulib.cosmology.power.outside_emulator import OutsideEmulator, outside_package


@functools.cache
def _emulator() -> Any:
    return outside_package("gokunemu").MatterPowerEmulator()


@attrs.frozen
class GokuNEmu(OutsideEmulator):
    """The non-linear spectrum of all matter, from the package `gokunemu`.

    Parameters
    ----------
    space : ParameterSpace
        Inside `GokuNEmu.BOX`, with `As` or `logA`, and `mass_split` fixed at "normal". The box
        starts at nnu = 3.044, as below that Goku's `mnu` means another density than CAMB's.
    k : array
        From 0.0063 to 10.9 h/Mpc.
    z : array
        Up to 3.

    Examples
    --------
    >>> goku = GokuNEmu(GokuNEmu.BOX, z=[0, 1])
    """

    name = "gokunemu"
    BOX: ClassVar = ParameterSpace(
        {
            "Omega_m": (0.22, 0.4),
            "Omega_b": (0.04, 0.055),
            "h": (0.6, 0.76),
            "As": (1e-9, 3e-9),
            "ns": (0.8, 1.1),
            "w0": (-1.3, 0.25),
            "wa": (-3, 0.5),
            "mnu": (0, 0.6),
            "nnu": (3.044, 4.5),
            "nrun": (-0.05, 0.05),
        },
        [Constraint({"w0": 1, "wa": 1}, high=0)],
        {"omk": 0.0, "mass_split": "normal"},
    )
    K_RANGE = (0.0063, 10.9)
    LAST_Z = 3.0
    AMPLITUDES = ("As", "logA")

    def spectra(self) -> Sequence[str]:
        return ["power"]

    def provenance(self) -> dict[str, str]:
        outside_package("gokunemu")
        return self.origin(
            f"GokuNEmu {version('gokunemu')}, an emulator of N-body runs",
            ["GokuNEmu: arXiv:2507.07177", "Yang, Bird and Ho, arXiv:2501.06296"],
            halofit_version="none",
        )

    def solve(self, cosmology: Mapping[str, float]) -> Mapping[str, Any]:
        from scipy.interpolate import make_interp_spline

        point = np.array(self.in_box(cosmology))
        k, power = _emulator().get_matter_power(point, redshifts=self.z)
        spline = make_interp_spline(np.log(k), np.log(power[0]), axis=1)
        return {"power": np.exp(spline(np.log(self.k)))}
