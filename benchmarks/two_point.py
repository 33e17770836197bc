"""`TwoPoint` beside CCL, jax-cosmo and Cobaya's DES likelihood: its time, and the differences.

    python benchmarks/two_point.py [PART ...] [--des DES_DATA]

The parts are speed, des_y3, jax, accuracy and limber. DES_DATA is a copy of
CobayaSampler/des_data: its n(z) then serve in every part, and the part des compares with
`des_y1.joint`.
"""

import timing  # isort: skip

import argparse
import functools
import sys
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import codes
import likelihood
import numpy as np
import pyccl
from scipy.interpolate import CubicSpline

import emulib
from emulib.cosmology import TwoPoint

sys.path.append(str(Path(__file__).parent.parent / "tests"))
import mock_survey
from mock_survey import COSMOLOGY, NUISANCE

MODEL = emulib.load("hmcode")
ELL, EDGES = np.geomspace(20, 3000, 20), np.geomspace(2.5, 250, 21)
PLAIN = {name: value for name, value in NUISANCE.items() if name != "magnification"}
LIMBER = dict(limber=True, rsd=False)
TATT = dict(A2_IA=-1.4, eta2_IA=-2.5, bias_TA=1.0, stretch_lenses=[1, 1, 1, 1, 1.2])
CHANGES = {
    "plain": {},
    "feedback": {"logT_AGN": 8.0},
    "w0, wa, 0.3 eV in one": dict(Omega_m=0.26, w0=-0.8, wa=-0.6, mnu=0.3, mass_split="single"),
    "curved, normal hierarchy": dict(omk=0.05, mnu=0.12, mass_split="normal", sigma8=0.75),
}


def near(nuisance):
    """A new cosmology and new nuisance values."""
    scale = timing.near({"all": 1.0})["all"]
    return timing.near(COSMOLOGY), {n: np.multiply(v, scale).tolist() for n, v in nuisance.items()}


def speed(tables):
    """CCL gets our spectrum as a ready table, for nothing, and the quicker of its integrators."""
    power = mock_survey.ccl_power(mock_survey.ccl_cosmology(COSMOLOGY), MODEL, COSMOLOGY)
    kinds = {"shear": ["GG+", "GG-"], "galaxy_shear": ["NG"], "galaxy": ["NN"]}
    wide, theta = np.geomspace(1, 6e4, 100), np.sqrt(EDGES[1:] * EDGES[:-1]) / 60

    def ccl(point, real, method):
        own, nuisance = mock_survey.ccl_cosmology(point[0]), point[1]
        tracers = mock_survey.ccl_tracers(own, nuisance, *tables, finer=1)
        how = dict(p_of_k_a=power, limber_integration_method=method)
        spectra = mock_survey.ccl_spectra(own, tracers, nuisance["m"], wide if real else ELL, **how)
        for name, values in spectra.items() if real else ():
            for i, j in np.ndindex(values.shape[:2]):
                for kind in kinds[name] if i <= j or name == "galaxy_shear" else ():
                    pyccl.correlation(own, ell=wide, C_ell=values[i, j], theta=theta, type=kind)

    print("| | `TwoPoint` | in a batch of 64 | CCL | ratio |\n|---|---|---|---|---|")
    for label, scales in (
        ("20 multipoles", {"ell": ELL}),
        ("20 angular bins", {"theta_edges": EDGES}),
    ):
        survey = TwoPoint(MODEL, *tables, **scales, **LIMBER)
        for more, nuisance in (("", PLAIN), (", with magnification", NUISANCE)):
            make = functools.partial(near, nuisance)

            def batch(make=make):
                points = [cosmology | own for cosmology, own in (make() for _ in range(64))]
                return {name: np.array([point[name] for point in points]) for name in points[0]}, {}

            def ours(point, survey=survey):
                return survey(**point[0], **point[1])

            timing.warm_up(ours, make, 1.0)
            best = timing.race({"one": (ours, make), "batch": (ours, batch)})
            theirs = {
                method: (functools.partial(ccl, real="ell" not in scales, method=method), make)
                for method in ("qag_quad", "spline")
            }
            times = best["one"], best["batch"] / 64, min(timing.race(theirs, rounds=1).values())
            cells = " | ".join(map(timing.duration, times))
            print(f"| {label}{more} | {cells} | {times[2] / times[0]:.0f} |", flush=True)


