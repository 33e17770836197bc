import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import emulib
from emulib.inference.analysis import INFLATION, Analysis
from emulib_backends.learners import Polynomial
from toy_suites import SPACE, T, design, gp, runs

pytestmark = pytest.mark.filterwarnings("ignore::emulib.InferenceWarning")
TRUTH = np.array([[1.4, 0.3]])
CURVE = runs(TRUTH).values["x"][0]
SEEN = emulib.Observation("x", CURVE, error=0.02)


@pytest.fixture(scope="module")
def model():
    return gp().fit(runs(design(30)), folds=3, empty_corners=True)


@pytest.fixture(scope="module")
def posterior(model):
    derived = {"ratio": lambda p: p["omega"] / p["damping"]}
    return emulib.infer(model, SEEN, priors={"omega": stats.norm(1.42, 0.02)}, derived=derived)


def test_an_accurate_emulator_gives_the_posterior_of_a_grid(posterior):
    grid = np.stack(np.meshgrid(np.linspace(1.3, 1.5, 99), np.linspace(0.2, 0.4, 99)), -1)
    grid = grid.reshape(-1, 2)
    weights = stats.norm(CURVE, 0.02).pdf(runs(grid).values["x"]).prod(axis=1)
    weights *= stats.norm(1.42, 0.02).pdf(grid[:, 0])
    mean = np.average(grid, 0, weights)
    sigma = np.sqrt(np.average((grid - mean) ** 2, 0, weights))
    table = posterior.summary().loc[["omega", "damping"]]
    assert (abs(table["mean"] - mean) < 0.1 * sigma).all()
    assert (abs(table.best - grid[weights.argmax()]) < 0.003).all()
    np.testing.assert_allclose(table.sd, sigma, 0.05)
    assert (posterior.notes, posterior.converged) == ((), True)
    assert table.emulator.max() < 0.03


def test_it_prints_draws_and_saves(posterior, tmp_path):
    assert re.search(r"ratio .*\nbest fit: chi-squared 0.\d for 16 values", str(posterior))
    assert len(posterior.plot_corner().axes) == 9
    assert posterior.plot_fit().axes[0].get_xlabel() == "t [s]"
    posterior.save(tmp_path / "chain.nc")
    saved = xr.open_dataset(tmp_path / "chain.nc", group="posterior")
    assert saved.equals(posterior.samples)
    assert saved.ratio.dims == ("chain", "draw")
    with pytest.raises(emulib.OverwriteError):
        posterior.save(tmp_path / "chain.nc")


def test_intervals_hold_the_truth_where_the_emulators_error_exceeds_the_noise():
    rough = gp().fit(runs(design(20)), empty_corners=True)
    analysis, pulls = Analysis(rough, emulib.Observation("x", CURVE, error=1e-5)), []
    for truth in SPACE.sample(40, 1)[:, None]:
        # The posterior is so narrow that a linear fit stands in for the chains.
        point, noise = SPACE.stated(truth), np.random.default_rng(len(pulls)).normal(0, 1e-5, 16)
        covariance = analysis.noise + INFLATION * analysis.emulator_covariance(point)
        slopes = np.vstack([*rough.gradient("x", **point).values()])
        residuals = runs(truth).values["x"][0] + noise - analysis.predict(point)[0]
        weighted = slopes @ np.linalg.inv(covariance)
        variance = np.linalg.inv(weighted @ slopes.T)
        pulls.append(variance @ weighted @ residuals / np.sqrt(variance.diagonal()))
    inner, outer = (np.mean(np.abs(pulls) < limit) for limit in (1, 1.96))
    assert 0.57 <= inner <= 0.85
    assert outer >= 0.88


def test_the_emulators_share_is_what_an_exact_one_would_save(model):
    rough = gp().fit(runs(design(8)), empty_corners=True)
    seen = emulib.Observation("x", CURVE, error=0.01)
    wide, exact = (emulib.infer(each, seen).summary() for each in (rough, model))
    assert wide.emulator.min() > 0.2
    np.testing.assert_allclose(wide.emulator, 1 - exact.sd / wide.sd, atol=0.1)


def test_a_poor_fit_the_edge_and_a_cut_prior_are_all_reported(model):
    seen = emulib.Observation("x", runs(np.array([[2.3, 0.3]])).values["x"][0], error=0.02)
    with pytest.warns(emulib.InferenceWarning) as caught:
        emulib.infer(model, seen, priors={"damping": stats.norm(0.5, 0.1)})
    text = " ".join(str(each.message) for each in caught)
    assert "50% of the prior of damping lies outside" in text
    assert "nothing in the domain fits" in text
    assert "edge in omega" in text


