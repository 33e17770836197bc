"""A survey with DES Y1's layout, and its statistics as CCL computes them."""

import contextlib

import numpy as np
import pyccl
from scipy.special import erf

from emulib.cosmology import convert

Z = np.linspace(0, 2.5, 251)
SOURCES = np.array(
    [
        Z * np.exp(-0.5 * ((Z - mean) / width) ** 2) * (1 + 0.2 * np.sin(90 * Z))
        for mean, width in ((0.25, 0.17), (0.45, 0.18), (0.7, 0.18), (0.9, 0.25))
    ]
)
LENSES = np.array(
    [erf((Z - low) / 0.03) - erf((Z - low - 0.15) / 0.03) for low in np.arange(1, 6) * 0.15]
)
COSMOLOGY = dict(Omega_m=0.3, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, mnu=0.06)
NUISANCE = dict(
    bias=[1.45, 1.55, 1.65, 1.8, 2.0],
    magnification=[0.4, 0.3, 1.7, 1.9, -0.5],
    dz_lenses=[0.008, -0.005, 0.006, 0.0, -0.01],
    m=[0.012, -0.02, 0.03, 0.0],
    dz_sources=[-0.011, -0.019, 0.009, -0.018],
    A_IA=1.2,
    eta_IA=-1.5,
)


@contextlib.contextmanager
def converged_ccl(last_k=1e5):
    """Finer grids, for the cosmologies that are made inside."""
    pyccl.spline_params.K_MAX, pyccl.spline_params.DLOGK_INTEGRATION = last_k, 0.002
    pyccl.spline_params.ELL_MIN_CORR, pyccl.spline_params.ELL_MAX_CORR = 1e-2, 1e7
    pyccl.spline_params.N_ELL_CORR = 50_000
    try:
        yield
    finally:
        pyccl.spline_params.reload()


def ccl_cosmology(cosmology, **options):
    c = convert(**{"nnu": 3.044, "mass_split": "equal", "w0": -1.0, "wa": 0.0} | cosmology)
    return pyccl.Cosmology(
        **dict(Omega_c=c["omch2"] / c["h"] ** 2, Omega_b=c["Omega_b"], Omega_k=c.get("omk", 0.0)),
        **dict(h=c["h"], n_s=c["ns"], sigma8=c["sigma8"], w0=c["w0"], wa=c["wa"]),
        **dict(m_nu=c["mnu"], mass_split=c["mass_split"], Neff=c["nnu"]),
        **options,
    )


def _stretch(own, a):
    """The radial distance over the transverse, at ascending scale factors that end at 1."""
    ratio = own.comoving_radial_distance(a[:-1]) / own.comoving_angular_distance(a[:-1])
    return np.append(ratio, 1)


def ccl_power(own, model, cosmology):
    """The model's spectrum for CCL, which takes k = ell / chi at the radial distance."""
    k, a = np.geomspace(1e-5, 1e5, 1500), np.linspace(0.2, 1, 80)
    table = [
        model.power(k * factor, np.array([1 / own_a - 1]), extrapolate=True, **cosmology)[0]
        for own_a, factor in zip(a, _stretch(own, a), strict=True)
    ]
    return pyccl.Pk2D(a_arr=a, lk_arr=np.log(k), pk_arr=np.log(table), is_logp=True)


def ccl_tracers(own, nuisance, z=Z, sources=SOURCES, lenses=LENSES, finer=5, **options):
    """The sources and the lenses. CCL splines n(z), so it is given `finer` samples of the lines."""
    at = np.linspace(0, z[-1] + 0.05, finer * len(z))
    # In curved space, CCL also takes the area of a local field's shell from the radial distance.
    area = _stretch(own, 1 / (1 + at[::-1]))[::-1] if own["Omega_k"] else 1.0
    alignment = area * nuisance["A_IA"] * ((1 + at) / 1.62) ** nuisance["eta_IA"]

    def shifted(nz, dz):
        return at, np.interp(at - dz, z, nz, 0, 0)

    shears = [
        pyccl.WeakLensingTracer(own, dndz=shifted(*each), ia_bias=(at, alignment), **options)
        for each in zip(sources, nuisance["dz_sources"], strict=True)
    ]
    densities = []
    for index, nz in enumerate(lenses):
        flat = np.ones_like(at)
        if "magnification" in nuisance:
            options["mag_bias"] = at, flat * (nuisance["magnification"][index] + 2) / 5
        dndz, bias = (
            shifted(nz, nuisance["dz_lenses"][index]),
            (at, flat * area * nuisance["bias"][index]),
        )
        densities.append(
            pyccl.NumberCountsTracer(own, dndz=dndz, bias=bias, has_rsd=False, **options)
        )
    return shears, densities


def ccl_spectra(own, tracers, m, ell, **options):
    """C_ell, by the names of `TwoPoint`."""
    fields, count = [*tracers[0], *tracers[1]], len(tracers[0])
    found = np.zeros((len(fields), len(fields), len(ell)))
    for i, j in zip(*np.triu_indices(len(fields)), strict=True):
        found[i, j] = found[j, i] = pyccl.angular_cl(own, fields[i], fields[j], ell, **options)
    factors = 1 + np.append(m, np.zeros(len(tracers[1])))
    found *= np.outer(factors, factors)[:, :, None]
    shear, density = slice(count), slice(count, None)
    return {
        "shear": found[shear, shear],
        "galaxy_shear": found[density, shear],
        "galaxy": found[density, density],
    }


def spectrum_errors(found, expected):
    """The largest of each statistic's, as a fraction of it.

    A cross-spectrum under a tenth of the geometric mean of its auto-spectra is measured against
    that mean.
    """
    s, g = (np.sqrt(np.einsum("iil->il", expected[name])) for name in ("shear", "galaxy"))
    errors = {}
    for name, (a, b) in {"shear": (s, s), "galaxy_shear": (g, s), "galaxy": (g, g)}.items():
        mean, size = a[:, None] * b, np.abs(expected[name])
        errors[name] = np.max(
            np.abs(found[name] - expected[name]) / np.where(size < mean / 10, mean, size)
        )
    return errors
