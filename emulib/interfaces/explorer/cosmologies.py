"""What the explorer says of cosmological parameters, and the cosmologies that it knows by name."""

from typing import Any

from emulib.cosmology import convert
from emulib.cosmology.parameters import DEFAULTS

MEANINGS = {
    "ommh2": "matter density times h², with neutrinos",
    "omch2": "cold dark matter density times h²",
    "Omega_m": "matter density, with neutrinos",
    "ombh2": "baryon density times h²",
    "Omega_b": "baryon density",
    "h": "expansion rate, in 100 km/s/Mpc",
    "H0": "expansion rate today",
    "sigma8": "linear rms in 8 Mpc/h, today",
    "S8": "sigma8 (Omega_m / 0.3)^0.5",
    "As": "primordial amplitude at 0.05/Mpc",
    "logA": "ln(1e10 As)",
    "ns": "primordial tilt",
    "nrun": "running of the tilt",
    "w0": "dark energy's w today",
    "wa": "w = w0 + wa (1 - a)",
    "mnu": "sum of the neutrino masses",
    "nnu": "effective number of neutrinos",
    "mass_split": "how the neutrinos share their mass",
    "omk": "curvature, positive if open",
    "logT_AGN": "feedback's strength, log10(T / K)",
    "A_baryon": "haloes' least concentration",
    "eta_baryon": "haloes' bloating",
    "z": "redshift",
}

FIDUCIAL = convert(
    ommh2=0.143, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, mnu=0.06, nrun=0.0
) | convert(As=2.1e-9, logT_AGN=7.8, **DEFAULTS)
"""Where the controls of a spectrum start."""

_LCDM: dict[str, Any] = dict(w0=-1.0, wa=0.0, nnu=3.044, nrun=0.0, omk=0.0, mass_split="single")
NAMED = {
    # arXiv:1807.06209, table 2: TT,TE,EE+lowE+lensing.
    "Planck 2018": convert(
        ombh2=0.02237, omch2=0.12, h=0.6736, ns=0.9649, sigma8=0.8111, mnu=0.06, **_LCDM
    )
    | convert(logA=3.044),
    # The means for WMAP alone of Hinshaw et al. 2013, within 0.5% of that paper's best fit, which
    # Colossus has as WMAP9-only. The amplitude is moved from a pivot of 0.002/Mpc.
    "WMAP 9": convert(ombh2=0.02264, omch2=0.1138, h=0.7, ns=0.972, sigma8=0.821, mnu=0.0, **_LCDM)
    | convert(As=2.41e-9 * 25 ** (0.972 - 1)),
}
