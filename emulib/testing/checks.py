"""The contract of each abstract class, as a function that raises AssertionError where it is broken."""

import copy
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import cloudpickle
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from emulib.data.outputs import Axis, Output, shared_axes
from emulib.data.space import Constraint, ParameterSpace
from emulib.data.table import Table
from emulib.emulator import Emulator
from emulib.errors import DomainError
from emulib.learner import Learner
from emulib.numerics.arrays import Array
from emulib.parts.description import describe
from emulib.parts.lookup import lookup
from emulib.parts.part import fresh
from emulib.planning.classifier import Classifier
from emulib.sampler import Sampler
from emulib.simulator import Simulator
from emulib.storage.datasets import Data, as_table
from emulib.storage.registry import load


def _require(condition: Any, contract: str) -> None:
    if not condition:
        raise AssertionError(contract)


def _refuses(call: Callable[..., Any], point: dict[str, Any], **change: float) -> None:
    try:
        call(**point | change)
    except DomainError:
        return
    raise AssertionError(f"{change} must raise DomainError")


def _close(found: Array, expected: Array, contract: str) -> None:
    assert_allclose(
        found, expected, rtol=1e-5, atol=1e-5 * np.abs(expected).max(), err_msg=contract
    )


def _sent(value: Any) -> Any:
    """A copy, as another process would receive it."""
    return pickle.loads(cloudpickle.dumps(value))


def check_sampler(sampler: Sampler, space: ParameterSpace | None = None, n: int = 16) -> None:
    """Points lie in the space, and depend on the seed and on nothing else."""
    spaces = [space] if space is not None else [
        ParameterSpace({"a": (-2, 3)}),
        ParameterSpace({"a": (0, 1), "b": (1e-9, 3e-9), "c": (-1, 1)}, [Constraint({"a": 1, "c": 1}, high=1)]),
    ]  # fmt: skip
    for each in spaces:
        points = sampler.points(each, n)
        _require(each.contains(points).all(), "the points must lie in the space")
        _require(len(np.unique(points, axis=0)) > 1, "the points must not all be the same")
        for twin in (sampler, _sent(sampler)):
            assert_array_equal(
                twin.points(each, n), points, err_msg="use only the generator that draw is given"
            )
        _require(sampler.sample(each, 1).sizes["sample"] == 1, "one point must work")


def check_simulator(simulator: Simulator, point: dict[str, float] | None = None) -> None:
    """A run has the declared outputs and repeats, cheap draws equal full runs, and bad input is refused.

    It costs three runs, at `point` or near the middle of the space.
    """
    space = simulator.space
    _require(isinstance(space, ParameterSpace), "space must be a ParameterSpace")
    _require(
        simulator.outputs and all(isinstance(o, Output) for o in simulator.outputs),
        "outputs must be Outputs",
    )
    _require(set(simulator.cheap) <= set(space.names), "each cheap parameter must have a range")
    if point is None:
        point = dict(
            zip(
                space.names, lookup("sampler", "normal")().points(space, 1)[0].tolist(), strict=True
            )
        )
    first = simulator.simulate(**point)
    rows = np.repeat(space.stack(point, "the space", "the space")[0], 2, axis=0)
    moved = np.where(
        np.isin(space.names, list(simulator.cheap)), 0.8 * rows[0] + 0.2 * space.high, rows[0]
    )
    if space.contains(moved[None])[0]:
        rows[0] = moved
    again = _sent(simulator).compute(rows)
    for output in simulator.outputs:
        _close(
            again[output.name][1],
            first[output.name].values,
            "a point must always give the same result",
        )
    name, (low, high) = next(iter(space.ranges.items()))
    for value in (np.nan, 2 * high - low):
        _refuses(simulator.simulate, point, **{name: value})


def check_learner(learner: Learner | Classifier) -> None:
    """A learner learns, keeps to the shapes, leaves its inputs alone, and survives saving and pickling.

    Its `gradient` agrees with `predict`. A classifier gets `check_classifier`.
    """
    if isinstance(learner, Classifier):
        return check_classifier(learner)
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-1.7, 1.7, (120, 3)), rng.uniform(-1.2, 1.2, (30, 3))
    for width in (1, 3):
        weights = rng.normal(size=(3, width))
        y, truth = (inputs @ weights + 0.1 * np.sin(inputs[:, :1]) for inputs in (x, new))
        model, settings, given = fresh(learner), describe(learner), copy.deepcopy((x, y, new))
        _require(model.fit(*given[:2]) is model, "fit must return the learner")
        found = model.predict(given[2])
        _require(
            np.shape(found) == truth.shape,
            f"predict must return (rows, outputs), not {np.shape(found)}",
        )
        _require(
            all(map(np.array_equal, given, (x, y, new))),
            "fit and predict must not change their arguments",
        )
        _require(describe(model) == settings, "fit must not change the settings")
        _require(
            np.std(found - truth) < 0.7 * np.std(truth), "it must learn a nearly linear function"
        )
        _close(
            np.vstack([model.predict(row[None]) for row in new[:5]]),
            found[:5],
            "a batch must equal its rows",
        )
        if (std := model.std(new)) is not None:
            _require(
                std.shape == found.shape and (std >= 0).all(),
                "std must be like predict, and not negative",
            )
        if model.smooth:
            step = 0.01 * np.eye(3)[0]
            slope = (model.predict(new + step) - model.predict(new - step)) / 0.02
            contract = "gradient must match predict; set smooth = False if there is none"
            assert_allclose(
                model.gradient(new)[:, 0], slope, atol=0.01 * np.abs(slope).max(), err_msg=contract
            )
    for twin in _twins(model):
        assert_array_equal(
            twin.predict(new), found, err_msg="saving and pickling must change no number"
        )
    _close(
        model.fit(x, -y).predict(new),
        fresh(learner).fit(x, -y).predict(new),
        "fit must start afresh",
    )
    return None


