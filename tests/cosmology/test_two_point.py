import pickle
from types import SimpleNamespace

import camb.correlations
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.interpolate import CubicSpline

import emulib
import mock_survey
from emulib.cosmology import ShearSpectrum, TwoPoint
from mock_survey import COSMOLOGY, LENSES, NUISANCE, SOURCES, Z

POINT = COSMOLOGY | NUISANCE
MORE = dict(A2_IA=-1.4, eta2_IA=-2.5, bias_TA=1.2, IA_factor=[1, 1.1, 0.9, 1])
MORE |= dict(stretch_lenses=[1, 1.2, 0.9, 1, 1.1], point_mass=[1, 2, 0, -1, 1])
RICH = dict(Omega_m=0.25, mnu=0.4, w0=-0.8, wa=-0.7, omk=-0.08, mass_split="single", logT_AGN=8.0)
ELL = np.geomspace(20, 3000, 6)
EDGES = np.geomspace(2.5, 250, 6)
NOISE = dict(f_sky=0.03, source_density=1.5, lens_density=[0.01, 0.03, 0.05, 0.03, 0.01])
NOISE |= dict(shape_noise=0.27)


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture(scope="module")
def survey(hmcode):
    return TwoPoint(hmcode, Z, sources=SOURCES, lenses=LENSES, ell=ELL)


@pytest.fixture(scope="module")
def annuli(hmcode):
    return TwoPoint(hmcode, Z, SOURCES, LENSES, theta_edges=EDGES)


@pytest.mark.filterwarnings("ignore:CCL does not properly use the hyperspherical")
@pytest.mark.parametrize("change", [{}, RICH, {"omk": 0.08, "mass_split": "normal", "mnu": 0.1}])
def test_the_spectra_are_those_of_ccl(hmcode, change):
    cosmology, ell = COSMOLOGY | change, np.geomspace(2, 1e4, 9)
    with mock_survey.converged_ccl():
        own = mock_survey.ccl_cosmology(cosmology)
        tracers = mock_survey.ccl_tracers(own, NUISANCE, n_samples=1024)
        power = mock_survey.ccl_power(own, hmcode, cosmology)
        how = dict(p_of_k_a=power, limber_integration_method="spline")
        expected = mock_survey.ccl_spectra(own, tracers, NUISANCE["m"], ell, **how)
    survey = TwoPoint(hmcode, Z, SOURCES, LENSES, ell=ell, limber=True, rsd=False, extrapolate=True)
    found = survey(**cosmology, **NUISANCE)
    assert max(mock_survey.spectrum_errors(found, expected).values()) < 1e-3


def test_the_angles_are_cambs_sums_over_the_sphere(hmcode):
    theta, ell, nodes = (
        np.array([20, 60, 250, 600]),
        np.arange(1, 40_000),
        np.geomspace(1, 4e4, 400),
    )
    nodes = np.unique(np.append(nodes[nodes > 20], np.arange(2, 20)))
    arguments = hmcode, Z, SOURCES[2:3], LENSES[1:2]
    point = COSMOLOGY | {"bias": 1.5, "A_IA": 1.0}
    spectra = TwoPoint(*arguments, ell=nodes, extrapolate=True)(**point)
    table = np.zeros((40_000, 4))
    for column, name in ((0, "galaxy"), (1, "shear"), (3, "galaxy_shear")):
        c_ell = CubicSpline(nodes, spectra[name][0, 0])(ell) * (ell > 1)
        table[1:, column] = ell * (ell + 1) / (2 * np.pi) * c_ell * np.exp(-((ell / 25_000) ** 8))
    w, xi_plus, xi_minus, gamma_t = camb.correlations.cl2corr(
        table, np.cos(np.radians(theta / 60))
    ).T
    dipole = TwoPoint(*arguments, ell=[1], windows=[[1]])(**point)["galaxy"].item()
    w = w + 3 / (4 * np.pi) * dipole * np.cos(np.radians(theta / 60))
    found = TwoPoint(*arguments, theta=theta)(**point)
    for ours, theirs in zip(found.values(), (xi_plus, xi_minus, gamma_t, w), strict=True):
        np.testing.assert_allclose(ours[0, 0], theirs, rtol=1e-3)