def des_y3(tables):
    """A vector with DES Y3's whole model, in spectra of cosmopower-jax at one redshift."""
    peer, alone = codes.CosmoPower(), (np.where(np.eye(5), 0, np.inf), 250)
    contenders = {"peer": (peer.call, lambda: peer.prepare([timing.near(peer.centre)], 0.5))}
    for label, nuisance, how in (
        ("Limber, linear alignments", NUISANCE, LIMBER),
        ("exact, in redshift space", NUISANCE, {}),
        ("and TATT and stretches", NUISANCE | TATT, {}),
    ):
        survey = TwoPoint("halofit", *tables, theta_edges=EDGES, **how).cut(w=alone)
        contenders[label] = (
            lambda point, survey=survey: survey.vector(**point[0], **point[1]),
            functools.partial(near, nuisance),
        )
    for contender in contenders.values():
        timing.warm_up(*contender, 1.0)
    best = timing.race(contenders)
    print("| | a call | in spectra of cosmopower-jax |\n|---|---|---|")
    for label, seconds in best.items():
        print(f"| {label} | {timing.duration(seconds)} | {seconds / best['peer']:.1f} |")


def beside_jax_cosmo(tables):
    """jax-cosmo has Eisenstein and Hu's spectrum with Halofit, and a smooth n(z) of its own.

    Its gradient is left out, as that takes minutes to compile.
    """
    import jax
    import jax_cosmo as jc

    jax.config.update("jax_enable_x64", True)
    survey = TwoPoint(MODEL, *tables, ell=ELL, extrapolate=True, **LIMBER)

    def theirs(p):
        def bins(name):
            shape = jc.redshift.smail_nz
            shifted = enumerate(p[name])
            return [
                jc.redshift.systematic_shift(shape(2, 2, 0.3 + 0.1 * i, zmax=2.5), dz, zmax=2.5)
                for i, dz in shifted
            ]

        baryons = p["ombh2"] / p["h"] ** 2
        cosmology = jc.Cosmology(
            p["Omega_m"] - baryons, baryons, p["h"], p["ns"], p["sigma8"], 0.0, -1.0, 0.0
        )
        alignments = jc.bias.des_y1_ia_bias(p["A_IA"], p["eta_IA"], 0.62)
        probes = [
            jc.probes.WeakLensing(bins("dz_sources"), alignments, list(p["m"])),
            jc.probes.NumberCounts(
                bins("dz_lenses"), list(map(jc.bias.constant_linear_bias, p["bias"]))
            ),
        ]
        return jc.angular_cl.angular_cl(cosmology, ELL, probes)

    def make():
        cosmology, nuisance = near(PLAIN)
        return {name: np.array(value) for name, value in (cosmology | nuisance).items()}

    print("| under `jit` | compiling | a call |\n|---|---|---|")
    contenders, compiling = {}, {}
    functions = {
        "`TwoPoint`": lambda p: survey.vector(**p),
        "a likelihood's gradient from it": jax.grad(lambda p: (survey.vector(**p) ** 2).sum()),
        "jax-cosmo": theirs,
    }
    for label, function in functions.items():
        start = time.process_time()
        jax.block_until_ready((compiled := jax.jit(function))(make()))
        compiling[label] = time.process_time() - start
        contenders[label] = (lambda p, f=compiled: jax.block_until_ready(f(p)), make)
    for label, seconds in timing.race(contenders).items():
        print(f"| {label} | {timing.duration(compiling[label])} | {timing.duration(seconds)} |")


