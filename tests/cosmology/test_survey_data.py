import pickle

import numpy as np
import pytest
import sacc
from astropy.io import fits

import emulib
from emulib.cosmology import SurveyData, TwoPoint
from mock_survey import COSMOLOGY, LENSES, SOURCES, Z

POINT = COSMOLOGY | {"bias": [1.4, 1.7], "A_IA": 0.5}
EDGES = np.array([10.0, 20, 40, 80])
TABLES = {
    "xip": ("xi_plus", "G+R", "G+R"),
    "xim": ("xi_minus", "G-R", "G-R"),
    "gammat": ("gamma_t", "GPR", "G+R"),
    "wtheta": ("w", "GPR", "GPR"),
}


@pytest.fixture(scope="module")
def hmcode():
    return emulib.load("hmcode")


@pytest.fixture(scope="module")
def survey(hmcode):
    return TwoPoint(hmcode, Z, SOURCES[1:], LENSES[:2], theta_edges=EDGES)


def fits_tables(survey):
    """The layout of DES Y3, in degrees, with the covariance in another order than the tables."""
    tables, vector, entries = [fits.PrimaryHDU()], survey.vector(**POINT), survey.entries
    for name, nz in (("nz_source", survey.sources), ("nz_lens", survey.lenses)):
        columns = {"Z_MID": Z} | {f"BIN{i + 1}": row for i, row in enumerate(nz)}
        columns = [fits.Column(key, "D", array=values) for key, values in columns.items()]
        tables.append(
            fits.BinTableHDU.from_columns(columns, fits.Header({"NZDATA": True}), name=name)
        )
    header, variances = {"COVDATA": True}, []
    for number, (name, (statistic, *quantities)) in enumerate(reversed(TABLES.items())):
        rows = entries["statistic"] == statistic
        own, keys = entries[rows], {"2PTDATA": True, "EXTNAME": name, "WINDOWS": "SAMPLE"}
        columns = [fits.Column("VALUE", "D", array=vector[rows])]
        for side, quantity, bins in zip((1, 2), quantities, (own["i"], own["j"]), strict=True):
            keys[f"QUANT{side}"] = quantity
            keys[f"KERNEL_{side}"] = "nz_lens" if quantity == "GPR" else "nz_source"
            columns.append(fits.Column(f"BIN{side}", "K", array=bins + 1))
        angles = own["scale"], EDGES[own["index"]], EDGES[own["index"] + 1]
        for key, values in zip(("ANG", "ANGLEMIN", "ANGLEMAX"), angles, strict=True):
            columns.append(fits.Column(key, "D", "deg", array=values / 60))
        tables.insert(1, fits.BinTableHDU.from_columns(columns, fits.Header(keys)))
        header |= {f"NAME_{number}": name, f"STRT_{number}": len(variances)}
        variances += list(vector[rows] ** 2)
    return fits.HDUList([*tables, fits.ImageHDU(np.diag(variances), fits.Header(header))])


def test_a_fits_file_gives_its_survey_data_and_covariance(survey, tmp_path):
    fits_tables(survey).writeto(tmp_path / "2pt.fits")
    measured = SurveyData.read(tmp_path / "2pt.fits", survey.model)
    assert measured.lenses == ("nz_lens_1", "nz_lens_2")
    np.testing.assert_array_equal(measured.data, survey.vector(**POINT))
    np.testing.assert_allclose(
        measured.survey.vector(**POINT), measured.data, rtol=1e-6, atol=1e-14
    )
    np.testing.assert_array_equal(np.diag(measured.covariance), measured.data**2)

    cut = measured.cut(xi_plus=None, xi_minus=None, gamma_t=None, w=(20, 100))
    assert len(cut.data) == 6
    cut = measured.cut(xi_plus=None, xi_minus=None, gamma_t=(20, 100), w=None)
    doubled = POINT | {"bias": [POINT["bias"], np.multiply(3, POINT["bias"])]}
    np.testing.assert_allclose(cut.log_likelihood(**doubled), [0, -0.5 * 12 * 2**2], atol=1e-4)


