"""Each kernel, and each rule for derivatives, against the NumPy function that it stands for."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays, mutually_broadcastable_shapes
from scipy import special

from emulib.jit import splines
from emulib.jit.compiler import Program
from emulib.jit.dual import jacobian, plain_if_still
from emulib.jit.guards import guard, unless_none
from emulib.jit.reverse import pullback
from emulib_backends.learners import GradientBoosting

RNG = np.random.default_rng(0)
MATRIX, NODES = RNG.normal(size=(6, 9)), np.array([0.5, 0.6, 0.61, 0.9, 1.2, 1.4])
WIDE = RNG.normal(size=(6, 53)) / 7
BREAKS, PIECES = splines.pieces_of(np.r_[[0.5] * 4, 0.7, 1.1, [1.5] * 4], 4)


def past(x, edge, term):
    return unless_none(x > edge, lambda: np.maximum(x - edge, 0) * term())


def kept_from_a_term(x, edge):
    kept = functools.cache(lambda: np.log(x) + past(x, 1.4, lambda: np.sin(x)))
    return past(x, edge, lambda: 2 * kept()) + past(x, 1.3, kept) + kept()


FORMULAS = {
    "arithmetic": lambda x, t: (1 - x) * x / (2 + x) - 3 / x + t,
    "powers": lambda x, t: x**2 + x**-3 + x**0.5 + x**1.7 + 2**x + x**t,
    "exp and log": lambda x, t: np.exp(-x) * np.log(x) + np.expm1(x / 100) + np.sqrt(t),
    "choices": lambda x, t: np.where(x > t, x * x, np.clip(x, 0.7, 1.2)) + abs(x - 1),
    "truth": lambda x, t: x * ((x < 1) & (t >= 1) | (np.floor(x) == 1)),
    "products": lambda x, t: x @ MATRIX @ MATRIX.T + (x @ MATRIX[:, :1]) * t,
    "a wide product": lambda x, t: x[:, :2] @ MATRIX[:2],
    "panels": lambda x, t: x @ WIDE @ WIDE.T.astype(np.float32) @ WIDE[:, :13],
    "a layer": lambda x, t: (x @ WIDE + WIDE[0]) / (1 + np.exp(x @ WIDE + WIDE[:1])) + x @ WIDE,
    "many points": lambda x, t: splines.along(
        BREAKS, PIECES, x[:, None] * t[:, None], 2, (t[:, None] + WIDE[0]).reshape(-1)
    ),
    "columns": lambda x, t: np.stack([x[:, 1], x[:, 3], x[:, 5], x[:, 4], x[:, 4], x[:, 0]], 1),
    "one row of a spline": lambda x, t: splines.along(BREAKS, PIECES, x, 1, 1.5 * x - 0.5),
    "stacked products": lambda x, t: (x[:, :, None] * t) @ x[:, :, None] @ x[:, None, ::2],
    "sums": lambda x, t: (x[:, :, None] * t).mean(axis=1) + x.sum(axis=1)[:, None],
    "views": lambda x, t: np.moveaxis(x.reshape(-1, 2, 3), 1, 2).reshape(-1, 6)[:, ::-1] + t[None],
    "joins": lambda x, t: np.stack([np.concatenate([x[:, 4:], x[:, :4]], axis=1), x * t], axis=-1),
    "an input itself": lambda x, t: x,
    "solve": lambda x, t: np.linalg.solve(MATRIX[:, :6] + x[:, None] * 0.1, x[:, :, None]),
    "spline": lambda x, t: splines.along(BREAKS, PIECES, x[:, None] * t[:, None], 2, t),
    "spline across": lambda x, t: splines.along(
        BREAKS, PIECES, x[:, :, None] * t, 1, 1.5 * x - 0.5
    ),
    "lines": lambda x, t: splines.linear(NODES, MATRIX.T[None], 2, x),
    "skipped": lambda x, t: (
        x + unless_none(x > 9, lambda: np.maximum(x - 9, 0) * np.exp(x)) * np.exp(x)
    ),
    "1-D products": lambda x, t: (x @ t)[:, None] + t @ MATRIX + np.dot(x, MATRIX) + t.dot(t),
    "einsum": lambda x, t: (
        np.einsum("ij,jk,j->ik", x, MATRIX, t) + np.einsum("ij,ij->i", x, x)[:, None]
    ),
    "einsum with an ellipsis": lambda x, t: np.einsum("...j,...jk->k...", x, MATRIX[None]).T,
    "statistics": lambda x, t: (
        x.std(1) + np.var(x, axis=1) * np.linalg.norm(x, 2, 1) + np.amax(x, 1)
    ),
    "a polynomial": lambda x, t: np.append(np.polyval([2, 0, -1], x), np.polyval(t, x), axis=1),
    "reductions": lambda x, t: (
        np.sum(x[:, :, None] * t, (1, 2)) + x.max(1) * np.min(x, axis=-1) + x.prod(axis=1) + t.sum()
    ),
    "kept dimensions": lambda x, t: (
        (x - x.mean(-1, keepdims=True)) / np.linalg.norm(x, axis=1, keepdims=True)
    ),
    "arrays of indices": lambda x, t: (
        x[:, [[0, 5], [2, 2]]] * t[[1, 0]] * t[3] + x[..., MATRIX[:, 0] > MATRIX[0, 0]][:, :1, None]
    ),
    "split indices": lambda x, t: (x[:, None, :, None] * x[:, :, None, None])[
        :, [0, 1], :, [0, 0]
    ].swapaxes(0, 1),
    "rearrangements": lambda x, t: (
        np.roll(x, 1, axis=1) * np.tile(x[:, :2], 3) + np.flip(x, 1) / x[:, :3].repeat(2, axis=1)
    ),
    "shapes": lambda x, t: np.squeeze(np.expand_dims(x, 1), 1) * np.reshape(x.T.copy(), (6, -1)).T,
    "side by side": lambda x, t: np.hstack(
        [np.ones_like(x), np.column_stack([x[:, 0], x**2]), np.outer(x[:, 1], t)]
    ),
    "the array API": lambda x, t: (xp := x.__array_namespace__()).concat(
        [xp.asarray(x), x**t], axis=1
    ),
    "nested skips": lambda x, t: x + past(x, 1.4, lambda: np.exp(x) + past(x, 1.45, lambda: x * t)),
    "used outside a skip": lambda x, t: kept_from_a_term(x, 9) + kept_from_a_term(x * t, 1.9),
    "the axes alone": lambda x, t: (
        np.exp(np.sin(x) * past(t, 1, lambda: np.cos(t) ** 2)) / np.log(2 + t)
    ),
    "no rows": lambda x, t: np.broadcast_to(np.exp(t), x.shape),
    "not skipped": lambda x, t: x + unless_none(x > 0.6, lambda: np.maximum(x - 0.6, 0) * t),
}


SMOOTH = [
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sqrt, np.cbrt, np.square),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.reciprocal, np.negative),
    *(np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh, np.absolute),
    *(np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum),
    *(np.hypot, np.arctan2, np.logaddexp, np.remainder, np.deg2rad, special.expit, special.erf),
]
STEPS = [
    *(np.floor, np.ceil, np.rint, np.trunc, np.sign, np.isnan, np.isfinite, np.logical_not),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
    *(np.logical_and, np.logical_or, np.floor_divide, np.heaviside),
]
OPERATIONS = {f.__name__: lambda a, b, f=f: f(*(a, b)[: f.nin]) for f in SMOOTH + STEPS} | {
    **{f"a**{p}": lambda a, b, p=p: a**p for p in (0, 1, 2, 3, 9, -1, -3, -9, 0.5, 1.7, -0.5)},
    "(-2)**a": lambda a, b: (-2.0) ** a,
    "0**a": lambda a, b: 0**a,
    "where": lambda a, b: np.where(a > b, a, np.where(a, b, -1.0)),
    "clip": lambda a, b: np.clip(a, -1, b) + a.clip(min=0) + np.clip(b, None, 1),
    "sums of truths": lambda a, b: ((a > 0) + (b > 0)) + 4 * (1.0 * (a > 0) + ~(b > 0)),
    "max and min": lambda a, b: np.stack([a, b], 1).max(1) - 2 * np.stack([a, b]).min(axis=0),
    "exp and a number": lambda a, b: 1 / (np.exp(a) + 1),
}
SPECIAL = [0.0, -0.0, 1, -1, 2, -2, 0.5, -3, 9, 1e-320, 1e-300, 1e300, -1e300, 708, 710, -746]
SPECIAL += [np.inf, -np.inf, np.nan]
PAIRS = np.array([(a, b) for a in SPECIAL for b in SPECIAL])


def compiled(formula, table, *axes, rows=1):
    program = Program(formula, table[:rows], *axes)
    program.is_checked = True  # the tests do that
    return program(table, *axes)


def inputs():
    rng = np.random.default_rng(1)
    return rng.uniform(0.5, 1.5, (7, 6)), rng.uniform(0.5, 1.5, 6)


@pytest.mark.parametrize("rows", [1, 3, 7])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_recorded_formula_gives_numpys_numbers(name, rows):
    formula, (x, t) = FORMULAS[name], inputs()
    np.testing.assert_allclose(compiled(formula, x, t, rows=rows), formula(x, t), 1e-12, 1e-13)


@pytest.mark.parametrize("name", FORMULAS)
def test_derivatives_are_those_of_differences_in_numpy_and_in_the_kernels(name):
    formula, (x, t), directions = FORMULAS[name], inputs(), np.eye(6)[:, None]

    def derivatives(x, t):
        return jacobian(lambda x: formula(x, t), x)

    steps = [formula(x + 1e-6 * d, t) - formula(x - 1e-6 * d, t) for d in directions]
    np.testing.assert_allclose(derivatives(x, t), np.stack(steps, axis=1) / 2e-6, 1e-6, 1e-7)
    np.testing.assert_allclose(compiled(derivatives, x, t, rows=2), derivatives(x, t), 1e-11, 1e-12)


@pytest.mark.parametrize("name", FORMULAS)
def test_reverse_mode_is_the_transpose_of_forward_mode_in_numpy_and_in_the_kernels(name):
    formula, (x, t) = FORMULAS[name], inputs()
    matrices = jacobian(lambda x: formula(x, t), x).reshape(7, 6, -1)
    rows = np.hstack([x, RNG.normal(size=matrices[:, 0].shape)])

    def gradient(rows, t):
        return pullback(lambda x: formula(x, t), rows[:, :6], rows[:, 6:])

    expected = np.einsum("ndv,nv->nd", matrices, rows[:, 6:])
    np.testing.assert_allclose(gradient(rows, t), expected, 1e-11, 1e-12)
    np.testing.assert_allclose(compiled(gradient, rows, t, rows=2), expected, 1e-11, 1e-12)


@np.errstate(invalid="ignore")
def test_reverse_mode_ignores_a_branch_that_is_not_taken():
    def gradient(x):
        return pullback(lambda x: np.where(x > 1, np.sqrt(x - 1) ** 3, 2 * x), x, np.ones(x.shape))

    x = np.array([[0.5, 5.0]])
    assert gradient(x).tolist() == compiled(gradient, x, rows=1).tolist() == [[2, 3]]


def test_reverse_mode_needs_little_room_for_an_index_that_comes_often():
    places, x = np.minimum(np.arange(6000), 2999), np.ones((1, 3000))

    def gradient(x):
        return pullback(lambda x: x[:, places], x, x[:, places])

    assert compiled(gradient, x, rows=1).tolist() == [[1] * 2999 + [3001]]


def test_reverse_mode_leaves_out_the_columns_that_do_not_move():
    def formula(x):
        still = plain_if_still(x[:, :2])
        assert type(still) is np.ndarray
        return still * x[:, 2:]

    moves = np.array([False, False, True])
    assert pullback(formula, np.array([[2.0, 3, 4]]), np.ones((1, 2)), moves)[0, 2] == 5


@pytest.mark.parametrize("name", FORMULAS)
def test_second_derivatives_are_differences_of_the_first_in_numpy_and_in_the_kernels(name):
    formula, (x, t), directions = FORMULAS[name], inputs(), RNG.normal(size=(2, 6))

    def first(x, t):
        return jacobian(lambda x: formula(x, t), x)

    def second(x, t):
        return jacobian(lambda x: first(x, t), x, directions)

    steps = [first(x + 1e-6 * d, t) - first(x - 1e-6 * d, t) for d in directions]
    np.testing.assert_allclose(second(x, t), np.stack(steps, axis=1) / 2e-6, 1e-6, 1e-7)
    np.testing.assert_allclose(compiled(second, x, t, rows=2), second(x, t), 1e-10, 1e-11)


def test_a_derivative_inside_another_takes_the_outer_variable_for_a_constant():
    """Siskind and Pearlmutter's (2005) example: d/dx of x d/dy (x + y) is 1, and not 2."""
    one = np.ones((1, 1))
    assert jacobian(lambda x: x * jacobian(lambda y: x + y, one)[:, 0], one) == 1


