"""Each broken subclass is rejected, with a message that names the broken property."""

import itertools

import attrs
import numpy as np
import pytest

import emulib
from emulib import formula
from emulib.jit.recording import Recorded
from emulib.testing import check_emulator, check_learner, check_sampler, check_simulator
from emulib_backends.learners import Polynomial
from toys import swings


def cases(table):
    return pytest.mark.parametrize(("bug", "message"), table.values(), ids=list(table))


@cases(
    {
        "diagonal": (lambda u: u[:, :1] + 0 * u, "a and b are tied together"),
        "antidiagonal": (lambda u: np.where([0, 0, 1][: u.shape[1]], 1 - u[:, :1], u), "a and c"),
        "sorted columns": (lambda u: np.sort(u, axis=0), "tied together"),
        "folded": (lambda u: np.where([0, 1, 0][: u.shape[1]], abs(2 * u[:, :1] - 1), u), "tied"),
        "halved": (lambda u: u / 2, "cover the range of a"),
        "stuck column": (lambda u: np.where([0, 0, 1][: u.shape[1]], 0.5, u), "range of c"),
        "one point": (lambda u: u[:1] + 0 * u, "not all be the same"),
        "own generator": (lambda u: np.random.default_rng().random(u.shape), "must repeat"),
    }
)
def test_a_broken_sampler_is_rejected(bug, message):
    @attrs.frozen
    class Broken(emulib.Sampler):
        def draw(self, space, n, rng):
            return space.from_unit(bug(rng.random((n, len(space)))))

    with pytest.raises(AssertionError, match=message):
        check_sampler(Broken())


@attrs.frozen
class Decay(emulib.Simulator):
    space = emulib.ParameterSpace({"rate": (1, 2), "size": (1, 3)})
    outputs = (emulib.Output("y", [emulib.Axis("t", [0, 1, 2])]),)
    cheap = ("size",)

    def run(self, rate, size):
        return {"y": size * np.exp(-rate * np.arange(3))}


class Constant(Decay):
    def run(self, rate, size):
        return {"y": np.ones(3)}


class Unseeded(Decay):
    def run(self, rate, size):
        return {"y": np.random.default_rng().normal(size, 0.1, 3)}


class Understated(Unseeded):
    def run(self, rate, size):
        return super().run(rate, size) | {"y_error": 1e-4}


class Remembering(Decay):
    calls = itertools.count()

    def run(self, rate, size):
        return super().run(rate, size + 0.01 * next(self.calls))


class LastDrawOnly(Decay):
    def run_draws(self, draws):
        return [self.run(**draws[-1])] * len(draws)


class SharedBuffer(Decay):
    buffer = np.zeros(3)

    def run(self, rate, size):
        self.buffer[:] = super().run(rate, size)["y"]
        return {"y": self.buffer}


class FalseIgnores(Decay):
    outputs = (attrs.evolve(Decay.outputs[0], ignores=["rate"]),)


class UnknownCheap(Decay):
    cheap = ("amplitude",)


class Unchecked(Decay):
    def simulate(self, **parameters):
        return self.run(**parameters)


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (Constant, "must depend on the parameters"),
        (Unseeded, "always give one result"),
        (Understated, "within its stated noise"),
        (Remembering, "always give one result"),
        (LastDrawOnly, "cheap draw must equal its full run"),
        (FalseIgnores, "must not depend on what it ignores, rate"),
        (UnknownCheap, "cheap parameter must have a range"),
        (Unchecked, "must raise DomainError"),
    ],
)
def test_a_broken_simulator_is_rejected(broken, message):
    with pytest.raises(AssertionError, match=message):
        check_simulator(broken())


def test_a_simulator_may_fill_one_buffer_at_every_run():
    assert check_simulator(SharedBuffer()) is None


def test_a_random_simulator_that_names_its_generator_passes():
    class Seeded(Decay):
        def run(self, rate, size, rng):
            return {"y": rng.normal(size, rate, 3)}

    assert check_simulator(Seeded()) is None


def test_a_random_simulator_that_states_its_noise_passes():
    class Honest(Unseeded):
        def run(self, rate, size):
            return super().run(rate, size) | {"y_error": 0.1}

    assert check_simulator(Honest()) is None


