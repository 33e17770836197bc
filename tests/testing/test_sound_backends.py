"""The checks reject nothing that is sound, however crude."""

import attrs
import numpy as np
import pytest
from hypothesis import find, given, settings

import emulib
from emulib import BinSmoothed, Pointwise, ReducedBasis
from emulib.testing import check_emulator, check_sampler, strategies
from emulib_backends import learners, samplers

FEW = settings(max_examples=5)


@attrs.frozen
class Arcsine(emulib.Sampler):
    def draw(self, space, n, rng):
        return space.from_unit(rng.beta(0.5, 0.5, (n, len(space))))


@attrs.define(eq=False)
class Average(emulib.Emulator):
    name = "average_of_all"
    means: dict = attrs.field(init=False)

    def learn(self, table):
        self.means = {name: float(values.mean()) for name, values in table.values.items()}

    def function(self, output, axes):
        shape = [len(axes[name]) for name in output.dims]
        return lambda points: np.full((len(points), *shape), self.means[output.name])


@pytest.mark.parametrize(
    "sampler",
    [
        Arcsine(),
        samplers.Sobol(),
        samplers.Uniform(),
        samplers.Normal(),
        samplers.LatinHypercube(),
        samplers.Edges(),
        samplers.Edges(1),
        samplers.Join([samplers.Edges(), samplers.Normal()], [8]),
    ],
    ids=repr,
)
@FEW
@given(strategies.spaces())
def test_a_sound_sampler_passes_on_any_space(sampler, space):
    assert check_sampler(sampler, space) is None


@pytest.mark.parametrize(
    "emulator",
    [
        ReducedBasis(learners.GaussianProcess()),
        ReducedBasis(learners.Polynomial()),
        ReducedBasis(learners.NearestNeighbours()),
        ReducedBasis(learners.RandomForest(5)),
        Pointwise(learners.Polynomial(1)),
        Pointwise(learners.GradientBoosting(20)),
    ],
    ids=repr,
)
@FEW
@given(strategies.datasets())
def test_a_sound_emulator_passes_on_any_dataset(emulator, data):
    assert check_emulator(emulator, data) is None


@FEW
@given(strategies.datasets().filter(lambda data: "t" in data.dims))
def test_a_smoothed_emulator_passes_on_any_dataset_with_its_axis(data):
    assert check_emulator(BinSmoothed(ReducedBasis(learners.Polynomial(2)), "t", 3), data) is None


@FEW
@given(strategies.datasets())
def test_a_baseline_passes_only_if_it_is_declared_one(data):
    check_emulator(Average(), data, learns=False)
    with pytest.raises(AssertionError, match="is constant"):
        check_emulator(Average(), data)


@pytest.mark.parametrize("kind", [emulib.Log, emulib.Integer, emulib.Choice])
def test_the_strategies_draw_every_kind_of_parameter(kind):
    space = find(strategies.spaces(), lambda space: kind in map(type, space.ranges.values()))
    point = find(strategies.points(space), lambda point: True)
    assert space.contains(space.stack(point, "it", "its range")[0]).all()
