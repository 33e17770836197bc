"""Our default against SMT's kriging and scikit-learn's Gaussian process, on standard functions.

    python benchmarks/test_functions.py [--designs 3] [--cache PEERS.json] [FUNCTION ...]

Each gets the same Latin hypercubes, of 10 runs for each dimension. The error is the rms at 2,000
random points, in per cent of the function's standard deviation, as a geometric mean over the
designs. Most of the functions and ranges are those of Surjanovic and Bingham's Virtual Library of
Simulation Experiments; where that gives a distribution, a box about its middle stands for it. The
last eight were added after the defaults had been chosen.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
from numpy import cos, exp, log, pi, sin, sqrt
from scipy.stats import gmean, qmc

import emulib

FUNCTIONS = {}
_LEAST_RATIO = 0.01
"""A power law is learned exactly, and would decide the mean alone."""


def on(*ranges):
    """Register a function, with the range of each argument."""

    def register(function):
        FUNCTIONS[function.__name__] = (function, np.array(ranges, float))
        return function

    return register


@on(
    (0.05, 0.15),
    (100, 5e4),
    (63070, 115600),
    (990, 1110),
    (63.1, 116),
    (700, 820),
    (1120, 1680),
    (9855, 12045),
)
def borehole(rw, r, Tu, Hu, Tl, Hl, L, Kw):
    ratio = log(r / rw)
    return 2 * pi * Tu * (Hu - Hl) / (ratio * (1 + 2 * L * Tu / (ratio * rw**2 * Kw) + Tu / Tl))


@on((50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300))
def otl_circuit(Rb1, Rb2, Rf, Rc1, Rc2, beta):
    base, gain = 12 * Rb2 / (Rb1 + Rb2), beta * (Rc2 + 9)
    return ((base + 0.74) * gain + 11.35 * Rf + 0.74 * Rf * gain / Rc1) / (gain + Rf)


@on((30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 1.1e5), (290, 296), (340, 360))
def piston(M, S, V0, k, P0, Ta, T0):
    force, gas = P0 * S + 19.62 * M - k * V0 / S, P0 * V0 * Ta / T0
    volume = S / (2 * k) * (sqrt(force**2 + 4 * k * gas) - force)
    return 2 * pi * sqrt(M / (k + S**2 * gas / volume**2))


@on(
    (150, 200),
    (220, 300),
    (6, 10),
    (-10, 10),
    (16, 45),
    (0.5, 1),
    (0.08, 0.18),
    (2.5, 6),
    (1700, 2500),
    (0.025, 0.08),
)
def wing_weight(Sw, Wfw, A, sweep, q, taper, tc, Nz, Wdg, Wp):
    cosine = cos(np.radians(sweep))
    shape = (A / cosine**2) ** 0.6 * taper**0.04 * (100 * tc / cosine) ** -0.3
    return 0.036 * Sw**0.758 * Wfw**0.0035 * shape * q**0.006 * (Nz * Wdg) ** 0.49 + Sw * Wp


@on(*[(0, 2 * pi)] * 4, *[(0, 1)] * 4)
def robot_arm(*x):
    return abs((x[4:] * exp(1j * np.cumsum(x[:4], axis=0))).sum(axis=0))


@on((2.5e7, 3.3e7), (200, 800), (700, 1300), (2, 4), (2, 4))
def cantilever(E, X, Y, w, t):
    return 4e6 / (E * w * t) * sqrt((Y / t**2) ** 2 + (X / w**2) ** 2)


@on(
    (330, 470),
    (4e5, 6e5),
    (4.2e5, 7.8e5),
    (4.2e5, 7.8e5),
    (200, 400),
    (10, 30),
    (100, 500),
    (10, 50),
    (1.8e5, 2.4e5),
)
def steel_column(Fs, P1, P2, P3, B, D, H, F0, E):
    load, euler = P1 + P2 + P3, pi**2 * E * B * D * H**2 / (2 * 3000**2)
    return Fs - load * (1 / (2 * B * D) + F0 * euler / (B * D * H * (euler - load)))


@on(
    (0.55, 1),
    (0.32, 0.47),
    (0.7, 1),
    (0.18, 0.5),
    (2.5, 10),
    (1.2, 2.4),
    (54, 94),
    (0.22, 1),
    (2.4, 12),
)
def sulfur(Tr, clear, dark, beta, psi, f, Q, Y, L):
    return -0.5 * 1366 * clear * Tr**2 * dark**2 * beta * psi * f * 3e12 * Q * Y * L / 365 / 5.1e14


@on((3, 7), (1200, 2800), (300, 700))
def short_column(Y, M, P):
    return 1 - 4 * M / (5 * 15**2 * Y) - (P / (5 * 15 * Y)) ** 2


@on((0.8, 1.2), (0.7, 1.3), (0.07, 0.13), (0.35, 0.65), (0.5, 1.5), (0.5, 1.5))
def oscillator(m, c1, c2, r, F, t):
    omega = sqrt((c1 + c2) / m)
    return 3 * r - abs(2 * F / (m * omega**2) * sin(omega * t / 2))


@on((7, 13), (0.02, 0.12), (0.01, 3), (30.01, 30.295))
def spill(M, D, L, tau):
    def cloud(distance, age):
        return M / sqrt(D * age) * exp(-(distance**2) / (4 * D * age))

    return cloud(1.5, 40) + cloud(1.5 - L, 40 - tau)


@on(*[(0, 1)] * 5)
def friedman(a, b, c, d, e):
    return 10 * sin(pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


@on((-5, 10), (0, 15))
def branin(a, b):
    valley = b - 5.1 * a**2 / (4 * pi**2) + 5 * a / pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * pi)) * cos(a) + 10


@on(*[(-pi, pi)] * 3)
def ishigami(a, b, c):
    return sin(a) * (1 + 0.1 * c**4) + 7 * sin(b) ** 2


@on(*[(0, 1)] * 3)
def hartmann(*x):
    widths = np.array([[3, 10, 30], [0.1, 10, 35]] * 2)
    wells = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    distances = (np.transpose(x)[:, None] - 1e-4 * np.array(wells)) ** 2
    return -exp(-(widths * distances).sum(axis=2)) @ [1, 1.2, 3, 3.2]


@on(*[(0, 1)] * 4)
def park(a, b, c, d):
    return (sqrt(a**2 + (b + c**2) * d) - a) / 2 + (a + 3 * d) * exp(1 + sin(c))


@on((0, 1), (0, 1))
def currin(a, b):
    ratio = np.polyval([2300, 1900, 2092, 60], a) / np.polyval([100, 500, 4, 20], a)
    return (1 - exp(-0.5 / b)) * ratio


@on(*[(0, 1)] * 8)
def dette_pepelyshev(*x):
    a, b, c = x[:3]
    curved = 4 * (a - 2 + 8 * b - 8 * b**2) ** 2 + (3 - 4 * b) ** 2
    sums = np.cumsum(x[2:], axis=0)[1:]
    return curved + 16 * sqrt(c + 1) * (2 * c - 1) ** 2 + np.arange(4, 9) @ log(1 + sums)


@on((0, 1), (0, 1))
def franke(a, b):
    a, b = 9 * a, 9 * b
    return (
        0.75 * exp(-((a - 2) ** 2 + (b - 2) ** 2) / 4)
        + 0.75 * exp(-((a + 1) ** 2) / 49 - (b + 1) / 10)
        + 0.5 * exp(-((a - 7) ** 2 + (b - 3) ** 2) / 4)
        - 0.2 * exp(-((a - 4) ** 2) - (b - 7) ** 2)
    )


@on((0, 1), (0, 1))
def lim(a, b):
    return ((30 + 5 * a * sin(5 * a)) * (4 + exp(-5 * b)) - 100) / 6


@on((5, 10), (0.125, 1), (5, 10))
def welded_beam(t, h, length):
    radius = sqrt(0.25 * (length**2 + (h + t) ** 2))
    direct = 6000 / (sqrt(2) * h * length)
    twist = 6000 * (14 + length / 2) * radius / (1.414 * h * length)
    twist /= length**2 / 12 + 0.25 * (h + t) ** 2
    return sqrt(direct**2 + twist**2 + length * direct * twist / radius)


@on((500, 3000), (15, 45), (49, 51), (54, 56), (7, 9), (55, 56), (4990, 5010), (295, 305))
def flood(Q, Ks, Zv, Zm, Hd, Cb, L, B):
    return Zv + (Q / (B * Ks * sqrt((Zm - Zv) / L))) ** 0.6 - Hd - Cb


@on(
    (1.2, 1.8),
    (0.008, 0.012),
    (0.6, 1.4),
    (0.006, 0.014),
    (0.02, 0.1),
    (0.007, 0.045),
    (80, 120),
)
def two_oscillators(mp, ms, kp, ks, zp, zs, S0):
    wp, ws = sqrt(kp / mp), sqrt(ks / ms)
    wa, za = (wp + ws) / 2, (zp + zs) / 2
    coupling = zp * zs * (4 * za**2 + ((wp - ws) / wa) ** 2) + ms / mp * za**2
    mean_square = pi * S0 / (4 * zs * ws**3) * za * zs / coupling
    return 3 * ks * sqrt(mean_square * (zp * wp**3 + zs * ws**3) * wp / (4 * za * wa**4))


@on(*[(0, 1)] * 6)
def gramacy_lee(a, b, c, d, *_):
    return exp(sin((0.9 * (a + 0.48)) ** 10)) + b * c + d


@on(*[(0, 1)] * 4)
def g_function(*x):
    a = np.array([0, 0.5, 1, 1.5])[:, None]
    return ((abs(4 * np.array(x) - 2) + a) / (1 + a)).prod(axis=0)


@on(*[(-2, 2)] * 4)
def rosenbrock(*x):
    x = np.array(x)
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (x[:-1] - 1) ** 2).sum(axis=0)


@on((-2, 2), (-2, 2))
def goldstein_price(a, b):
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return first * (30 + (2 * a - 3 * b) ** 2 * second)


@on((-2, 2), (-1, 1))
def six_hump_camel(a, b):
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


def emulib_default(ranges, x, y, new):
    space = emulib.ParameterSpace({f"x{i}": tuple(ends) for i, ends in enumerate(ranges)})
    table = emulib.Table(space, x, (emulib.Output("y"),), {"y": y})
    model = emulib.train(table, folds=0, empty_corners=True)
    return model.evaluate("y", **dict(zip(space.names, new.T, strict=True)))


def smt(ranges, x, y, new):
    from smt.surrogate_models import KRG

    model = KRG(theta0=[1e-2] * len(ranges), print_global=False)
    model.set_training_values(x, y)
    model.train()
    return model.predict_values(new)[:, 0]


def scikit_learn(ranges, x, y, new):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    x, new = (qmc.scale(points, *ranges.T, reverse=True) for points in (x, new))
    kernel = kernels.ConstantKernel() * kernels.RBF(np.ones(len(ranges)), (1e-2, 1e3))
    model = GaussianProcessRegressor(
        kernel, alpha=1e-8, normalize_y=True, n_restarts_optimizer=3, random_state=0
    )
    return model.fit(x, y).predict(new)


def error(method, name, design):
    """The rms error of one method on one design, in per cent of the function's spread."""
    function, ranges = FUNCTIONS[name]
    x = qmc.scale(qmc.LatinHypercube(len(ranges), rng=design).random(10 * len(ranges)), *ranges.T)
    new = np.random.default_rng(99).uniform(*ranges.T, (2000, len(ranges)))
    truth = function(*new.T)
    misses = method(ranges, x, function(*x.T), new) - truth
    return 100 * sqrt(np.mean(misses**2)) / truth.std()