@given(mutually_broadcastable_shapes(num_shapes=2, max_dims=5, max_side=3), st.randoms())
def test_any_shapes_broadcast_as_in_numpy(shapes, random):
    first, second = shapes.input_shapes
    order = random.sample(range(len(shapes.result_shape)), len(shapes.result_shape))

    def formula(x, a, b):
        difference = a.reshape(1, *[1] * (len(order) - len(first)), *first) - b.reshape(
            1, *[1] * (len(order) - len(second)), *second
        )
        return difference.transpose(0, *(1 + dim for dim in order)) * x.reshape(
            1, *[1] * len(order)
        )

    arguments = np.array([[2.0]]), RNG.random(first).ravel(), RNG.random(second).ravel()
    assert np.array_equal(compiled(formula, *arguments), formula(*arguments))


@pytest.mark.parametrize("function", [np.exp, np.expm1, np.log])
def test_exp_and_log_are_good_to_the_last_digits_over_the_range_of_floats(function):
    sizes = np.geomspace(1e-320, 1e308 if function is np.log else 708, 20_001)
    x = np.r_[sizes, -sizes, 1 + RNG.normal(0, 0.2, 9999), 0, -800, 800, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(compiled(function, x[None])[0], function(x), rtol=7e-16)


@pytest.mark.parametrize("wrong", [0.4, 1.6, np.nan])
def test_a_guard_stops_a_run_even_if_its_value_is_not_used(wrong):
    def formula(x, t):
        guard(x, 0.5, 1.5, None)
        return x[:, :1] * 2

    x, t = inputs()
    assert compiled(formula, x, t, rows=3) is not None
    x[6, 5] = wrong
    assert compiled(formula, x, t, rows=3) is None


@pytest.mark.parametrize("with_derivatives", [False, True])
def test_a_term_that_no_row_needs_is_not_run_even_inside_one_that_is(with_derivatives):
    def values(x):
        return x + past(x, 1, lambda: x + past(x, 2, lambda: guard(x, 5, 6, None)))

    formula = functools.partial(jacobian, values) if with_derivatives else values
    found = [compiled(formula, np.array([[x]])) for x in (0.5, 1.5, 2.5)]
    assert found == ([1, 3, None] if with_derivatives else [0.5, 2.25, None])


@pytest.mark.parametrize("name", OPERATIONS)
@np.errstate(all="ignore")
def test_each_operation_is_numpys_for_negatives_zeros_ties_and_extremes(name):
    def formula(x):
        return OPERATIONS[name](x[:, 0], x[:, 1])

    programs = [Program(formula, PAIRS[:rows]) for rows in (1, 32)]

    @given(arrays(float, (32, 2), elements=st.floats() | st.floats(-9, 9)))
    def agree(drawn):
        x = np.vstack([PAIRS, drawn, drawn[:, [0, 0]]])
        for program in programs:
            program.is_checked = True
            np.testing.assert_allclose(program(x), 1.0 * formula(x), rtol=2e-15, atol=1e-307)

    agree()


@pytest.mark.parametrize("name", [f.__name__ for f in SMOOTH] + ["a**9", "a**-3", "where", "clip"])
@np.errstate(all="ignore")
def test_each_derivative_is_that_of_differences_and_the_same_in_the_kernels_at_ties(name):
    def formula(x):
        return OPERATIONS[name](x[:, 0], x[:, 1])

    def derivatives(x):
        return jacobian(formula, x)

    x = np.random.default_rng(2).uniform(-2, 2, (64, 2))
    steps = np.stack([formula(x + d) - formula(x - d) for d in 1e-7 * np.eye(2)], axis=1) / 2e-7
    known = np.isfinite(steps).all(axis=1)
    assert known.sum() > 8
    np.testing.assert_allclose(derivatives(x)[known], steps[known], 1e-5, 1e-7)
    np.testing.assert_allclose(compiled(derivatives, PAIRS), derivatives(PAIRS), 1e-14, 1e-15)


def in_place(x):
    x += 1


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x[x > 0],
        lambda x: x if x > 0 else -x,
        np.sort,
        np.asarray,
        lambda x: x * 1j,
        lambda x: np.einsum("nii->ni", x[:, None] * x[:, :, None]),
        in_place,
    ],
)
def test_what_a_recording_cannot_follow_is_an_error_and_not_a_wrong_number(slip):
    with pytest.raises(TypeError):
        compiled(slip, inputs()[0])