def test_a_bin_is_the_mean_over_its_area_or_its_modes(hmcode, annuli):
    theta = np.linspace(EDGES[2], EDGES[3], 41)
    points = TwoPoint(hmcode, Z, SOURCES, LENSES, theta=theta)(**POINT)
    for name, found in annuli(**POINT).items():
        mean = np.trapezoid(points[name] * theta) / np.trapezoid(theta)
        np.testing.assert_allclose(found[..., 2], mean, atol=2e-4 * np.abs(mean).max())
    ell = np.arange(30, 80)
    points = TwoPoint(hmcode, Z, SOURCES, LENSES, ell=ell)(**POINT)
    band = TwoPoint(hmcode, Z, SOURCES, LENSES, ell_edges=[29.5, 80])(**POINT)
    means = {n: np.average(v, -1, 2 * ell + 1, keepdims=True) for n, v in points.items()}
    assert max(mock_survey.spectrum_errors(band, means).values()) < 1e-4


def test_sources_alone_give_the_shear_spectrum(hmcode):
    found = TwoPoint(hmcode, Z, SOURCES, ell=ELL)(**COSMOLOGY)
    assert list(found) == ["shear"]
    expected = ShearSpectrum(hmcode, Z, SOURCES, ELL)(**COSMOLOGY)
    np.testing.assert_allclose(found["shear"], expected, rtol=1e-4)


def test_a_batch_is_its_points_on_either_engine(annuli, engine):
    bias = np.outer([1, 1.1, 1.2], NUISANCE["bias"])
    batch = annuli(**POINT | {"bias": bias, "h": [[0.65], [0.7]]})
    assert batch["gamma_t"].shape == (2, 3, 5, 4, 5)
    by_bin = {f"bias_{index}": value for index, value in enumerate(bias[2])}
    others = {name: value for name, value in POINT.items() if name != "bias"}
    for _ in range(2):
        for name, single in annuli(**others | {"h": 0.7}, **by_bin).items():
            np.testing.assert_allclose(batch[name][1, 2], single, rtol=1e-7, atol=1e-14)


def test_the_kernels_give_numpys_numbers(survey, hmcode, engine):
    source = SimpleNamespace(power=hmcode.power, linear_power=hmcode.linear_power)
    expected = TwoPoint(source, Z, SOURCES, LENSES, ell=ELL)(**POINT)
    assert max(mock_survey.spectrum_errors(survey(**POINT), expected).values()) < 2e-4


def test_the_exact_clustering_can_do_without_a_linear_spectrum(survey, hmcode):
    found = TwoPoint(SimpleNamespace(power=hmcode.power), Z, SOURCES, LENSES, ell=ELL)(**POINT)
    assert max(mock_survey.spectrum_errors(found, survey(**POINT)).values()) < 3e-3


def test_the_gradient_is_that_of_differences(survey):
    whole = POINT | MORE | {"omk": 0.0}
    point = {name: value for name, value in whole.items() if np.isscalar(value)}
    point |= {f"{n}_{i}": v for n in whole.keys() - point for i, v in enumerate(whole[n])}
    gradient = survey.gradient(**whole)
    assert gradient.keys() == point.keys()
    for name, slope in gradient.items():
        below, above = survey.vector(**point | {name: point[name] + np.array([-1e-6, 1e-6])})
        np.testing.assert_allclose(slope, (above - below) / 2e-6, atol=1e-4 * np.abs(slope).max())


def test_jax_traces_every_parameter_in_single_precision(quick_compiles):
    import jax

    model = "hmcode@1"  # it compiles in half the time of its successor
    survey = TwoPoint(model, Z, SOURCES[:2], LENSES[:2], theta_edges=[10, 20, 40])
    point = {
        name: np.array(value[:2] if np.ndim(value) else value, float)
        for name, value in (POINT | MORE).items()
    }
    weights = 1 / (np.abs(survey.vector(**point)) + 1e-6)
    function = jax.value_and_grad(lambda point: survey.vector(**point) @ weights)
    batch = {name: np.stack([value] * 2) for name, value in point.items()}
    batch["dz_sources"][1, 0] = -0.5
    values, slopes = jax.jit(jax.vmap(function))(batch)
    assert values[0] == pytest.approx(survey.vector(**point) @ weights, rel=1e-4)
    assert np.isnan(values[1])
    expected = {name: slope @ weights for name, slope in survey.gradient(**point).items()}
    for name, slope in slopes.items():
        wanted = expected[name] if name in expected else [expected[f"{name}_{i}"] for i in (0, 1)]
        np.testing.assert_allclose(slope[0], wanted, rtol=5e-3)


