"""`@formula` on a user's own learners and emulators."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import j0

import emulib
from emulib import formula
from emulib_backends.learners import Polynomial
from toys import swings

AT = dict(omega=1.5, damping=0.2, t=np.array([0.5, 1.0]))
CALLS = []


@attrs.define
class Random(emulib.Learner):
    first: np.ndarray = attrs.field(init=False)
    second: np.ndarray = attrs.field(init=False)

    def fit(self, x, y):
        self.first = np.random.default_rng(0).normal(0, 0.5, (x.shape[1], 12))
        self.second = np.linalg.lstsq(np.tanh(x @ self.first + 0.5), y, 1e-4)[0]
        return self

    @formula
    def predict(self, x):
        CALLS.append(type(x))
        return np.tanh(x @ self.first + 0.5) @ self.second


@attrs.define
class ByNamespace(Random):
    @formula
    def predict(self, x):
        CALLS.append(type(x))
        return x.__array_namespace__().tanh(x @ self.first + 0.5) @ self.second


@attrs.define
class OnOurs(Polynomial):
    @formula
    def predict(self, x):
        CALLS.append(type(x))
        return super().predict(x) + np.sin(x).sum(axis=1, keepdims=True) / 100


@attrs.define
class Unrecordable(Random):
    @formula
    def predict(self, x):
        return super().predict(np.asarray(x))


@attrs.define
class WithoutRule(Random):
    @formula
    def predict(self, x):
        return super().predict(j0(x + 2))


@attrs.define
class PlainGradient(Random):
    predict = Random.predict

    def gradient(self, x):
        return super().gradient(np.asarray(x))


@attrs.define
class Waves(emulib.Emulator):
    def learn(self, table):
        pass

    @formula
    def function(self, output, axes):
        def values(points):
            CALLS.append(type(points))
            return np.exp(-points[:, 1:] * self.times(axes)) * np.cos(points[:, :1] * axes["t"])

        return values

    def times(self, axes):
        return axes["t"]


@attrs.define
class Interpolating(Waves):
    def times(self, axes):
        return np.interp(axes["t"], [0, 5], [0, 5])


@pytest.fixture(
    params=[Random(), ByNamespace(), OnOurs(2), Waves()], ids=lambda p: type(p).__name__
)
def model(request):
    part = request.param
    return (Waves() if type(part) is Waves else emulib.ReducedBasis(part)).fit(swings(), folds=0)


def by_differences(model):
    omega, step = AT["omega"], 1e-4
    values = model.evaluate("x", **AT | {"omega": omega + step * np.array([-2, -1, 1, 2])})
    return np.array([1, -8, 8, -1]) @ values / (12 * step)


def test_once_it_is_compiled_the_users_code_is_not_called(model, engine):
    calls = [
        lambda **at: model.evaluate("x", **at),
        lambda **at: model.gradient("x", **at)["omega"],
    ]
    for call in calls:
        call(**AT)
    CALLS.clear()
    values, derivatives = (call(**AT | {"damping": 0.3}) for call in calls)
    assert bool(CALLS) == (engine == "numpy")
    function = model.function(model.output("x"), {"t": AT["t"]})
    assert_allclose(values, function(np.array([[1.5, 0.3]]))[0], rtol=1e-9)
    assert derivatives.shape == (2,)


def test_derivatives_are_exact(model, engine):
    assert_allclose(model.gradient("x", **AT)["omega"], by_differences(model), rtol=1e-9)


def test_jax_traces_numpys_functions(model, quick_compiles):
    import jax

    def call(omega, t):
        return model.evaluate("x", omega=omega, damping=0.2, t=t)

    with jax.enable_x64(True):
        values, derivatives = jax.jit(lambda *at: (call(*at), jax.jacrev(call)(*at)))(1.5, AT["t"])
    assert_allclose(values, model.evaluate("x", **AT), rtol=1e-9)
    assert_allclose(derivatives, by_differences(model), rtol=1e-8)
    assert_allclose(jax.jit(call)(1.5, AT["t"]), values, atol=1e-3)


@pytest.mark.parametrize("learner", [WithoutRule, PlainGradient])
def test_jax_has_derivatives_that_cannot_be_recorded(learner, quick_compiles, monkeypatch):
    import jax

    monkeypatch.setattr("emulib.jit.callbacks._FEWEST_STEPS", 0)
    model = emulib.ReducedBasis(learner()).fit(swings(), folds=0)

    def derivatives(*point):
        def call(omega, damping):
            return model.evaluate("x", omega=omega, damping=damping, t=AT["t"])

        values, back = jax.vjp(call, *point)
        slope = back(np.ones(2))[0]
        return slope, jax.jacfwd(call)(*point), jax.jacfwd(back)(values)[0]

    with jax.enable_x64(True):
        slope, *rest = jax.jit(derivatives)(1.5, 0.2)
    assert_allclose(rest, [by_differences(model)] * 2, rtol=1e-5)
    assert slope == pytest.approx(by_differences(model).sum(), rel=1e-5)


def test_what_cannot_be_recorded_runs_in_numpy(engine):
    plain, model = (emulib.ReducedBasis(c()).fit(swings(), folds=0) for c in (Random, Unrecordable))
    for _ in range(2):
        assert_allclose(model.evaluate("x", **AT), plain.evaluate("x", **AT), rtol=1e-9)
        assert_allclose(model.gradient("x", **AT)["omega"], by_differences(plain), rtol=1e-6)


def test_a_function_that_needs_its_axes_values_is_compiled_once_they_repeat(engine):
    model = Interpolating().fit(swings(), folds=0)
    first, *_ = (model.evaluate("x", **AT) for _ in range(300))
    CALLS.clear()
    assert_allclose(model.evaluate("x", **AT), first, rtol=1e-12)
    assert bool(CALLS) == (engine == "numpy")
    assert_allclose(model.evaluate("x", **AT | {"t": AT["t"][::-1]}), first[::-1], rtol=1e-12)


def test_a_distance_of_zero_leaves_the_gradient_finite():
    @attrs.define
    class Cubic(Random):
        @formula
        def predict(self, x):
            return np.linalg.norm(x - 1, axis=1, keepdims=True) ** 3

    assert Cubic().gradient(np.array([[1.0, 1.0], [1.0, 3.0]])).ravel().tolist() == [0, 0, 0, 12]
