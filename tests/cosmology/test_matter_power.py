import functools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import emulib
from emulib import DomainError, ParameterError, UnsupportedError
from emulib.cosmology.parameters import unmentioned
from emulib.jit.compiler import KERNELS
from emulib.testing import strategies

NAMES = ["coyote", "semps", "hmcode"]
PLANCK = {"ommh2": 0.143, "ombh2": 0.0224, "h": 0.7, "ns": 0.965, "sigma8": 0.81, "mnu": 0.0}
K, Z = np.geomspace(0.01, 5, 30), np.array([0, 0.7, 2])


pytestmark = pytest.mark.usefixtures("engine")


def load(name):
    return _loaded(name, KERNELS.wanted)


@functools.cache
def _loaded(name, engine):
    return emulib.load(name)


def without(*names, **changes):
    return {name: value for name, value in PLANCK.items() if name not in names} | changes


@pytest.fixture(params=NAMES)
def model(request):
    return load(request.param)


@given(st.data(), st.sampled_from(NAMES), st.booleans())
def test_a_batch_equals_its_single_calls(data, name, h_units):
    model = load(name)
    points = data.draw(st.lists(strategies.points(model.space), min_size=1, max_size=4))
    batch = model.power(
        K, Z, h_units=h_units, **{key: [point[key] for point in points] for key in points[0]}
    )
    assert_allclose(
        batch, [model.power(K, Z, h_units=h_units, **point) for point in points], rtol=1e-8
    )


@given(
    st.dictionaries(
        st.sampled_from(["Omega_m", "h", "S8", "w0", "wa", "nnu"]), st.floats(-3, 3.1) | st.floats()
    )
)
def test_one_cosmology_is_refused_just_where_a_batch_is(changes):
    def outcome(cosmology):
        try:
            return load("hmcode").power(K, 0.5, **cosmology).ravel()
        except DomainError:
            return np.zeros(len(K))

    cosmology = dict(Omega_m=0.3, ombh2=0.022, h=0.7, ns=0.96, S8=0.8, mnu=0.06) | changes
    assert_allclose(
        outcome(cosmology), outcome({name: [value] for name, value in cosmology.items()}), rtol=1e-5
    )


@pytest.mark.parametrize("end", [0, 1])
def test_an_edge_in_sigma8_stays_inside_when_given_as_As(end):
    model, rest = load("hmcode"), dict(ommh2=0.14, ombh2=0.022, ns=0.96, mnu=0.06)
    hs, sigma8 = np.linspace(0.6, 0.8, 30), model.space.ranges["sigma8"][end]
    for h, As in zip(hs, model.derived(sigma8=sigma8, h=hs, **rest)["As"], strict=True):
        assert model.derived(As=As, h=h, **rest)["sigma8"] == pytest.approx(sigma8, rel=1e-5)


def test_the_order_and_type_of_the_keywords_do_not_matter(model):
    expected = model.power(K, 1.0, **PLANCK)
    assert np.array_equal(model.power(K, 1.0, **dict(reversed(PLANCK.items()))), expected)
    assert np.array_equal(
        model.power(K, 1, **{name: np.float64(value) for name, value in PLANCK.items()}), expected
    )


@given(st.data(), st.sampled_from(NAMES))
def test_the_order_of_k_and_z_does_not_matter(data, name):
    model = load(name)
    z, k = (data.draw(strategies.axis_values(axis)) for axis in model.output("power").axes)
    (zs, z_order), (ks, k_order) = (np.unique(values, return_inverse=True) for values in (z, k))
    assert_allclose(
        model.power(k, z, **PLANCK),
        model.power(ks, zs, **PLANCK)[np.ix_(z_order, k_order)],
        rtol=1e-5,
    )


