"""`nbody`, `hmcode` and the N-body emulators against each other and against runs.

It makes the table and the plot of datasets/nbody/README.md.

    python benchmarks/nbody.py GOKU MFBOX.nc [PLOT.png]

GOKU is as for datasets/nbody/build.py, and MFBOX.nc is imported as docs/importing.md shows. It
needs gokunemu, dark_emulator2, pyccl and euclidemu2.
"""

import contextlib
import sys
import warnings
from pathlib import Path

import attrs
import euclidemu2
import matplotlib.pyplot as plt
import numpy as np

import emulib
from emulib.cosmology import Suite
from emulib.cosmology.power.nbody.sources import BINS, Sources, binned
from emulib.cosmology.power.nbody.suites import ratios_of
from emulib.emulators.on_base import as_base
from emulib.storage.datasets import as_table
from emulib_backends.samplers import Sobol
from emulib_backends.simulators import CCL, DarkEmulator2, GokuNEmu

DATASETS = Path(__file__).parents[1] / "datasets"
sys.path.insert(0, str(DATASETS / "nbody"))
import build  # noqa: E402

SHARED_BOX = emulib.ParameterSpace(
    {
        "ommh2": (0.12, 0.155),
        "ombh2": (0.0215, 0.0235),
        "h": (0.62, 0.73),
        "ns": (0.92, 1.0),
        "sigma8": (0.7, 0.9),
        "w0": (-1.3, -0.7),
        "wa": (-0.5, 0.5),
        "mnu": (0.06, 0.15),
    },
    [emulib.Constraint({"w0": 1, "wa": 1}, high=-0.3)],
)
"""About where all four emulators answer. A point that one refuses is dropped."""
POINTS, Z, K = 64, np.array([0, 0.5, 1, 2, 3]), np.geomspace(0.02, 10, 136)
hmcode, nbody, euclid = emulib.load("hmcode"), emulib.load("nbody"), euclidemu2.PyEuclidEmulator()

# Each code takes a cosmology in every spelling, z, and k in h/Mpc. It gives P in (Mpc/h)^3, with
# NaN past its ends, and raises `DomainError` outside its box.


def padded(z, k, last_z, last_k, power):
    found = np.full((len(z), len(k)), np.nan)
    found[np.ix_(z <= last_z, k <= last_k)] = power(z[z <= last_z], k[k <= last_k])
    return found


def standard(c):
    if c["nrun"] or abs(c["nnu"] - 3.044) > 0.005:
        raise emulib.DomainError("it has no nrun or nnu")
    return {name: c[name] for name in SHARED_BOX.names}


def ours(model, method="power"):
    return lambda c, z, k: getattr(model, method)(k, z, h_units=True, **standard(c))


def outside(simulator):
    def power(c, z, k):
        if "nrun" in simulator.BOX.fixed:
            standard(c)
        given = {name: c[name] for name in simulator.BOX.names}

        def inside(z, k):
            return simulator(simulator.BOX, k=k, z=z).run(**given)["power"]

        return padded(z, k, simulator.LAST_Z, simulator.K_RANGE[1], inside)

    return power


def mira_titan(c, z, k):
    def inside(z, k):
        code = CCL(CCL.MIRA_TITAN, nonlinear="mira_titan_iv", k=k * c["h"], z=z)
        return np.array(code.run(**standard(c))["power"]) * c["h"] ** 3

    return padded(z, k, 2.02, 5 / c["h"], inside)


def euclid_emulator(c, z, k):
    """Its boost, times the linear spectrum of `hmcode`."""
    names = dict(As="As", ns="ns", Omb="Omega_b", Omm="Omega_m", h="h", mnu="mnu", w="w0", wa="wa")

    def inside(z, k):
        linear = ours(hmcode, "linear_power")(c, z, k)
        try:
            nodes, boosts = euclid.get_boost({its: c[name] for its, name in names.items()}, list(z))
        except ValueError as error:
            raise emulib.DomainError(str(error)) from error
        return linear * [np.interp(k, nodes, boosts[row]) for row in range(len(z))]

    return padded(z, k, 3, 9.4, inside)


PEERS = {
    "GokuNEmu": outside(GokuNEmu),
    "Dark Emulator 2": outside(DarkEmulator2),
    "Mira-Titan IV": mira_titan,
    "EuclidEmulator2": euclid_emulator,
}


def cosmologies(runs):
    for point in runs.points:
        c = {"nrun": 0, "nnu": 3.044} | runs.space.fixed | runs.space.columns(point)
        c = emulib.cosmology.convert(**c)
        if not c["nrun"]:
            names = [name for name in SHARED_BOX.names if name != "sigma8"]
            names.append("As" if "As" in c else "sigma8")
            c |= hmcode.derived(**{name: c[name] for name in names})
        yield c


def spectra(code, runs, z, wavenumbers):
    """A code's spectra at some runs, with NaN at those that it refuses."""
    found = np.full((len(runs), len(z), len(wavenumbers[0])), np.nan)
    for row, (c, k) in enumerate(zip(cosmologies(runs), wavenumbers, strict=True)):
        used = (k >= 0.02) & (k <= 10)
        with contextlib.suppress(emulib.DomainError):
            found[row][:, used] = code(c, z.round(3), k[used])
    return found


