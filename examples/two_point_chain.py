"""A 3x2pt chain with NumPyro's NUTS, on a mock of DES Y1 or on your own SACC or FITS file.

    pip install numpyro "emulib[camb,ccl,surveys]"
    python examples/two_point_chain.py [FILE] [--skip NAME ...] [--quick] [--figure FILE.png]

The mock is computed by CCL with CAMB and has no noise, so any offset of the best fit is emulib's. A
file is fitted on all its scales: set your own cuts and priors below. --quick only shows that the
script works: it takes rough data, and samples a Gaussian around the best fit.
"""

import argparse
import time

import jax
import numpy as np
import numpyro
import pyccl
from getdist import MCSamples, plots
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.optimize import least_squares
from scipy.special import erf

from emulib.cosmology import SurveyData, TwoPoint, convert

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("file", nargs="?")
parser.add_argument("--skip", nargs="+", default=[], metavar="NAME")
parser.add_argument("--quick", action="store_true")
parser.add_argument("--figure", default="two_point_chain.png")
options = parser.parse_args()
chains, warmup, draws = (1, 30, 100) if options.quick else (2, 100, 700)
numpyro.set_host_device_count(chains)
numpyro.enable_x64()
jax.config.update("jax_disable_most_optimizations", options.quick)

FIXED = {"mnu": 0.06}
# The mean and the width of each Gaussian prior. The mock's truth is at the means.
COSMOLOGY = {"Omega_m": (0.3, 0.1), "S8": (0.8, 0.2), "h": (0.68, 0.02), "ns": (0.965, 0.02)}
COSMOLOGY |= {"ombh2": (0.0224, 0.0004), "logT_AGN": (7.8, 0.1)}
ALIGNMENTS = {"A_IA": (0.5, 2.0), "eta_IA": (0.0, 1.0)}
SOURCES = {"m": (0.0, 0.023), "dz_sources": (0.0, 0.015)}
LENSES = {"bias": (1.7, 1.0), "dz_lenses": (0.0, 0.008)}


def priors_of(survey):
    priors = COSMOLOGY | (ALIGNMENTS if survey.sources is not None else {})
    for own, bins in ((SOURCES, survey.sources), (LENSES, survey.lenses)):
        count = 0 if bins is None else len(bins)
        priors |= {f"{name}_{i}": prior for name, prior in own.items() for i in range(count)}
    return priors


def des_y1():
    """Its four bins of sources, five of lenses, 20 angles, and roughly its n(z) and cuts."""
    z = np.linspace(0, 2, 201)
    shapes = (0.28, 0.17), (0.45, 0.18), (0.7, 0.18), (0.9, 0.25)
    sources = [z * np.exp(-0.5 * ((z - mean) / width) ** 2) for mean, width in shapes]
    lenses = [erf((z - low) / 0.03) - erf((z - low - 0.15) / 0.03) for low in 0.15 * np.r_[1:6]]
    edges = np.geomspace(2.5, 250, 21)
    how = dict(limber=True, rsd=False, extrapolate=True)  # as in the mock
    survey = TwoPoint("hmcode", z, sources, lenses, theta_edges=edges, **how)
    alone = np.where(np.eye(5), [43, 27, 20, 16, 14], np.inf)
    cuts = dict(xi_plus=(4.5, 250), xi_minus=(55, 250), gamma_t=([64, 40, 30, 24, 21], 250))
    return survey.cut(**cuts, w=(alone, 250))


def in_ccl(survey, truth):
    """The survey's vector, in CCL's flat sky. With --quick, CCL takes its own fitting formulae."""
    c = convert(**FIXED, **{name: truth[name] for name in COSMOLOGY})
    camb = {"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": c["logT_AGN"], "kmax": 100}
    source = {"matter_power_spectrum": "camb", "extra_parameters": {"camb": camb}}
    # CCL's transforms ring if they end at its usual ell.
    pyccl.spline_params.ELL_MAX_CORR, pyccl.spline_params.N_ELL_CORR = 1e7, 20_000
    cosmology = pyccl.Cosmology(
        **dict(Omega_c=c["omch2"] / c["h"] ** 2, Omega_b=c["Omega_b"], h=c["h"], n_s=c["ns"]),
        **dict(sigma8=c["sigma8"], m_nu=c["mnu"], mass_split="equal"),
        **({"transfer_function": "eisenstein_hu"} if options.quick else source),
    )
    z, level = survey.z, np.ones_like(survey.z)
    sources = [
        pyccl.WeakLensingTracer(cosmology, dndz=(z, nz), ia_bias=(z, truth["A_IA"] * level))
        for nz in survey.sources
    ]
    lenses = [
        pyccl.NumberCountsTracer(
            cosmology, dndz=(z, nz), bias=(z, truth[f"bias_{i}"] * level), has_rsd=False
        )
        for i, nz in enumerate(survey.lenses)
    ]
    kinds = {"xi_plus": (sources, sources, "GG+"), "xi_minus": (sources, sources, "GG-")}
    kinds |= {"gamma_t": (lenses, sources, "NG"), "w": (lenses, lenses, "NN")}
    ell = np.geomspace(1, 3e5, 30 if options.quick else 250)
    x, weights = np.polynomial.legendre.leggauss(3)
    theta = survey.theta_edges @ np.array([1 - x, 1 + x]) / 2
    found = {}
    for name, i, j in set(survey.entries[["statistic", "i", "j"]].tolist()):
        first, second, kind = kinds[name]
        c_ell = pyccl.angular_cl(
            cosmology, first[i], second[j], ell, limber_integration_method="spline"
        )
        c_ell *= np.exp(-((ell / 1e5) ** 2))
        xi = pyccl.correlation(cosmology, ell=ell, C_ell=c_ell, theta=theta.ravel() / 60, type=kind)
        found[name, i, j] = np.average(xi.reshape(theta.shape), axis=1, weights=weights * theta)
    return [found[name, i, j][index] for name, i, j, index, _ in survey.entries.tolist()]