@pytest.mark.parametrize(
    ("table", "key", "value", "message"),
    [
        ("xim", "QUANT1", "CKR", r"can't predict xim; leave it out with skip=\['xim'\]"),
        ("xim", "KERNEL_1", "nz_other", "no n.z. for nz_other_1"),
        ("xim", "TUNIT4", "", "ANG of xim has the unit"),
        (-1, "NAME_2", "other", "xim has 18 rows, and the covariance has 0"),
    ],
)
def test_a_table_that_cant_be_used_is_refused_or_skipped(
    survey, tmp_path, table, key, value, message
):
    fits_tables(survey).writeto(tmp_path / "2pt.fits")
    with fits.open(tmp_path / "2pt.fits", "update") as tables:
        tables[table].header[key] = value
    with pytest.raises(emulib.DatasetError, match=message):
        SurveyData.read(tmp_path / "2pt.fits", survey.model)
    rest = SurveyData.read(tmp_path / "2pt.fits", survey.model, skip=["xim"])
    np.testing.assert_array_equal(np.diag(rest.covariance), rest.data**2)


def sacc_tracers():
    file = sacc.Sacc()
    file.add_tracer("NZ", "far", Z, SOURCES[3], quantity="galaxy_shear")
    file.add_tracer("NZ", "lens_9", Z[:70], LENSES[0, :70])
    file.add_tracer("NZ", "lens_10", Z[10:90], LENSES[1, 10:90])
    return file


@pytest.mark.parametrize("save", ["save_fits", "save_hdf5"])
def test_sacc_bandpowers_use_their_windows(hmcode, tmp_path, save):
    ell, centres = np.arange(400), np.array([60, 200])
    weights = np.exp(-0.5 * ((ell[:, None] - centres) / 20) ** 2) / 50 * (ell[:, None] > 1)
    spectra = TwoPoint(hmcode, Z, SOURCES[3], LENSES[:2], ell=ell[2:])(**POINT)
    file, window = sacc_tracers(), sacc.BandpowerWindow(ell, weights)
    for kind, first, second, values in [
        ("galaxy_shearDensity_cl_e", "far", "lens_10", spectra["galaxy_shear"][1, 0]),
        ("galaxy_shearDensity_cl_e", "lens_9", "far", spectra["galaxy_shear"][0, 0]),
        ("cl_00", "lens_10", "lens_9", spectra["galaxy"][1, 0]),
        ("cl_ee", "far", "far", spectra["shear"][0, 0]),
        ("cl_bb", "far", "far", np.zeros(398)),
    ]:
        file.add_ell_cl(kind, first, second, centres, values @ weights[2:], window=window)
    file.add_covariance(np.diag(file.mean**2))
    getattr(file, save)(str(tmp_path / "cl.sacc"))
    with pytest.raises(emulib.DatasetError, match="can't predict cl_bb"):
        SurveyData.read(tmp_path / "cl.sacc", hmcode)
    measured = SurveyData.read(tmp_path / "cl.sacc", hmcode, skip=["cl_bb"])
    assert (measured.sources, measured.lenses) == (("far",), ("lens_9", "lens_10"))
    assert np.abs(measured.residuals(**POINT)).max() < 1e-4


def test_sacc_angles_are_in_arcminutes(hmcode, tmp_path):
    w = TwoPoint(hmcode, Z, None, LENSES[0], theta=[5, 50])(bias=1.5, **COSMOLOGY)["w"][0, 0]
    file = sacc_tracers()
    file.add_theta_xi("galaxy_density_xi", "lens_9", "lens_9", [50, 5], w[::-1])
    file.save_fits(str(tmp_path / "xi.fits"))
    measured = SurveyData.read(tmp_path / "xi.fits", hmcode)
    np.testing.assert_allclose(
        measured.survey.vector(bias=1.5, **COSMOLOGY), measured.data, rtol=1e-4
    )
    with pytest.raises(emulib.SettingError, match="no covariance"):
        measured.log_likelihood(bias=1.5, **COSMOLOGY)


def test_another_kind_of_file_is_refused(hmcode, tmp_path):
    (tmp_path / "notes.fits").write_text("no table")
    with pytest.raises(emulib.DatasetError, match="not a sound SACC or two-point FITS file"):
        SurveyData.read(tmp_path / "notes.fits", hmcode)