@attrs.define
class Plane(emulib.Learner):
    name = "plane_with_a_bug"
    weights: np.ndarray = attrs.field(init=False)

    def fit(self, x, y):
        self.weights = np.linalg.lstsq(x, y)[0]
        return self

    def predict(self, x):
        return x @ self.weights


def refit_in_place(self, x, y):
    x -= x.mean(axis=0)
    self.weights = np.linalg.lstsq(x, y)[0]
    return self


def add_to_the_last_fit(self, x, y):
    self.weights = getattr(self, "weights", 0) + np.linalg.lstsq(x, y)[0]
    return self


def distance_to_runs(x):
    runs = np.random.default_rng(0).uniform(-1.7, 1.7, (120, 3))
    return np.linalg.norm(x[:, None] - runs, axis=2).min(axis=1, keepdims=True)


def predicting(function):
    return {"predict": lambda self, x: function(x, self.weights)}


@cases(
    {
        "constant": (predicting(lambda x, w: 0 * x @ w), "is constant"),
        "halved": (predicting(lambda x, w: x @ w / 2), r"is 0\.49 times their size"),
        "a tenth too large": (predicting(lambda x, w: 1.1 * x @ w), r"is 1\.1 times"),
        "negated": (predicting(lambda x, w: -x @ w), r"is -0\.99 times"),
        "offset": (predicting(lambda x, w: x @ w + 0.3), r"off by 0\.3"),
        "reversed inputs": (predicting(lambda x, w: x[:, ::-1] @ w), "input columns reversed"),
        "reversed outputs": (predicting(lambda x, w: x @ w[:, ::-1]), "mirrored along its col"),
        "reversed rows": (predicting(lambda x, w: x[::-1] @ w), "a batch must equal"),
        "last output lost": (
            predicting(lambda x, w: x @ w * [1, 1, 0][: w.shape[1]]),
            "every column",
        ),
        "centred on the batch": (predicting(lambda x, w: (x - x.mean(0)) @ w), "a batch must"),
        "float32 in batches": (
            predicting(lambda x, w: x @ w if len(x) == 1 else np.float32(x @ w) * (1 + 1e-7)),
            "a batch must equal",
        ),
        "flat": (predicting(lambda x, w: (x @ w).squeeze()), r"\(rows, outputs\)"),
        "negative std": ({"std": lambda self, x: self.predict(x)}, "std must"),
        "shifted outputs": (predicting(lambda x, w: np.roll(x @ w, 1, 1)), "shifted by one node"),
        "std peaks at the runs": (
            {"std": lambda self, x: np.exp(-distance_to_runs(x)) + 0 * self.predict(x)},
            "std must not be largest at the runs",
        ),
        "std falls far away": (
            {"std": lambda self, x: np.exp(-(x**2).sum(1, keepdims=True)) + 0 * self.predict(x)},
            "std must not be largest at the runs",
        ),
        "impure formula": (
            {"predict": formula(lambda self, x: x @ self.weights * (1 + (type(x) is Recorded)))},
            "Plane.* the same numbers compiled as in NumPy",
        ),
        "transposed gradient": (
            {"gradient": lambda self, x: np.tile(self.weights.T, (len(x), 1, 1))},
            "gradient must match",
        ),
        "changes x": ({"fit": refit_in_place}, "must not change their arguments"),
        "remembers": ({"fit": add_to_the_last_fit}, "start afresh"),
    }
)
def test_a_broken_learner_is_rejected(monkeypatch, bug, message):
    for name, method in bug.items():
        monkeypatch.setattr(Plane, name, method)
    with pytest.raises(AssertionError, match=message):
        check_learner(Plane())


def test_a_formula_that_cannot_be_compiled_passes_with_the_reason(monkeypatch):
    monkeypatch.setattr(Plane, "predict", formula(lambda self, x: np.asarray(x) @ self.weights))
    with pytest.warns(UserWarning, match=r"runs in NumPy.*np\.asarray"):
        check_learner(Plane())


def shifted(function, output, axes, points):
    nodes = {axis.name: axis.values for axis in output.axes[-1:]}
    moved = {n: np.interp(axes[n], own[:-1], own[1:]) for n, own in nodes.items()}
    return function(axes | moved, points)


def mirrored(function, output, axes, points):
    ends = {axis.name: axis.values[0] + axis.values[-1] for axis in output.axes[:1]}
    return function(axes | {name: total - axes[name] for name, total in ends.items()}, points)


