"""Recombination, reionisation and nucleosynthesis, which are not emulated: CAMB computes them."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from emulib.errors import BackendError
from emulib.interfaces.physics import Rejected
from emulib.parts.lookup import optional_import

AT_LAST_SCATTERING = (
    *("zstar", "rstar", "thetastar", "DAstar", "zdrag", "rdrag"),
    *("kd", "thetad", "zeq", "keq", "thetaeq", "thetarseq"),
)
NAMES = (*AT_LAST_SCATTERING, "zrei", "YHe", "Y_p", "DH", "TCMB")
"""What `ThermalHistory` gives, by CAMB's names."""
SETTINGS = (
    *("tau", "zrei", "deltazrei", "YHe", "TCMB"),
    *("bbn_predictor", "recombination_model", "reionization_model"),
)
"""The keywords of CAMB that it follows, beside the cosmology."""


def has_camb() -> bool:
    """Whether CAMB is installed. It is not imported, which is slow."""
    return find_spec("camb") is not None


def check_camb(wanted: str, way_out: str) -> None:
    """Refuse what only CAMB can give, if it is not installed."""
    if not has_camb():
        raise BackendError(
            f"{wanted} needs CAMB's thermal history, and CAMB is not installed; `pip install "
            f"camb`, or {way_out}"
        )


@contextmanager
def camb_may_fail() -> Iterator[None]:
    """Turn CAMB's refusal of a cosmology into a rejected point."""
    errors = optional_import("camb", "camb").baseconfig
    try:
        yield
    except (errors.CAMBError, errors.CAMBValueError) as error:
        raise Rejected(f"CAMB failed: {error}") from error


class ThermalHistory:
    """Of a cosmology that is spelled out. `settings` may have `thetastar` in the place of its H0.

    Nothing is computed until it is asked for, and then only the background.
    """

    def __init__(self, cosmology: Mapping[str, Any], **settings: Any) -> None:
        self._cosmology, self._settings = cosmology, settings

    @functools.cached_property
    def _parameters(self) -> Any:
        c, camb = self._cosmology, optional_import("camb", "camb")
        return camb.set_params(
            **{
                name: c[name] for name in ("H0", "ombh2", "omch2", "mnu", "nnu", "omk") if name in c
            },
            num_massive_neutrinos=1 if c["mass_split"] == "single" else 3,
            neutrino_hierarchy="normal" if c["mass_split"] == "normal" else "degenerate",
            dark_energy_model="ppf",
            w=c["w0"],
            wa=c["wa"],
            WantCls=False,
            **self._settings,
        )

    @functools.cached_property
    def _results(self) -> Any:
        return optional_import("camb", "camb").get_background(self._parameters)

    def __getitem__(self, name: str) -> float:
        """One of `NAMES`, `H0`, or `chistar`: the distance in Mpc to the peak of visibility."""
        with camb_may_fail():
            if name in AT_LAST_SCATTERING:
                return float(self._results.get_derived_params()[name])
            if name == "chistar":
                return float(self._results.conformal_time(0) - self._results.tau_maxvis)
            if name in ("zrei", "Y_p", "DH"):
                return float(getattr(self._parameters, f"get_{name}")())
            return float(getattr(self._parameters, name))
