"""The three functions that CosmoSIS calls."""

from typing import Any, NamedTuple

import numpy as np
from cosmosis import DataBlock, LikelihoodPipeline, logs, option_section

from emulib.arrays import Array
from emulib.errors import ParameterError
from emulib.interfaces.background import Rejected
from emulib.interfaces.cosmosis import sections
from emulib.interfaces.cosmosis.options import Plan
from emulib.interfaces.cosmosis.pipeline import check_pipeline
from emulib.interfaces.cosmosis.settings import COSMOSIS, Settings
from emulib.interfaces.coverage import EDGE, PRIOR_DRAWS, Coverage, edges


class _Module(NamedTuple):
    settings: Settings
    plan: Plan
    coverage: Coverage


def setup(options: DataBlock) -> _Module:
    """Read the options, refuse what the model can't follow, and hold the prior against it."""
    pipeline = next(iter(LikelihoodPipeline.pipeline_being_set_up), None)
    settings = Settings(options, pipeline)
    plan = Plan(settings.model, settings.own, settings.stands_in)
    outside = options.get_string(option_section, "outside", "compute")
    module = _Module(settings, plan, Coverage(settings.model, outside, COSMOSIS.reject))
    found = check_pipeline(settings, plan.needs, options, pipeline)
    for warning in found + (_check_prior(module, pipeline.parameters) if pipeline else []):
        logs.warning(warning)
    return module


def execute(block: DataBlock, module: _Module) -> int:
    """Write the sections, or return 1 for a point that is rejected."""
    try:
        universe = module.coverage.universe(module.settings.in_block(block), module.plan.needs)
        sections.write(block, module.plan, universe)
    except Rejected:
        return 1
    return 0


def cleanup(module: _Module) -> int:
    """Say how many points were outside the domain."""
    coverage = module.coverage
    report = logs.warning if coverage.computed or coverage.rejected else logs.overview
    report(f"emulib: {coverage}")
    return 0


def _check_prior(module: _Module, parameters: list[Any]) -> list[str]:
    fixed = {(p.section.lower(), p.name.lower()): p.start for p in parameters}
    varied = {key: p for key, p in zip(fixed, parameters, strict=True) if not p.is_fixed()}

    def read(quantiles: Array) -> Any:
        drawn = zip(varied.items(), quantiles, strict=True)
        return module.settings.point(
            fixed | {k: p.denormalize_from_prior(q) for (k, p), q in drawn}
        )

    draws = np.random.default_rng(0).random((PRIOR_DRAWS if varied else 1, len(varied)))
    ends = edges(draws, np.array([EDGE, 1 - EDGE]))
    try:
        return module.coverage.check_prior(list(draws), ends, read, module.plan.needs)
    except ParameterError as error:  # an earlier module may still supply it
        return [
            f"The prior can't be compared with the domain of {module.settings.model.label}, from "
            f"the values alone: {error}"
        ]