@given(st.data(), st.sampled_from(["coyote", "hmcode"]))
def test_h_units_and_spellings_round_trip(data, name):
    model = load(name)
    point = data.draw(strategies.points(model.space))
    h, every = point["h"], model.derived(**point)
    spelled = {key: every[key] for key in ("omch2", "Omega_b", "H0", "S8")}
    other = unmentioned(point, spelled) | spelled
    assert_allclose(
        model.power(K / h, Z, h_units=True, **other), model.power(K, Z, **point) * h**3, rtol=1e-5
    )


def test_h_units(model):
    in_h_units = model.power(0.1, 0, h_units=True, **PLANCK)
    assert model.power(0.07, 0, **PLANCK) == pytest.approx(in_h_units / 0.343, rel=1e-5)


def test_the_shape_is_that_of_the_parameters_then_z_then_k(model):
    power = model.power(K.reshape(5, 6), Z, **without(h=[[0.68], [0.7]], ns=[0.9, 0.95, 1, 0.97]))
    assert (power.shape, power.dtype) == ((2, 4, 3, 5, 6), np.float64)
    assert model.power(1, 0, **PLANCK).shape == ()
    assert model.power([], Z, **PLANCK).shape == (3, 0)
    assert model.power(K, 0, h_units=True, **without(h=[])).shape == (0, 30)


def test_a_large_batch_is_worked_in_blocks_without_a_seam(model):
    ns = np.linspace(0.9, 1, 600)
    assert_allclose(
        model.power(K[:3], 0, **without(ns=ns))[::299],
        model.power(K[:3], 0, **without(ns=ns[::299])),
        1e-5,
    )


def test_arrays_changed_in_place_give_the_right_answer(model):
    k, z = K.copy(), Z.copy()
    for h_units in (False, True):
        first = model.power(k, z, h_units=h_units, **PLANCK)
        expected = first.copy()
        first[:] = 0
        k[:], z[:] = k[::-1].copy(), z[::-1].copy()
        assert_allclose(
            model.power(k, z, h_units=h_units, **PLANCK), expected[::-1, ::-1], rtol=1e-5
        )
        assert_allclose(
            model.power(k[::-1], z[::-1], h_units=h_units, **PLANCK), expected, rtol=1e-5
        )
    k[0] = 1e3
    with pytest.raises(DomainError):
        model.power(k, z, **PLANCK)


def test_threads_and_pickles_give_the_same_numbers(model):
    def power(z):
        return model.power(K, z, **PLANCK)

    redshifts = np.linspace(0, 3, 80)
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(power, redshifts)), power(redshifts), rtol=1e-5)
    assert np.array_equal(pickle.loads(pickle.dumps(model)).power(K, 1.0, **PLANCK), power(1.0))


@pytest.mark.parametrize(
    ("k", "z", "changes", "message"),
    [
        (
            K,
            0,
            {"sigma8": 1.2},
            "sigma8=1.2 is outside 0.6 to 0.9, the range that 'coyote' was trained on",
        ),
        (K, 0, {"ns": np.nan}, "ns=nan"),
        (K, 0, {"ns": [0.96, np.inf]}, "ns=inf"),
        (K, 0, {"h": 0}, "h=0 is outside"),
        (K, 0, {"ombh2": 0.0457}, "did you mean Omega_b"),
        (K, 0, {"h": 70}, "did you mean H0"),
        (K, 0, {"mnu": 0.06}, "'coyote' holds mnu fixed at 0"),
        (K, 0, {"wa": [0, 0.1]}, "holds wa fixed at 0"),
        (K, 0, {"nnu": 3.2}, "holds nnu fixed"),
        (K, 4.1, {}, "z=4.1 is outside 0 to 4"),
        (K, np.nan, {}, "z=nan"),
        ([1, 9], 0, {}, "k=9 is outside 0.0008694 to 8.5692 1/Mpc.*extrapolate=True"),
        ([np.nan], 0, {}, "k=nan"),
        ([0, 1], 0, {"extrapolate": True}, "k=0 is not a positive number"),
        ([1, 9], 0, {"extrapolate": True, "sigma8": 1.2}, "sigma8=1.2"),
    ],
)
def test_outside_the_domain_is_refused(k, z, changes, message):
    with pytest.raises(DomainError, match=message):
        load("coyote").power(k, z, **PLANCK | changes)