def with_camb(cosmology):
    """The spectrum of HMcode-2020, as CCL gets it from CAMB."""
    camb = {"halofit_version": "mead2020", "kmax": 100, "dark_energy_model": "ppf"}
    if "logT_AGN" in cosmology:
        camb |= {"halofit_version": "mead2020_feedback", "HMCode_logT_AGN": cosmology["logT_AGN"]}
    own = mock_survey.ccl_cosmology(
        cosmology, matter_power_spectrum="camb", extra_parameters={"camb": camb}
    )
    power = own.get_nonlin_power()
    return SimpleNamespace(power=lambda k, z, **_: power(k, 1 / (1 + z), own))


def accuracy(tables):
    survey = TwoPoint(MODEL, *tables, ell=ELL, extrapolate=True, **LIMBER)
    print("| cosmology | CCL's spectrum | shear | galaxy-galaxy lensing | clustering |")
    print("|---|---|---|---|---|")
    for label, change in CHANGES.items():
        cosmology = COSMOLOGY | change
        found = survey(**cosmology, **NUISANCE)
        # CCL extrapolates the level spectrum of HMcode's stars, so that ends at its usual k.
        for name, source, last_k in (("ours", MODEL, 1e5), ("CAMB's", with_camb(cosmology), 1e3)):
            with mock_survey.converged_ccl(last_k):
                own = mock_survey.ccl_cosmology(cosmology)
                tracers = mock_survey.ccl_tracers(own, NUISANCE, *tables, n_samples=1024)
                power = mock_survey.ccl_power(own, source, cosmology)
                how = dict(p_of_k_a=power, limber_integration_method="spline")
                expected = mock_survey.ccl_spectra(own, tracers, NUISANCE["m"], ELL, **how)
                errors = mock_survey.spectrum_errors(found, expected).values()
                print(
                    f"| {label} | {name} | {' | '.join(f'{e:.3%}' for e in errors)} |", flush=True
                )


def limber(tables):
    """Beside CCL's exact integral in redshift space (Fang et al. 2020, arXiv:1911.11947)."""
    z, _, lenses = tables
    ell, cosmology = np.array([2, 5, 10, 20, 50, 100, 200]), COSMOLOGY | {"mnu": 0.0}
    own, fine = mock_survey.ccl_cosmology(cosmology), np.linspace(0, z[-1], 5 * len(z))
    linear = SimpleNamespace(power=MODEL.linear_power)
    powers = (mock_survey.ccl_power(own, source, cosmology) for source in (MODEL, linear))
    how = dict(zip(("p_of_k_a", "p_of_k_a_lin"), powers, strict=True))
    how |= dict(l_limber=1000, fkem_Nchi=4000, fkem_chi_min=10.0)
    found = [
        TwoPoint(MODEL, z, None, lenses, ell=ell, **each)(bias=1.5, **cosmology)["galaxy"]
        for each in ({}, LIMBER)
    ]
    print(f"| lens bin | | {' | '.join(map(str, ell))} |\n|---|---|{'---|' * len(ell)}")
    for index, nz in enumerate(lenses):
        dndz, bias = (fine, np.interp(fine, z, nz)), (fine, 1.5 + 0 * fine)
        tracer = pyccl.NumberCountsTracer(own, dndz=dndz, bias=bias, has_rsd=True)
        expected = pyccl.angular_cl(own, tracer, tracer, ell, **how)
        for label, ours in zip(("the default", "Limber"), found, strict=True):
            errors = ours[index, index] / expected - 1
            print(f"| {index} | {label} | {' | '.join(f'{error:+.2%}' for error in errors)} |")


