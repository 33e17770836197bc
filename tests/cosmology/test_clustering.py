import camb
import numpy as np
import pyccl
import pytest
from scipy.integrate import quad
from scipy.special import eval_legendre

import emulib
from emulib.cosmology import CorrelationFunction, GalaxyMultipoles, GalaxySpectrum, SigmaR

COSMOLOGY = dict(Omega_m=0.3, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, mnu=0.0, w0=-0.9)
K = np.array([0.01, 0.1, 0.5, 3.0])


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture
def ccl():
    pyccl.spline_params.N_K_3DCOR = (
        25_000  # a quarter of the default, for speed; CCL's error goes as its inverse
    )
    yield pyccl.Cosmology(
        Omega_c=0.3 - 0.0224 / 0.68**2,
        Omega_b=0.0224 / 0.68**2,
        h=0.68,
        n_s=0.965,
        sigma8=0.81,
        w0=-0.9,
        transfer_function="eisenstein_hu",
        matter_power_spectrum="linear",
    )
    pyccl.spline_params.reload()


@pytest.mark.parametrize(("field", "method"), [("nonlinear", "power"), ("linear", "linear_power")])
def test_the_correlation_function_is_that_of_ccl(hmcode, ccl, field, method):
    r, k, a = (
        np.array([0.1, 1, 10, 50, 100, 130, 150, 250]),
        np.geomspace(1e-7, 1e5, 3000),
        np.linspace(0.3, 1, 8),
    )
    table = getattr(hmcode, method)(k, 1 / a - 1, extrapolate=True, **COSMOLOGY)
    power = pyccl.Pk2D(a_arr=a, lk_arr=np.log(k), pk_arr=np.log(table), is_logp=True)
    expected = [pyccl.correlation_3d(ccl, r=r, a=at, p_of_k_a=power) for at in (0.5, 1.0)]
    found = CorrelationFunction(hmcode, r, [1, 0], field=field, extrapolate=True)(**COSMOLOGY)
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("logT_AGN", [None, 7.3, 8.3])
def test_the_correlation_function_is_the_plain_integral_even_where_feedback_keeps_p_level(
    hmcode, logT_AGN
):
    r, k, c = (
        np.array([10, 100, 130, 150, 250]),
        np.linspace(1e-5, 30, 60_000),
        COSMOLOGY | {"logT_AGN": logT_AGN},
    )
    faded = hmcode.power(k, [0, 3], extrapolate=True, **c)[:, None] * np.exp(-((k / 15) ** 6))
    expected = np.trapezoid(k**2 * faded * np.sinc(np.outer(r, k) / np.pi), k) / (2 * np.pi**2)
    np.testing.assert_allclose(CorrelationFunction(hmcode, r, [0, 3])(**c), expected, rtol=5e-4)


def test_the_correlation_function_is_the_same_in_h_units(hmcode):
    r = np.array([2.0, 20, 150])
    in_h, plain = (
        CorrelationFunction(hmcode, r * 0.68, 0.5, h_units=True),
        CorrelationFunction(hmcode, r, 0.5),
    )
    np.testing.assert_allclose(in_h(**COSMOLOGY), plain(**COSMOLOGY), rtol=3e-4)


def test_the_zero_of_the_correlation_function_is_not_blamed_on_tails(hmcode):
    xi = CorrelationFunction(hmcode, np.linspace(160, 220, 200), 0)(**COSMOLOGY)
    assert xi[0] > 0 > xi[-1]


def test_a_separation_that_the_tails_decide_is_refused():
    with pytest.raises(emulib.DomainError, match=r"at r=0\.02 the result leans on the tails"):
        CorrelationFunction("coyote", [10, 0.02], 0)(**COSMOLOGY)


def test_the_bias_multiplies_the_field_that_was_named(hmcode):
    c = COSMOLOGY | {"mnu": 0.3}
    for field, matter in {
        "nonlinear": hmcode.power(K, 1, h_units=True, **c),
        "linear": hmcode.linear_power(K, 1, h_units=True, **c),
        "cold": hmcode.linear_power(K, 1, h_units=True, cold=True, **c),
    }.items():
        found = GalaxySpectrum(hmcode, K, 1, field=field, h_units=True)(bias=[1, 2], **c)
        np.testing.assert_allclose(found, [matter, 4 * matter], rtol=1e-5)