def check_classifier(classifier: Classifier) -> None:
    """A classifier learns, heeds weights, gives odds that ignore the costs, and survives saving and pickling."""
    rng = np.random.default_rng(0)
    x, new = rng.uniform(-1.7, 1.7, (1000, 2)), rng.uniform(-1.2, 1.2, (200, 2))
    y, truth = x @ [2, -1] > rng.logistic(size=len(x)), new @ [2, -1]

    def fitted(weights: Array | None = None, cost: float = 1.0) -> Classifier:
        return attrs.evolve(
            fresh(classifier), false_positive_cost=cost, false_negative_cost=1.0
        ).fit(x, y, weights)

    model, settings, given = fresh(classifier), describe(classifier), copy.deepcopy((x, y, new))
    found = model.fit(*given[:2]).log_odds(given[2])
    _require(np.shape(found) == truth.shape, f"score must return (rows,), not {np.shape(found)}")
    _require(
        all(map(np.array_equal, given, (x, y, new))),
        "learn and score must not change their arguments",
    )
    _require(describe(model) == settings, "learn must not change the settings")
    plain = fitted()
    _require(np.mean(plain.predict(new) == (truth > 0)) > 0.8, "it must learn a straight boundary")
    _close(
        np.hstack([model.log_odds(row[None]) for row in new[:5]]),
        found[:5],
        "a batch must equal its rows",
    )
    usual = plain.probability(new).mean()
    _require(
        fitted(np.where(y, 5.0, 1.0)).probability(new).mean() > usual + 0.1,
        "learn must heed the weights",
    )
    _require(
        abs(fitted(cost=5).probability(new).mean() - usual) < 0.1,
        "score must not depend on the costs",
    )
    for twin in _twins(model):
        assert_array_equal(
            twin.log_odds(new), found, err_msg="saving and pickling must change no number"
        )
    _close(
        model.fit(x, ~y).log_odds(new),
        fresh(classifier).fit(x, ~y).log_odds(new),
        "learn must start afresh",
    )


def _twins(learner: Learner | Classifier) -> tuple[Any, Any]:
    """A fitted learner after a trip through a file, and through a pickle."""
    with tempfile.TemporaryDirectory() as folder:
        learner.save(path := Path(folder) / "learner.nc")
        return type(learner).load(path), _sent(learner)


def _example() -> Table:
    space = ParameterSpace({"a": (1, 2), "b": (0, 1)})
    t, r = Axis("t", np.linspace(0, 2, 12), "s"), Axis("r", np.geomspace(1, 10, 5), "m", log=True)
    points = space.from_unit(np.random.default_rng(0).random((40, 2)))
    a, b = points.T
    curve = (2 + b[:, None]) * np.cos(0.5 * np.outer(a, t.values))
    field = np.multiply.outer(np.exp(curve / 3), 1 / r.values)
    outputs = (Output("total"), Output("curve", [t], "m"), Output("field", [t, r], "K", log=True))
    return Table(space, points, outputs, {"total": a + b, "curve": curve, "field": field})


def check_emulator(emulator: Emulator, data: Data | None = None) -> None:
    """An emulator fits `data` (by default, outputs with no axis, one and two), and its answers are consistent.

    A batch equals its single calls, the order along an axis does not matter,
    bad input is refused, and saving and pickling change no
    number.
    """
    table = _example() if data is None else as_table(data)
    model = fresh(emulator)
    _require(model.fit(table, folds=0) is model, "fit must return the emulator")
    points = model.points_of(table)[:4]
    batch: dict[str, Any] = dict(zip(model.space.names, points.T, strict=True))
    one: dict[str, Any] = {name: float(values[0]) for name, values in batch.items()}
    axes: dict[str, Any] = {
        name: np.append(axis.values[:3], [axis.values.mean(), axis.values[-1]])
        for name, axis in shared_axes(model.outputs).items()
    }
    found = model.predict(**batch, **axes)
    shuffle = [3, 0, 4, 0]
    single = model.predict(**one | {name: values[shuffle] for name, values in axes.items()})
    for output in model.outputs:
        values = found[output.name]
        _require(
            values.dtype == float and np.isfinite(values).all(), "values must be finite float64"
        )
        expected = values.isel({"sample": 0} | dict.fromkeys(output.dims, shuffle)).values
        _close(
            single[output.name].values,
            expected,
            "a batch must equal its single calls, in any order of an axis",
        )

    name, (low, high) = next(iter(model.space.ranges.items()))
    for change in (
        {name: np.nan},
        {name: 2 * high - low},
        *({dim: 2 * abs(v).max() + 1} for dim, v in axes.items()),
    ):
        _refuses(model.predict, one, **change)
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.nc")
        for twin in (load(path), _sent(model)):
            _require(
                twin.predict(**batch, **axes).identical(found),
                "saving and pickling must change no number",
            )
