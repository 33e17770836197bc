import copy
import functools
import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import emulib
from emulib import Choice, DomainError, Integer, Log, ParameterError, ReducedBasis
from emulib_backends.learners import GaussianProcess, Polynomial
from emulib_backends.samplers import Sobol
from toys import swing, swings

pytestmark = pytest.mark.usefixtures("engine")
T = np.linspace(0, 1, 5)


@pytest.fixture
def spring():
    return emulib.ReducedBasis(GaussianProcess()).fit(swings(), folds=0)


def kinds(learner=None):
    """y = (ln mass + layers^2 + 0, 3 or 1 by the wind) t."""
    ranges = {
        "mass": Log(1e-3, 1e6),
        "layers": Integer(1, 6),
        "wind": Choice(["off", "on", "gust"]),
    }
    space = emulib.ParameterSpace(ranges, fixed={"code": "fast", "g": 9.81})
    points = Sobol().points(space, 64)
    y = np.log(points[:, 0]) + points[:, 1] ** 2 + np.array([0, 3, 1])[points[:, 2].astype(int)]
    output = emulib.Output("y", [emulib.Axis("t", T, "s")], "m")
    table = emulib.Table(space, points, (output,), {"y": np.outer(y, T)})
    return ReducedBasis(learner or Polynomial(2)).fit(table, folds=0)


def test_evaluate_has_the_parameters_shape_and_then_the_axes(spring):
    found = spring.evaluate("x", omega=[[1.2], [1.8]], damping=[0.2, 0.3, 0.4], t=[1.0, 0.5])
    assert found.shape == (2, 3, 2)
    assert_allclose(found[1, 2], swing(np.array([[1.8, 0.4]]), [1.0, 0.5])[0], atol=2e-3)
    assert spring.evaluate("x", omega=1.5, damping=0.2, t=1).shape == ()
    assert spring.evaluate("x", omega=1.5, damping=0.2).shape == (40,)
    assert spring.evaluate("x", omega=[], damping=0.2).shape == (0, 40)


def test_a_repeated_call_is_checked_as_the_first_was(spring):
    call = functools.partial(spring.evaluate, "x", omega=1.5, damping=0.2, t=np.array([1.0]))
    for wrong in ({"omega": 2.1}, {"damping": np.nan}, {"t": np.array([5.1])}):
        assert call() == call()
        with pytest.raises(DomainError, match=f"{next(iter(wrong))}="):
            call(**wrong)
    for wrong in ({"omega": True}, {"omega": "1.5"}, {"t": np.array([True])}, {"mass": 1.0}):
        with pytest.raises(ParameterError):
            call(**wrong)


def test_the_gradient_is_that_of_the_function_that_was_learned(spring):
    t, omega, damping = np.array([0.5, 2]), 1.4, 0.3
    found = spring.gradient("x", omega=omega, damping=damping, t=t)
    for name, step in (("omega", [1e-6, 0]), ("damping", [0, 1e-6])):
        ahead, behind = swing(np.array([omega, damping]) + np.outer([1, -1], step), t)
        assert_allclose(found[name], (ahead - behind) / 2e-6, atol=0.01)


def test_contains_agrees_with_evaluate_and_never_raises_for_a_value():
    model = kinds()
    point = dict(mass=1.0, layers=2, wind="on", code="fast", g=9.81)
    assert model.contains(**point).shape == ()
    changes = dict(mass=-1e-9, layers=2.5, wind="gale", code="slow", g=9.8)
    for name, wrong in [*changes.items(), ("mass", np.nan), ("layers", 7), ("wind", 1)]:
        assert model.contains(**point | {name: [point[name], wrong]})[1].item() is False
        assert model.contains(**point)
        assert model.evaluate("y", **point).shape == (5,)
        with pytest.raises(DomainError, match=f"{name}="):
            model.evaluate("y", **point | {name: wrong})


@pytest.mark.parametrize("learner", [Polynomial(2), GaussianProcess()], ids=repr)
def test_log_integer_and_choice_parameters_are_learned_and_stored(learner, tmp_path):
    kinds(learner).save(tmp_path / "model.nc")
    model = emulib.load(tmp_path / "model.nc")
    for wind, extra in (("on", 3), ("gust", 1), ("off", 0)):
        found = model.evaluate("y", mass=0.01, layers=3, wind=wind, t=1.0)
        assert found == pytest.approx(np.log(0.01) + 9 + extra, abs=0.01)
    labelled = model.predict(mass=5, layers=[1, 2], wind=["on", "off"])
    assert (labelled.wind.values.tolist(), labelled.layers.dtype) == (["on", "off"], int)
    gradient = model.gradient("y", mass=0.01, layers=3, wind="on", g=9.81, t=1.0)
    assert gradient == pytest.approx({"mass": 100}, rel=0.01)


def test_contains_takes_any_spelling_and_heeds_the_constraints():
    model, rest = emulib.load("hmcode"), dict(Omega_m=0.3, Omega_b=0.05, H0=70, ns=0.96, mnu=0.06)
    assert model.contains(As=[2e-9, 2e-7, -1], **rest).tolist() == [True, False, False]
    assert model.contains(S8=0.8, w0=-0.5, wa=[0, 0.5], **rest).tolist() == [True, False]
    for _ in range(2):
        model.power(1.0, 0.0, S8=0.8, w0=-0.5, wa=0.0, **rest)
        with pytest.raises(DomainError, match=r"w0 \+ wa=0 is outside"):
            model.power(1.0, 0.0, S8=0.8, w0=-0.5, wa=0.5, **rest)