def test_without_damping_the_multipoles_are_kaisers_with_ccls_growth_rate(ccl):
    coyote, z, b = emulib.load("coyote"), np.array([1.5, 0]), 1.7
    f = ccl.growth_rate(1 / (1 + z))[:, None]
    kaiser = np.array(
        [b * b + 2 / 3 * b * f + f * f / 5, 4 / 3 * b * f + 4 / 7 * f * f, 8 / 35 * f * f]
    )
    found = GalaxyMultipoles(coyote, K, z)(bias=b, sigma_v=0, **COSMOLOGY)
    np.testing.assert_allclose(found, kaiser * coyote.power(K, z, **COSMOLOGY), rtol=1e-3)


@pytest.mark.parametrize("sigma_v", [0.01, 4, 50])
def test_damped_multipoles_are_the_integrals_over_angle(hmcode, sigma_v):
    def integrand(mu, order, k):
        return (
            (2 * order + 1)
            * eval_legendre(order, mu)
            * (2 + 0.7 * mu**2) ** 2
            * np.exp(-((k * mu * sigma_v) ** 2))
        )

    expected = [
        [quad(integrand, 0, 1, (order, k), points=[0.02])[0] for k in K] for order in (0, 2, 4)
    ]
    found = GalaxyMultipoles(hmcode, K, 0.5)(bias=2, sigma_v=sigma_v, f=0.7, **COSMOLOGY)
    np.testing.assert_allclose(found / hmcode.power(K, 0.5, **COSMOLOGY), expected, rtol=1e-7)


def test_with_neutrinos_the_cold_field_gets_its_own_growth_rate(hmcode):
    settings = camb.set_params(
        H0=68, ombh2=0.0224, omch2=0.115, mnu=0.5, num_massive_neutrinos=3, WantCls=False
    )
    settings.set_matter_power(redshifts=[1.05, 0.95], kmax=1.5, silent=True)
    cold = camb.get_results(settings).get_sigmaR(8, var1="delta_nonu", var2="delta_nonu")
    expected = np.log(cold[1] / cold[0]) / np.log(2.05 / 1.95)
    c = dict(h=0.68, ombh2=0.0224, omch2=0.115, mnu=0.5, ns=0.96, sigma8=0.75)
    monopole = GalaxyMultipoles(hmcode, 0.1, 1, field="cold")(bias=0, sigma_v=0, **c)[0]
    assert np.sqrt(5 * monopole / hmcode.linear_power(0.1, 1, cold=True, **c)) == pytest.approx(
        expected, rel=0.01
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GalaxySpectrum("coyote", K, 0)(**COSMOLOGY), "also needs: bias"),
        (lambda: GalaxySpectrum("coyote", K, 0)(bias=np.nan, **COSMOLOGY), "bias=nan"),
        (lambda: GalaxySpectrum("coyote", 20, 0)(bias=1, **COSMOLOGY), "k=20 is outside"),
        (lambda: GalaxySpectrum("coyote", K, 0, field="cold"), "has no power_linear_cold"),
        (lambda: GalaxySpectrum("coyote", K, 0, field="halo"), "field must be one of"),
        (lambda: GalaxyMultipoles("coyote", K, 0)(bias=1, sigma_v=-1, **COSMOLOGY), "sigma_v=-1"),
        (lambda: CorrelationFunction("coyote", 10, 4.5)(**COSMOLOGY), "z=4.5 is outside"),
        (lambda: CorrelationFunction("coyote", 0, 0), "r=0 must be"),
        (lambda: CorrelationFunction(np.ones(3), 10, 0), "gives no power spectrum"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(emulib.EmulibError, match=message):
        call()


def test_sigma_R_is_cambs_for_all_matter_and_for_the_cold_field(hmcode):
    cosmology = dict(H0=72, ombh2=0.023, omch2=0.13, ns=0.95, As=2e-9, mnu=0.3)
    radii, z = np.array([0.5, 2, 8, 40, 150]), [1100, 100, 3, 1, 0]
    settings = camb.set_params(
        **cosmology, num_massive_neutrinos=3, WantCls=False, redshifts=z, kmax=15
    )
    results = camb.get_results(settings)
    for field, theirs, h_units in (("linear", "delta_tot", False), ("cold", "delta_nonu", True)):
        expected = results.get_sigmaR(radii, var1=theirs, var2=theirs, hubble_units=h_units)
        found = SigmaR(hmcode, radii, z, field=field, h_units=h_units)(**cosmology)
        np.testing.assert_allclose(found, expected, rtol=2e-3)
