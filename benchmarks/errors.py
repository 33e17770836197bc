"""Each code's error against its own source, and how far the N-body emulators are from hmcode."""

from pathlib import Path

import numpy as np
from codes import Camb, CosmoPower, Euclid, MiraTitan

import emulib
from emulib.uncertainty.validation import percent

_COSMOPOWER_RANGES = {
    "ombh2": (0.01875, 0.02625),
    "omch2": (0.05, 0.255),
    "h": (0.64, 0.82),
    "ns": (0.84, 1.1),
    "logA": (1.61, 3.91),
    "c_min": (2, 4),
    "eta_0": (0.5, 1),
}
_SHARED_RANGES = {
    "ommh2": (0.135, 0.148),
    "ombh2": (0.0216, 0.0234),
    "h": (0.64, 0.7),
    "ns": (0.92, 1),
    "As": (1.95e-9, 2.15e-9),
    "w0": (-1.1, -0.9),
    "wa": (-0.3, 0.3),
    "mnu": (0.02, 0.15),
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


def between_models():
    """hmcode against each, on 40 cosmologies that all cover, for k 0.01 to 5/Mpc and z to 2."""
    hmcode, coyote, titan, euclid = (
        emulib.load("hmcode"),
        emulib.load("coyote"),
        MiraTitan(),
        Euclid(),
    )
    z, errors = np.array([0, 0.5, 1, 2]), {titan.name: [], euclid.name: [], "coyote": []}
    k = np.geomspace(0.01, 5, 200)

    def on_k(own_k, rows):
        return np.exp([np.interp(np.log(k), np.log(own_k), np.log(row)) for row in rows])

    for c in _draws(_SHARED_RANGES, 40):
        power, every = hmcode.power(k, z, **c), hmcode.derived(**c)
        c = {name: every[name] for name in titan.centre}
        errors[titan.name].append(power / on_k(*titan.call(titan.prepare([c], z))) - 1)
        theirs = {"Omb": "Omega_b", "Omm": "Omega_m", "w": "w0"}
        own_k, boost = euclid.call(
            ({name: every[theirs.get(name, name)] for name in euclid.centre}, z)
        )
        errors[euclid.name].append(
            power / hmcode.linear_power(k, z, **c) / on_k(own_k * c["h"], boost.values()) - 1
        )
        c |= {"wa": 0, "mnu": 0}
        errors["coyote"].append(hmcode.power(k, z, **c) / coyote.power(k, z, **c) - 1)
    return {name: _figures(found) for name, found in errors.items()}


if __name__ == "__main__":
    for name, figures in between_models().items():
        print(f"hmcode against {name}: {figures}")
