import numpy as np
import pytest

import emulib
from emulib import Constraint, ParameterSpace
from emulib.validation.corners import empty_corners
from emulib_backends.learners import Polynomial
from emulib_backends.samplers import LatinHypercube, Uniform
from toys import SPACE, swings

BOX = ParameterSpace({"w0": (-1.3, 0.25), "wa": (-3, 0.5), "h": (0.6, 0.8), "As": (1e-9, 3e-9)})


@pytest.mark.parametrize("n", [5, 20, 100, 1000])
def test_a_design_that_fills_its_box_has_no_empty_corner(n):
    for seed in range(5):
        for sampler in (Uniform(seed=seed), LatinHypercube(seed=seed)):
            assert empty_corners(BOX, sampler.points(BOX, n), n) == []


def test_a_cut_corner_is_found_a_little_past_the_true_edge():
    for seed in range(5):
        points = Uniform(seed=seed).points(
            BOX.narrowed({}, constraints=[Constraint({"w0": 1, "wa": 1}, high=-0.2)]), 500
        )
        (cut,) = empty_corners(BOX, points, 500)
        assert cut.quantity == "w0 + wa"
        assert -0.2 < cut.high < -0.05


def test_ranges_declared_wider_than_the_runs_are_left_alone():
    assert (
        empty_corners(
            BOX, Uniform(within={"w0": (-1.1, -0.9), "wa": (-1, 0)}).points(BOX, 300), 300
        )
        == []
    )


def test_a_model_refuses_the_empty_corner_and_its_card_says_why():
    points = Uniform().points(SPACE, 200)
    data = swings(points=points[SPACE.to_unit(points).sum(axis=1) < 1.3])
    model = emulib.ReducedBasis(Polynomial(3)).fit(data)
    assert "no run lies in the corner" in str(model)
    assert np.isfinite(model.predict(omega=data.omega, damping=data.damping).x).all()
    with pytest.raises(emulib.DomainError):
        model.predict(omega=1.95, damping=0.48)
    assert not model.fit(data, empty_corners=True).space.constraints
