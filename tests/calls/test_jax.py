import copy
import functools

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import emulib
from emulib.cosmology import default_emulator
from emulib_backends.learners import GaussianProcess, Polynomial
from toys import swings

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.usefixtures("quick_compiles")
K, Z = np.geomspace(0.01, 5, 6), np.array([0.0, 0.7])
REST = dict(Omega_m=0.28, ombh2=0.0224, H0=70.0, ns=0.96, w0=-1.0)
HMCODE = REST | dict(As=2.1e-9, mnu=0.06, logT_AGN=7.8)


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def models(root):
    data = emulib.open_dataset(root / "datasets/r100.nc").isel(z=[0, 3, 6, 9], sample=slice(40))
    own = default_emulator(data, base=False).fit(data, folds=2)
    middle = dict(
        zip(own.space.names, map(float, own.space.from_unit(np.full(6, 0.5))), strict=True)
    )
    return {
        "hmcode": (emulib.load("hmcode"), HMCODE),
        "coyote": (emulib.load("coyote"), REST | {"S8": 0.78}),
        "own": (own, middle),
    }


@pytest.mark.parametrize(
    ("name", "engine"),
    [("hmcode", "kernels"), ("own", "kernels"), ("coyote", "numpy")],
    indirect=["engine"],
)
def test_values_and_gradients_under_jit_are_numpys(x64, models, name, engine):
    """Without the kernels, XLA compiles the formula, as it does for a GPU."""
    (model, cosmology), k = copy.deepcopy(models[name]), np.geomspace(1e-5, 300, 9)
    options = dict(h_units=True, extrapolate=True)

    def power(cosmology, k, z):
        return model.power(k, z, **options, **cosmology)

    both = jax.jit(lambda *given: (power(*given), jax.jacfwd(power)(*given)))
    traced = both.trace(cosmology, k, Z)
    assert ("buffer_callback" in str(traced.jaxpr)) == (engine == "kernels")
    values, slopes = traced.lower().compile()(cosmology, k, Z)
    assert_allclose(values, power(cosmology, k, Z), rtol=1e-8)
    for key, expected in model.power_gradient(k, Z, **options, **cosmology).items():
        assert_allclose(slopes[key] / values, expected / values, 1e-7, 1e-7 / abs(cosmology[key]))


def test_second_derivatives_are_those_of_the_first_that_the_kernels_give(x64, models, monkeypatch):
    monkeypatch.setattr("emulib.jit.callbacks._FEWEST_STEPS", 0)
    model, cosmology = copy.deepcopy(models["coyote"])
    slopes = jax.grad(lambda given: model.power(1.0, 0.5, **cosmology | given))
    slope = jax.jit(lambda S8: slopes({"S8": S8, "ns": 0.96})["S8"])
    expected = float(slope(0.7801) - slope(0.7799)) / 2e-4
    assert jax.jit(jax.grad(slope))(0.78) == pytest.approx(expected, rel=1e-6)


def test_the_kernels_give_a_hessian_in_parameters_and_axes(x64, models):
    model, cosmology = models["hmcode"]

    def total(x):
        return model.power(K, Z + x[0], **cosmology | {"ns": x[1], "w0": x[2]}).sum()

    slopes, point = jax.jit(jax.grad(total)), np.array([0.2, 0.96, -0.9])
    traced = jax.jit(jax.hessian(total)).trace(point)
    assert " exp " not in str(traced.jaxpr)
    expected = [(slopes(point + step) - slopes(point - step)) / 2e-6 for step in 1e-6 * np.eye(3)]
    assert_allclose(traced.lower().compile()(point), expected, rtol=1e-5)


def test_a_list_of_tracers_has_its_derivative(x64):
    model = emulib.load("hmcode")
    rest = dict(Omega_m=0.3, Omega_b=0.05, ns=0.96, mnu=0.06)

    def total(h, sigma8):
        return model.power(1.0, 0.5, h=[h, h + 0.01], sigma8=sigma8, **rest).sum()

    expected = model.power_gradient(1.0, 0.5, h=[0.7, 0.71], sigma8=0.8, **rest)["h"].sum()
    assert jax.grad(total, (0, 1))(0.7, 0.8)[0] == pytest.approx(expected)


def test_only_a_traced_k_that_leaves_the_range_gives_nan_and_a_plain_one_is_refused(x64, models):
    model, cosmology = models["own"]
    last = model.output("power").grid["k"][-1]
    plain = model.output("power").axes[1].units == "1/Mpc"
    k, h = np.array([0.1, 2 * last]), cosmology["h"] * np.array([[0.99, 1], [1, 1.01]])

    def power(h, k=k, h_units=plain):
        return model.power(k, 0.5, h_units=h_units, **cosmology | {"h": h})

    found = jax.vmap(jax.vmap(power))(h)
    assert np.isnan(found[..., 1]).all()
    assert_allclose(found[..., 0], power(h, 0.1), rtol=1e-8)
    with pytest.raises(emulib.DomainError, match="k="):
        jax.jit(functools.partial(power, h_units=not plain))(h)