def peer_error(method, name, design, cache):
    """`error`, kept in the JSON file `cache` if there is one."""
    known = json.loads(cache.read_text()) if cache and cache.exists() else {}
    key = f"{method.__name__} {name} {design}"
    if key not in known:
        with warnings.catch_warnings(action="ignore"):
            known[key] = error(method, name, design)
        if cache:
            cache.write_text(json.dumps(known))
    return known[key]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("functions", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--designs", type=int, default=3)
    parser.add_argument("--cache", type=Path, help="a file that keeps the peers' errors")
    options = parser.parse_args()
    designs, ratios = range(options.designs), []
    print(f"{'function':18}{'emulib':>10}{'SMT':>10}{'sklearn':>10}{'ratio':>8}{'seconds':>9}")
    for name in options.functions:
        peers = [
            gmean([peer_error(method, name, design, options.cache) for design in designs])
            for method in (smt, scikit_learn)
        ]
        start = time.process_time()
        ours = gmean([error(emulib_default, name, design) for design in designs])
        seconds = (time.process_time() - start) / len(designs)
        ratios.append(ours / min(peers))
        errors = "".join(f"{each:10.3g}" for each in (ours, *peers))
        print(f"{name:18}{errors}{ratios[-1]:8.2f}{seconds:9.2f}", flush=True)
    usual = gmean(np.maximum(ratios, _LEAST_RATIO))
    print(f"ratio to the better peer: geometric mean {usual:.2f}, worst {max(ratios):.2f}")


if __name__ == "__main__":
    main()