def test_calls_at_ever_other_k_keep_little_memory():
    model = emulib.load("hmcode@1")
    call = functools.partial(
        model.power, z=0.5, ommh2=0.14, ombh2=0.022, h=0.7, ns=1, S8=0.8, mnu=0
    )
    call(np.array([0.1]))
    tracemalloc.start()
    for count in range(50_000, 50_020):
        call(np.geomspace(0.01, 10, count))
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 3e6


def test_fitting_again_forgets_the_old_answers(spring):
    before = spring.evaluate("x", omega=1.5, damping=0.2)
    doubled = swings().assign(x=lambda data: (2 * data.x).assign_attrs(units="m"))
    after = spring.fit(doubled, folds=0).evaluate("x", omega=1.5, damping=0.2)
    assert_allclose(after, 2 * before, atol=1e-3)


def test_axes_that_stayed_the_same_for_long_may_still_change(spring):
    t = np.array([0.5, 1.0])
    call = functools.partial(spring.evaluate, "x", damping=0.2, t=t)
    expected = call(omega=[1.5])[0]
    for _ in range(300):
        assert_allclose(call(omega=1.5), expected, rtol=1e-9)
    with pytest.raises(DomainError, match="omega=3"):
        call(omega=3.0)
    t[:] = t[::-1]
    assert_allclose(call(omega=1.5), expected[::-1], rtol=1e-9)


def test_a_copy_keeps_its_answers_when_the_original_is_fitted_again(spring):
    before, twin = spring.evaluate("x", omega=1.5, damping=0.2), copy.copy(spring)
    spring.fit(swings(noise=0.1), folds=0)
    assert_allclose(twin.evaluate("x", omega=[1.5, 1.5], damping=0.2)[0], before, atol=1e-9)


@pytest.mark.parametrize("h", [0.68, 0.7, 0.73])
def test_at_an_end_of_the_range_tails_do_not_change_the_gradient(h):
    model = emulib.load("hmcode")
    k = model.output("power").grid["k"][[0, -1]] / h
    cosmology = dict(Omega_m=0.31, ombh2=0.0224, h=h, ns=0.965, sigma8=0.81, mnu=0.06)
    plain, tails = (
        model.power_gradient(k, 0, h_units=True, extrapolate=extrapolate, **cosmology)["h"]
        for extrapolate in (False, True)
    )
    assert_allclose(tails, plain, rtol=1e-8)


def test_a_covariance_too_large_for_memory_is_refused():
    model = ReducedBasis(Polynomial(2)).fit(swings(), folds=2)
    with pytest.raises(ParameterError, match=r"80 GB.*fewer values of t"):
        model.covariance("x", omega=1.5, damping=0.2, t=np.linspace(0, 5, 100_000))


def test_predict_takes_the_columns_of_a_frame(spring):
    frame = pd.DataFrame({"omega": [1.2, 1.8], "damping": [0.2, 0.3]})
    expected = spring.evaluate("x", omega=[1.2, 1.8], damping=[0.2, 0.3], t=1.0)
    assert_allclose(spring.predict(frame, t=1.0).x, expected)
    for wrong, keywords, cause in ((frame, {"omega": 1.5}, "once"), (frame.values, {}, "by name")):
        with pytest.raises(ParameterError, match=cause):
            spring.predict(wrong, **keywords)


@pytest.mark.parametrize("t", [1.0, [1.0, 0.5]])
@pytest.mark.parametrize(("omega", "dims"), [(1.5, ()), ([1.5, 1.6], ("sample",))])
def test_predict_gives_the_dataset_that_xarray_would_build(spring, omega, dims, t):
    found, own = spring.predict(omega=omega, damping=0.2, t=t), ("t",) * np.ndim(t)
    x = (dims + own, spring.evaluate("x", omega=omega, damping=0.2, t=t), {"units": "m"})
    coords = {"omega": (dims, omega), "damping": (dims, np.full(np.shape(omega), 0.2))}
    expected = xr.Dataset({"x": x}, coords | {"t": (own, t, {"units": "s"})})
    xr.testing.assert_identical(found, expected)
    assert list(found.xindexes) == list(own)


@pytest.mark.parametrize("name", ["hmcode", "halofit", "nbody", "hmcode@1", "coyote"])
def test_no_call_of_a_shipped_model_falls_back_to_numpy(name, caplog):
    model, k = emulib.load(name), np.geomspace(1e-5, 300, 9)
    cosmology = dict(Omega_m=0.3, ombh2=0.0224, h=0.7, ns=0.96, sigma8=0.8, w0=-1.0)
    cosmology |= {"mnu": 0.06} if name != "coyote" else {}
    with caplog.at_level("INFO", "emulib"):
        for call in (model.power, model.power_error, model.power_gradient):
            call(k, 0.5, h_units=True, extrapolate=True, **cosmology)
    assert not caplog.records
