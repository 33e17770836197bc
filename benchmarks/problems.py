"""Simulations whose features move with their parameters, for benchmarks and tests.

Each function takes points of the unit cube, (n, parameters), and gives values on its axes' nodes.
"""

import numpy as np
from scipy.integrate import odeint

import emulib

PROBLEMS = {}
LINE, SIDE = np.linspace(0, 1, 250), np.linspace(0, 1, 36)


def problem(parameters, runs=128, **axes):
    """Register a function, with the size of its design and the nodes of each axis."""

    def register(function):
        PROBLEMS[function.__name__] = (function, parameters, runs, axes)
        return function

    return register


def between(unit, *ranges):
    """A column, (n, 1), for each parameter."""
    return [low + (high - low) * u[:, None] for u, (low, high) in zip(unit.T, ranges, strict=True)]


def solved(slopes, start, times):
    """The solution, (variables, n, times), of n systems from `start` (variables, n, 1)."""
    start = np.array(np.broadcast_arrays(*start))

    def flat(state, _):
        return np.ravel(slopes(*state.reshape(start.shape)))

    states = odeint(flat, start.ravel(), times, rtol=1e-8, atol=1e-11, ml=0, mu=0, mxstep=10**5)
    return states.T.reshape(*start.shape[:2], -1)


@problem(4, t=LINE)
def epidemic(unit):
    """The infectious share in an SEIR model, over 250 days."""
    R0, latent, infectious, seed = between(unit, (1.5, 4), (2, 7), (3, 10), (-5, -3))

    def slopes(S, E, I):  # noqa: E741
        new = R0 / infectious * S * I
        return -new, new - E / latent, E / latent - I / infectious

    return solved(slopes, (1.0, 10**seed, 0.0), 250 * LINE)[2]


@problem(4, t=LINE)
def predators(unit):
    """The prey in Lotka and Volterra's equations, over two or three cycles."""
    a, b, c, d = between(unit, (0.8, 1.4), (0.3, 0.6), (0.8, 1.4), (0.2, 0.4))
    return solved(lambda x, y: (x * (a - b * y), y * (d * x - c)), (2 + 0 * a, 1.0), 15 * LINE)[0]


@problem(4, t=LINE)
def oscillator(unit):
    """A damped oscillator, whose frequency varies threefold."""
    omega, damping, phase, size = between(unit, (15, 45), (0.5, 3), (0, 2), (0.5, 1.5))
    return size * np.exp(-damping * LINE) * np.cos(omega * LINE + phase)


@problem(5, wavelength=LINE)
def lines(unit):
    """Three spectral lines on a continuum, which shift by many widths."""
    ranges = (0, 0.3), (0.008, 0.02), (0.5, 2), (0.3, 1), (-0.3, 0.3)
    shift, width, height, ratio, slope = between(unit, *ranges)
    first, second, third = (
        np.exp(-0.5 * ((LINE - at - shift) / width) ** 2) for at in (0.15, 0.3, 0.6)
    )
    return 1 + slope * LINE + height * (first + ratio * second) - 0.5 * third


@problem(3, runs=40, x=LINE)
def front(unit):
    """A front between 1e-6 and 1."""
    place, width, bend = between(unit, (0.2, 0.8), (0.005, 0.02), (0, 0.1))
    return 1e-6 + (1 - 1e-6) / (1 + np.exp((LINE - place - bend * place**2) / width))


@problem(4, x=SIDE, y=SIDE)
def burgers(unit):
    """A travelling front of the Burgers equation in two dimensions, at an angle."""
    ranges = (0.3, 1.2), (0.01, 0.03), (0.6, 1.4), (0.5, 1.2)
    angle, viscosity, speed, time = (each[:, None] for each in between(unit, *ranges))
    distance = SIDE[:, None] * np.cos(angle) + SIDE * np.sin(angle) - 0.2 - speed * time / 2
    return speed / 2 * (1 - np.tanh(speed * distance / (4 * viscosity)))


@problem(3, runs=80, x=SIDE, y=SIDE)
def plume(unit):
    """A Gaussian plume, whose direction and width vary."""
    ranges = (0.2, 1.35), (0.06, 0.15), (1, 3)
    angle, opening, rate = (each[:, None] for each in between(unit, *ranges))
    along = SIDE[:, None] * np.cos(angle) + SIDE * np.sin(angle)
    across = SIDE * np.cos(angle) - SIDE[:, None] * np.sin(angle)
    width = 0.03 + opening * along
    return rate / width * np.exp(-0.5 * (across / width) ** 2)


@problem(40, runs=256, t=LINE[::3])
def oblique(unit):
    """A curve that depends on three oblique directions among 40 parameters."""
    directions = np.linalg.qr(np.random.default_rng(7).normal(size=(40, 3)))[0]
    a, b, c = (np.sqrt(12) * (unit - 0.5) @ directions).T[:, :, None]
    t = LINE[::3]
    return np.sin(6 * t + a) * (1 + 0.3 * b) + np.exp(-(((t - 0.5 - 0.12 * c) / 0.15) ** 2))


def runs_of(name, count=None, seed=0):
    """A table of one problem: its Latin hypercube, or `count` random runs."""
    from scipy.stats import qmc

    function, parameters, runs, nodes = PROBLEMS[name]
    if count is None:
        unit = qmc.LatinHypercube(parameters, rng=seed).random(runs)
    else:
        unit = np.random.default_rng([seed, 1]).random((count, parameters))
    space = emulib.ParameterSpace({f"p{i}": (0, 1) for i in range(parameters)})
    output = emulib.Output("u", [emulib.Axis(*a) for a in nodes.items()])
    return emulib.Table(space, unit, (output,), {output.name: function(unit)})
