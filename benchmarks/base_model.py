"""What a base model gains on N-body suites with few runs, and what it costs.

    python benchmarks/base_model.py GOKU_HIGH.nc

The file has Goku's 36 runs of high resolution, imported as docs/importing.md shows. The other
suite is drawn from the Mira-Titan IV emulator (Moran et al. 2023), which needs pyccl.
"""

import sys
import time

import numpy as np

import emulib
from emulib.cosmology import default_emulator
from emulib.validation.result import percent
from emulib_backends.samplers import LatinHypercube

MIRA_TITAN = emulib.ParameterSpace(
    {
        "ommh2": (0.12, 0.155),
        "ombh2": (0.0215, 0.0235),
        "sigma8": (0.7, 0.9),
        "h": (0.55, 0.85),
        "ns": (0.85, 1.05),
        "w0": (-1.3, -0.8),
        "wa": (-1.0, 0.45),
        "mnu": (0, 0.6),
    }
)
Z, K = np.array([0, 0.25, 0.5, 1, 1.5, 2]), np.geomspace(0.01, 4.9, 80)


def mira_titan(runs, seed):
    """A Latin hypercube of spectra."""
    import pyccl

    source = pyccl.CosmicemuMTIVPk("tot")
    points = LatinHypercube(seed=seed).points(MIRA_TITAN, runs)
    spectra = []
    for ommh2, ombh2, sigma8, h, ns, w0, wa, mnu in points:
        densities = dict(Omega_c=(ommh2 - ombh2 - mnu / 93.14) / h**2, Omega_b=ombh2 / h**2)
        others = dict(h=h, sigma8=sigma8, n_s=ns, w0=w0, wa=wa, m_nu=mnu, mass_split="equal")
        spectra.append(source.get_pk2d(pyccl.Cosmology(**densities, **others))(K, 1 / (1 + Z)))
    power = emulib.Output("power", [emulib.Axis("z", Z), emulib.Axis("k", K, "1/Mpc")], "Mpc^3")
    return emulib.Table(MIRA_TITAN, points, (power,), {"power": np.array(spectra)})


def compare(name, data, test=None):
    """Print the default's error and training time, without a base and with its trial of one."""
    for base in (False, True):
        start = time.process_time()
        model = default_emulator(data, base=base).fit(data)
        seconds = time.process_time() - start
        line = f"{name}, base={base}: {percent(model.card.errors['power']['rms'])} rms by folds"
        if test is not None:
            line += f", {percent(emulib.validate(model, test).summary()['rms'])} on other runs"
        print(f"{line}; {seconds:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    compare("Goku, 36 runs", sys.argv[1])
    compare("Mira-Titan IV, 15 runs", mira_titan(15, seed=0), mira_titan(60, seed=1))
