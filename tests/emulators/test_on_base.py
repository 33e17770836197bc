import attrs
import numpy as np
import pytest

import emulib
from emulib import Axis, Choice, Constraint, Log, OnBase, Output, ParameterSpace, Table
from emulib.cosmology import default_emulator
from emulib.emulators.continuation import continued
from emulib.emulators.on_base import as_base
from emulib_backends.learners import GaussianProcess, NearestNeighbours, Polynomial
from emulib_backends.samplers import Sobol
from toys import SPACE, T, swing, swings


def linear():
    return emulib.ReducedBasis(Polynomial(1))


def runs(formula, ranges, output, n=12, **space):
    """A table of `formula(**parameters, **axes)`, in which each parameter is a column."""
    space = ParameterSpace(ranges, **space)
    points = Sobol(seed=3).points(space, n)
    columns = {name: column[:, None] for name, column in space.stated(points).items()}
    values = formula(**columns, **output.grid)
    return Table(space, points, (output,), {output.name: values}, units=space.units)


def exact_swing(omega, damping, t):
    return 2 + np.exp(-damping * t) * np.cos(omega * t)


@pytest.fixture(scope="module")
def base():
    data = swings(64).assign_attrs(source="A coarse solver", citations="Hooke 1678")
    data["other"] = data.x**2
    return emulib.ReducedBasis(GaussianProcess(kernels=1)).fit(data, folds=0)


@pytest.mark.parametrize("log", [False, True])
def test_a_few_runs_learn_the_difference_or_the_ratio(base, log, engine):
    def finer(omega, damping, t):
        coarse, change = exact_swing(omega, damping, t), 0.02 * omega * t
        return coarse * np.exp(change) if log else coarse + change

    table = runs(finer, SPACE.ranges, Output("x", [T], "m", log=log), n=6)
    model = OnBase(base, linear()).fit(table, folds=0)
    found = model.evaluate("x", omega=1.3, damping=0.27)
    np.testing.assert_allclose(found, finer(1.3, 0.27, T.values), rtol=3e-3)
    assert f"{'ratio to' if log else 'difference from'} the base" in str(model)


def test_an_output_that_is_never_negative_in_the_runs_never_is_in_the_model(base):
    def cut(omega, damping, t):
        return np.maximum(exact_swing(omega, damping, t) - 2, 0)

    model = OnBase(base, linear()).fit(runs(cut, SPACE.ranges, Output("x", [T], "m")), folds=0)
    assert model.evaluate("x", omega=np.linspace(1, 2, 30), damping=0.2).min() >= 0


def test_the_file_stands_alone_and_credits_the_base(base, tmp_path, cli):
    base.save(tmp_path / "coarse.nc")
    emulib.save_dataset(swings(8, seed=5), tmp_path / "few.nc")
    words = ["train", tmp_path / "few.nc", "--base", tmp_path / "coarse.nc", "--learner"]
    status, _, err = cli(*words, "knn", "-o", tmp_path / "coarse.nc", "--overwrite")
    assert (status, "write to another" in err) == (1, True)
    assert "contradict" in cli(*words, "knn", "--no-base", "--name", "fine")[2]
    assert cli(*words, "polynomial", "--name", "fine")[0] == 0
    (tmp_path / "coarse.nc").unlink()

    model = emulib.load("fine")
    assert "Hooke 1678" in model.card.citations
    assert "the base is from: A coarse solver" in str(model)
    assert "OnBase(base='coarse.nc'" in str(model)
    assert list(model.base.model.bases) == ["x"]
    assert list(base.bases) == ["x", "other"]
    assert emulib.cross_validate(model, swings(8, seed=6), 2).summary("x")["rms"] < 1e-3


def test_parameters_and_outputs_that_one_side_lacks_are_learned_or_held(base):
    def driven(omega, push, t):
        return exact_swing(omega, 0.3, t) + push * t

    table = runs(driven, {"omega": (1, 2), "push": (0, 1)}, Output("x", [T], "m"))
    outputs = (*table.outputs, Output("work"))
    table = table.with_outputs(outputs, table.values | {"work": 3 * table.points[:, 1]})
    model = OnBase(base, linear()).fit(table, folds=0)
    point = dict(omega=1.7, push=0.4)
    np.testing.assert_allclose(model.evaluate("x", **point), driven(**point, t=T.values), atol=3e-3)
    assert model.evaluate("work", **point) == pytest.approx(1.2)
    assert "does not vary push" in str(model)
    assert "taken at damping = 0.3" in str(model)