def test_observations_of_one_output_share_the_emulators_error(model):
    point, apart = SPACE.stated(TRUTH), [emulib.Observation("x", 0, error=1, t=t) for t in T]
    whole, split = (Analysis(model, seen).emulator_covariance(point) for seen in (SEEN, apart))
    np.testing.assert_allclose(split, whole)


def test_the_share_among_failed_runs_is_reported_and_a_log_priors_edge_is_not():
    space = emulib.ParameterSpace({"x": emulib.Log(1e-4, 1e4)})
    points = np.geomspace(1e-4, 1e4, 40)[:, None]
    y = np.where((points < 1) | (points > 100), np.log10(points), np.nan)[:, 0]
    table = emulib.Table(space, points, (emulib.Output("y"),), {"y": y})
    line = emulib.ReducedBasis(Polynomial()).fit(table, folds=3, empty_corners=True)
    found = emulib.infer(line, emulib.Observation("y", 0, error=1))
    [note] = found.notes
    share = re.match(r"about (\d+)% of the posterior lies among failed runs", note)[1]
    assert int(share) == pytest.approx(50, abs=10)
    assert found.plot_corner().axes[0].get_xscale() == "log"


def test_whole_numbers_words_and_several_outputs_get_their_probabilities(tmp_path):
    space = emulib.ParameterSpace({"n": emulib.Integer(1, 3), "kind": ["a", "b"], "x": (0, 1)})
    n, kind, x = (points := space.sample(40)).T
    outputs = emulib.Output("y"), emulib.Output("z")
    table = emulib.Table(space, points, outputs, {"y": n + kind, "z": 1 + x})
    exact = emulib.ReducedBasis(Polynomial()).fit(table, empty_corners=True)
    seen = [emulib.Observation("y", 3, error=0.1), emulib.Observation("z", 1.5, error=0.1)]
    found = emulib.infer(exact, seen, priors={"kind": {"a": 1, "b": 3}})
    with pytest.warns(emulib.InferenceWarning, match="hardly constrain x: the posterior is the"):
        emulib.infer(exact, seen[0], fixed={"kind": "a"})
    assert (found.samples.kind == "b").mean() == pytest.approx(0.75, abs=0.03)
    assert ((found.samples.n == 2) == (found.samples.kind == "b")).all()
    assert re.search(r"kind: b 7\d.\d%, a 2\d.\d%", str(found))
    found.save(tmp_path / "chain.nc")  # ArviZ and GetDist take no words
    saved = xr.load_dataset(tmp_path / "chain.nc", group="posterior").kind
    assert (saved.choices, (saved == (found.samples.kind == "b")).all()) == ('["a", "b"]', True)


def test_other_spellings_replace_the_models_own_and_scattered_points_match_the_grid():
    coyote, rng = emulib.load("coyote"), np.random.default_rng(0)
    k, z = rng.uniform(0.1, 2, 40), rng.uniform(0, 1, 40)
    seen = emulib.Observation("power", np.ones(40), error=1, k=k, z=z)
    analysis = Analysis(coyote, seen, {"S8": (0.7, 0.8)}, {"H0": 70, "Omega_m": 0.28})
    assert set(analysis.prior.names) == {"S8", "ombh2", "ns", "w0"}
    point = {name: column[:1] for name, column in analysis.probes.items()}
    assert analysis.derive(**point)["sigma8"] == pytest.approx(point["S8"] / (0.28 / 0.3) ** 0.5)
    given = point | analysis.fixed
    grid = coyote.evaluate("power", k=k, z=z, **given)[0]
    np.testing.assert_allclose(analysis.predict(point)[0], grid.diagonal(), 1e-10)
    whole = coyote.covariance("power", k=k, z=z, **given)[0]
    np.testing.assert_allclose(analysis.emulator_covariance(point), np.einsum("iijj->ij", whole))


def test_units_and_labels_are_used(model):
    def given(values, units):
        return xr.DataArray(values, attrs={"units": units})

    times = T[::-1][:3]
    labelled = xr.DataArray([100.0, 200, 300], {"t": times}, attrs={"units": "cm"})
    for seen in (
        emulib.Observation("x", pd.Series([1, 2, 3], pd.Index(times, name="t")), error=0.02),
        emulib.Observation("x", labelled, error=2),
        emulib.Observation("x", [1, 2, 3], error=given(20, "mm"), t=given(1000 * times, "ms")),
        emulib.Observation("x", given([100, 200, 300], "cm"), covariance=4 * np.eye(3), t=times),
    ):
        measured = seen.resolve(model.output("x"))
        np.testing.assert_allclose(measured.values, [1, 2, 3])
        np.testing.assert_allclose(measured.noise, 0.02**2 * np.eye(3))
        np.testing.assert_allclose(measured.places["t"], times)
    null = emulib.Observation("x", given(0, "cm"), error=2, t=1).resolve(model.output("x"))
    np.testing.assert_allclose(null.noise, [[0.02**2]])


