"""What other codes call the cosmological parameters, and what their names may mean.

The tables hold names in lower case and without underscores. Advice to rename is given only where a
name can mean nothing else, since following wrong advice corrupts a dataset without a trace.
"""

import re

_SAME = {
    "ommh2": "ommh2 omegamh2",
    "omch2": "omch2 omegach2 omegacdmh2",
    "ombh2": "ombh2 omegabh2",
    "sigma8": "sigma8",
    "As": "as scalaramp",
    "logA": "loga ln10^{10}as",
    "ns": "ns",
    "w0": "w w0 w0fld",
    "wa": "wa wafld",
    "mnu": "mnu summnu sigmamnu mnusum mnutot mnutotal",
    "nrun": "nrun alphas",
    "omk": "omk",
    "mass_split": "masssplit",
    "logT_AGN": "logtagn hmcodelogtagn",
    "A_baryon": "abaryon hmcodeabaryon",
    "eta_baryon": "etabaryon hmcodeetabaryon",
}
_OURS = {other: name for name, others in _SAME.items() for other in others.split()}
_OURS["omega0"] = "Omega_m"

_CAPITALISED = {"omegam": "Omega_m", "omegab": "Omega_b", "omegak": "omk", "neff": "nnu"}
"""With a capital, Omega is a fraction and N a count. Without, omega often includes h^2."""

_COLD = "write omch2 for Omega_c h^2; the fraction in cold dark matter is Omega_c"
_HUBBLE = "write H0 for km/s/Mpc, or h for a hundredth of that"
_AMBIGUOUS = {
    "omegam": "write Omega_m for the fraction, or ommh2 for Omega_m h^2",
    "omegab": "write Omega_b for the fraction, or ombh2 for Omega_b h^2",
    "omegac": _COLD,
    "omegacdm": _COLD,
    "omegak": "write omk for the fraction in curvature, or omkh2 for Omega_k h^2",
    "h": _HUBBLE,
    "h0": _HUBBLE,
    "hubble": _HUBBLE,
    "s8": "write sigma8 for the rms in 8 Mpc/h, or S8 for sigma8 (Omega_m / 0.3)^0.5",
    "mncdm": "write mnu if it is the sum of all the neutrinos' masses, in eV",
    "neff": "write nnu if it is the effective number of neutrinos",
    "nnu": "write nnu if it is the effective number of neutrinos",
}

_DARK_ENERGY = (
    r"^(de|cpl)?w[0-9apz]?(de|fld|q|phi|cpl|lambda|today|now|pivot|const|eff|val\w*|param\w*)?$"
    r"|darkenergy|eos|equationofstate|quintessence|^dwd[az]$"
)
_RESEMBLANCES = {
    "mnu": r"neutrino|ncdm|hdm|^(?!n|delta|dn).*nu(h2|s|ev|mev|sum|tot\w*|mass\w*|frac\w*|\d)?$"
    r"|mnu|^sum(of)?m(ass\w*)?$|^nu(mass(?!ive|less)|sum|frac|dens)",
    "nnu": r"neff|nnu|^n(ur|rel\w*|massless|species)$|^d(elta)?n$|relativistic|darkradiation"
    r"|^(n|num\w*|eff\w*)(nu\w*|neutrino\w*)$|neutrino(num|count|species)",
    "w0": _DARK_ENERGY,
    "wa": _DARK_ENERGY,
    "nrun": r"running|ns?run|^dns?d|^run$|alphas$",
    "omk": r"curvature|^o(m|mega)?(k|curv)(h2|0)?$",
    "mass_split": r"hierarchy|ordering|ncdm|massive",
}
"""Names that may set one of our parameters in some other way, such as through a density."""


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def renaming(name: str) -> str | None:
    """Our name for the very quantity that another code calls `name`, if there is no doubt of it."""
    plain = _plain(name)
    if plain in _CAPITALISED and name.startswith(("Omega", "N")):
        return _CAPITALISED[plain]
    return _OURS.get(plain)


def advice(name: str) -> str | None:
    """What to write in place of a name that is not ours; None if it is another quantity."""
    plain = _plain(name)
    if renaming(name):
        return f"write {renaming(name)}"
    if plain not in _AMBIGUOUS or (_AMBIGUOUS[plain] == _COLD and name.startswith("Omega")):
        return None
    return f"it is ambiguous: {_AMBIGUOUS[plain]}"


def may_set(name: str) -> set[str]:
    """Those of our parameters for which no standard value may be assumed beside `name`."""
    return {ours for ours, like in _RESEMBLANCES.items() if re.search(like, _plain(name))}
