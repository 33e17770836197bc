from types import SimpleNamespace

import camb
import camb.correlations
import numpy as np
import pyccl
import pytest
from scipy.interpolate import CubicSpline

import emulib
import mock_survey
from emulib.cosmology import ShearCorrelation, ShearSpectrum, convert
from emulib.cosmology.theory.background import comoving_distance, one_row

PLAIN = dict(Omega_m=0.3, ombh2=0.0224, h=0.68, ns=0.965, sigma8=0.81, mnu=0.0, w0=-1.0, wa=0.0)
RICH = PLAIN | dict(Omega_m=0.25, mnu=0.5, w0=-0.8, wa=-0.9, logT_AGN=8.0)
Z = np.linspace(0, 3, 601)
NZ = np.array(
    [Z**2 * np.exp(-0.5 * ((Z - mean) / width) ** 2) for mean, width in ((0.25, 0.05), (1.2, 0.4))]
)
PAIRS = ((0, 0), (0, 1), (1, 1))


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture(autouse=True)
def accurate_ccl():
    with mock_survey.converged_ccl():
        yield


def in_ccl(model, cosmology, nz=NZ):
    """CCL's C_ell for the model's spectrum, as a function of bins and ell, and its cosmology."""
    own = mock_survey.ccl_cosmology(cosmology)
    power = mock_survey.ccl_power(own, model, cosmology)
    tracers = [pyccl.WeakLensingTracer(own, dndz=(Z, row)) for row in nz]
    return lambda i, j, ell: pyccl.angular_cl(own, tracers[i], tracers[j], ell, p_of_k_a=power), own


def camb_settings(c):
    return camb.set_params(
        H0=c["H0"],
        ombh2=c["ombh2"],
        omch2=c["omch2"],
        mnu=c["mnu"],
        num_massive_neutrinos=3 * (c["mnu"] > 0),
        w=c["w0"],
        wa=c["wa"],
        dark_energy_model="ppf",
    )


@pytest.mark.parametrize(
    "cosmology", [PLAIN, RICH, PLAIN | {"mnu": 0.003}, RICH | {"Omega_m": 0.1}]
)
def test_distances_are_those_of_camb(cosmology):
    c, z = convert(nnu=3.044, **cosmology), np.array([1e-4, 0.3, 5, 20, 1090])
    expected = camb.get_background(camb_settings(c), no_thermo=True).comoving_radial_distance(z)
    np.testing.assert_allclose(comoving_distance(one_row(c), z)[0], expected, rtol=5e-5)


@pytest.mark.filterwarnings("ignore:CCL does not properly use the hyperspherical")
@pytest.mark.parametrize("cosmology", [PLAIN, RICH, RICH | {"omk": -0.08, "mass_split": "single"}])
def test_the_shear_spectrum_is_that_of_ccl(hmcode, cosmology):
    ell, (expected, _) = np.geomspace(2, 1e4, 25), in_ccl(hmcode, cosmology)
    found = ShearSpectrum(hmcode, Z, NZ, ell, extrapolate=True)(**cosmology)
    for i, j in PAIRS:
        np.testing.assert_allclose(found[i, j], expected(i, j, ell), rtol=1e-3)
    np.testing.assert_allclose(found[1, 0], found[0, 1])


@pytest.mark.filterwarnings("ignore:CCL does not properly use the hyperspherical")
@pytest.mark.parametrize(
    "change", [{"omk": 0.2}, {"omk": -0.2}, {"mnu": 0.3, "mass_split": "single", "nnu": 4.0}]
)
def test_shear_follows_curvature_and_neutrinos_as_in_ccl(hmcode, change):
    source = SimpleNamespace(power=lambda k, z, **_: hmcode.power(k, z, extrapolate=True, **PLAIN))
    ell, (expected, _) = np.geomspace(2, 1e4, 9), in_ccl(source, PLAIN | change)
    found = ShearSpectrum(source, Z, NZ, ell)(**PLAIN | change)
    for i, j in PAIRS:
        np.testing.assert_allclose(found[i, j], expected(i, j, ell), rtol=1e-3)