@pytest.mark.parametrize("kind", ["cl_0e", "cl_e0", "galaxy_shearDensity_cl_e"])
@pytest.mark.parametrize("tracers", [("far", "lens_9"), ("lens_9", "far")])
def test_the_tracers_quantities_say_which_is_the_lens(hmcode, tmp_path, kind, tracers):
    file = sacc_tracers()
    file.add_ell_cl(kind, *tracers, [100], [1e-7])
    file.save_fits(str(tmp_path / "cl.fits"))
    measured = SurveyData.read(tmp_path / "cl.fits", hmcode)
    assert (measured.sources, measured.lenses) == (("far",), ("lens_9",))


@pytest.mark.parametrize("quantity", ["galaxy_convergence", "galaxy_shear", "cluster_density"])
def test_only_a_density_of_galaxies_is_read_as_clustering(hmcode, tmp_path, quantity):
    file = sacc.Sacc()
    file.add_tracer("NZ", "map", Z, SOURCES[3], quantity=quantity)
    file.add_ell_cl("cl_00", "map", "map", [100], [1e-8])
    file.save_fits(str(tmp_path / "cl.fits"))
    with pytest.raises(emulib.DatasetError, match=rf"can't predict cl_00 of map \({quantity}"):
        SurveyData.read(tmp_path / "cl.fits", hmcode)


THETA = np.linspace(10, 20, 201)


@pytest.mark.parametrize(
    "window", [sacc.TopHatWindow(10, 20), sacc.LogTopHatWindow(10, 20), sacc.Window(THETA, THETA)]
)
def test_saccs_windows_in_angle_are_used(survey, tmp_path, window):
    file = sacc_tracers()
    file.add_data_point("xi_plus_re", ("far", "far"), 1e-5, theta=14.0, window=window)
    file.save_fits(str(tmp_path / "xi.fits"))
    found = SurveyData.read(tmp_path / "xi.fits", survey.model).survey.vector(**COSMOLOGY)
    np.testing.assert_allclose(found, survey(**COSMOLOGY, bias=1)["xi_plus"][2, 2, 0], rtol=1e-3)


def test_covmat_is_used_unless_another_is_named(survey, tmp_path):
    tables = fits_tables(survey)
    tables[-1].name = "COVMAT"
    tables.insert(1, fits.ImageHDU(4 * tables[-1].data, tables[-1].header, name="COVMAT_JK"))
    tables.writeto(tmp_path / "2pt.fits")
    for name, factor in ((None, 1), ("covmat_jk", 4)):
        measured = SurveyData.read(tmp_path / "2pt.fits", survey.model, covariance=name)
        np.testing.assert_array_equal(np.diag(measured.covariance), factor * measured.data**2)
    with pytest.raises(emulib.DatasetError, match="one of: COVMAT_JK, COVMAT"):
        SurveyData.read(tmp_path / "2pt.fits", survey.model, covariance="COV")


def test_a_table_at_the_middles_of_its_bins_needs_only_their_edges(survey, tmp_path):
    """So the twopoint package writes it."""
    tables = fits_tables(survey)
    tables["xip"].header["WINDOWS"] = "LOG_MID"
    tables["xip"].columns.del_col("ANG")
    tables.writeto(tmp_path / "2pt.fits")
    measured = SurveyData.read(tmp_path / "2pt.fits", survey.model)
    assert measured.survey.entries["scale"][0] == pytest.approx(np.sqrt(10 * 20))
    assert np.abs(measured.residuals(**POINT)).max() < 1e-5


def test_a_covariance_and_its_transpose_are_one_likelihood(survey):
    data = 1.1 * survey.vector(**POINT)
    lower = np.outer(data, data) * np.eye(len(data), k=-1)
    matrix = np.diag(data**2) + 0.02 * lower
    one, other = (SurveyData(survey, data, m).log_likelihood(**POINT) for m in (matrix, matrix.T))
    assert one == other
    with pytest.raises(emulib.ParameterError, match="not symmetric"):
        SurveyData(survey, data, matrix + 0.3 * lower)