@pytest.mark.parametrize(("features", "trees"), [(1, 4), (3, 7), (4, 1)])
def test_boosted_trees_give_the_sums_of_a_walk_alone_in_runs_and_at_thresholds(features, trees):
    x = RNG.normal(size=(300, features))
    learner = GradientBoosting(trees).fit(x, np.sin(3 * x[:, :3]).sum(axis=1)[:, None])
    [ensemble] = learner.ensembles
    x[100:200, :-1], x[200:, 1:] = x[100, :-1], x[200, 1:]
    x[::3, -1] = RNG.choice(ensemble.threshold, 100)
    expected = ensemble.walk(x) + ensemble.offset
    for found in (learner.predict(x), *(compiled(learner.predict, x, rows=n) for n in (1, 75))):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    "nodes",
    [[0.0, 1], np.linspace(0, 1, 9), np.linspace(-3, 9, 40) ** 3, np.geomspace(1e-6, 1, 50)],
)
def test_the_kernels_find_the_same_piece_of_a_spline_as_numpy(nodes):
    breaks = np.array(nodes[:-1])
    x = np.r_[nodes, np.nextafter(nodes, -9e9) - 1e-300, np.linspace(-40, 800, 999), -1e99, 1e99]
    arguments = breaks, np.ones((1, 1, len(breaks))), np.arange(1.0 * len(breaks))[None, None]
    piece = functools.partial(splines.piecewise, *arguments)
    assert np.array_equal(compiled(piece, x[None]), piece(x[None]))