@pytest.mark.parametrize("cosmology", [PLAIN, RICH])
def test_xi_plus_and_minus_are_those_of_ccl(hmcode, cosmology):
    theta, ell = np.geomspace(1, 300, 12), np.geomspace(0.5, 1e7, 400)
    spectrum, own = in_ccl(hmcode, cosmology)
    fade = np.exp(
        -((ell / 2e6) ** 2)
    )  # CCL ends its transform abruptly, which rings where feedback keeps P level
    found = ShearCorrelation(hmcode, Z, NZ, theta, extrapolate=True)(**cosmology)
    for i, j in PAIRS:
        for xi, kind in zip(found, ("GG+", "GG-"), strict=True):
            expected = pyccl.correlation(
                own, ell=ell, C_ell=spectrum(i, j, ell) * fade, theta=theta / 60, type=kind
            )
            np.testing.assert_allclose(xi[i, j], expected, rtol=2e-3)


def test_a_model_without_neutrinos_needs_no_mnu():
    coyote, ell = emulib.load("coyote"), np.array([30, 300])
    found = ShearSpectrum(coyote, Z, NZ[1], ell)(
        ommh2=0.3 * 0.68**2, ombh2=0.0224, H0=68, ns=0.965, S8=0.81
    )
    np.testing.assert_allclose(found[0, 0], in_ccl(coyote, PLAIN)[0](1, 1, ell), rtol=1e-3)


def test_a_thin_plane_of_sources_does_not_depend_on_how_it_is_sampled(hmcode):
    spike = ShearSpectrum(hmcode, [0.999, 1, 1.001], [0, 1, 0], [100, 1000])(**PLAIN)
    on_a_grid = ShearSpectrum(hmcode, Z, 7.0 * (np.arange(len(Z)) == 200), [100, 1000])(**PLAIN)
    np.testing.assert_allclose(spike, on_a_grid, rtol=1e-4)


def test_a_spectrum_that_stays_nearly_level_gives_the_plain_integral():
    """CAMB's does with feedback, once its interpolator has extrapolated it."""
    source = SimpleNamespace(power=lambda k, z, **_: np.outer(np.ones(len(z)), k**-0.1))
    c = one_row(convert(nnu=3.044, **PLAIN))
    chi, ell = comoving_distance(c, np.ones(1)).item(), np.array([100, 10_000])
    z = np.linspace(0, 1, 2001)[1:]
    at = comoving_distance(c, z)[0]
    window = 1.5 * c["ommh2"] / 2997.92458**2 * (1 + z) * (1 - at / chi)
    expected = np.trapezoid(window**2 * ((ell[:, None] + 0.5) / at) ** -0.1, at)
    found = ShearSpectrum(source, [0.999, 1, 1.001], [0, 1, 0], ell)(**PLAIN)[0, 0]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_a_near_bin_does_not_depend_on_how_far_the_others_reach(hmcode):
    near = np.exp(-0.5 * ((Z - 0.02) / 0.004) ** 2)
    alone, beside = (
        ShearSpectrum(hmcode, Z, nz, [10, 100])(**PLAIN)[0, 0] for nz in (near, [near, NZ[1]])
    )
    np.testing.assert_allclose(beside, alone, rtol=3e-4)


def test_the_flat_sky_is_near_cambs_sum_over_the_sphere(hmcode):
    theta, ell, nodes = np.array([30, 100, 300]), np.arange(2, 20_000), np.geomspace(2, 20_000, 150)
    spectrum = CubicSpline(
        nodes, ShearSpectrum(hmcode, Z, NZ[1], nodes, extrapolate=True)(**PLAIN)[0, 0]
    )(ell)
    table = np.zeros((20_000, 4))
    table[2:, 1] = ell * (ell + 1) / (2 * np.pi) * spectrum * np.exp(-((ell / 12_000) ** 8))
    expected = camb.correlations.cl2corr(table, np.cos(np.radians(theta / 60)))[:, 1:3].T
    np.testing.assert_allclose(
        ShearCorrelation(hmcode, Z, NZ[1], theta)(**PLAIN)[:, 0, 0], expected, rtol=0.02
    )


def test_cosmologies_broadcast_and_ell_keeps_its_order(hmcode):
    batch = ShearSpectrum(hmcode, Z, NZ, [300, 20, 300])(
        **PLAIN | {"sigma8": [[0.7], [0.8]], "h": [0.6, 0.68, 0.7]}
    )
    assert batch.shape == (2, 3, 2, 2, 3)
    single = ShearSpectrum(hmcode, Z, NZ, 20)(**PLAIN | {"sigma8": 0.8, "logT_AGN": None})
    np.testing.assert_allclose(batch[1, 1, :, :, 1], single)


