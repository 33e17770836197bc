import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import emulib
from emulib import BinSmoothed, Pointwise, ReducedBasis
from emulib.data.outputs import shared_axes
from emulib.testing import check_emulator, strategies
from emulib_backends.learners import GaussianProcess, GradientBoosting, Polynomial
from toys import swing, swings

PLAIN = st.sampled_from([ReducedBasis(Polynomial(2)), Pointwise(Polynomial(2))]).map(attrs.evolve)


@pytest.mark.parametrize(
    "emulator",
    [
        ReducedBasis(GaussianProcess()),
        ReducedBasis(Polynomial(), along="t"),
        ReducedBasis(Polynomial(), along="r", per_node=True, features=emulib.Features(log=["a"])),
        Pointwise(GradientBoosting(20)),
        emulib.Distilled(ReducedBasis(GaussianProcess()), ReducedBasis(Polynomial(4)), samples=200),
        BinSmoothed(Pointwise(Polynomial(2)), "t", 4),
        BinSmoothed(ReducedBasis(Polynomial(2)), "r", 2),
    ],
    ids=repr,
)
def test_our_emulators_keep_the_contract(emulator):
    check_emulator(emulator)


def test_a_subclass_needs_only_learn_and_function():
    @attrs.define(eq=False)
    class Mean(emulib.Emulator):
        name = "mean"
        means: dict = attrs.field(init=False)

        def learn(self, table):
            self.means = {name: float(values.mean()) for name, values in table.values.items()}

        def function(self, output, axes):
            shape = [len(axes[name]) for name in output.dims]
            return lambda points: np.full((len(points), *shape), self.means[output.name])

    check_emulator(Mean(), learns=False)
    assert Mean().fit(swings()).predict(omega=1.5, damping=0.2, error=True).x_error.max() > 0.1


@pytest.mark.parametrize(
    "base", [emulib.Sampler, emulib.Simulator, emulib.Learner, emulib.Emulator]
)
def test_the_base_classes_are_abstract(base):
    with pytest.raises(TypeError, match="abstract"):
        base()


@pytest.mark.parametrize("engine", ["numpy"], indirect=True)  # the kernels round otherwise
@given(st.data(), PLAIN, strategies.datasets())
def test_saving_then_loading_changes_no_number(engine, tmp_path, data, emulator, dataset):
    model = emulator.fit(dataset, folds=2)
    model.save(tmp_path / "model.nc", overwrite=True)
    point, loaded = data.draw(strategies.points(model.space)), emulib.load(tmp_path / "model.nc")
    assert loaded.predict(error=True, **point).identical(model.predict(error=True, **point))
    assert loaded.card == model.card


@given(st.data(), PLAIN, strategies.datasets())
def test_a_batch_equals_its_single_calls_at_any_values_of_the_axes(data, emulator, dataset):
    model = emulator.fit(dataset, folds=0)
    points = data.draw(st.lists(strategies.points(model.space), min_size=1, max_size=3))
    axes = {
        name: data.draw(strategies.axis_values(axis))
        for name, axis in shared_axes(model.outputs).items()
    }
    batch = model.predict(
        **{name: [point[name] for point in points] for name in model.space.names}, **axes
    )
    single = model.predict(**points[-1], **{name: values[-1] for name, values in axes.items()})
    for output in model.outputs:
        assert batch[output.name].values.flat[-1] == pytest.approx(
            single[output.name].item(), rel=1e-5
        )


def test_predictions_are_labelled_and_parameters_broadcast():
    model = ReducedBasis(GaussianProcess()).fit(swings(), folds=0)
    found = model.predict(omega=[[1.2], [1.8]], damping=[0.2, 0.3, 0.4], t=[1.0, 0.5])
    assert found.x.dims == ("sample_0", "sample_1", "t")
    assert (found.x.units, found.t.units) == ("m", "s")
    np.testing.assert_allclose(
        found.x[1, 2], swing(np.array([[1.8, 0.4]]), [1.0, 0.5])[0], atol=2e-3
    )
    assert model.predict(omega=[], damping=0.2).x.shape == (0, 40)