def test_the_covariance_of_bands_is_that_of_gaussian_skies(hmcode):
    arguments, ell = (hmcode, Z, SOURCES[3:], LENSES[:2]), np.arange(100, 110)
    point = COSMOLOGY | {"bias": [1.4, 1.6], "magnification": 2.0}
    survey = TwoPoint(*arguments, ell_edges=[100, 110])
    found = survey.gaussian_covariance(**NOISE | {"f_sky": 0.5, "lens_density": 0.02}, **point)
    c = {name: values.T for name, values in TwoPoint(*arguments, ell=ell)(**point).items()}
    total = np.block([[c["shear"], c["galaxy_shear"]], [c["galaxy_shear"].mT, c["galaxy"]]])
    total += np.diag([0.27**2 / 1.5, 50, 50]) * np.radians(1 / 60) ** 2
    rng, sums = np.random.default_rng(0), 0
    for own, matrix in zip(ell, total, strict=True):
        modes = rng.standard_normal((4000, 2 * own + 1, 3)) @ np.linalg.cholesky(matrix).T
        sums = sums + modes.mT @ modes
    draws = sums[:, [0, 1, 2, 1, 1, 2], [0, 0, 0, 1, 2, 2]] / (2 * ell + 1).sum()
    sigma = np.sqrt(np.diag(found))
    assert np.abs((np.cov(draws.T) / 0.5 - found) / np.outer(sigma, sigma)).max() < 0.06


def test_the_covariance_of_angles_is_a_sum_over_the_sphere_and_a_count_of_pairs(hmcode):
    arguments, ell = (hmcode, Z, SOURCES[3:], LENSES[1:2]), np.arange(2, 6000)
    point, noise = COSMOLOGY | {"bias": 1.5}, NOISE | {"lens_density": 0.03}
    survey = TwoPoint(*arguments, theta_edges=[20, 40])
    found = survey.gaussian_covariance(**noise, **point)

    c = {
        name: v[0, 0]
        for name, v in TwoPoint(*arguments, ell=ell, extrapolate=True)(**point).items()
    }
    theta = 20 + (np.arange(40) + 0.5) / 2
    kernels = 0
    for angle in theta:
        (p, _), (d20, d22, d2m2) = camb.correlations.legendre_funcs(
            5999, np.cos(np.radians(angle / 60)), (0, 2)
        )
        kernels = kernels + np.array([d22, d2m2, d20, p[2:]]) * angle / theta.sum()
    shape, shot = np.array([0.27**2 / 1.5, 1 / 0.03]) * np.radians(1 / 60) ** 2
    s, x, g = c["shear"] + shape, c["galaxy_shear"], c["galaxy"] + shot
    of_shear = [2 * (s * s - shape**2)] * 2 + [2 * s * x, 2 * x * x]
    of_lensing = [2 * s * x] * 2 + [s * g + x * x - shape * shot, 2 * g * x]
    wick = np.array(
        [of_shear, of_shear, of_lensing, [2 * x * x] * 2 + [2 * g * x, 2 * (g * g - shot**2)]]
    )
    expected = (wick * kernels * kernels[:, None]) @ (2 * ell + 1) / (4 * np.pi) ** 2 / 0.03
    pairs = (
        0.03
        * 41253
        * 3600
        * np.pi
        * (40**2 - 20**2)
        * np.array([1.5**2 / 2] * 2 + [1.5 * 0.03, 0.03**2 / 2])
    )
    expected += np.diag([2 * 0.27**4, 2 * 0.27**4, 0.27**2, 1] / pairs)
    sigma = np.sqrt(np.diag(expected))
    assert np.abs((found - expected) / np.outer(sigma, sigma)).max() < 0.003


