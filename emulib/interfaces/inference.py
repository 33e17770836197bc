"""`emulib.infer` and `emulib.refine`: the loops from a simulator to an answer."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from emulib.emulator import Emulator
from emulib.errors import SettingError
from emulib.generation.recipe import Recipe
from emulib.inference.active_learning import learn_posterior
from emulib.inference.analysis import Analysis
from emulib.inference.campaign import campaign
from emulib.inference.design import unseen
from emulib.inference.observation import Observation
from emulib.inference.posterior import MOST_CALLS, InferenceWarning, Posterior
from emulib.interfaces.training import train
from emulib.learner import Learner
from emulib.parts.lookup import lookup
from emulib.parts.settings import check_whole_number
from emulib.progress import progress_bars
from emulib.simulator import Simulator

_BUDGET = 200


def infer(
    source: Emulator | Simulator | Recipe,
    observations: Observation | Sequence[Observation],
    *,
    priors: Mapping[Any, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    derived: Mapping[str, Callable[..., Any]] | None = None,
    seed: int = 0,
    most_calls: int = MOST_CALLS,
    budget: int | None = None,
    runs: Any = None,
    **options: Any,
) -> Posterior:
    """The posterior of a model's parameters, with the emulator's own error in its intervals.

    A simulator is run where the posterior needs it, until that error no longer matters. Each of the
    result's `notes` is also an `InferenceWarning`.

    Parameters
    ----------
    source : Emulator, Simulator or Recipe
        A recipe's own design gives the first runs.
    observations : Observation or list of Observation
        Those in a list have independent errors.
    priors : dict, optional
        By a parameter's name, in any spelling that the model takes: a SciPy distribution; a range,
        such as `(0, 1)` or a `Log`; or for a choice, each word's weight. A tuple of names takes a
        `scipy.stats.multivariate_normal`. One that is left out is uniform over the parameter's
        range, in the logarithm for a `Log`.
    fixed : dict, optional
        The parameters to hold, and their values.
    derived : dict, optional
        More quantities to report: by name, a function of a dict of the parameters' arrays.
    seed : int
    most_calls : int
        The chains stop after so many of the emulator's points, even if they have not converged.
    budget : int, optional
        For a simulator, the most runs in all, with those already in `runs`. By default 200.
    runs : path or xarray.Dataset, optional
        For a simulator, the runs to start from. A file need not exist, and gets each new run as it
        ends, so that the same call resumes.
    **options
        Those of `generate`: `workers`, `threads`, `scheduler`, `executor`, `retry`, `trust_code`,
        `space`, `timeout` and `precision`.

    Returns
    -------
    Posterior

    Examples
    --------
    >>> seen = emulib.Observation("x", values, error=0.02, t=times)
    >>> print(emulib.infer(model, seen, priors={"omega": scipy.stats.norm(1.5, 0.1)}))
    >>> posterior = emulib.infer(Oscillator(), seen, budget=100, runs="runs.nc")
    """
    check_whole_number("the seed", seed, 0)
    check_whole_number("most_calls", most_calls, 1)
    analyse = functools.partial(
        Analysis, observations=observations, priors=priors, fixed=fixed, derived=derived
    )
    with progress_bars():
        if not isinstance(source, Emulator):
            with campaign(source, runs, _BUDGET if budget is None else budget, options) as opened:
                return learn_posterior(opened, analyse, seed, most_calls).warn()
        unused = [
            *options,
            *(n for n, v in dict(budget=budget, runs=runs).items() if v is not None),
        ]
        if unused:
            raise SettingError(f"infer takes no {unused[0]} with a model, as it runs no simulator")
        return analyse(source).posterior(seed, most_calls).warn()


def refine(
    simulator: Simulator | Recipe,
    target: float,
    *,
    budget: int = _BUDGET,
    runs: Any = None,
    seed: int = 0,
    learner: Learner | None = None,
    **options: Any,
) -> Emulator:
    """Run a simulator and train, with half as many runs again each time, until a model is accurate.

    The runs follow a Sobol sequence, since points chosen from the model's errors did no better over
    a whole domain (benchmarks/suggest.py). If the budget ends first, it warns. If it starts from
    other runs, which may not fill the domain, the sequence's first few are kept to test the model.

    Parameters
    ----------
    simulator : Simulator or Recipe
    target : float
        The rms error on the model's card that each output must reach, as a fraction.
    budget, runs, seed, **options
        As for `infer`.
    learner : Learner, optional
        As for `train`.

    Returns
    -------
    Emulator

    Examples
    --------
    >>> model = emulib.refine(Oscillator(), target=0.01, budget=300, runs="runs.nc")
    """
    if not isinstance(target, float) or not 0 < target < 1:
        raise SettingError(f"the target must be a fraction, such as 0.01, not {target!r:.40}")
    with progress_bars(), campaign(simulator, runs, budget, options) as opened:
        space = opened.recipe.space
        design = lookup("sampler", "sobol")(seed=seed).points(space, budget)
        opened.begin()
        # Other runs may crowd into a part of the domain, where folds would flatter the model.
        first, has_others = 4 * len(space) + 8, len(unseen(opened.table.points, design)) > 0
        tests = design[: first * has_others]
        if opened.dataset.sizes["sample"] + len(new := unseen(tests, opened.table.points)) > budget:
            raise SettingError(f"raise the budget: {len(new)} new runs must test the whole domain")
        opened.run(new)
        lacking = first + len(tests) - len(opened.table)
        opened.run(unseen(design, opened.table.points)[: max(lacking, 0)])
        while True:
            held = (opened.table.points[:, None] == tests).all(axis=2).any(axis=1)
            test = opened.table.take(held) if has_others else None
            model = train(opened.table.take(~held), test=test, learner=learner)
            error = max(e["rms"] for check in model.card.checks for e in check["errors"].values())
            if error <= target:
                return model
            if not opened.run(unseen(design, opened.table.points)[: len(opened.table) // 2]):
                message = f"the budget is spent, with an rms error of {error:.3g}, not {target:g}"
                warnings.warn(message, InferenceWarning, stacklevel=2)
                return model
