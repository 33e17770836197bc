"""Each code's error against its own source."""

from pathlib import Path

import numpy as np
from codes import Camb, CosmoPower, Euclid, MiraTitan

import emulib
from emulib.validation.result import percent

_COSMOPOWER_RANGES = {
    "ombh2": (0.01875, 0.02625),
    "omch2": (0.05, 0.255),
    "h": (0.64, 0.82),
    "ns": (0.84, 1.1),
    "logA": (1.61, 3.91),
    "c_min": (2, 4),
    "eta_0": (0.5, 1),
}


def _draws(ranges, count):
    rng = np.random.default_rng(0)
    return [{name: rng.uniform(*ends) for name, ends in ranges.items()} for _ in range(count)]


def _figures(errors):
    return f"{percent(np.sqrt(np.mean(np.square(errors))))} ({percent(np.abs(errors).max())})"


def of_cosmopower():
    """On 40 cosmologies in its domain, against CAMB with HMcode-2016 and massless neutrinos."""
    peer, z, errors = CosmoPower(), np.array([0, 0.5, 1, 2, 3.5, 5]), []
    kept = peer.k >= 1e-4
    for c in _draws(_COSMOPOWER_RANGES, 40):
        given = {name: c[name] for name in ("ombh2", "omch2", "ns")} | {
            "H0": 100 * c["h"],
            "mnu": 0,
        }
        given |= {
            "As": 1e-10 * np.exp(c["logA"]),
            "HMCode_A_baryon": c["c_min"],
            "HMCode_eta_baryon": c["eta_0"],
        }
        truth = Camb().call((given, z), peer.k[kept], 50, "mead2016")
        errors.append(peer.call(peer.prepare([c], z))[:, kept] / truth - 1)
    return _figures(errors)


def against_sources():
    """The rms error, with the worst in brackets, by the name of the code."""
    checks = Path(__file__).parent.parent / "datasets/hmcode-checks/anywhere.nc"
    coyote = emulib.load_card("coyote").errors["power"]
    return {
        "hmcode": _figures(emulib.validate(emulib.load("hmcode"), checks).errors("power")),
        "coyote": f"{percent(coyote['rms'])} ({percent(coyote['worst'])})",
        CosmoPower.name: of_cosmopower(),
        MiraTitan.name: "its runs are not at hand",
        Euclid.name: "its runs are not at hand",
    }


if __name__ == "__main__":
    for name, figures in against_sources().items():
        print(f"{name}: {figures}")