def test_a_pickle_is_small_and_is_built_once_in_a_process(survey):
    data = survey.vector(**POINT)
    measured = SurveyData(survey, 1.1 * data, np.diag(data**2))
    pickled = pickle.dumps(measured)
    assert len(pickled) < measured.covariance.nbytes + 30_000
    assert pickle.loads(pickled) is pickle.loads(pickle.dumps(measured))
    assert pickle.loads(pickled).log_likelihood(**POINT) == measured.log_likelihood(**POINT)
    assert len(pickle.loads(pickle.dumps(measured.cut(w=None))).data) < len(data)


KIDS_EDGES = np.geomspace(0.5, 300, 10)


@pytest.fixture(scope="module")
def files(reference_data):
    return reference_data / "surveys"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("kids-1000/xipm.fits", {}, "0.31 dex apart and have no edges.*give theta_edges"),
        ("kids-1000/xipm.fits", {"theta_edges": KIDS_EDGES[::3]}, "no bin of its own"),
        ("kids-1000/xipm.fits", {"theta_edges": KIDS_EDGES[1:]}, "no bin of its own"),
        ("kids-1000/xipm.fits", {"ell_edges": [2, 300]}, "can be given as theta_edges"),
        ("kids-1000/bp.fits", {}, r"band powers of ell\^2 C_ell"),
        ("kids-1000/bp.fits", {"skip": "PeeE"}, r"band powers of ell\^2 C_ell"),
        ("hsc-y3/hsc_y3_real.fits", {}, "no n.z. for nz_sample_1; give z and sources"),
        ("hsc-y3/hsc_y3_real.fits", {"z": Z, "sources": SOURCES[1:]}, "4 bins of sources, and 3"),
    ],
)
def test_what_a_real_file_does_not_state_is_asked_for(hmcode, files, name, options, message):
    with pytest.raises(emulib.DatasetError, match=message):
        SurveyData.read(files / name, hmcode, **options)


def test_kids_angles_are_bins_or_points_as_the_user_says(hmcode, files):
    binned, points = (
        SurveyData.read(files / "kids-1000/xipm.fits", hmcode, **how).survey.vector(**COSMOLOGY)
        for how in ({"theta_edges": KIDS_EDGES}, {"points": True})
    )
    assert np.median(points / binned) == pytest.approx(1.05, abs=0.02)


def test_hsc_takes_the_users_redshifts(hmcode, files):
    measured = SurveyData.read(files / "hsc-y3/hsc_y3_real.fits", hmcode, z=Z, sources=SOURCES)
    np.testing.assert_allclose(measured.survey.sources, SOURCES)
    assert measured.covariance.shape == (230, 230)


def test_des_y3_finds_its_redshifts_and_its_covariance(hmcode, files):
    (path,) = (files / "des-y3").glob("*.fits")
    measured = SurveyData.read(path, hmcode, skip="En")
    assert measured.sources == tuple(f"nz_source_des_{i}" for i in (1, 2, 3, 4))
    np.testing.assert_allclose(measured.covariance, fits.getdata(path, "COVMAT")[:400, :400])


def test_cuts_may_be_written_as_for_cosmosis(survey, tmp_path):
    tables = fits_tables(survey)
    tables["xim"].header["EXTNAME"] = tables[-1].header["NAME_2"] = "Minus"
    tables.writeto(tmp_path / "2pt.fits")
    measured = SurveyData.read(tmp_path / "2pt.fits", survey.model)
    cuts = dict(angle_range_xip_2_1="20 999.0", angle_range_gammat_2_1=(40, 999))
    gone = survey.entries[~survey.within(**cuts)][["statistic", "i", "j", "index"]].tolist()
    assert gone == [("xi_plus", 0, 1, 0), ("gamma_t", 1, 0, 0), ("gamma_t", 1, 0, 1)]
    assert len(measured.cut(**cuts, angle_range_minus_3_3="0 30").data) == len(measured.data) - 5
    assert len(measured.cut(cut_wtheta="1,2  2,2").data) == len(measured.data) - 6
    for key in (
        "angle_range_xip_4_4",
        "angle_range_xip_0_1",
        "angle_range_xi_1_1",
        "angle_range_xip",
    ):
        with pytest.raises(emulib.ParameterError, match="names no pair of bins"):
            measured.cut(**{key: (1, 2)})