if options.file:
    measured, truth = SurveyData.read(options.file, skip=options.skip, extrapolate=True), None
else:
    survey = des_y1()
    truth = {name: mean for name, (mean, _) in priors_of(survey).items()}
    start = time.process_time()
    mock = in_ccl(survey, truth)
    seconds_in_ccl = time.process_time() - start
    noise = dict(
        source_density=1.5, lens_density=[0.013, 0.034, 0.051, 0.03, 0.009], shape_noise=0.27
    )
    covariance = survey.gaussian_covariance(f_sky=1321 / 41253, **noise, **FIXED, **truth)
    measured = SurveyData(survey, mock, covariance)

priors = priors_of(measured.survey)
names, (means, widths) = list(priors), np.transpose(list(priors.values()))


def residuals(x):
    """Of the data, and then of the priors. They are NaN outside the model's domain under JAX."""
    return measured.residuals(**FIXED, **dict(zip(names, x, strict=True))), (x - means) / widths


# The best fit and the curvature there, with which NUTS sees a round posterior.
bounds = means - 2 * widths, means + 2 * widths
fit = least_squares(lambda x: np.hstack(residuals(x)), means, x_scale=widths, bounds=bounds)
axes = np.linalg.cholesky(np.linalg.inv(fit.jac.T @ fit.jac))


def potential(u):
    if options.quick:
        return u @ u / 2
    return sum(part @ part for part in residuals(fit.x + axes @ u)) / 2


start, cpu = time.perf_counter(), time.process_time()
nuts = numpyro.infer.NUTS(potential_fn=potential, step_size=0.4, adapt_mass_matrix=False)
mcmc = numpyro.infer.MCMC(
    nuts, num_warmup=warmup, num_samples=draws, num_chains=chains, progress_bar=False
)
first = np.random.default_rng(0).standard_normal((chains, len(names))).squeeze()
mcmc.run(jax.random.key(0), init_params=first, extra_fields=["num_steps"])
samples = fit.x + np.asarray(mcmc.get_samples(group_by_chain=True)) @ axes.T
extra = mcmc.get_extra_fields()
gradients = int(extra["num_steps"].mean() * chains * (warmup + draws))
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
spread, effective = split_gelman_rubin(samples).max() - 1, effective_sample_size(samples).min()
print(
    f"{len(measured.data)} data, {len(names)} parameters, and a least chi^2 of {2 * fit.cost:.3g}"
)
print(f"About {gradients} gradients in {seconds:.0f} s, with {cpu:.0f} s of CPU")
print(f"R - 1 up to {spread:.3f}, and at least {effective:.0f} effective samples")
print(f"{extra['diverging'].sum()} divergences")
if truth:
    hours = gradients * seconds_in_ccl / 3600
    print(f"As many values alone, from CCL with CAMB at {seconds_in_ccl:.1f} s: {hours:.0f} hours")

samples = samples.reshape(-1, len(names))
print("| | posterior |" + " truth | offset of the mean | offset of the best fit |" * bool(truth))
for name, column, best in zip(names, samples.T, fit.x, strict=True):
    cells = [f"`{name}`", f"{column.mean():.4f} ± {column.std():.4f}"]
    if truth:
        offsets = (np.array([column.mean(), best]) - truth[name]) / column.std()
        cells += [str(truth[name]), *(f"{offset:+.2f} sigma" for offset in offsets)]
    print(f"| {' | '.join(cells)} |")

labels = {"Omega_m": r"\Omega_m", "S8": "S_8", "A_IA": r"A_\mathrm{IA}", "bias_0": "b_0"}
chain = MCSamples(
    samples=samples, names=names, labels=[labels.get(n, n) for n in names], sampler="uncorrelated"
)
corner = plots.get_subplot_plotter(width_inch=6.5)
shown = [name for name in labels if name in names][: 1 if options.quick else None]
corner.triangle_plot(chain, shown, filled=True, markers=truth)
corner.export(options.figure, dpi=100)