def emulated(sources):
    """Each peer as a suite, at the same new cosmologies."""
    points = emulib.Table(SHARED_BOX, Sobol(seed=11).points(SHARED_BOX, POINTS))
    found = {name: spectra(code, points, Z, [K] * POINTS) for name, code in PEERS.items()}
    shared = np.all([np.isfinite(power[:, 0, 0]) for power in found.values()], axis=0)
    output = emulib.Output(
        "power", [emulib.Axis("z", Z), emulib.Axis("k", K, "h/Mpc")], "(Mpc/h)^3"
    )
    known = {each.suite.name: each.suite for each in sources.ratios}
    for name, power in found.items():
        runs = points.with_outputs([output], {"power": power}).take(shared)
        if name == "Mira-Titan IV":  # its shot noise is in Mpc^3
            yield attrs.evolve(known[name], runs=runs, shot_noise=known[name].shot_noise * 0.68**3)
        else:
            yield attrs.evolve(known.get(name, Suite(name, runs, (1000 / 3000) ** 3)), runs=runs)


def compared(sources, ratios):
    """Each code's binned errors on a suite, and the error bars of the consensus without it."""
    truth = ratios.runs.values["power"]
    if ratios.runs.outputs[0].units == "Mpc^3":
        truth = truth * ratios.points[:, hmcode.space.names.index("h"), None, None] ** 3

    def of(code):
        return spectra(code, ratios.runs, ratios.z, ratios.k)

    left_out = sources.validation(ratios)
    errors = {"hmcode": -binned(ratios, ratios.values)}
    if ratios.suite.reference is None:
        errors["nbody"] = binned(ratios, np.log(of(ours(nbody)) / truth))
    else:  # the shipped model has no nrun, so its teacher stands in
        errors["nbody"] = -sources.validation(ratios, held_out=False).residuals()
    errors["left out"] = -left_out.residuals()
    for name, code in PEERS.items():
        if name != ratios.suite.name:
            errors[name] = binned(ratios, np.log(of(code) / truth))
    return errors, left_out.sigmas["power"]


def rms(values, axis=None):
    return 100 * np.sqrt(np.nanmean(values**2, axis))


def cell(errors):
    if errors is None or np.isnan(errors).all():
        return ""
    runs = np.isfinite(errors).any(axis=(1, 2)).sum()
    return f"{rms(errors):.2f}" + (f" ({runs})" if runs < len(errors) else "")


def shares(errors, sigma):
    pulls = np.abs(errors / sigma)[np.isfinite(errors)]
    return f"{np.mean(pulls <= 1):.0%}, {np.mean(pulls <= 2):.0%}"


def plot(results, seen, path):
    styles = {"hmcode": ("0.5", "--"), "nbody": ("k", "-"), "left out": ("k", ":")}
    styles |= {name: (f"C{number}", "-") for number, name in enumerate(PEERS)}
    figure, panels = plt.subplots(2, 4, figsize=(12, 6), sharex=True, sharey=True)
    for panel, (suite, (errors, _)) in zip(panels.flat, results.items(), strict=False):
        for name, values in errors.items():
            if name != "left out" or suite in seen:
                colour, line = styles[name]
                width = 2 if colour == "k" else 1.2
                panel.semilogx(BINS, rms(values, (0, 1)), line, color=colour, lw=width)
        panel.set_title(f"against {suite} ({'seen' if suite in seen else 'unseen'})", fontsize=9)
        panel.set(ylim=(0, 6), xlabel="k [h/Mpc]")
        panel.tick_params(labelbottom=True)
    for panel in panels[:, 0]:
        panel.set_ylabel("rms difference [%]")
    for name, (colour, line) in styles.items():
        label = "nbody, with that source left out" if name == "left out" else name
        panels[1, 3].plot([], [], line, color=colour, label=label)
    panels[1, 3].axis("off")
    panels[1, 3].legend(loc="center", frameon=False)
    figure.tight_layout()
    figure.savefig(path, dpi=90)


def main(goku, mf_box, picture=None):
    sources = Sources([build.goku_runs(goku), *build.emulators()], as_base(build.BASE))
    coyote = as_table(DATASETS / "er100.nc").take(np.arange(37))
    suites = [
        build.goku_runs(goku, lightest=0),
        *emulated(sources),
        Suite("MF-Box", mf_box, (256 / 512) ** 3),
        Suite("Coyote", coyote),
    ]
    results = {suite.name: compared(sources, ratios_of(suite, sources.base)) for suite in suites}
    print("runs", *(f"{suite.name} {len(suite.runs)}" for suite in suites), sep=" | ")
    for name in ("hmcode", "nbody", "left out", *PEERS):
        print(name, *(cell(errors.get(name)) for errors, _ in results.values()), sep=" | ")
    within = [shares(errors["left out"], sigma) for errors, sigma in results.values()]
    print("left out, within 1 and 2 sigma", *within, sep=" | ")
    for ratios in sources.ratios:
        own = sources.validation(ratios)
        errors = own.residuals()
        print(
            f"{ratios.suite.name}, its {len(ratios.runs)} training runs: hmcode "
            f"{rms(binned(ratios, ratios.values)):.2f}, left out {rms(errors):.2f}, within "
            f"{shares(errors, own.sigmas['power'])}"
        )
    for masses in ((0, 0.15), (0.15, 0.3), (0.3, 0.6)):
        own = sources.validation(ratios_of(build.mira_titan(*masses), sources.base))
        offset = np.nanmean(-own.residuals()[:, :, BINS > 1])
        print(f"the others over Mira-Titan past 1 h/Mpc, for mnu in {masses}: {offset:.1%}")
    if picture:
        plot(results, [each.suite.name for each in sources.ratios], picture)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty bins
        main(*map(Path, sys.argv[1:]))
