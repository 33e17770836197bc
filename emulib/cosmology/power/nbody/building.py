"""Builds a model like `nbody`: learns each suite, tests their consensus, and distils it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology.power.base_model import SpectrumBase
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.nbody import features
from emulib.cosmology.power.nbody.bands import NODES, Bands, examples
from emulib.cosmology.power.nbody.bars import CorrectionBars
from emulib.cosmology.power.nbody.spectra import LAST_SIMULATED_Z, CorrectedSpectra, gravity_inputs
from emulib.cosmology.power.nbody.suites import Ratios, Suite, ratios_of
from emulib.cosmology.power.nbody.teacher import Teacher, onto
from emulib.cosmology.power.nbody.trials import Misses, correlation_of
from emulib.cosmology.power.wide.factors import Factor, importance
from emulib.cosmology.power.wide.inputs import BOOSTED, LAST_LATE_Z, LINEAR, Inputs
from emulib.cosmology.power.wide.spectra import WideSpectra
from emulib.data.space import ParameterSpace
from emulib.emulator import Emulator
from emulib.emulators.consensus import Consensus
from emulib.emulators.distillation_set import points_with_edges
from emulib.emulators.on_base import as_base
from emulib.errors import SettingError
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.parts.settings import check_whole_number
from emulib.progress import track
from emulib.storage.atomic import PathLike
from emulib.validation.card import Card
from emulib.validation.narrowed import NarrowedBars
from emulib.validation.result import percent
from emulib.version import __version__

RANGES = {
    "Omega_m": (0.22, 0.41),
    "Omega_b": (0.04, 0.06),
    "h": (0.6, 0.8),
    "ns": (0.85, 1.05),
    "sigma8": (0.5, 1.2),
    "w0": (-1.5, -0.4),
    "wa": (-2.0, 1.0),
}
"""Those of `nbody`. The other parameters keep the base's."""
_POINTS_IN_A_CALL, _REDSHIFTS = 50, 3
_COMPONENTS, _COMPONENTS_OF_THE_ERROR = 16, 10
_EXAM_POINTS, _EXAM_K = 300, np.geomspace(0.02, 10, 100)


class Sources:
    """Some suites, each with its ratios to a base and a model of those."""

    def __init__(self, suites: Sequence[Suite], base: Emulator | PathLike) -> None:
        self.base = _checked_base(base)
        if not all(isinstance(suite, Suite) for suite in suites):
            raise SettingError("each suite must be an emulib.cosmology.Suite(name, runs)")
        if len({suite.family for suite in suites}) < 2:
            raise SettingError(
                "a consensus needs suites of two families or more; for one suite, use "
                "`emulib train RUNS.nc --base hmcode`"
            )
        self.ratios = [ratios_of(suite, self.base) for suite in suites]
        bands = Bands(lookup("learner", "matern")())
        self.models: list[Bands] = []
        for ratios in track(self.ratios, "fitting each suite"):
            self.models.append(bands.fitted_copy(examples(ratios)))

    def teacher(self, without: str | None = None) -> Teacher:
        """Their consensus, or that of all but one family."""
        pairs = zip(self.models, self.ratios, strict=True)
        kept = [(model, each.suite) for model, each in pairs if each.suite.family != without]
        models: Any = [model for model, _ in kept]
        return Teacher(Consensus(models, [suite.scatter for _, suite in kept]))

    def left_out(self, ratios: Ratios) -> Misses:
        """The misses on a suite of the consensus of the other families."""
        return Misses.of(self.teacher(ratios.suite.family), ratios)


def nbody_model(
    suites: Sequence[Suite],
    base: Emulator | PathLike = "hmcode",
    *,
    ranges: Mapping[str, Any] | None = None,
    learner: Learner | None = None,
    lessons: int = 10_000,
) -> MatterPower:
    """A quick model of the consensus of N-body suites, with their disagreement as its error.

    Each suite's ratio to the base gets Gaussian processes. A network learns their `Consensus`, and
    another its error. The card has the error on each suite when its family is left out.

    Parameters
    ----------
    suites : sequence of Suite
        Of two families or more.
    base : MatterPower, str or path
        A `WideSpectra` model with error bars, such as `hmcode`. The result holds it.
    ranges : dict, optional
        Narrower ranges of the base's parameters; by default, those of `nbody`.
    learner : Learner, optional
        For the correction and for its error. The default networks need the extra `mlp`.
    lessons : int
        The number of cosmologies at which they learn the consensus, each at three redshifts.

    Returns
    -------
    MatterPower

    Examples
    --------
    >>> model = nbody_model([Suite("mine", "mine.nc"), Suite("theirs", "theirs.nc")])
    """
    check_whole_number("lessons", lessons, _POINTS_IN_A_CALL)
    sources = Sources(suites, base)
    wide: Any = sources.base.model
    space = wide.space.narrowed(RANGES if ranges is None else ranges)
    teacher, trials = sources.teacher(), [sources.left_out(each) for each in sources.ratios]
    correction, doubt = _distilled(wide, space, teacher, lessons, learner)

    model = MatterPower(CorrectedSpectra.of(wide.emulator, space, correction))
    model.space, model.outputs, model.error_bars = space, wide.outputs, {}
    own = {"doubt": doubt, "nodes": np.log(NODES), "correlation": correlation_of(trials)}
    for name, bars in wide.error_bars.items():
        kind, more = (CorrectionBars, own) if name in BOOSTED else (NarrowedBars, {})
        model.error_bars[name] = kind.of(bars, wide.space, space, **more)
    model.training_points = np.vstack([each.points for each in sources.ratios])
    model.training_groups = np.arange(len(model.training_points))
    model.card = _card(model, sources, trials, _exam(model, wide, teacher))
    return model