def test_the_emulators_error_is_that_of_spectra_drawn_from_its_covariance(hmcode):
    arguments, point = (Z, SOURCES[1:2], LENSES[1:2]), COSMOLOGY | {"bias": 1.5}
    found = TwoPoint(hmcode, *arguments, ell=[50, 500]).emulator_covariance(**point)
    k, z = np.geomspace(0.004, 10, 90), np.linspace(0, 1.2, 5)
    power = hmcode.power(k, z, **COSMOLOGY).ravel()
    matrix = hmcode.covariance("power", k=k, z=z, **COSMOLOGY).reshape(450, 450)
    draws = np.random.default_rng(0).multivariate_normal(
        np.zeros(450), matrix / np.outer(power, power), 100
    )

    def drawn(at_k, at_z, draw, **options):
        rows = [np.interp(np.log(at_k), np.log(k), row) for row in draws[int(draw)].reshape(5, -1)]
        change = CubicSpline(z, rows)(np.minimum(at_z, z[-1]))
        if not exact:
            exact.append(hmcode.power(at_k, at_z, **options))
        return exact[0] * (1 + change)

    exact = []
    survey = TwoPoint(SimpleNamespace(power=drawn), *arguments, ell=[50, 500])
    scatter = survey.vector(draw=np.arange(100), **point).std(axis=0)
    np.testing.assert_allclose(np.sqrt(np.diag(found)), scatter, rtol=0.25)  # 100 draws give 7%


def test_cuts_keep_the_entries_and_the_covariance_in_step(annuli):
    limits = dict(
        xi_minus=None, gamma_t=([64, 40, 30, 24, 1], 250), w=(np.where(np.eye(5), 20, np.inf), 250)
    )
    cut, kept = annuli.cut(**limits), annuli.within(**limits)
    assert len(cut.entries) == 10 * 5 + 4 * (2 + 2 + 2 + 3 + 5) + 5 * 3
    found = annuli(**POINT)
    expected = [found[name][i, j, index] for name, i, j, index, _ in cut.entries]
    np.testing.assert_allclose(cut.vector(**POINT), expected)
    covariance = cut.gaussian_covariance(**NOISE, **POINT)
    whole = annuli.gaussian_covariance(**NOISE, **POINT)
    np.testing.assert_allclose(covariance, whole[np.ix_(kept, kept)], atol=1e-25)

    names, fisher = cut.fisher(covariance, **POINT)
    step = cut.vector(**POINT | {"sigma8": 0.8101, "A_IA": 1.201}) - expected
    move = np.array([{"sigma8": 1e-4, "A_IA": 1e-3}.get(name, 0) for name in names])
    assert move @ fisher @ move == pytest.approx(step @ np.linalg.solve(covariance, step), rel=2e-3)


def test_it_is_a_simulator(hmcode):
    survey = TwoPoint(hmcode, Z, SOURCES[:1], LENSES[:2], ell=[50, 200])
    emulib.testing.check_simulator(survey)
    np.testing.assert_array_equal(
        *(s.vector(bias=2, **COSMOLOGY) for s in (survey, pickle.loads(pickle.dumps(survey))))
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": [1.0, 2.0]}, "bias has 2 values along its last axis, and there are 5 bins"),
        ({"m": np.zeros((4, 3))}, "m has 3 values"),
        ({"bias_0": 1.0}, "give bias, or bias_0"),
        ({"m_4": 0.0}, "m_4 is not a parameter, as the survey has only m_0"),
        ({"A_IA": np.nan}, "A_IA=nan must be finite"),
        ({"stretch_lenses": 0.5}, "stretch_lenses=0.5 leaves bin 4 too narrow"),
        ({"m": -2}, "m=-2 must be"),
        ({"dz_sources": [-0.2, 0, 0, 0]}, "dz_sources=-0.2 pushes over 5% of bin 0 below z=0"),
        ({"dz_lenses": 3}, "dz_lenses=3 pushes bin 0 past z="),
        ({"dz_lenses": xr.DataArray(np.zeros(5), attrs={"units": "Mpc"})}, "is labelled"),
        ({"h": pd.Series([0.6, 0.7]), "m": pd.DataFrame(np.zeros((2, 4)))[::-1]}, "another order"),
        ({"sigma8": 4}, "sigma8=4 is outside"),
        ({"ell": 10}, r"TwoPoint\(...\) itself takes"),
    ],
)
def test_bad_parameters_are_named(survey, engine, change, message):
    with pytest.raises(emulib.EmulibError, match=message):
        survey(**POINT | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sources": None, "lenses": None}, "needs sources, lenses or both"),
        ({"lenses": LENSES * (np.arange(5) != 3)[:, None]}, "zero everywhere in bin 3 of lenses"),
        ({"lenses": []}, r"lenses has the shape \(0,\)"),
        ({"model": "coyote", "z": 4 * Z}, "in sources, .* bin 3 lies past z=4"),
        ({"z": [0.4999, 0.5, 0.5001], "sources": None, "lenses": [0, 1, 0]}, "too narrow"),
        ({"theta": 10}, "not ell and theta"),
        ({"ell": 1}, "ell=1 must be"),
        ({"ell": None, "theta_edges": [10, 5]}, "each must ascend"),
        ({"ell": None, "ell_edges": [10.2, 10.8]}, "each must hold a whole ell"),
        ({"windows": np.ones((2, 3))}, r"it needs \(bands, len\(ell\)\)"),
    ],
)
def test_bad_surveys_are_named(hmcode, change, message):
    with pytest.raises(emulib.EmulibError, match=message):
        TwoPoint(**dict(model=hmcode, z=Z, sources=SOURCES, lenses=LENSES, ell=ELL) | change)


