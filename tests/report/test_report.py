import html
import re
import shlex
import shutil

import attrs
import numpy as np
import pytest
import xarray as xr

import emulib
from emulib.report import figures
from emulib.report.more_runs import more_runs
from emulib.report.outliers import find_outliers
from emulib.report.review import Review
from emulib.storage.datasets import as_table
from emulib.validation import verdicts
from emulib_backends.learners import GaussianProcess, Polynomial
from failing_suites import region, suite
from toy_suites import X, design, gp, polynomial, runs, two_fidelities

MARKUP = "<script>alert(1)</script><b id=mine>$\\frac{$ & {{ 7 }}"
BROKEN_NUMBERS = r"""() => {
  const broken = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const found of walker.currentNode.data.matchAll(/\d[\d.]*(e-?\d+)?/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, found.index);
      range.setEnd(walker.currentNode, found.index + found[0].length);
      if (range.getClientRects().length > 1) broken.push(found[0]);
    }
  }
  return broken;
}"""


@pytest.fixture
def text_of(tmp_path):
    """The words of a model's report."""

    def write(model, data, **options):
        emulib.write_report(model, data, tmp_path / "report.html", **options)
        page = (tmp_path / "report.html").read_text(encoding="utf-8")
        return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())

    return write


def named(model, table):
    return sorted(int(outlier.run) for outlier in Review.of(model, table).outliers)


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda x: np.multiply.at(x, 7, 1.1), [7]),
        (lambda x: x.__setitem__(7, x[20]), [7]),
        (lambda x: np.multiply.at(x, (7, 5), 1.2), [7]),
        (lambda x: x.__setitem__([7, 8], x[[8, 7]]), [7, 8]),
        (lambda x: np.multiply.at(x, range(8), 1000), list(range(8))),
        (lambda x: None, []),
    ],
    ids=["scaled", "copied", "one value", "swapped", "a fifth", "clean"],
)
@pytest.mark.parametrize("trained_on", [True, False])
def test_corrupt_runs_are_named_and_no_others(spoil, expected, trained_on):
    table = runs(design(40), noise=0.002)
    spoil(table.values["x"])
    model = gp().fit(
        table if trained_on else runs(design(39, 1), noise=0.002), folds=0 if trained_on else 3
    )
    assert named(model, table) == expected


@pytest.mark.parametrize(
    ("count", "factor"), [(0, 1), (1, 1.3), (1, 0.7**3), (10, 1000), (60, 1000), (100, 0.7**3)]
)
def test_spectra_in_a_wrong_unit_are_named_however_many(root, count, factor):
    table = as_table(root / "datasets/r100.nc")
    table.values["power"][:count] *= factor
    outliers = Review.of(emulib.load("coyote"), table).outliers
    assert sorted(int(outlier.run) for outlier in outliers) == list(range(count))
    for outlier in outliers:
        assert "check this run" in str(outlier)
        ratio = re.search(r"ratio to the prediction is (\S+)\.$", str(outlier))[1]
        assert float(ratio) == pytest.approx(factor, rel=0.01)


def test_a_model_without_error_bars_still_finds_a_corrupt_test_run():
    table = runs(design(30, 1), noise=0.002)
    table.values["x"][4] *= 1.2
    assert named(gp().fit(runs(design(31), noise=0.002), folds=0), table) == [4]


def test_a_sound_run_that_the_model_fails_at_is_named_and_neither_is_blamed(text_of):
    table = runs(np.vstack([design(30, 1), [2, 0.5]]), noise=0.002)
    table.values["x"][30] *= np.exp(np.linspace(0, 0.3, 16))
    text = text_of(gp().fit(runs(design(40), noise=0.002), folds=3), table)
    assert "Run 30: check this run." in text
    assert "or the model fails there: a test can't tell which" in text


def test_a_run_that_stands_out_but_lies_within_its_error_bars_is_not_named():
    truth = runs(design(30))
    errors = np.where(np.arange(30) == 7, 0.1, 0.001)[:, None] * np.ones(16)
    predicted = {"x": truth.values["x"] * np.exp(errors)}
    for sigma, named in ((0.1, []), (0.001, ["7"])):
        result = emulib.Validation(truth, predicted, {"x": np.full((30, 16), sigma)}, "by hand")
        assert [outlier.run for outlier in find_outliers(result)] == named