def sorting(function, output, axes, points):
    return function({name: np.sort(values) for name, values in axes.items()}, points)


def changed(change):
    return lambda function, output, axes, points: change(function(axes, points), output)


def at(change):
    return lambda function, output, axes, points: function(axes, change(points))


EMULATOR_BUGS = {
    "constant": (at(lambda x: 0 * x + [1.5, 0.3]), "must depend on the parameters"),
    "missing exp": (changed(lambda y, out: np.log(y) if out.log else y), "an exp (is )?missing"),
    "extra exp": (changed(lambda y, out: y if out.log else np.exp(y)), "an exp too many"),
    "mirrored axis": (mirrored, "mirrored along t"),
    "shifted axis": (shifted, "shifted by one node along t"),
    "reversed columns": (at(lambda x: x[:, ::-1]), "input columns reversed"),
    "halved": (changed(lambda y, out: y / 2), r"is 0\.5 times their size"),
    "halved if log": (changed(lambda y, out: y / 2 if out.log else y), r"is 0\.5 times their size"),
    "offset": (changed(lambda y, out: y + 1), "off by 1"),
    "sorted axis": (sorting, "in any order of an axis"),
    "first point only": (at(lambda x: 0 * x + x[0]), "a batch must equal"),
    "squeezed": (changed(lambda y, out: y[:1]), "the shape"),
}


def emulator_with(bug):
    @attrs.define(eq=False)
    class Broken(emulib.Emulator):
        inner: emulib.Emulator = attrs.field(init=False)

        def learn(self, table):
            self.inner = emulib.ReducedBasis(Polynomial(2)).fitted_copy(table)

        def function(self, output, axes):
            def sound(axes, points):
                return self.inner.function(output, axes)(points)

            return lambda points: bug(sound, output, dict(axes), points)

    return Broken()


@cases(EMULATOR_BUGS)
def test_a_broken_emulator_is_rejected(bug, message):
    with pytest.raises(AssertionError, match=message):
        check_emulator(emulator_with(bug))


@pytest.mark.parametrize(
    "name", ["constant", "missing exp", "mirrored axis", "reversed columns", "halved"]
)
def test_a_broken_emulator_is_rejected_on_the_users_own_data(name):
    bug, message = EMULATOR_BUGS[name]
    data = swings()
    data["x"].attrs["log"] = int(name == "missing exp")
    with pytest.raises(AssertionError, match=message):
        check_emulator(emulator_with(bug), data)


@attrs.define(eq=False)
class Sound(emulib.Emulator):
    inner: emulib.Emulator = attrs.field(init=False)
    runs: np.ndarray = attrs.field(init=False)

    def learn(self, table):
        self.inner, self.runs = emulib.ReducedBasis(Polynomial(5)).fitted_copy(table), table.points

    def function(self, output, axes):
        return self.inner.function(output, axes)


class ShiftedOnAFineAxis(Sound):
    def learn(self, table):
        values = {
            name: np.concatenate([v[:, :1], v[:, :-1]], 1) for name, v in table.values.items()
        }
        super().learn(attrs.evolve(table, values=values))


class SureWhereItIsBlind(Sound):
    def spread(self, output, points):
        return np.exp(-np.linalg.norm(points[:, None] - self.runs, axis=2).min(axis=1))


class Impure(Sound):
    @formula
    def function(self, output, axes):
        return lambda x: self.inner.function(output, axes)(x) * (1 + (type(x) is Recorded))


@pytest.mark.parametrize(
    ("broken", "data", "message"),
    [
        (ShiftedOnAFineAxis, swings, "shifted by one node along t"),
        (SureWhereItIsBlind, lambda: None, "spread.*must not be largest at the runs"),
        (Impure, lambda: None, "the same numbers compiled as in NumPy"),
    ],
)
def test_a_subtly_broken_emulator_is_rejected(broken, data, message):
    with pytest.raises(AssertionError, match=message):
        check_emulator(broken(), data())


def test_an_emulator_that_only_remembers_its_runs_is_rejected():
    def remembering(function, output, axes, points):
        is_new = ~np.isin(points[:, :1], 1 + np.random.default_rng(0).random((40, 2))[:, 0])
        return function(axes, np.where(is_new, [1.5, 0.5], points))

    with pytest.raises(AssertionError, match="at new points"):
        check_emulator(emulator_with(remembering))