def test_what_is_missing_is_named(hmcode, survey, annuli):
    for call, message in [
        (lambda: survey(**COSMOLOGY), "also needs bias"),
        (lambda: TwoPoint(hmcode, Z, SOURCES, ell=ELL)(**POINT), "the survey has no lenses"),
        (lambda: survey.gaussian_covariance(**NOISE, **POINT), "give ell_edges"),
        (lambda: annuli.gaussian_covariance(f_sky=0.1, **POINT), "needs source_density"),
        (lambda: annuli.gaussian_covariance(**NOISE | {"f_sky": 1321}, **POINT), "f_sky=1321"),
        (lambda: survey.cut(w=(1, 2)), "no w to cut"),
        (lambda: survey.fisher(np.eye(3), **POINT), "give both the same cuts"),
        (lambda: survey.emulator_covariance(**POINT | {"h": [0.6, 0.7]}), "give one point"),
    ]:
        with pytest.raises(emulib.EmulibError, match=message):
            call()


def test_clustering_that_leans_on_the_tails_is_refused(engine):
    arguments, point = ("coyote", Z, None, LENSES[:1]), COSMOLOGY | {"mnu": 0.0, "bias": 1.5}
    with pytest.raises(emulib.DomainError, match="at ell=10000 the result leans on the tails"):
        TwoPoint(*arguments, ell=[100, 10_000])(**point)
    error = TwoPoint(*arguments, ell=[100, 10_000]).tail_error(**point)["galaxy"][0, 0]
    assert error[0] < 1e-6 < 0.005 < error[1]


def test_a_thin_lens_has_its_lensing_but_no_clustering(hmcode):
    def survey(width):
        lenses = np.maximum(0, 1 - abs(z - 0.5) / width)
        return TwoPoint(hmcode, z, np.interp(z, Z, SOURCES[3]), lenses, ell=ELL)

    z = np.linspace(0, 2.5, 5001)
    thin, point = survey(0.0005), COSMOLOGY | {"bias": 1.5}
    expected = survey(0.01)(**point)["galaxy_shear"]
    np.testing.assert_allclose(thin(**point)["galaxy_shear"], expected, rtol=3e-4)
    assert "galaxy" not in thin(**point)
    assert len(thin.cut(galaxy=None).vector(**point)) == 2 * len(ELL)
    with pytest.raises(emulib.SettingError, match="bin 0 of lenses is too narrow"):
        thin.vector(**point)


def test_a_noisy_histogram_is_near_the_curve_that_it_samples(hmcode):
    z = np.linspace(0, 2.5, 2501)
    curves = np.array([np.interp(z, Z, nz) for nz in (SOURCES[2], LENSES[2])]).clip(0)
    noisy = np.random.default_rng(0).poisson(20_000 * curves / curves.sum(axis=1, keepdims=True))
    found, expected = (
        TwoPoint(hmcode, z, *nz, ell=ELL).vector(bias=1.5, A_IA=0.5, **COSMOLOGY)
        for nz in (noisy, curves)
    )
    np.testing.assert_allclose(found, expected, rtol=0.02)
