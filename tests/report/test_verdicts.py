"""What `validate`, `train`, a `Validation`, the card and the report say of a test."""

import attrs
import numpy as np
import pytest

import emulib
from emulib import Axis, Choice, Constraint, Integer, Log, Output, ParameterSpace, Table, Validation
from emulib.report.review import Review
from emulib.validation.domain_coverage import DomainCoverage
from emulib_backends.learners import Polynomial
from toy_suites import SPACE, X, design, polynomial, runs

CUBE = ParameterSpace(dict.fromkeys("abcd", (0, 1)))
EVEN = np.random.default_rng(5).random((200, 4))
ESCAPES = "\x1b[2J\x9b31m\x07\r\u202e"


def cover(points, space=CUBE):
    truth = Table(space, points, (Output("y"),), {"y": np.ones(len(points))})
    return DomainCoverage(space, truth.outputs, truth, points)


def with_pulls(pulls):
    """A test at `EVEN` whose values miss by so many error bars."""
    true = 10 + 5 * EVEN[:, 0]
    truth = Table(CUBE, EVEN, (Output("y"),), {"y": true})
    return Validation(truth, {"y": true - 1e-3 * pulls}, {"y": np.full(200, 1e-3)}, "by hand")


def normal_pulls():
    return np.random.default_rng(1).standard_normal(200)


@pytest.mark.parametrize(
    ("points", "low", "high"),
    [
        (EVEN, 0.95, 1),
        (EVEN[:25], 0.9, 1),
        (EVEN * [0.5, 1, 1, 1], 0.45, 0.55),
        (0.4 + 0.2 * EVEN, 0, 0.01),
        (EVEN[:, [0, 0, 2, 3]], 0, 0.02),
        (0.2 * EVEN + 0.8 * (np.arange(200) % 2)[:, None], 0, 0.15),
        (np.round(EVEN), 0, 0.01),
        (EVEN[:1], 0, 0.01),
    ],
    ids=["even", "few", "half", "middle", "diagonal", "two corners", "vertices", "one run"],
)
def test_the_share_covered_is_that_of_the_volume_where_the_runs_are(points, low, high):
    assert low <= cover(points).share <= high


@pytest.mark.parametrize(
    ("points", "part"),
    [
        (np.round(EVEN), "only its corners"),
        (0.1 * EVEN + 0.9 * np.round(EVEN[::-1]), "only its corners"),
        (np.where(np.eye(4)[np.arange(200) % 4], np.round(EVEN), EVEN), "only near its boundary"),
        (EVEN[:, [0, 0, 2, 3]], "not all corners of a with b)"),
        (np.round(EVEN * [0.5, 0, 1, 1], 2), "a 0 to 0.5; b 0"),
    ],
)
def test_a_partial_test_says_which_part_it_covers(points, part):
    assert f"of the domain ({part}" in str(cover(points))


def test_a_hole_among_the_runs_is_not_covered():
    square = ParameterSpace({"a": (0, 1), "b": (0, 1)})
    points = square.sample(500, seed=1)
    assert 0.8 < cover(points[np.hypot(*(points - 0.33).T) > 0.25], square).share < 0.93


def test_a_test_along_a_diagonal_does_not_set_the_error_bars():
    diagonal = runs(SPACE.from_unit(EVEN[:30, [0, 0]]))
    model = polynomial().fit(runs(design(30)), test=diagonal)
    assert ["cross-validation" in check["method"] for check in model.card.checks] == [True, False]


def test_the_share_is_of_the_constrained_domain_and_knows_each_kind_of_parameter():
    ranges = {"m": Log(1, 1e4), "n": Integer(1, 3), "a": (0, 1), "w": Choice(["x", "y", "z"])}
    space = ParameterSpace(ranges, [Constraint({"a": 1, "n": 0.3}, high=1.2)])
    points = space.sample(150, seed=3)
    assert cover(points, space).share > 0.95
    assert cover(points[points[:, 3] != 1], space).share == pytest.approx(2 / 3, abs=0.06)
    assert cover(points[points[:, 0] < 100], space).share == pytest.approx(1 / 2, abs=0.06)


