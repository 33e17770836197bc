"""Trains one of the models that come from these shards.

python datasets/surveys/train.py {hmcode,halofit,hmcode2016} FILE.nc
"""

import argparse
import tempfile
from pathlib import Path

import attrs
import numpy as np
from scipy.interpolate import make_interp_spline

import emulib
from emulib.cosmology import MatterPower, WideSpectra, convert
from emulib.cosmology.parameters import DEFAULTS
from emulib.data.joining import join_tables
from emulib.storage.datasets import as_table
from emulib_backends.learners import GaussianProcess, NeuralNetwork
from emulib_backends.simulators import CAMB

HERE = Path(__file__).parent
RECIPES = {
    "hmcode": ({"power": "power", "power_feedback": "power_feedback"}, ["logT_AGN"]),
    "halofit": ({"power_halofit": "power"}, []),
    "hmcode2016": ({"power_hmcode2016": "power"}, ["A_baryon", "eta_baryon"]),
}
"""For each model, its non-linear outputs' names in the shards and in it, and their parameters."""
NONLINEAR = [name for outputs, _ in RECIPES.values() for name in outputs]
FEEDBACK = [name for _, names in RECIPES.values() for name in names]
CONSTRAINTS = [
    emulib.Constraint({"w0": 1, "wa": 1}, high=-0.3),
    emulib.Constraint({"Omega_b": 1, "h": 2}, 0.009, 0.058, "product", "ombh2"),
    emulib.Constraint({"Omega_b": 1, "Omega_m": -1}, None, 0.5, "product", "the baryon fraction"),
]
"""The runs reach a baryon fraction of 0.6, but past 0.5 the wiggles are too deep to follow."""
LEARNERS = {
    "linear": NeuralNetwork((96, 96), 50_000, batch=256, initial_scale=1.5),
    "boost": NeuralNetwork((128, 128, 128), 70_000, initial_scale=1.5),
    "small": NeuralNetwork((40, 40, 40), 30_000, batch=256),
    "teacher": GaussianProcess(),
}


def older_runs(like):
    """The runs of hmcode@1 in the layout of the shards, with NaN for what they lack."""
    old = as_table(HERE.parent / "hmcode.nc")
    old = old.take(np.arange(len(old)) % 2 == 0)  # with every draw, they would outweigh the rest
    stated = DEFAULTS | convert(**old.space.stated(old.points))
    stated["mass_split"] = like.space.options("mass_split").index("equal")
    points = np.column_stack(np.broadcast_arrays(*(stated[name] for name in like.space.names)))
    values = {}
    for output in like.outputs:
        if output.name not in old.values:
            values[output.name] = np.broadcast_to(np.nan, (len(old), *output.shape))
            continue
        logs = np.log(old.values[output.name])
        own = next(each for each in old.outputs if each.name == output.name)
        for dim in range(len(own.axes), 0, -1):  # z last, as its later nodes get NaN
            nodes, wanted = own.axes[dim - 1], output.axes[dim - 1]
            spline = make_interp_spline(nodes.coordinate(nodes.values), logs, 5, axis=dim)
            places = nodes.coordinate(wanted.values)
            ends = spline.t[0] - 1e-9, spline.t[-1] + 1e-9
            logs = spline(np.where((places > ends[0]) & (places < ends[1]), places, np.nan))
        values[output.name] = np.exp(logs)
    return emulib.Table(like.space, points, like.outputs, values, {"group": old.labels["group"]})


def for_model(table, name):
    """A table with one model's non-linear outputs and parameters, and none of the others'."""
    renamed, own = RECIPES[name]
    dropped = set(FEEDBACK) - set(own)
    outputs, values = [], {}
    for output in table.outputs:
        if output.name in renamed or output.name not in NONLINEAR:
            new = renamed.get(output.name, output.name)
            ignores = [each for each in output.ignores if each not in dropped]
            outputs.append(attrs.evolve(output, name=new, ignores=ignores))
            values[new] = table.values[output.name]
    ranges = {each: allowed for each, allowed in table.space.ranges.items() if each not in dropped}
    space = attrs.evolve(table.space, ranges=ranges)
    points = table.points[:, [table.space.names.index(each) for each in ranges]]
    notes = CAMB(space, nonlinear=name).provenance()
    return emulib.Table(space, points, tuple(outputs), values, table.labels, notes)


def training_runs():
    shards = [path for path in sorted(HERE.glob("*.nc")) if not path.name.startswith("check")]
    # `whole` comes first, as the model takes its order of parameters and options.
    table = join_tables([as_table(path) for path in sorted(shards, reverse=True)])
    return join_tables([table, older_runs(table)])


def train(name, runs, checks):
    """A model, with the error and the error bars that the files `checks` show."""
    emulator = MatterPower(WideSpectra(**LEARNERS, halofit=name == "halofit"))
    table = for_model(runs, name)
    table = attrs.evolve(table, space=attrs.evolve(table.space, constraints=CONSTRAINTS))
    with tempfile.TemporaryDirectory() as folder:  # the card names each test by its file
        tests = [Path(folder, path.name) for path in checks]
        for path, test in zip(checks, tests, strict=True):
            emulib.save_dataset(for_model(as_table(path), name).to_dataset(), test)
        return emulator.fit(table, test=tests, folds=0, empty_corners=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", choices=RECIPES)
    parser.add_argument("output", type=Path)
    given = parser.parse_args()
    checks = [HERE / f"check-{part}.nc" for part in ("des", "core", "whole", "edges")]
    with emulib.progress_bars():
        model = train(given.model, training_runs(), checks)
    model.save(given.output, overwrite=True)
    print(model)