def test_omega_for_omega_h2_gets_a_hint(model):
    with pytest.raises(DomainError, match="did you mean Omega_b in place of ombh2"):
        model.power(K, 0, **without(ombh2=0.0498, h=0.67))


def test_the_edges_of_the_domain_and_the_fixed_values_are_accepted():
    model = load("coyote")
    z, k = (axis.values[[0, -1]] for axis in model.output("power").axes)
    for corner in (model.space.low, model.space.high):
        point = dict(zip(model.space.names, corner, strict=True))
        assert (model.power(k, z, wa=0, mnu=0, nnu=3.046, logT_AGN=None, **point) > 0).all()
        assert (model.power(k / point["h"], z, h_units=True, **point) > 0).all()


@pytest.mark.parametrize(
    ("name", "cosmology", "message"),
    [
        ("coyote", without("sigma8", As=2e-9), "can't convert As to sigma8; give sigma8 or S8"),
        ("coyote", without("ns", "h"), "also needs: h or H0; ns"),
        ("coyote", without(logT_AGN=7.8), "no baryonic feedback"),
        ("coyote", without(Omega_m=0.3), "ommh2 and Omega_m set the same thing"),
        ("coyote", without(omega_b=0.02), "ambiguous"),
        ("hmcode", without(As=2e-9), "sigma8 and As set the same thing"),
        ("hmcode", without("mnu"), "mnu has no default"),
    ],
)
def test_a_wrong_set_of_names_is_refused(name, cosmology, message):
    with pytest.raises(ParameterError, match=message):
        load(name).power(K, 0, **cosmology)


def test_a_model_says_what_it_does_not_have():
    for call in (
        lambda m: m.linear_power(K, 0, **PLANCK),
        lambda m: m.sigma8(1, **PLANCK),
        lambda m: m.fsigma8(0, **PLANCK),
    ):
        with pytest.raises(UnsupportedError, match="'coyote' has no"):
            call(load("coyote"))
    assert load("coyote").sigma8(0, **PLANCK) == 0.81


def test_neutrinos_count_as_matter():
    model, rest = load("hmcode"), without("ommh2", mnu=0.3)
    ommh2 = 0.12 + 0.0224 + 0.3 / 93.03
    for spelling in ({"ommh2": ommh2}, {"Omega_m": ommh2 / 0.49}):
        assert_allclose(
            model.power(K, Z, omch2=0.12, **rest), model.power(K, Z, **spelling, **rest), rtol=1e-5
        )


def test_sigma8_and_the_matching_As_give_the_same_spectrum():
    model, rest = load("hmcode"), without("sigma8", mnu=0.06)
    derived = model.derived(sigma8=np.array([0.75, 1.1]), **rest)
    for name in ("As", "logA"):
        assert_allclose(
            model.power(K, Z, **{name: derived[name]}, **rest),
            model.power(K, Z, sigma8=[0.75, 1.1], **rest),
            1e-5,
        )
        assert model.derived(**{name: derived[name][0]}, **rest)["sigma8"] == pytest.approx(
            0.75, rel=1e-5
        )


def test_an_amplitude_that_follows_from_As_is_checked_and_other_faults_are_not_blamed_on_it():
    model, rest = load("hmcode"), without("sigma8")
    for changes, message in (
        ({"As": 2e-7}, r"sigma8=.* \(it follows from .*As"),
        ({"As": 3.04}, "did you mean logA"),
        ({"As": -2e-9}, "sigma8=nan"),
        ({"As": 2e-9, "mnu": 60}, "mnu=60"),
        ({"As": 2e-9, "h": -0.7}, "h=-0.7"),
    ):
        with pytest.raises(DomainError, match=message):
            model.power(K, 0, **rest | changes)