def test_the_other_calls_can_be_traced(x64, models):
    model = models["hmcode"][0]

    def everything(cosmology, k, z):
        return [
            model.linear_power(k, z, cold=True, **cosmology),
            model.power_error(k, z, **cosmology),
            model.power_gradient(k, z, **cosmology)["As"],
            model.sigma8(z, **cosmology),
            model.fsigma8([z[0], z[1]], **cosmology),
            model.derived(**cosmology)["S8"],
            model.evaluate("power_feedback", k=k, z=z, **cosmology),
            model.contains(**cosmology),
        ]

    for found, expected in zip(
        jax.jit(everything)(HMCODE, K, Z), everything(HMCODE, K, Z), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-8)


def test_k_and_z_have_derivatives_even_at_the_end_of_their_range(x64, models):
    model, cosmology = models["own"]
    power = functools.partial(model.power, **cosmology)
    by_k, by_z = jax.jit(jax.grad(power, (0, 1)))(0.3, 0.0)
    assert by_k == pytest.approx((power(0.30001, 0) - power(0.29999, 0)) / 2e-5, rel=1e-4)
    assert by_z == pytest.approx((power(0.3, 1e-5) - power(0.3, 0)) / 1e-5, rel=1e-3)


def test_the_kernels_give_derivatives_through_k_and_z_in_a_corner_too(x64, models):
    model, cosmology = models["hmcode"]

    def power(x):
        given = cosmology | {"As": np.array([2e-9, 1.5e-8]), "ns": 0.9 + x / 10}
        return model.power(K * (1 + x), Z + np.array([1, 2]) * x, **given)

    both = jax.jit(lambda x: (jax.jacfwd(power)(x), jax.grad(lambda x: power(x).sum())(x)))
    traced = both.trace(0.3)
    assert " exp " not in str(traced.jaxpr)
    slopes, total = traced.lower().compile()(0.3)
    assert_allclose(slopes, (power(0.3 + 1e-6) - power(0.3 - 1e-6)) / 2e-6, rtol=1e-6)
    assert_allclose(total, slopes.sum(), rtol=1e-10)


@pytest.mark.parametrize("engine", ["numpy"], indirect=True)
@pytest.mark.parametrize("name", ["hmcode", "halofit", "hmcode2016"])
def test_jax_can_trace_each_recipe_as_it_must_on_a_gpu(name, engine):
    model = emulib.load(name)
    given = REST | {"sigma8": 0.8, "mnu": 0.06}
    assert jax.eval_shape(lambda given: model.power(K, Z, **given), given).shape == (2, 6)


def test_a_traced_point_outside_the_domain_gives_nan_and_spares_the_others(x64, engine):
    model = copy.deepcopy(emulib.load("hmcode@1"))
    sound = HMCODE | {"nnu": 3.044, "k": 1.0, "z": 0.5}
    wrong = {"As": 2e-8, "w0": -0.2, "logT_AGN": 9.0, "nnu": 3.5, "k": 99.0, "z": -1.0}
    points = [sound, *(sound | {name: value} for name, value in wrong.items())]
    both = {name: np.array([point[name] for point in points]) for name in sound}
    linear = jax.value_and_grad(lambda given: model.linear_power(**given))
    values, slopes = jax.jit(jax.vmap(linear))(both)
    assert np.isnan(values).tolist() == np.isnan(slopes["ns"]).tolist() == [False] + [True] * 6


@pytest.mark.parametrize("name", ["hmcode", "coyote", "own"])
def test_jaxs_default_single_precision_costs_only_its_own_rounding(models, name):
    model, cosmology = models[name]
    total = jax.value_and_grad(lambda given: jax.numpy.log(model.power(K, Z, **given)).mean())
    value, slopes = jax.jit(total)(cosmology)
    power = model.power(K, Z, **cosmology)
    assert value == pytest.approx(np.log(power).mean(), abs=2e-5)
    expected = (model.power_gradient(K, Z, **cosmology)["ns"] / power).mean()
    assert slopes["ns"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "emulator",
    [
        emulib.Pointwise(Polynomial(3)),
        emulib.BinSmoothed(emulib.ReducedBasis(GaussianProcess()), "t", 5),
    ],
    ids=repr,
)
def test_any_built_in_emulator_can_be_traced(x64, emulator):
    model, t = emulator.fit(swings(), folds=0), np.array([0.3, 4.0])
    found = jax.jit(jax.jacrev(lambda w, t: model.evaluate("x", omega=w, damping=0.2, t=t)))(1.5, t)
    assert_allclose(found, model.gradient("x", omega=1.5, damping=0.2, t=t)["omega"], rtol=1e-7)