def test_units_and_the_order_of_options_are_matched():
    def length(mass, wind, t):
        return np.sin(t) * mass + (wind == "on")

    ranges = {"mass": (1, 2), "wind": Choice(["off", "on"])}
    coarse = runs(length, ranges, Output("x", [T], "m"), units={"mass": "kg"})
    base = as_base(linear().fit(coarse, folds=0))

    space = ParameterSpace(
        {"wind": Choice(["gale", "on", "off"]), "mass": (1000, 2000)}, units={"mass": "g"}
    )
    output = Output("x", [Axis("t", 1000 * T.values, "ms")], "cm")
    found = base.target(space, output, np.array([[1, 1500.0], [2, 1200], [0, 1200]]), output.grid)
    expected = [length(m, wind, T.values) for m, wind in [(1.5, "on"), (1.2, "off"), (1.2, "off")]]
    np.testing.assert_allclose(found, 100 * np.array(expected), atol=1e-4)


def test_axes_are_matched_by_name_in_any_order():
    a, b = Axis("a", [0, 1, 2.0]), Axis("b", [0, 1.0])
    space, points = ParameterSpace({"p": (0, 1)}), np.linspace(0, 1, 5)[:, None]
    values = points[:, :, None] * a.values[:, None] + 10 * b.values
    base = as_base(
        linear().fit(Table(space, points, (Output("y", [a, b]),), {"y": values}), folds=0)
    )
    turned = Output("y", [b, a])
    found = base.target(space, turned, points, turned.grid)
    np.testing.assert_allclose(found, values.transpose(0, 2, 1), atol=1e-6)


def test_the_base_is_continued_past_its_ranges_constraints_and_axis():
    def plane(a, b, mass, t):
        return a - 2 * b + np.log(mass) + 3 * t

    ranges = {"a": (0, 1), "b": (0, 1), "mass": Log(1, 10)}
    output, cut = Output("x", [T]), Constraint({"a": 1, "b": 1}, high=1.5)
    model = linear().fit(runs(plane, ranges, output, constraints=[cut]), folds=0)
    points, t = np.array([[3, -1, 500], [1, 1, 0.1], [0.5, 0.5, 2]]), np.array([-2, 1, 9.0])
    found = continued(model, model.outputs[0], points, {"t": t}, past=["t"])
    np.testing.assert_allclose(found, plane(*points.T[:, :, None], t), atol=1e-5)


@attrs.define(eq=False)
class Strict(emulib.Emulator):
    """Curved, and NaN wherever it is asked well outside its domain."""

    name = "strict"

    def learn(self, table):
        pass

    def function(self, output, axes):
        def values(points):
            a, b = points.T[:, :, None]
            inside = (abs(a - 0.5) < 0.52) & (a + b < 1.53) & (axes["t"] <= 5)
            return np.where(inside, np.sin(2 * a + b + axes["t"]), np.nan)

        return values


def test_the_base_is_never_asked_far_outside_and_is_itself_inside():
    cut = Constraint({"a": 1, "b": 1}, high=1.5)
    ranges = {"a": (0, 1), "b": (0, 1)}
    table = runs(lambda a, b, t: a + t, ranges, Output("x", [T]), constraints=[cut])
    model = Strict().fit(table, folds=0)
    points = np.array([[0, 0.3], [2, 0.1], [1, 1], [-1, 4.0]])
    found = continued(model, model.outputs[0], points, {"t": np.array([2, 7.0])}, past=["t"])
    assert np.isfinite(found).all()
    assert found[0, 0] == pytest.approx(np.sin(2.3), abs=1e-12)