def test_each_pair_of_bins_may_have_its_own_angles(hmcode, files):
    measured = SurveyData.read(files / "des-y1/sacc_data.hdf5", "halofit", limber=True, rsd=False)
    point = dict(
        Omega_m=0.295, h=0.6881, Omega_b=0.0468, ns=0.9676, sigma8=0.8341371714, mnu=0.0573
    )
    point |= dict(nnu=3.046, mass_split="single", bias=[1.45, 1.55, 1.65, 1.8, 2.0], m=0.012)
    point |= dict(dz_sources=[0.002, -0.015, 0.007, -0.018], dz_lenses=[0.002, 0.001, 0.003, 0, 0])
    found = measured.survey(**point)
    expected = [found[name][i, j, index] for name, i, j, index, _ in measured.survey.entries]
    np.testing.assert_allclose(measured.survey.vector(**point), expected)
    assert -2 * measured.log_likelihood(**point) == pytest.approx(563.1, abs=1)  # as des-y1.ini


def test_kids_band_powers_have_the_official_chi_squared(files):
    how = dict(ell_edges=np.geomspace(100, 1500, 9), theta_range=(0.5, 300), skip="PneE")
    measured = SurveyData.read(files / "kids-1000/bp.fits", "hmcode2016", **how)
    point = dict(ombh2=0.022492, omch2=0.123356, h=0.695022, ns=0.901206, sigma8=0.761998, mnu=0.06)
    point |= dict(mass_split="normal", A_baryon=3.12998, eta_baryon=0.6044, A_IA=1.06632)
    shifts = [0.00203, 0.01013, -0.0204, -0.01413, 0.00527]
    assert -2 * measured.log_likelihood(dz_sources=shifts, **point) == pytest.approx(152.8, abs=1)


def test_des_y3_with_kids_cosebis_has_the_official_likelihood(hmcode, files):
    (path,) = (files / "des-y3").glob("*.fits")
    with pytest.raises(emulib.DatasetError, match="give theta_range"):
        SurveyData.read(path, hmcode)
    least = {
        "xip": [2.475, 2.475, 3.116, 2.475, 3.923, 4.938, 4.938, 3.923, 4.938, 3.923],
        "xim": [24.75, 19.66, 24.75, 19.66, 31.158, 39.226, 39.226, 49.383, 49.383, 39.226],
    }
    cuts = {
        f"angle_range_{table}_{i + 1}_{j + 1}": f"{angle} 999.0"
        for table, angles in least.items()
        for i, j, angle in zip(*np.triu_indices(4), angles, strict=True)
    }
    measured = SurveyData.read(path, hmcode, theta_range=(2, 300)).cut(**cuts)
    point = dict(omch2=0.11813, ombh2=0.025939, h=0.766655, ns=0.90077, S8=0.756746, mnu=0.077407)
    shifts = [0, -0.002, -0.013, -0.011, 0.006, 0, 0, 0, 0]
    found = measured.log_likelihood(mass_split="normal", logT_AGN=7.8, dz_sources=shifts, **point)
    assert found == pytest.approx(-199.40, abs=0.5)


@pytest.mark.parametrize("kind", ["cl_00", "cmbGalaxy_convergenceDensity_cl"])
def test_a_sacc_map_of_the_cmbs_lensing_is_predicted_unless_it_has_a_beam(hmcode, tmp_path, kind):
    survey = TwoPoint(hmcode, Z, None, LENSES[0], ell=[100], cmb_lensing=True)
    expected = survey(bias=1.5, **COSMOLOGY)["cmb_galaxy"][0, 0]
    for beam in (1.0, 0.9):
        file = sacc_tracers()
        file.add_tracer("Map", "kappa", 0, [0, 200], [1, beam], quantity="cmb_convergence")
        file.add_ell_cl(kind, "lens_9", "kappa", [100], expected)
        file.save_fits(str(tmp_path / f"{beam}.fits"))
    found = SurveyData.read(tmp_path / "1.0.fits", hmcode).survey.vector(bias=1.5, **COSMOLOGY)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    with pytest.raises(emulib.DatasetError, match="kappa, whose beam is not 1"):
        SurveyData.read(tmp_path / "0.9.fits", hmcode)