def test_trees_and_a_plugin_that_needs_numbers_get_a_clear_error():
    @attrs.define
    class Concrete(Polynomial):
        def predict(self, x):
            return super().predict(np.asarray(x))

    with pytest.raises(emulib.UnsupportedError, match=r"can't be traced by JAX.*GradientBoosting"):
        jax.jit(lambda s: emulib.load("semps").power(K, 0, S8=s, **REST))(0.8)
    model = emulib.ReducedBasis(Concrete(2)).fit(swings(), folds=0)
    with pytest.raises(emulib.UnsupportedError, match="JAX can't trace Concrete"):
        jax.jit(lambda omega: model.evaluate("x", omega=omega, damping=0.2))(1.5)
    with pytest.raises(emulib.UnsupportedError, match="use evaluate"):
        jax.jit(lambda omega: model.predict(omega=omega, damping=0.2))(1.5)


def test_a_concrete_jax_array_is_checked_like_any_other(models):
    with pytest.raises(emulib.DomainError, match="ns=2 is outside"):
        models["hmcode"][0].power(K, Z, **HMCODE | {"ns": jax.numpy.array(2.0)})


@pytest.mark.parametrize("name", ["power", "hubble"])
def test_massless_neutrinos_have_a_derivative_in_single_precision(models, name):
    call, axes = getattr(models["hmcode"][0], name), (1.0, 0.5) if name == "power" else (0.5,)
    cosmology = REST | {"As": 2.1e-9}
    found = jax.jit(jax.grad(lambda mnu: call(*axes, mnu=mnu, **cosmology)))(0.0)
    ahead, here = (call(*axes, mnu=mnu, **cosmology) for mnu in (1e-7, 0.0))
    assert found == pytest.approx((ahead - here) / 1e-7, rel=2e-3, abs=1e-3)


@pytest.mark.parametrize(
    ("start", "size", "culprit"), [(6e4, 1.0, "a"), (0.0, 1e44, "y"), (0.0, 1e-44, "y")]
)
def test_what_single_precision_cannot_represent_is_refused(start, size, culprit):
    space, a = emulib.ParameterSpace({"a": (start, start + 0.5)}), np.linspace(0, 0.5, 12)
    table = emulib.Table(space, start + a[:, None], (emulib.Output("y"),), {"y": size * (1 + a)})
    model = emulib.ReducedBasis(Polynomial(1)).fit(table, folds=0)
    call = jax.jit(lambda a: model.evaluate("y", a=a))
    with pytest.raises(emulib.UnsupportedError, match=f"represent {culprit},.*jax_enable_x64"):
        call(start + 0.3)
    with jax.enable_x64(True):
        assert call(start + 0.3) == pytest.approx(1.3 * size, rel=1e-6, abs=0)


@pytest.mark.parametrize("name", ["hmcode", "halofit"])
def test_reverse_mode_gives_forward_modes_gradient_over_the_whole_domain(x64, name):
    model, z = emulib.load(name), np.array([0.0, 3.0])
    columns = model.space.stated(model.space.sample(48, 1))
    columns = {key: columns[key] for key in columns.keys() - {"mass_split"}}
    columns = {key: column[model.contains(**columns)] for key, column in columns.items()}
    found = jax.jit(jax.grad(lambda given: jax.numpy.log(model.power(K, z, **given)).sum()))(
        columns
    )
    power = model.power(K, z, **columns)
    for key, slopes in model.power_gradient(K, z, **columns).items():
        expected = (slopes / power).sum(axis=(1, 2))
        assert_allclose(found[key], expected, 1e-7, 1e-7 * abs(expected).max())


def test_jaxs_transformations_compose_around_the_kernels(x64, models):
    model, cosmology = models["hmcode"]
    points = np.array([[0.96, 70.0], [0.94, 68.0]])

    def power(point):
        return model.power(K, 0.5, **cosmology | {"ns": point[0], "H0": point[1]})

    def total(point):
        return power(point).sum()

    def everything(points):
        return [
            jax.vmap(jax.jacrev(power))(points).sum(axis=1),
            jax.vmap(jax.jacfwd(power))(points).sum(axis=1),
            jax.vmap(jax.grad(total))(points),
            jax.grad(lambda points: jax.vmap(total, 1)(points.T).sum())(points),
            jax.lax.map(jax.grad(jax.checkpoint(total)), points),
        ]

    slopes = model.power_gradient(K, 0.5, **cosmology | {"ns": points[:, 0], "H0": points[:, 1]})
    expected = np.stack([slopes["ns"], slopes["H0"]], axis=-1).sum(axis=1)
    for found in [*jax.jit(everything)(points), jax.vmap(jax.grad(total))(points)]:
        assert_allclose(found, expected, rtol=1e-8)
    given = {name: np.float32(value) for name, value in cosmology.items()}
    single = jax.grad(lambda given: model.power(K, 0.5, **given).sum())(given)
    assert single["ns"] == pytest.approx(expected[0, 0], rel=1e-5)