def test_a_narrow_test_vouches_for_nothing_else_wherever_it_is_shown(cli, tmp_path):
    narrow = runs(SPACE.from_unit(0.5 + 0.08 * EVEN[:30, :2]), noise=0.002)
    emulib.save_dataset(narrow.to_dataset(), path := tmp_path / "narrow.nc")
    model = polynomial().fit(runs(design(60), noise=0.002), test=path)
    model.save(tmp_path / "m.nc")
    _, out, _ = cli("validate", tmp_path / "m.nc", path, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    result = emulib.validate(model, path)
    for text in (out, page, repr(result), str(model)):
        assert "30 held-out runs (narrow.nc); the runs tested cover under 1% of the domain" in text
    assert "Yes" not in out + repr(result) + page.split("<h2>")[0]
    for text in (out, page, repr(result)):
        assert "none of the 30 runs given. Of the 30 runs tested, 30 calibrated its error" in text
        assert "is independent" not in text
    assert "Not measured" not in page


def test_a_test_of_part_of_an_axis_is_partial_too():
    model = polynomial().fit(runs(design(40)))
    result = emulib.validate(model, runs(design(40, 1)).keep_nodes("t", np.arange(4)))
    assert result.part.endswith("of the domain, and only t 0 to 0.6 s")


def test_a_cross_validation_on_a_smaller_space_is_measured_against_the_models_domain():
    half = SPACE.narrowed({"omega": (1, 1.5)})
    review = Review.of(polynomial().fit(runs(design(20))), runs(design(60, 1, half), space=half), 3)
    assert review.validation.cover.share == pytest.approx(0.5, abs=0.05)


def test_runs_shared_with_the_training_or_with_the_calibration_are_counted():
    model = polynomial().fit(runs(design(30)), test=runs(design(20, 1)))
    mixed = runs(np.vstack([design(30)[:4], design(20, 1)[:7], design(10, 2)]))
    said = emulib.validate(model, mixed).independence
    assert "trained on 4 of the 21 runs given" in said
    assert "Of the 17 runs tested, 7 calibrated its error bars" in said
    assert emulib.validate(model, runs(design(10, 2))).independence.endswith("is independent.")


@pytest.mark.parametrize(
    ("spoil", "answer"),
    [
        (lambda pulls, outer: pulls, "Yes."),
        (lambda pulls, outer: 2 * pulls, "No, they are too narrow."),
        (lambda pulls, outer: np.append(pulls[1:], 900), "No, they fail in the tails."),
        (lambda pulls, outer: np.append(pulls[4:], [6] * 4), "No, they fail in the tails."),
        (
            lambda pulls, outer: np.where(outer, 2.5 * pulls, pulls / 2),
            "No, they fail near the edges.",
        ),
    ],
)
def test_error_bars_are_judged_in_the_middle_the_tails_and_the_outer_tenth(spoil, answer):
    outer = cover(EVEN).outer
    assert 10 < outer.sum() < 30
    result = with_pulls(spoil(normal_pulls(), outer))
    assert result.bars_verdict().answer == answer
    card = emulib.Card("e", CUBE, result.truth.outputs, 9, checks=(result.for_card(),))
    assert (answer in str(card)) == answer.startswith("No")


def test_train_the_card_and_the_report_say_that_pure_noise_is_not_predicted(cli, tmp_path):
    table = runs(design(40))
    noise = 5 + np.random.default_rng(2).standard_normal(40)
    table = table.with_outputs([X, Output("luck")], table.values | {"luck": noise})
    emulib.save_dataset(table.to_dataset(), data := tmp_path / "d.nc")
    _, trained, _ = cli("train", data, "-o", model := tmp_path / "m.nc", "--learner", "polynomial")
    _, checked, _ = cli("validate", model, data, "--report", tmp_path / "r.html", "--no-curve")
    page = (tmp_path / "r.html").read_text().split("<h2>")[0]
    for text in (trained, checked, page, cli("info", model)[1]):
        assert "predicts nothing of luck" in text
        assert "predicts nothing of x" not in text


def test_one_corrupt_run_or_many_noisy_nodes_do_not_mean_that_nothing_is_predicted():
    model, test = polynomial().fit(runs(design(40))), runs(design(20, 1))
    test.values["x"][3] *= 1000
    assert emulib.validate(model, test).unpredicted() == {}
    noisy = runs(design(40))
    noisy.values["x"][:, np.arange(16) != 5] = np.random.default_rng(0).uniform(1, 2, (40, 15))
    assert polynomial().fit(noisy).card.unpredicted() == {}


def test_an_output_that_falls_by_decades_and_crosses_zero_is_scaled_node_by_node():
    r = np.linspace(2, 160, 80)
    true = np.outer(1 + EVEN[:, 0], r**-3.0 * np.cos(r / 80))
    predicted = true * np.where(r == 100, 1.05, 1)
    truth = Table(CUBE, EVEN, (Output("xi", [Axis("r", r)]),), {"xi": true})
    result = Validation(truth, {"xi": predicted}, {}, "by hand")
    card = emulib.Card("e", CUBE, truth.outputs, 9, checks=(result.for_card(),))
    for text in (str(card), repr(result)):
        assert "worst part: rms 5% at r=100" in text


def test_the_studies_scale_such_an_output_as_a_validation_does():
    table = runs(design(30))
    signed = (table.values["x"] - 2) * 10.0 ** -np.arange(16)
    table = table.with_outputs([attrs.evolve(X, log=False)], {"x": signed})
    matrix = emulib.cross_matrix(polynomial(), {"all": table}, statistic="rms")
    direct = emulib.validate(polynomial().fit(table, folds=0), table, in_sample=True)
    assert matrix.error.item() == pytest.approx(direct.summary()["rms"])


def test_the_card_shows_each_kind_of_range_and_a_fixed_word():
    ranges = {"m": Log(1, 1e4), "n": Integer(1, 3), "w": Choice(["a, b", "c"])}
    card = str(emulib.Card("e", ParameterSpace(ranges, fixed={"code": "gadget", "z": 0.5}), (), 9))
    for line in (
        "m 1 to 10000 (log)",
        "n 1 to 3 (whole",
        "w 'a, b' or 'c'",
        "code = gadget, z = 0.5",
    ):
        assert line in card


def test_control_characters_in_a_users_text_are_spelled_out_wherever_it_is_printed():
    table = runs(design(12), sample=[f"{ESCAPES}{i}" for i in range(12)], failure=[ESCAPES] * 12)
    table.values["x"][0] = np.nan
    output = attrs.evolve(X, units=ESCAPES, axes=[attrs.evolve(X.axes[0], units=ESCAPES)])
    space = attrs.evolve(SPACE, constraints=[Constraint({"omega": 1}, high=3, label=ESCAPES)])
    table = attrs.evolve(table, space=space, outputs=(output,), notes={"source": ESCAPES})
    model = polynomial().fit(table)
    with pytest.raises(emulib.DomainError) as refusal:
        model.predict(omega=1.5, damping=0.2, t=99)
    shown = [
        model,
        repr(model.card),
        model.space,
        emulib.cross_validate(model, table),
        refusal.value,
    ]
    for text in map(str, shown):
        assert text.replace("\n", "").isprintable()
        assert r"\x1b[2J" in text


def test_an_emulator_whose_prepare_makes_its_output_is_tested_on_raw_runs():
    class Squared(emulib.ReducedBasis):
        def prepare(self, table):
            if "x" not in table.values:
                return table
            return table.with_outputs([attrs.evolve(X, name="y")], {"y": table.values["x"] ** 2})

    model = Squared(Polynomial()).fit(runs(design(40)))
    assert Review.of(model, runs(design(20, 1))).validation.summary("y")["rms"] < 0.01
