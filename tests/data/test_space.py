import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emulib import Axis, Constraint, DomainError, ParameterError, ParameterSpace, SettingError
from emulib.testing import strategies

SPACE = ParameterSpace(
    {"w0": (-2, 0.2), "wa": (-3, 2)}, [Constraint({"w0": 1, "wa": 1}, high=-0.3)], {"mnu": 0}
)


def stack(**values):
    return SPACE.stack(values, "the model", "its range")


@given(st.data(), strategies.spaces())
def test_a_point_of_the_space_passes_its_check_and_round_trips_through_the_unit_cube(data, space):
    points, shape = space.stack(data.draw(strategies.points(space)), "the model", "its range")
    assert shape == ()
    np.testing.assert_allclose(
        space.to_unit(space.from_unit(space.to_unit(points))), space.to_unit(points), atol=1e-12
    )


def test_edges_are_inside_even_after_rounding():
    assert stack(w0=0.2, wa=-0.5)[0].tolist() == [[0.2, -0.5]]
    assert stack(w0=np.float32(0.2), wa=-3)[1] == ()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"w0": 0.3, "wa": -1}, "w0=0.3 is outside -2 to 0.2, its range"),
        ({"w0": 0.2000001, "wa": -1}, "w0=0.2000001 is outside"),
        ({"w0": [-1, np.nan], "wa": 0}, r"w0=nan \(point 1 of 2\)"),
        ({"w0": np.ma.array([-1, -1], mask=[0, 1]), "wa": 0}, "w0=nan"),
        ({"w0": -1, "wa": 1}, r"w0 \+ wa=0 is outside w0 \+ wa <= -0.3"),
        ({"w0": -1, "wa": 0, "mnu": 0.06}, "holds mnu fixed at 0"),
    ],
)
def test_a_refusal_names_the_value_and_the_limit(values, message):
    with pytest.raises(DomainError, match=message):
        stack(**values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"w0": -1}, "needs a value for wa"),
        ({"w0": -1, "wa": 0, "w": 1}, "no parameter 'w'"),
        ({"w0": "-1", "wa": 0}, "real number"),
        ({"w0": -1 + 1j, "wa": 0}, "real number"),
        ({"w0": [-1, -1], "wa": [0, 0, 0]}, "don't broadcast"),
    ],
)
def test_wrong_names_types_and_shapes_are_refused(values, message):
    with pytest.raises(ParameterError, match=message):
        stack(**values)


def test_a_product_constraint_bounds_a_ratio():
    density = Constraint({"ommh2": 1, "h": -2}, 0.1, 0.7, "product", "Omega_m")
    space = ParameterSpace({"ommh2": (0.07, 0.29), "h": (0.55, 0.91)}, [density])
    assert space.contains(np.array([[0.14, 0.7], [0.29, 0.55], [0.07, 0.91]])).tolist() == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: ParameterSpace({"a": (1, 1)}),
        lambda: ParameterSpace({"a/b": (0, 1)}),
        lambda: ParameterSpace({"sample": (0, 1)}),
        lambda: ParameterSpace({"a": (0, 1)}, fixed={"a": 0}),
        lambda: ParameterSpace({"a": (0, 1)}, [Constraint({"b": 1}, high=1)]),
        lambda: Constraint({"a": 1}),
        lambda: Axis("k", [0, 1], log=True),
        lambda: SPACE.narrowed({"w0": (-3, 0)}),
    ],
)
def test_a_malformed_space_or_axis_is_refused(make):
    with pytest.raises(SettingError):
        make()