def test_changing_the_callers_array_changes_nothing(hmcode):
    nz = NZ.copy()
    shear = ShearSpectrum(hmcode, Z, nz, 100)
    nz[0] = 1
    np.testing.assert_array_equal(shear(**PLAIN), ShearSpectrum(hmcode, Z, NZ, 100)(**PLAIN))


def test_sources_past_the_models_last_redshift_are_refused():
    z = np.linspace(0, 8, 801)
    with pytest.raises(emulib.DomainError, match=r"bin 1 lies past z=5.*'hmcode@1'"):
        ShearSpectrum("hmcode@1", z, [z < 1, z] * np.ones(len(z)), 100)


def test_a_negligible_tail_of_sources_past_the_last_redshift_is_harmless():
    hmcode = emulib.load("hmcode@1")

    def to_z_8(k, z, **cosmology):
        return (
            hmcode.power(k, np.minimum(z, 5), **cosmology)
            * np.minimum(6 / (1 + z), 1)[:, None] ** 2
        )

    z = np.linspace(0, 8, 801)
    nz = z * np.exp(-z / 0.52)
    found, expected = (
        ShearSpectrum(m, z, nz, [10, 500])(**PLAIN) for m in (hmcode, SimpleNamespace(power=to_z_8))
    )
    np.testing.assert_allclose(found, expected, rtol=3e-4)


@pytest.mark.parametrize(
    ("kind", "safe", "unsafe"), [(ShearSpectrum, 300, 8000), (ShearCorrelation, 100, 2)]
)
def test_a_result_that_leans_on_tails_is_refused_unless_asked_for(kind, safe, unsafe):
    kind("coyote", Z, NZ, safe)(**PLAIN)
    with pytest.raises(
        emulib.DomainError, match=rf"={unsafe} the result leans on the tails.*extrapolate=True"
    ):
        kind("coyote", Z, NZ, [safe, unsafe])(**PLAIN)
    assert (kind("coyote", Z, NZ, unsafe, extrapolate=True)(**PLAIN) > 0).all()


@pytest.mark.parametrize("cosmology", [PLAIN, RICH])
def test_the_tail_error_is_the_change_that_wrong_tails_would_make(hmcode, cosmology):
    def raised(k, z, **c):
        whole, inside = (hmcode.power_error(at, z, **c) for at in (k, np.minimum(k, 50)))
        return hmcode.power(k, z, **c) * (1 + np.sqrt(whole**2 - inside**2))

    models = hmcode, SimpleNamespace(power=hmcode.power), SimpleNamespace(power=raised)
    ours, plain, other = (ShearSpectrum(m, Z, NZ, [1e4, 1e5], extrapolate=True) for m in models)
    np.testing.assert_allclose(
        ours.tail_error(**cosmology), other(**cosmology) / plain(**cosmology) - 1, rtol=0.01
    )


def test_cambs_own_spectrum_can_be_the_source_if_it_has_tails(hmcode):
    settings = camb_settings(convert(**PLAIN))
    settings.set_matter_power(redshifts=np.linspace(3, 0, 13), kmax=3, nonlinear=True, silent=True)
    settings.WantCls = False
    results = camb.get_results(settings)

    def source(**options):
        spectrum = results.get_matter_power_interpolator(
            hubble_units=False, k_hunit=False, silent=True, **options
        )
        return SimpleNamespace(power=lambda k, z, **_: spectrum.P(z, k))

    tailed = source(extrap_kmax=1e4)
    found = ShearSpectrum(tailed, Z, NZ, [20, 200])(**PLAIN)
    np.testing.assert_allclose(
        found[1, 1], in_ccl(sorted_z(tailed), PLAIN)[0](1, 1, [20, 200]), rtol=1e-3
    )
    with pytest.raises(emulib.DomainError, match="must keep falling"):
        ShearSpectrum(source(), Z, NZ, 200)(**PLAIN)
    with pytest.raises(emulib.ParameterError, match="needs: mnu"):
        ShearSpectrum(tailed, Z, NZ, 200)(Omega_m=0.3, h=0.68)


