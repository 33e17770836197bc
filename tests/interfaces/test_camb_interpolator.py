import camb
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.interfaces.camb import PowerInterpolator

COSMOLOGY = {"H0": 70.0, "ombh2": 0.0224, "omch2": 0.12, "ns": 0.965, "As": 2.1e-9, "mnu": 0.0}
Z, K = np.array([0.1, 0.5, 0.9]), np.array([0.01, 0.1, 0.7])


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture(scope="module")
def results():
    redshifts = np.linspace(1, 0, 8)
    settings = camb.set_params(
        **COSMOLOGY, WantCls=False, redshifts=redshifts, kmax=20, NonLinear="NonLinear_pk"
    )
    return camb.get_results(settings)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nonlinear": False},
        {"k_hunit": False},
        {"hubble_units": False},
        {"k_hunit": False, "hubble_units": False},
    ],
)
def test_values_and_shapes_are_cambs(hmcode, results, options):
    ours, theirs = (
        PowerInterpolator(hmcode, **options, **COSMOLOGY),
        results.get_matter_power_interpolator(**options),
    )
    for arguments in [
        (0.5, 0.1),
        (0.5, K),
        (Z, 0.1),
        (Z, K),
        (Z, K, False),
        (0.5, K, True),
        ([0.5], [0.1]),
    ]:
        np.testing.assert_allclose(
            ours.P(*arguments), theirs.P(*arguments), rtol=0.005, strict=True
        )
    np.testing.assert_allclose(ours(Z, np.log(K)), theirs(Z, np.log(K)), atol=0.005, strict=True)


def test_redshifts_and_wavenumbers_may_come_in_any_order(hmcode):
    z, k = [4, 0, 1, 0], [1, 0.01, 30]
    expected = hmcode.power(k, z, h_units=True, logT_AGN=8, **COSMOLOGY)
    np.testing.assert_allclose(
        PowerInterpolator(hmcode, logT_AGN=8, **COSMOLOGY).P(z, k), expected, rtol=3e-4
    )


@pytest.mark.parametrize(
    ("z", "k"), [(1101, 1), (-0.1, 1), (0, 72), (0, 1e-5), (np.nan, 1), (0, 0)]
)
def test_it_refuses_where_camb_would_hold_the_edge_value(hmcode, z, k):
    with pytest.raises(emulib.DomainError):
        PowerInterpolator(hmcode, **COSMOLOGY).P(z, k)


def test_tails_reach_as_far_as_asked_and_kmax_excludes_them(hmcode):
    interpolator = PowerInterpolator(hmcode, extrap_kmin=1e-6, extrap_kmax=1000, **COSMOLOGY)
    assert (interpolator.kmax, interpolator.zmax) == pytest.approx((50 / 0.7, 1100))
    expected = hmcode.power([1e-6, 1000], 0, h_units=True, extrapolate=True, **COSMOLOGY)
    np.testing.assert_allclose(interpolator.P(0, [1e-6, 1000]), expected, rtol=3e-4)
    with pytest.raises(emulib.DomainError, match="extrap_kmax"):
        interpolator.P(0, 1001)


def test_the_weyl_potential_and_its_cross_spectrum_are_cambs(hmcode, results):
    z, k = [0, 0.7], np.geomspace(0.002, 1, 20)
    for fields in ({"var1": "Weyl", "var2": "Weyl"}, {"var1": "Weyl", "var2": "delta_nonu"}):
        ours = PowerInterpolator(hmcode, nonlinear=False, zmax=2, **fields, **COSMOLOGY)
        theirs = results.get_matter_power_interpolator(nonlinear=False, **fields)
        np.testing.assert_allclose(ours.P(z, k), theirs.P(z, k), rtol=0.005)


@pytest.mark.parametrize(
    "changes", [{"ns": np.nan}, {"ns": 1.2, "outside": "reject"}], ids=["nan", "on request"]
)
def test_a_cosmology_that_is_not_computed_is_refused(hmcode, changes):
    with pytest.raises(emulib.DomainError, match="ns="):
        PowerInterpolator(hmcode, **COSMOLOGY | changes)


def test_a_field_that_the_model_lacks_or_a_batch_is_refused(hmcode):
    with pytest.raises(emulib.UnsupportedError, match="Weyl"):
        PowerInterpolator("hmcode@1", var1="Weyl", var2="Weyl", **COSMOLOGY)
    with pytest.raises(emulib.ParameterError, match="ns is an array"):
        PowerInterpolator(hmcode, **COSMOLOGY | {"ns": [0.9, 1.0]})


@pytest.mark.parametrize("options", [{}, {"k_hunit": False}, {"log_interp": False}])
def test_ev_and_derivatives_are_cambs(hmcode, results, options):
    ours = PowerInterpolator(hmcode, **options, **COSMOLOGY)
    theirs = results.get_matter_power_interpolator(**options)
    log_k = np.log(K)
    np.testing.assert_allclose(ours.ev(Z, log_k), theirs.ev(Z, log_k), rtol=0.005, strict=True)
    np.testing.assert_allclose(ours(Z, log_k, dx=1), theirs(Z, log_k, dx=1), rtol=0.02)
    np.testing.assert_allclose(ours.ev(0.5, 0.0, dy=1), theirs.ev(0.5, 0.0, dy=1), rtol=0.02)
    with pytest.raises(emulib.DomainError, match="outside"):
        ours.ev(0, 10)


@pytest.mark.parametrize("k_hunit", [True, False])
def test_the_keyword_kmax_has_no_h_as_in_camb(hmcode, k_hunit):
    PowerInterpolator(hmcode, kmax=50, zs=Z, nz_step=100, k_hunit=k_hunit, **COSMOLOGY)
    with pytest.raises(emulib.DomainError, match="kmax=60 is past 50/Mpc"):
        PowerInterpolator(hmcode, kmax=60, k_hunit=k_hunit, **COSMOLOGY)


def test_units_and_labels_are_used_or_refused(hmcode):
    H0 = xr.DataArray(7e4, attrs={"units": "m/s/Mpc"})
    interpolator = PowerInterpolator(hmcode, **COSMOLOGY | {"H0": H0})
    per_kpc = xr.DataArray(K / 1000, dims="k", attrs={"units": "h/kpc"})
    expected = PowerInterpolator(hmcode, **COSMOLOGY).P(0, K)
    np.testing.assert_allclose(interpolator.P(0, per_kpc), expected)
    with pytest.raises(emulib.ParameterError, match="needed in h/Mpc"):
        interpolator.P(0, per_kpc.assign_attrs(units="1/Mpc"))
    with pytest.raises(emulib.ParameterError, match="runs along"):
        interpolator.P(xr.DataArray(Z, dims="z"), per_kpc, grid=False)


@pytest.mark.parametrize("option", ["nonlinear", "k_hunit", "hubble_units", "log_interp", "ns"])
def test_text_is_not_taken_for_a_setting(hmcode, option):
    with pytest.raises(emulib.ParameterError, match=option):
        PowerInterpolator(hmcode, **COSMOLOGY | {option: "False"})


def test_it_starts_at_cambs_lowest_wavenumber(hmcode, results):
    k = [5e-5 / 0.7, 1e-4]
    expected = results.get_matter_power_interpolator().P(0.5, k)
    np.testing.assert_allclose(
        PowerInterpolator(hmcode, **COSMOLOGY).P(0.5, k), expected, rtol=0.01
    )