def test_sigma8_follows_the_callers_redshifts_and_the_derived_one_is_today():
    model = load("hmcode")
    history = model.sigma8([4, 0, 1], **PLANCK)
    assert history[1] == pytest.approx(0.81, rel=1e-6)
    assert history[0] < history[2] < history[1]
    assert model.sigma8([1], **PLANCK) == pytest.approx(history[2], rel=1e-5)
    assert model.fsigma8([4, 0], **without(h=[0.68, 0.7, 0.72])).shape == (3, 2)


def test_linear_and_non_linear_agree_on_large_scales_and_feedback_acts_on_small_ones():
    model = load("hmcode")
    gravity = model.power([0.005, 5], 0, **PLANCK)
    assert gravity[0] / model.linear_power(0.005, 0, **PLANCK) == pytest.approx(1, abs=0.005)
    assert_allclose(
        model.power([0.005, 5], 0, logT_AGN=7.8, **PLANCK) / gravity, [1, 0.83], atol=0.05
    )


@pytest.mark.parametrize("name", ["coyote", "hmcode"])
@pytest.mark.parametrize("options", [{}, {"h_units": True}, {"extrapolate": True}], ids=str)
@pytest.mark.parametrize(
    "spelling",
    [
        ("ommh2", "ombh2", "h", "sigma8"),
        ("Omega_m", "Omega_b", "H0", "S8"),
        ("omch2", "ombh2", "h", "logA"),
    ],
    ids=str,
)
def test_gradients_match_finite_differences_in_the_callers_spelling(name, options, spelling):
    model = load(name)
    extra = {"mnu": 0.1, "wa": 0.0, "logT_AGN": 7.8} if name == "hmcode" else {}
    every = model.derived(**PLANCK | extra)
    point = {
        key if key in every else "S8": every.get(key, every["S8"])
        for key in (*spelling, "ns", "w0", *extra)
    }
    k = K * (30 if "extrapolate" in options else 1)
    gradient = model.power_gradient(k, Z, **options, **point)
    assert list(gradient) == list(point)
    for key, value in point.items():
        step = 0.002 * (abs(value) if abs(value) > 0.01 and key != "mnu" else 5)
        ahead, behind = (
            model.power(k, Z, **options, **point | {key: value + s}) for s in (step, -step)
        )
        expected = np.log(ahead / behind) / (2 * step)
        assert_allclose(
            gradient[key] / model.power(k, Z, **options, **point),
            expected,
            atol=0.01 * abs(expected).max(),
            err_msg=key,
        )


def test_gradients_broadcast_work_on_an_edge_and_skip_what_is_fixed():
    model = load("coyote")
    batch = model.power_gradient(K, Z, wa=0, **without(h=[0.55, 0.7]))
    assert set(batch) == set(PLANCK) - {"mnu"}
    assert_allclose(
        batch["ns"][1], model.power_gradient(K, Z, **PLANCK)["ns"], rtol=1e-5, atol=1e-3
    )


def test_a_tree_model_says_that_it_has_no_gradient():
    with pytest.raises(UnsupportedError, match="has no gradient"):
        load("semps").power_gradient(K, 0, **PLANCK)


@pytest.mark.parametrize("name", ["coyote", "semps", "hmcode@1"])
def test_the_error_is_a_fraction_with_the_shape_of_the_spectrum(name):
    model = load(name)  # in these domains, the error at one cosmology is much like the card's
    error = model.power_error(K, Z, **without(h=[0.68, 0.7]))
    assert error.shape == (2, 3, 30)
    assert 0.05 < np.median(error) / model.card.errors["power"]["rms"] < 2
    assert_allclose(model.power_error(K / 0.7, Z, h_units=True, **PLANCK), error[1], rtol=1e-4)