def sorted_z(source):
    """CAMB's interpolator wants ascending redshifts, and CCL's table has them descending."""
    return SimpleNamespace(power=lambda k, z, **_: source.power(k, z[::-1])[::-1])


@pytest.mark.parametrize(
    ("z", "nz", "ell", "message"),
    [
        (Z, NZ.T, 100, "a row for each bin"),
        (Z[::-1], NZ, 100, "ascending"),
        (Z - 1, NZ, 100, "z=-1 must be"),
        (Z, -NZ, 100, "nz=-.* must be"),
        (Z, NZ * np.nan, 100, "nz=nan"),
        (Z, NZ * [[1], [0]], 100, "zero everywhere in bin 1"),
        (Z, NZ, [0, 1, 2], "ell=0 must be"),
        (Z, NZ, [], "ell is empty"),
    ],
)
def test_bad_sources_and_multipoles_are_refused(hmcode, z, nz, ell, message):
    with pytest.raises(emulib.EmulibError, match=message):
        ShearSpectrum(hmcode, z, nz, ell)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sigma8": 4}, "sigma8=4 is outside"),
        ({"h": np.nan}, "h=nan"),
        ({"omega_m": 0.3}, "ambiguous"),
        ({"extrapolate": True}, r"ShearSpectrum\(...\) itself takes"),
    ],
)
def test_bad_cosmologies_are_refused_as_by_the_model(hmcode, change, message):
    with pytest.raises(emulib.EmulibError, match=message):
        ShearSpectrum(hmcode, Z, NZ, 100)(**PLAIN | change)


@pytest.mark.parametrize(
    ("change", "theirs"),
    [
        ({"mass_split": "single"}, {"num_massive_neutrinos": 1}),
        ({"mass_split": "normal"}, {"neutrino_hierarchy": "normal"}),
        ({"nnu": 4.5}, {"num_massive_neutrinos": 3}),
        ({"nnu": 2.2}, {"num_massive_neutrinos": 3}),
    ],
)
def test_distances_follow_the_neutrinos_as_cambs_do(change, theirs):
    c = convert(**PLAIN | {"mnu": 0.2, "nnu": 3.044, "mass_split": "equal"} | change)
    settings = camb.set_params(
        **{n: c[n] for n in ("H0", "ombh2", "omch2", "mnu", "nnu")}, **theirs
    )
    z = np.array([0.3, 5, 20, 1090])
    expected = camb.get_background(settings, no_thermo=True).comoving_radial_distance(z)
    np.testing.assert_allclose(comoving_distance(one_row(c), z)[0], expected, rtol=5e-5)


@pytest.mark.parametrize(
    "change", [{"Omega_k": -0.01}, {"TCMB": 3}, {"Neff": 4}, {"mass_split": "two"}]
)
def test_what_the_distances_would_miss_is_refused(hmcode, change):
    source = SimpleNamespace(power=lambda k, z, **_: hmcode.power(k, z, extrapolate=True, **PLAIN))
    with pytest.raises(emulib.EmulibError, match=next(iter(change))):
        ShearSpectrum(source, Z, NZ, 100)(**PLAIN | change)


def test_small_negative_values_of_nz_are_used_as_they_are(hmcode):
    dip = np.exp(-0.5 * ((Z - 2) / 0.05) ** 2)
    shares = np.array([1.02, -0.02])
    parts = np.array([row / np.trapezoid(row, Z) for row in (NZ[0], dip)])
    found = ShearSpectrum(hmcode, Z, shares @ parts, 300)(**PLAIN)[0, 0]
    expected = shares @ ShearSpectrum(hmcode, Z, parts, 300)(**PLAIN) @ shares
    assert found == pytest.approx(expected, rel=1e-4, abs=0)


@pytest.mark.parametrize("logT_AGN", [None, 8.0])
def test_half_an_arcminute_works_as_the_tails_stay_below_any_surveys_noise(hmcode, logT_AGN):
    cosmology = PLAIN | {"logT_AGN": logT_AGN}
    xi = ShearCorrelation(hmcode, Z, NZ, np.geomspace(0.5, 300, 9))
    error = np.abs(xi(**cosmology)) * xi.tail_error(**cosmology)
    assert error.max() < 1.3e-6 / 0.5
    assert xi.tail_error(**cosmology).max() > 0.005
