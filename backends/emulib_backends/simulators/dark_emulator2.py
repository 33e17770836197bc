"""Spectra from Dark Emulator 2 (arXiv:2605.28596), an emulator of the Dark Quest II runs."""

import functools
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, ClassVar

import attrs
import numpy as np

from emulib import Constraint, DomainError, ParameterSpace
from emulib.cosmology.power.outside_emulator import OutsideEmulator, outside_package

_ITS_NAMES = {"ombh2": "omega_b", "h": "h0", "mnu": "Mnu", "omk": "Omega_k"}


@functools.cache
def _emulator() -> Any:
    return outside_package("dark_emulator2").DarkEmulator2()


@attrs.frozen
class DarkEmulator2(OutsideEmulator):
    """The non-linear and linear spectra of all matter, from the package `dark_emulator2`.

    Its linear spectrum, from which it makes the other, is wrong at a few per cent of points:
    compare `power_linear` with another code's. A point outside its ellipse in Omega_m and S8 is
    refused.

    Parameters
    ----------
    space : ParameterSpace
        Inside `DarkEmulator2.BOX`, with `sigma8` or `S8`.
    k : array
        From 0.001 to 100 h/Mpc.
    z : array
        Up to 3.

    Examples
    --------
    >>> dark = DarkEmulator2(DarkEmulator2.BOX, z=[0, 1])
    """

    name = "dark_emulator2"
    BOX: ClassVar = ParameterSpace(
        {
            "Omega_m": (0.1, 0.6),
            "sigma8": (0.42, 1.25),
            "ombh2": (0.015, 0.03),
            "h": (0.5, 0.9),
            "ns": (0.9163, 1.0127),
            "w0": (-1.5, -0.5),
            "wa": (-0.5, 0.5),
            "mnu": (0, 0.5),
            "omk": (-0.1, 0.1),
        },
        [Constraint({"sigma8": 1, "Omega_m": 0.5}, 0.3287, 0.5203, "product", "0.548 S8")],
        {"nnu": 3.044, "nrun": 0.0, "mass_split": "equal"},
    )
    K_RANGE = (1e-3, 100.0)
    LAST_Z = 3.0
    AMPLITUDES = ("sigma8", "S8")

    def spectra(self) -> Sequence[str]:
        return ["power", "power_linear"]

    def provenance(self) -> dict[str, str]:
        outside_package("dark_emulator2")
        return self.origin(
            f"Dark Emulator 2 {version('dark_emulator2')}, an emulator of N-body runs",
            ["Dark Emulator 2: arXiv:2605.28596"],
            halofit_version="none",
        )

    def solve(self, cosmology: Mapping[str, float]) -> Mapping[str, Any]:
        pairs = zip(self.BOX.names, self.in_box(cosmology), strict=True)
        given = {_ITS_NAMES.get(name, name): value for name, value in pairs}
        if not _emulator().is_in_support(given):
            raise DomainError(
                f"Omega_m={given['Omega_m']:.4g}, sigma8={given['sigma8']:.4g} and "
                f"omk={given['Omega_k']:.4g} lie outside the runs of {self.name}; narrow the space"
            )
        # It takes only redshifts that rise or fall throughout.
        z, order = np.unique(self.z, return_inverse=True)
        asked = {"zred": z, "klist": np.array(self.k), "pk_type": "total"}
        return {
            "power": _emulator().get_pk(given, **asked)[1][order],
            "power_linear": _emulator().get_lin_pk(given, **asked)[1][order],
        }
