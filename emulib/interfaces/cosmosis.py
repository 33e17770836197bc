"""A model as a CosmoSIS module, in the place of the standard library's `camb` or after it.

CosmoSIS imports a module by its bare file name, which here would be its own. So give it a file of
one line::

    from emulib.interfaces.cosmosis import cleanup, execute, setup

It writes P(z, k) in (Mpc/h)^3, at k in h/Mpc. docs/frameworks.md lists the options.
"""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from cosmosis import DataBlock, LikelihoodPipeline, logs, option_section
from cosmosis.runtime.parameter import register_new_parameter

from emulib.cosmology import MatterPower, SigmaR
from emulib.cosmology.parameters import own_names
from emulib.data.ranges import Choice
from emulib.errors import ParameterError
from emulib.interfaces import cosmosis_options, cosmosis_sections, cosmosis_settings, grids, recipes
from emulib.interfaces.cosmosis_options import Plan
from emulib.interfaces.cosmosis_settings import COSMOLOGY, Settings
from emulib.interfaces.coverage import EDGE, PRIOR_DRAWS, Coverage
from emulib.interfaces.physics import Rejected
from emulib.numerics.arrays import Array

_ANY_AMPLITUDE = 2.1e-9


@attrs.frozen
class _Module:
    """What `setup` has worked out."""

    settings: Settings
    plan: Plan
    coverage: Coverage
    sigma_12: SigmaR | None


def setup(options: DataBlock) -> _Module:
    """Read the options, refuse what the model can't follow, and hold the prior against it."""
    ignore = options.get_string(option_section, "ignore", "").lower().split()
    model = _read_model(options, ignore)
    plan = cosmosis_options.read_plan(model, options)
    pipeline = next(iter(LikelihoodPipeline.pipeline_being_set_up), None)
    settings = _read_settings(model, options, pipeline, plan, ignore)
    cosmosis_options.check_names(options, [*ignore, *map(str.lower, settings.choices)])

    outside = options.get_string(option_section, "outside", "compute")
    coverage = Coverage(model, outside, "outside = reject")
    module = _Module(settings, plan, coverage, cosmosis_sections.sigma_12(model))
    warning = _check_prior(module, pipeline.parameters) if pipeline else ""
    if warning:
        logs.warning(warning)
    return module


def execute(block: DataBlock, module: _Module) -> int:
    """Write the sections, or return 1 for a point that is rejected."""
    try:
        cosmology = module.settings.in_block(block)
        universe = module.coverage.universe(cosmology, module.plan.needs)
    except Rejected:
        return 1
    cosmosis_sections.write(block, module.plan, universe, module.sigma_12)
    return 0


def cleanup(module: _Module) -> int:
    """Say how many points were outside the domain."""
    coverage = module.coverage
    report = logs.warning if coverage.computed or coverage.rejected else logs.overview
    report(f"emulib: {coverage}")
    return 0


def _read_model(options: DataBlock, ignore: list[str]) -> MatterPower:
    """The one that is named, or else the shipped one for the recipe that any module names."""
    if options.has_value(option_section, "model"):
        return grids.matter_power(options.get_string(option_section, "model"))
    versions = cosmosis_settings.versions(options, ignore).values()
    return grids.matter_power(recipes.model_for(next(iter(versions), None)))


def _read_settings(
    model: MatterPower,
    options: DataBlock,
    pipeline: LikelihoodPipeline | None,
    plan: Plan,
    ignore: list[str],
) -> Settings:
    """The physics that the values file and the other modules state."""
    parameters = pipeline.parameters if pipeline else []
    stated = [(parameter.section.lower(), parameter.name.lower()) for parameter in parameters]
    cosmosis_settings.check_values(model.label, stated, ignore)

    approximate = options.get_bool(option_section, "approximate_neutrinos", False)
    names = [name for section, name in stated if section == COSMOLOGY]
    settings = Settings(model, approximate, names, plan.stands_in, ignore)
    nonlinear = any(kind.nonlinear for kind in plan.spectra.values())
    cosmosis_settings.read_options(settings, options, nonlinear)
    if pipeline is None:
        return settings

    files = {module.name: Path(module.filename) for module in pipeline.modules}
    cosmosis_settings.check_gravity(model.label, files)
    own_section = options["pipeline", "current_module"]
    earlier = dict(list(files.items())[: list(files).index(own_section)])
    cosmosis_settings.read_modules(settings, earlier, options)
    if cosmosis_settings.camb_lacks_an_amplitude(settings.stated, earlier, options):
        register_new_parameter(options, COSMOLOGY, "A_s", *[_ANY_AMPLITUDE] * 3)

    # A values file holds only numbers. Among the options, "on" would have become True.
    for name in own_names(model.space):
        if isinstance(model.space.ranges[name], Choice) and options.has_value(own_section, name):
            settings.choices[name] = pipeline.options.get(own_section, name)
    return settings


def _check_prior(module: _Module, parameters: list[Any]) -> str:
    def cosmologies(points: Iterable[Array]) -> Iterator[dict[str, Any]]:
        for quantiles in points:
            values = {}
            for parameter, quantile in zip(parameters, quantiles, strict=True):
                is_fixed = parameter.is_fixed()
                value = parameter.start if is_fixed else parameter.denormalize_from_prior(quantile)
                values[parameter.section.lower(), parameter.name.lower()] = value
            with contextlib.suppress(Rejected):  # no H0 gives its angle
                yield module.settings.cosmology(values)

    is_varied = [not parameter.is_fixed() for parameter in parameters]
    draws = np.random.default_rng(0).random((PRIOR_DRAWS if any(is_varied) else 1, len(parameters)))
    ones = np.eye(len(parameters))[is_varied]
    edges = [np.where(one, end, 0.5) for one in ones for end in (EDGE, 1 - EDGE)]
    try:
        return module.coverage.check_prior(
            cosmologies(draws), cosmologies(edges), module.plan.needs
        )
    except ParameterError as error:  # an earlier module may still supply it
        return (
            f"The prior can't be compared with the domain of {module.settings.model.label}, from "
            f"the values alone: {error}"
        )