def test_gradients_have_no_jump_at_the_edges_of_the_base(base, engine):
    longer = Output("x", [Axis("t", np.linspace(0, 6, 30), "s")], "m")
    table = runs(exact_swing, {"omega": (0.8, 2.4), "damping": (0.05, 0.6)}, longer)
    model = OnBase(base, linear()).fit(table, folds=0)
    for omega, damping in [(2, 0.3), (2.3, 0.5), (0.9, 0.1)]:
        at = dict(omega=omega, damping=damping)
        for name, value in at.items():
            beside = at | {name: value + np.array([-1e-6, 1e-6])}
            below, above = model.gradient("x", **beside)[name]
            difference = np.diff(model.evaluate("x", **beside), axis=0)[0] / 2e-6
            np.testing.assert_allclose(below, above, atol=2e-3)
            np.testing.assert_allclose(below, difference, atol=2e-3)


def test_known_noise_is_divided_by_the_base_too(base):
    @attrs.define(eq=False)
    class Keeping(Strict):
        table: Table = attrs.field(init=False)

        def learn(self, table):
            self.table = table

    table = runs(exact_swing, SPACE.ranges, Output("x", [T], "m", log=True))
    table = attrs.evolve(table, noise={"x": 0.01 * table.values["x"]})
    seen = OnBase(base, Keeping()).fitted_copy(table).emulator.table
    np.testing.assert_allclose(seen.noise["x"] / seen.values["x"], 0.01)


def test_a_base_with_steps_gives_a_model_without_gradients():
    steps = emulib.ReducedBasis(NearestNeighbours()).fit(swings(), folds=0)
    model = OnBase(steps, linear()).fit(swings(8, seed=2), folds=0)
    with pytest.raises(emulib.UnsupportedError, match="NearestNeighbours"):
        model.gradient("x", omega=1.5, damping=0.2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.rename(x="y"), "give an output the same name"),
        (lambda data: data.rename(t="time"), "give the axes the same names"),
        (lambda data: data.assign(x=data.x.assign_attrs(units="kg")), "can't convert"),
        (lambda data: data.assign_coords(damping=("sample", ["low", "high"] * 4)), "is a word"),
    ],
)
def test_a_base_that_does_not_suit_the_runs_is_refused(base, change, message):
    with pytest.raises(emulib.DatasetError, match=message):
        default_emulator(change(swings(8)), base=base).fit(change(swings(8)))


def test_there_is_no_ratio_to_a_base_that_is_negative():
    points = Sobol().points(SPACE, 8)
    below = Table(SPACE, points, (Output("x", [T], "m"),), {"x": swing(points) - 2})
    above = attrs.evolve(below, outputs=(Output("x", [T], "m", True),), values={"x": swing(points)})
    with pytest.raises(emulib.DatasetError, match="no positive x"):
        OnBase(linear().fit(below, folds=0), linear()).fit(above)


def test_a_base_must_be_a_fitted_model_and_flags_must_be_booleans():
    with pytest.raises(emulib.NotFittedError):
        OnBase(linear(), linear())
    with pytest.raises(emulib.RegistryError, match="'False'"):
        default_emulator(swings(8), base="False")
    with pytest.raises(emulib.EmulibError, match="pointwise"):
        default_emulator(swings(8), pointwise="False")


def test_a_model_on_a_base_can_be_a_base_in_its_turn(base, engine):
    output = Output("x", [T], "m")
    wider = runs(exact_swing, SPACE.ranges | {"omega": (1, 2.2)}, output)
    widest = runs(exact_swing, SPACE.ranges | {"omega": (1, 2.4)}, output)
    model = OnBase(OnBase(base, linear()).fit(wider, folds=0), linear()).fit(widest, folds=0)
    for omega in (1.5, 2.1, 2.3):
        found = model.evaluate("x", omega=omega, damping=0.3, t=1.0)
        assert found == pytest.approx(exact_swing(omega, 0.3, 1.0), abs=0.02)


def test_the_error_of_a_base_that_has_seen_the_runs_is_in_the_error_bars():
    seen, fresh = swings(12), swings(200, seed=4)
    base = emulib.ReducedBasis(GaussianProcess(kernels=1)).fit(seen, folds=4)
    model = OnBase(base, linear()).fit(seen, folds=4)
    assert "trained at the points of 100% of these runs" in str(model)
    assert emulib.validate(model, fresh).summary()["within_2_sigma"] > 0.9
    other = OnBase(base, linear()).fit(swings(12, seed=7), folds=4)
    assert "trained at the points" not in str(other)
    assert other.error_bars["x"].added is None
