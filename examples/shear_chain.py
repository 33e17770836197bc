"""A mock shear survey, made with CAMB and fitted with `hmcode` in Cobaya.

    python examples/shear_chain.py [--quick] [--figure FILE.png]

The mock has no noise, so any offset of the best fit is the emulator's. --quick only shows that the
script works.
"""

import argparse
import logging
from types import SimpleNamespace

import camb
import cobaya
import numpy as np
from getdist import plots

from emulib.cosmology import ShearSpectrum, convert

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("--quick", action="store_true")
parser.add_argument("--figure", default="shear_chain.png")
options = parser.parse_args()

# The survey: 5,000 square degrees, and four bins of 2.5 galaxies per square arcminute.
z = np.linspace(0, 2.5, 251)
nz = [z * np.exp(-0.5 * ((z - mean) / 0.15) ** 2) for mean in (0.3, 0.55, 0.8, 1.2)]
edges = np.geomspace(30, 3000, 16)
ell = np.sqrt(edges[1:] * edges[:-1])
modes = 5000 / 41253 * np.diff(edges**2)
noise = 0.26**2 / (2.5 * (180 * 60 / np.pi) ** 2) * np.eye(len(nz))

# The mock.
fixed = {"ombh2": 0.0224, "mnu": 0.0 if options.quick else 0.06}
truth = {"Omega_m": 0.31, "S8": 0.8, "h": 0.68, "ns": 0.965, "logT_AGN": 7.8}
c = convert(**fixed, **truth)
settings = camb.set_params(
    **{name: c[name] for name in ("H0", "ombh2", "omch2", "mnu", "ns")},
    num_massive_neutrinos=3 if c["mnu"] else 0,
    halofit_version="mead2020_feedback",
    HMCode_logT_AGN=c["logT_AGN"],
    WantCls=False,
)
kmax = 20 if options.quick else 100
settings.set_matter_power(np.linspace(2.5, 0, 26), kmax=kmax, nonlinear=True)
results = camb.get_results(settings)
results.Params.InitPower.As *= (c["sigma8"] / results.get_sigma8_0()) ** 2
results.calc_power_spectra()
exact = results.get_matter_power_interpolator(hubble_units=False, k_hunit=False, extrap_kmax=1e4)
source = SimpleNamespace(power=lambda k, z, **_: exact.P(z, k))
mock = ShearSpectrum(source, z, nz, ell)(**fixed, **truth).T
weight = np.linalg.inv(mock + noise)

# The fit, with a Gaussian covariance.
shear = ShearSpectrum("hmcode", z, nz, ell, extrapolate=True)


def log_likelihood(Omega_m, S8, h, ns, logT_AGN):
    predicted = shear(Omega_m=Omega_m, S8=S8, h=h, ns=ns, logT_AGN=logT_AGN, **fixed).T
    residual = (predicted - mock) @ weight
    return -np.einsum("l,lij,lji", modes, residual, residual) / 4


priors = {
    "Omega_m": ({"min": 0.24, "max": 0.42}, 0.01, r"\Omega_m"),
    "S8": ({"min": 0.7, "max": 0.9}, 0.003, "S_8"),
    "h": ({"dist": "norm", "loc": 0.68, "scale": 0.02}, 0.01, "h"),
    "ns": ({"dist": "norm", "loc": 0.965, "scale": 0.02}, 0.01, "n_s"),
    "logT_AGN": ({"min": 7.3, "max": 8.3}, 0.05, r"\log T_\mathrm{AGN}"),
}
params = {
    name: {"prior": prior, "ref": truth[name] + step, "proposal": step, "latex": latex}
    for name, (prior, step, latex) in priors.items()
}
info = {"likelihood": {"shear": log_likelihood}, "params": params, "debug": logging.WARNING}
mcmc = {"seed": 1, "Rminus1_stop": 0.005, "max_samples": 200 if options.quick else np.inf}
_, sampler = cobaya.run(info | {"sampler": {"mcmc": mcmc}})
chain = sampler.samples(skip_samples=0.2, to_getdist=True)
minimize = {"method": "scipy", "best_of": 1, "override_scipy": {"method": "Powell"}}
_, minimizer = cobaya.run(info | {"sampler": {"minimize": minimize}})
best = minimizer.products()["minimum"]

print("| | truth | posterior | offset of the mean | offset of the best fit |")
print("|---|---|---|---|---|")
for name in ("Omega_m", "S8"):
    mean, sigma = chain.mean(name), chain.std(name)
    offsets = [f"{(value - truth[name]) / sigma:+.2f} sigma" for value in (mean, best[name])]
    print(f"| `{name}` | {truth[name]} | {mean:.4f} ± {sigma:.4f} | {' | '.join(offsets)} |")

corner = plots.get_subplot_plotter(width_inch=6)
corner.triangle_plot(chain, ["Omega_m", "S8", "logT_AGN"], filled=True, markers=truth)
corner.export(options.figure, dpi=110)