def des(tables, folder):
    """Both sides have `hmcode`'s spectrum. Then Cobaya's conventions are taken up one at a time."""
    with tempfile.TemporaryDirectory() as packages:
        likelihoods = {"joint": {"class": "des_y1.joint"}}
        model = likelihood.build(
            likelihood.install(folder, Path(packages)), likelihood.EMULIB, likelihoods
        )
    joint, cosmology = model.likelihood["joint"], COSMOLOGY | {"As": 2.1e-9}
    del cosmology["sigma8"]
    point = dict(omegam=0.3, omegab=0.0224 / 0.68**2, H0=68, ns=0.965, As=2.1e-9, mnu=0.06, w=-1)
    nuisance = PLAIN | {"A_IA": 0.5, "eta_IA": 0.0}
    point |= {"DES_AIA": nuisance["A_IA"], "DES_alphaIA": nuisance["eta_IA"]}
    for ours, theirs in dict(bias="b", m="m", dz_sources="DzS", dz_lenses="DzL").items():
        point |= {f"DES_{theirs}{i + 1}": value for i, value in enumerate(nuisance[ours])}
    (expected, sizes), items = (
        likelihood.reference(model, point)["joint"],
        np.array(joint.used_items),
    )

    def row(label, found):
        values = [list(found.values())[kind][i, j, index] for kind, i, j, index in items]
        errors = np.abs(values - expected) / sizes
        cells = " | ".join(f"{errors[items[:, 0] == kind].max():.2%}" for kind in range(4))
        print(f"| {label} | {cells} |")

    def flat_sky(nuisance, spin, nodes=joint.ls_bessel):
        """Cobaya's own sums of Bessel functions, from ell = 2 to 50,000, over our C_ell."""
        ell = joint.ls_bessel
        spectra = TwoPoint(MODEL, *tables, ell=nodes, extrapolate=True, **LIMBER)(
            **cosmology, **nuisance
        )
        spectra = {name: CubicSpline(nodes, own, axis=2)(ell) for name, own in spectra.items()}
        factor = 1 if spin else (ell + 0.5) ** 2 / np.sqrt((ell + 2) * (ell + 1) * ell * (ell - 1))
        j0, j2, j4 = joint.bessel_cache
        shear, lensing = spectra["shear"] * factor**2, spectra["galaxy_shear"] * factor
        return dict(enumerate([shear @ j0, shear @ j4, lensing @ j2, spectra["galaxy"] @ j0]))

    print("| | xi+ | xi- | gamma_t | w |\n|---|---|---|---|---|")
    row(
        "`TwoPoint`",
        TwoPoint(MODEL, *tables, theta=joint.theta_bins, **LIMBER)(**cosmology, **nuisance),
    )
    row("on a flat sky", flat_sky(nuisance, True))
    row("and without the shear's factor in ell", flat_sky(nuisance, False))
    nuisance["A_IA"] *= 0.0134 / 0.013877
    row("and with 0.0134 in the alignments", flat_sky(nuisance, False))
    # Its sums take a cubic spline of n(z) at its own redshifts.
    z = tables[0]
    splined = [
        [spline(z - dz) * (z >= dz) for spline, dz in zip(splines, nuisance[name], strict=True)]
        for splines, name in ((joint.zbin_sp, "dz_sources"), (joint.zbin_w_sp, "dz_lenses"))
    ]
    fine = np.linspace(z[0], z[-1], 5 * len(z))
    tables = fine, *(CubicSpline(z, rows, axis=1)(fine) for rows in splined)
    nuisance["m"] = (1 + np.array(nuisance["m"])) * np.trapezoid(splined[0], z) - 1
    nuisance |= {"dz_sources": 0, "dz_lenses": 0}
    row("and with n(z) splined, and not normalised again", flat_sky(nuisance, False))
    nodes = np.append(np.arange(2, 96, 4), np.geomspace(100, 50_000, 50))
    row("and with a spline through its 74 multipoles", flat_sky(nuisance, False, nodes))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--des", type=Path, metavar="DES_DATA")
    options = parser.parse_args()
    parts = {
        "speed": speed,
        "accuracy": accuracy,
        "limber": limber,
        "jax": beside_jax_cosmo,
        "des_y3": des_y3,
    }
    tables = mock_survey.Z, mock_survey.SOURCES, mock_survey.LENSES
    if options.des:
        files = (options.des / f"DES_1YR_final_nz_{kind}.dat" for kind in ("source", "lens"))
        sources, lenses = (np.loadtxt(file).T for file in files)
        tables = sources[1], sources[3:], lenses[3:]
        parts["des"] = functools.partial(des, folder=options.des)
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()}; choose from {', '.join(parts)}")
    warnings.filterwarnings("ignore", "CCL does not properly use the hyperspherical")
    for name in options.parts or parts:
        parts[name](tables)
        print(flush=True)


if __name__ == "__main__":
    main()