def test_labelled_values_may_have_their_axes_in_any_order():
    output = emulib.load("coyote").output("power")
    values = xr.DataArray([[1.0, 2], [3, 4]], {"k": [0.1, 0.2], "z": [0.0, 1]})
    places = emulib.Observation("power", values, error=1).resolve(output).places
    assert (list(places["k"]), list(places["z"])) == ([0.1, 0.1, 0.2, 0.2], [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("seen", "options", "message"),
    [
        (dict(values=[1, 2], error=1), {}, r"shape \(2,\)"),
        (dict(values=[1, np.nan], error=1, t=[0, 1]), {}, "finite"),
        (dict(values=1, error=1, t=9), {}, "t=9 is outside"),
        (dict(values=1, error=1, time=1), {}, "time, which is not among"),
        (dict(values=1, error=0, t=1), {}, "must be positive"),
        (dict(values=1, t=1), {}, "either error or covariance"),
        (dict(values=[1, 2], covariance=[[1, 2], [2, 1]], t=[0, 1]), {}, "positive definite"),
        (dict(values=pd.Series(CURVE, T[::-1]), error=1), {}, "labelled with dim_0"),
        (dict(values=1, error=xr.DataArray(2, attrs={"units": "%"}), t=1), {}, "in per cent"),
        (
            dict(values=[1, 2], covariance=pd.DataFrame(np.eye(2), [2, 1], [2, 1]), t=[1, 2]),
            {},
            "labels in another order",
        ),
        (None, dict(priors={"omeg": (1, 2)}), "no parameter 'omeg'"),
        (None, dict(priors={"omega": (3, 4)}), "no probability from 1 to 2"),
        (
            None,
            dict(priors={"omega": stats.multivariate_normal([1, 2])}),
            "distribution of one variable",
        ),
        (None, dict(priors={"omega": stats.rv_discrete(values=([1.5], [1]))}), "whole numbers"),
        (
            None,
            dict(priors={("omega", "damping"): stats.multivariate_normal(cov=[[1, 0.5], [0, 1]])}),
            "not symmetric",
        ),
        (None, dict(priors={"omega": 1.5}), "goes in `fixed`"),
        (None, dict(priors={"omega": (1, 2)}, fixed={"omega": 1}), "no prior"),
        (None, dict(fixed={"omega": 3}), "omega=3.* is outside"),
        (None, dict(budget=10), "no budget with a model"),
    ],
)
def test_a_mistake_is_named(model, seen, options, message):
    with pytest.raises(emulib.EmulibError, match=message):
        emulib.infer(model, emulib.Observation("x", **seen) if seen else SEEN, **options)


def test_the_command_gives_the_librarys_samples(model, posterior, cli, tmp_path):
    model.save(tmp_path / "model.nc")
    np.savetxt(
        tmp_path / "data.csv", np.c_[1000 * T, CURVE], delimiter=",", header="t [ms],x", comments=""
    )
    (path := tmp_path / "fit.toml").write_text(
        'model = "model.nc"\n[priors]\nomega = {norm = [1.42, 0.02]}\n'
        '[[observations]]\noutput = "x"\nt = "data.csv:1"\nvalues = "data.csv:2"\nerror = 0.02\n'
    )
    status, out, _ = cli("infer", path, "-o", tmp_path / "chain.nc")
    assert (status, "best fit" in out) == (0, True)
    assert xr.open_dataset(tmp_path / "chain.nc", group="posterior").omega.equals(
        posterior.samples.omega
    )
    assert (
        cli("suggest", tmp_path / "model.nc", "--observations", path, "-o", tmp_path / "n.csv")[0]
        == 0
    )
    points = np.loadtxt(tmp_path / "n.csv", delimiter=",", skiprows=1, usecols=(1, 2))
    assert (abs(points - TRUTH) < 0.07).all()

    for right, wrong, message in [
        ("priors", "prior", "no key 'prior'"),
        ("norm", "gauss", "'gauss', which scipy.stats lacks"),
        ("norm", "uniform", "as [low, high]"),
        ("0.02]", '"wide"]', "the prior of omega, norm"),
        ("csv:2", "csv:3", "only 2 columns"),
        ("[[observations]]", "[observations]", "observations must be written"),
        ("error", "sigma", "error or covariance"),
    ]:
        (tmp_path / "wrong.toml").write_text(path.read_text().replace(right, wrong))
        assert message in cli("infer", tmp_path / "wrong.toml")[2]
    assert "write to another" in cli("infer", path, "-o", tmp_path / "model.nc", "--overwrite")[2]