def _checked_base(given: Emulator | PathLike) -> SpectrumBase:
    base = as_base(given)
    spectra = getattr(base.model, "emulator", None)
    if not (
        isinstance(base, SpectrumBase)
        and type(spectra) is WideSpectra
        and not spectra.halofit
        and "sigma8" in base.model.space.ranges
        and "power" in base.model.error_bars
        and "A_baryon" not in base.model.space
    ):
        raise SettingError(
            f"the base {base!r} must be a WideSpectra model in sigma8, with error bars and a "
            "gravity-only halo model for `power`, such as 'hmcode'"
        )
    return base


def _asked(
    base: Emulator, points: Array, last_z: float, seed: int
) -> Iterator[tuple[Inputs, Array]]:
    """The inputs and the features of some of the points at a time, at random redshifts."""
    rng = np.random.default_rng(seed)
    for some in np.array_split(rng.permutation(points), len(points) // _POINTS_IN_A_CALL):
        # One in each stretch, and often at the very ends.
        shares = (np.arange(_REDSHIFTS) + rng.random(_REDSHIFTS)) / _REDSHIFTS
        z = np.expm1(np.interp(shares, [0.04, 0.98], [0, np.log1p(last_z)]))
        inputs = Inputs(base.space, some, z)
        linear = base._target_at(base.output(LINEAR), some, {"z": z, "k": features.K})
        yield inputs, features.features(inputs, linear)


def _distilled(
    base: Any, space: ParameterSpace, teacher: Teacher, lessons: int, learner: Learner | None
) -> tuple[Factor, Factor]:
    """The factors for the correction, on the base's spline, and for ln of its error."""
    asked = list(_asked(base, points_with_edges(space, lessons), LAST_LATE_Z, seed=0))
    x = np.concatenate([np.concatenate(gravity_inputs(inputs)) for inputs, _ in asked])
    ratio, sigma = teacher(np.concatenate([np.concatenate(rows) for _, rows in asked]))
    network, weights = lookup("learner", "mlp"), importance(NODES)
    first = learner or network((40, 40), 20_000, batch=256, initial_scale=1.5)
    second = learner or network((32, 32), 4000, batch=256, initial_scale=1.5)
    factor, spline = Factor.fit(first, x, ratio, weights, _COMPONENTS), base.emulator.spline
    matrix = onto(spline.axis.values)
    factor = attrs.evolve(factor, mean=factor.mean @ matrix, vectors=factor.vectors @ matrix)
    doubt = Factor.fit(second, x, np.log(sigma), weights, _COMPONENTS_OF_THE_ERROR)
    return factor.on(spline), doubt


def _exam(model: MatterPower, base: Emulator, teacher: Teacher) -> str:
    """How far the model is from its teacher at new points, as a line for the card."""
    points = lookup("sampler", "uniform")(seed=7).points(model.space, _EXAM_POINTS)
    output, misses, bars = model.output("power"), [], []
    for inputs, rows in _asked(base, points, LAST_SIMULATED_Z, seed=1):
        axes = {"z": inputs.z, "k": _EXAM_K * inputs.h}
        ours, theirs = (each._target_at(output, inputs.points, axes) for each in (model, base))
        ratio, sigma = teacher(rows)
        matrices = np.moveaxis(onto(axes["k"] * np.exp(inputs.shift)), 0, 1)
        misses.append(ours - theirs - ratio @ matrices)
        doubt = model.error_bars["power"].doubt  # type: ignore[attr-defined]
        bars.append(doubt(gravity_inputs(inputs)) - np.log(sigma))
    rms, of_bars = (np.sqrt(np.mean(np.concatenate(each) ** 2)) for each in (misses, bars))
    return (
        f"distilling adds {percent(rms)} rms, and changes the error bars by {percent(of_bars)} of "
        f"themselves, at {_EXAM_POINTS} new cosmologies, z up to 3 and k from 0.02 to 10 h/Mpc"
    )


def _card(model: MatterPower, sources: Sources, trials: list[Misses], exam: str) -> Card:
    lines, citations, left_out, checks = [], [], [], []
    for trial in trials:
        suite, used = trial.ratios.suite, len(trial.ratios.runs)
        origin = " ".join(str(suite.runs.notes.get("source", "origin not stated")).split())
        lines.append(f"N-body: {suite.name}, {used} runs ({origin})")
        citations += str(suite.runs.notes.get("citations", "")).splitlines()
        if used < len(suite.runs):
            left_out.append(
                f"{len(suite.runs) - used} runs of {suite.name}, for a wrong linear spectrum or "
                "for having no values"
            )
        method = f"on {suite.name}, in bins of 0.1 dex, by the consensus without {suite.family}"
        check = attrs.evolve(trial, method=method).validation().for_card() | {"partial": False}
        del check["cover"]  # which is of the suite's own box, and not of this model's domain
        checks.append(check)
    base = sources.base.model.card
    return Card(
        emulator=model,
        space=model.space,
        outputs=model.outputs,
        runs=len(model.training_points),
        source="\n".join(lines),
        physics={"halofit_version": "none"},
        citations=tuple(dict.fromkeys([*citations, *base.citations])),
        assumptions=(
            "past z = 3 the correction fades, to nothing at z = 5, and past about "
            f"{NODES[-1]:g}/Mpc it is level; no run tests either, and the error bars widen",
            "feedback is the base's ratio, whose error is not in the error bars",
        ),
        left_out=tuple(left_out),
        checks=tuple(checks),
        version=__version__,
        method=(
            f"the non-linear spectra are those of {sources.base!r} times the suites' consensus; "
            "the other outputs and their errors are that base's own",
            *(f"the base is from: {line}" for line in base.source.splitlines()),
            exam,
        ),
    )