def test_the_draws_of_one_simulation_are_one_run_and_one_dot(text_of, monkeypatch):
    dots = []
    draw = figures.against_parameters

    def spy(*arguments):
        (figure,) = draw(*arguments)
        dots.append((len(figure.axes[0].lines[0].get_xdata()), figure.axes[0].get_xlim()))
        return [figure]

    monkeypatch.setattr(figures, "against_parameters", spy)
    points = design(36, 1)
    points[:, 0] = np.repeat(np.linspace(1.2, 1.4, 12) + 0.004, 3)
    text = text_of(polynomial().fit(runs(design(20))), runs(points, group=np.arange(36) // 3))
    assert "the 12 runs have 36 samples in all" in text
    assert dots == [(12, pytest.approx((0.97, 2.03)))]


def test_a_test_on_other_runs_trains_nothing_unless_the_curve_is_asked_for(text_of, monkeypatch):
    model = polynomial().fit(runs(design(20)))
    monkeypatch.setattr(Polynomial, "fit", None)
    text = text_of(model, runs(design(20, 1)))
    assert "more runs" not in text
    assert "Sensitivity of x" in text


def test_the_page_explains_its_weighting_and_gives_the_command_for_the_next_runs(
    cli, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    polynomial().fit(runs(design(20))).save("my model; 2.nc")
    emulib.save_dataset(runs(design(12, 1)).to_dataset(), "test.nc")
    cli("validate", "my model; 2.nc", "test.nc", "--report", "r.html")
    page = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "each weighted by its variance over its mean square" in page
    assert cli(*shlex.split(re.search("<pre>emulib (.*)</pre>", page)[1]))[0] == 0
    assert len((tmp_path / "next.csv").read_text().splitlines()) == 11


def test_redshift_is_drawn_in_the_logarithm_of_one_plus_z():
    z = emulib.Axis("z", np.geomspace(1, 1101, 16) - 1, log=True, shift=1)
    table = attrs.evolve(runs(design(20)), outputs=(attrs.evolve(X, axes=[z]),))
    model = polynomial().fit(table)
    indices = emulib.sensitivity(model, samples=64).sel(output="x")
    result = emulib.cross_validate(model, table)
    for figure in (
        *figures.against_axes(result, table.outputs[0]),
        *figures.indices_along(indices),
    ):
        figure.draw_without_rendering()
        places = figure.axes[0].transData.transform([(x, 1) for x in (0, 9, 99, 999)])[:, 0]
        assert np.diff(places) == pytest.approx([places[1] - places[0]] * 3)
        assert {"0", "10", "1000"} <= {text.get_text() for text in figure.axes[0].get_xticklabels()}


def test_outputs_with_no_axis_or_three_each_get_a_section(text_of):
    table = runs(points := design(20))
    axes = [emulib.Axis(name, [1, 2, 3]) for name in "abc"]
    cube = np.multiply.outer(np.sin(3 * points[:, 0]), np.arange(27.0).reshape(3, 3, 3))
    outputs = (emulib.Output("cube", axes), emulib.Output("constant"))
    table = table.with_outputs(outputs, {"cube": cube, "constant": np.zeros(20)})
    text = text_of(polynomial().fit(table), table)
    assert "Error against c and b and a" in text
    assert text.count("Error against each parameter") == text.count("Learning curve") == 2
    assert "Would more runs help for constant? No." in text


def test_a_small_test_set_does_not_pretend_to_know_whether_more_runs_would_help(text_of):
    model, test = polynomial().fit(runs(design(100))), runs(design(12, 1))
    text = text_of(model, test, curve=True)
    assert "Would more runs help? These runs can't tell." in text
    assert f"{100 * emulib.validate(model, test).summary()['rms']:.3g}%" in text


def test_a_large_test_set_gives_the_step_from_the_models_runs_to_twice_as_many():
    curve = Review.of(polynomial().fit(runs(design(20))), runs(design(200, 1))).curve()
    assert curve.runs.values[-2:].tolist() == [20, 40]


def test_two_fidelities_are_cross_validated_together_and_tested_on_expensive_runs_alone(text_of):
    low, high = two_fidelities(design(40), design(10, 1))
    both = emulib.stack_fidelities(low, high)
    model = emulib.MultiFidelity(polynomial(), Polynomial()).fit(both)
    assert Review.of(model, both).curve().runs.values.tolist() == [4, 8]
    text = text_of(model, two_fidelities(design(9, 2), design(9, 2))[1], curve=True)
    assert "on 9 held-out runs" in text
    assert "There is no learning curve" in text
    with pytest.raises(emulib.DatasetError, match=r"LOW\.nc --high HIGH\.nc"):
        Review.of(model, high)


def test_runs_that_each_lack_some_cells_get_a_report(text_of):
    table = runs(design(20))
    table.values["x"][np.random.default_rng(0).random((20, 16)) < 0.5] = np.nan
    table.values["x"][:, -1] = np.nan
    table.values["x"][3] = 3
    assert "Run 3: check this run" in text_of(
        emulib.Pointwise(GaussianProcess()).fit(table, folds=0), table, curve=False
    )


@pytest.mark.parametrize("dimensions", [1, 2, 4])
def test_a_region_where_runs_fail_gets_a_finding_and_a_picture(text_of, dimensions):
    data = suite(dimensions, 100, fails=region("half-space", dimensions, 0.25))
    text = text_of(polynomial().fit(data, folds=0), data, curve=False)
    assert f"fail in one region? Yes. {data.failed().sum()} of the 100 runs given failed" in text
    assert "Where runs fail" in text


@pytest.mark.parametrize(("rate", "finding"), [(0.2, True), (0, False)])
def test_scattered_failures_get_a_finding_but_no_picture(text_of, rate, finding):
    text = text_of(polynomial().fit(data := suite(2, 50, rate=rate), folds=0), data, curve=False)
    assert ("fail in one region? None was found." in text) == finding
    assert "Where runs fail" not in text


@pytest.mark.parametrize(
    ("gain", "gain_error", "in_sample", "expected"),
    [
        (0.5, 0.1, 0.001, "Yes. From 40 to 80"),
        (0.15, 0.1, 0.001, "Perhaps."),
        (0.02, 0.02, 0.009, "Hardly.*noise in the runs, or the learner"),
        (-0.1, 0.02, 0.001, "Hardly.*a rise of 10%"),
    ],
)
def test_the_answer_on_more_runs_follows_the_last_gain_and_its_error(
    gain, gain_error, in_sample, expected
):
    columns = {"held_out": 0.01, "in_sample": in_sample, "gain": gain, "gain_error": gain_error}
    curve = xr.Dataset(
        {name: ("runs", [value] * 2) for name, value in columns.items()}, {"runs": [40, 80]}
    )
    verdict = more_runs(curve, 100)
    assert re.match(expected, f"{verdict.answer} {verdict.reason}")


@pytest.mark.parametrize(
    ("one", "two", "warning"), [(0.7, 0.95, False), (0.4, 0.95, True), (0.7, 0.8, True)]
)
def test_error_bars_that_cover_too_little_get_a_warning(one, two, warning):
    shares = {"within_1_sigma": one, "within_2_sigma": two, "runs": 50}
    assert verdicts.error_bars(shares).warning == warning


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_a_browser_shows_every_picture_and_users_text_as_text_without_fetching_anything(tmp_path):
    from playwright.sync_api import sync_playwright

    points = np.vstack([design(30) * [0.8, 1] + [0.2, 0], design(10) * [0.1, 1] + [1.8, 0]])
    table = runs(
        points,
        noise=0.002,
        sample=[MARKUP, *map(str, range(1, 40))],
        failure=[""] * 30 + [MARKUP] * 10,
    )
    table.values["x"] *= 1e-5
    table.values["x"][0] *= 2
    table.values["x"][30:] = np.nan
    output = attrs.evolve(X, units=MARKUP, axes=[attrs.evolve(X.axes[0], units=MARKUP)])
    table = attrs.evolve(table, outputs=(output,), notes={"source": MARKUP})
    emulib.write_report(polynomial().fit(table), table, path := tmp_path / "report.html")

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, complaints = (
            browser.new_page(viewport={"width": 390, "height": 800}),
            [],
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(path.as_uri())
        # Each is shown at over 60% of its size, or its legend could not be read.
        scales = page.evaluate("[...document.images].map(each => each.width / each.naturalWidth)")
        assert len(scales) == 9
        assert min(scales) > 0.6
        assert page.evaluate(BROKEN_NUMBERS) == []
        assert page.locator("script, #mine").count() == 0
        assert f"Run {MARKUP}: check this run" in page.locator("body").inner_text()
        assert re.search(r"It has x = [\d.]+e-05 at", page.locator("body").inner_text())
        assert MARKUP in page.locator("pre").last.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        for media, width in (("screen", 1280), ("print", 688)):  # A4, less its margins
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            cut = (
                "[...document.querySelectorAll('.wide')].filter(e => e.scrollWidth > e.clientWidth)"
            )
            assert page.evaluate(f"{cut}.length") == 0
        browser.close()
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert complaints == []