def test_a_composite_fits_copies_of_its_parts():
    inner = Pointwise(Polynomial(2))
    BinSmoothed(inner, "t").fit(swings())
    assert not hasattr(inner.learner, "weights")
    with pytest.raises(emulib.NotFittedError):
        inner.predict(omega=1.5, damping=0.2)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = ReducedBasis(Polynomial()).fit(swings())
    before = model.predict(omega=1.5, damping=0.2)
    with pytest.raises(emulib.DatasetError):
        model.fit(emulib.stack_fidelities(swings(), swings(8)))
    assert model.predict(omega=1.5, damping=0.2).identical(before)


def test_fitted_copies_share_no_mutable_setting_and_keep_those_of_a_plain_class():
    from sklearn.linear_model import Ridge

    @attrs.define
    class Wrapping(emulib.Learner):
        regressor: object = attrs.field(factory=Ridge)

        def fit(self, x, y):
            self.regressor.fit(x, y)
            return self

        def predict(self, x):
            return self.regressor.predict(x).reshape(len(x), -1)

    class Plain(Wrapping):
        def __init__(self, alpha=1e9):
            self.alpha = alpha
            self.regressor = Ridge(alpha)

    data = swings().assign(
        a=lambda d: d.omega.reset_coords(drop=True),
        b=lambda d: -100 * d.damping.reset_coords(drop=True),
    )
    for learner in (Wrapping(Ridge(1e-9)), Plain(1e-9)):
        found = ReducedBasis(learner).fit(data).predict(omega=1.2, damping=0.2)
        assert (found.a.item(), found.b.item()) == pytest.approx((1.2, -20))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ReducedBasis(GaussianProcess), r"call it, as GaussianProcess\(\)"),
        (lambda: BinSmoothed(Polynomial(), "t"), "wrap it, as ReducedBasis"),
        (lambda: ReducedBasis(Polynomial()).fit([swings(), swings()]), "concatenate"),
    ],
)
def test_a_wrong_kind_of_part_gets_a_hint(make, message):
    with pytest.raises(emulib.EmulibError, match=message):
        make()


def test_fitting_the_original_again_leaves_its_smoothed_form_alone():
    inner = ReducedBasis(Polynomial()).fit(swings())
    before = (smoothed := BinSmoothed(inner, "t")).predict(omega=1.5, damping=0.2)
    inner.fit(swings(noise=0.1))
    assert smoothed.predict(omega=1.5, damping=0.2).identical(before)


def test_a_student_learns_more_from_its_teacher_than_from_the_runs_alone():
    student, runs = ReducedBasis(Polynomial(7)), swings(30)
    distilled = emulib.Distilled(ReducedBasis(GaussianProcess()), student, samples=400).fit(
        runs, folds=0
    )
    errors = [
        emulib.validate(m, swings(seed=1)).summary()["rms"]
        for m in (distilled, student.fit(runs, folds=0))
    ]
    assert errors[0] < errors[1] / 2
    assert distilled.card.runs == 30


def test_a_subclass_that_overrides_function_is_not_bypassed():
    @attrs.define(eq=False)
    class Raised(ReducedBasis):
        name = "raised"

        def function(self, output, axes):
            inner = super().function(output, axes)
            return lambda points: 1.1 * inner(points)

    with pytest.raises(AssertionError, match=r"1\.1 times their size"):
        check_emulator(Raised(Polynomial(2), along="t"))


@given(st.data(), strategies.datasets())
def test_error_bars_with_a_last_axis_for_each_point_equal_those_of_each_alone(data, dataset):
    model = ReducedBasis(Polynomial(2)).fit(dataset, folds=2)
    points = np.resize(model.training_points, (300, len(model.space)))
    for output in (output for output in model.outputs if output.axes):
        axes, last = (
            {axis.name: data.draw(strategies.axis_values(axis)) for axis in output.axes},
            output.dims[-1],
        )
        rows = np.random.default_rng(0).choice(axes[last], (len(points), 3))
        found = model._sigma(output, points, axes | {last: rows})
        for i in (0, 1, 299):
            np.testing.assert_allclose(
                found[i], model._sigma(output, points[[i]], axes | {last: rows[i]})[0], 1e-10
            )


@pytest.mark.parametrize("folds", [2.5, -1, "3"])
def test_folds_must_be_a_whole_number(folds):
    with pytest.raises(emulib.SettingError, match="folds must be a whole number"):
        ReducedBasis(Polynomial()).fit(swings(), folds=folds)
