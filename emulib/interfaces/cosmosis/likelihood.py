"""A survey's analysis as a CosmoSIS likelihood, which computes its own spectra.

Give CosmoSIS a file of one line::

    from emulib.interfaces.cosmosis.likelihood import cleanup, execute, setup

| option | meaning |
|---|---|
| `analysis` | the name of a shipped one, or a TOML file |
| `data` | the survey's file, so that none is fetched |
| `angle_range_*`, `cut_*` | more cuts; each replaces any with the same key |
| `approximate_neutrinos`, `ignore` | as for `emulib.interfaces.cosmosis` |

It reads the cosmology as that module does. It adds the analysis's other parameters, with their
priors, unless the values file has them: the feedback in `halo_model_parameters`, and the rest in a
section named as the module's. The likelihood has that name too, and `S8`, `sigma8` and `Omega_m`
are written to that section. Points outside the model's domain are rejected, and set-up gives their
share of the prior.
"""

from typing import Any

from cosmosis import DataBlock, LikelihoodPipeline, logs, option_section
from cosmosis.runtime.parameter import register_new_parameter

from emulib.cosmology.analyses.survey_file import read_survey
from emulib.errors import SettingError
from emulib.interfaces import physics
from emulib.interfaces.cosmosis import module
from emulib.interfaces.cosmosis.options import Plan
from emulib.interfaces.cosmosis.pipeline import check_pipeline
from emulib.interfaces.cosmosis.settings import FEEDBACK, HALOS, Settings
from emulib.interfaces.coverage import Coverage
from emulib.interfaces.survey_likelihood import NEEDS, FrameworkSurvey, own_priors

_OPTIONS = "analysis data approximate_neutrinos ignore file setup function cleanup"
_CUTS = "*angle_range_* *cut_*"
_Likelihood = tuple[module._Module, FrameworkSurvey, dict[str, str]]
"""The last has the names of the survey's parameters, by CosmoSIS's lower case."""


def setup(options: DataBlock) -> _Likelihood:
    """Read the analysis, add its parameters, and hold the prior against the model's domain."""
    pipeline = LikelihoodPipeline.pipeline_being_set_up[0]
    settings = Settings(options, pipeline)
    own, section = settings.own, settings.section.lower()
    cuts = {name: value for name, value in own.items() if physics.matches(name, _CUTS)}
    analysis = options.get_string(option_section, "analysis")
    survey = FrameworkSurvey(read_survey(analysis, own.get("data"), cuts))
    names = {name.lower(): name for name in survey.names}

    known = {*_OPTIONS.split(), *(name for _, name in options.keys("_cosmosis_default_section"))}
    unknown = own.keys() - known - cuts.keys()
    for name in unknown | {
        n for where, n in settings.stated if where == section and n not in names
    }:
        raise SettingError(f"{analysis} has no option or parameter {name}, which is in [{section}]")
    halos = {ours: (HALOS, theirs) for theirs, ours in FEEDBACK.items()}
    for name, prior in own_priors(analysis).items():
        if (place := halos.get(name, (section, name.lower()))) not in settings.stated:
            register_new_parameter(options, *place, *_parameter(**prior))

    # The analysis names the model, and gives the feedback that is left out.
    settings.model, settings.versions, settings.own = survey.analysis.model, {}, {}
    settings.defaults = {name: v for name, v in settings.defaults.items() if name not in halos}
    check_pipeline(settings, NEEDS, options, pipeline)
    plan = Plan(settings.model, {}, False)
    reader = module._Module(settings, plan, Coverage(settings.model, "reject"))
    logs.warning("\n".join(survey.notes + module._check_prior(reader, pipeline.parameters)))
    return reader, survey, names


def execute(block: DataBlock, likelihood: _Likelihood) -> int:
    """Write the log-likelihood, or return 1 for a point that is rejected."""
    (settings, _, coverage), survey, names = likelihood
    own = {names[name]: block[where, name] for where, name in block.keys(settings.section.lower())}
    found, cosmology = survey(coverage, lambda: settings.in_block(block), own)
    block["likelihoods", f"{settings.section}_like"] = found
    for name in cosmology.keys() & {"S8", "sigma8", "Omega_m"}:
        block[settings.section, name] = cosmology[name]
    return 0 if cosmology else 1


def cleanup(likelihood: _Likelihood) -> int:
    """Say how many points were outside the domain."""
    return module.cleanup(likelihood[0])


def _parameter(**prior: Any) -> tuple[Any, ...]:
    """One of `own_priors` as CosmoSIS takes it. That needs a range, so a normal ends at 6 sigma."""
    if "min" in prior:
        return prior["min"], (prior["min"] + prior["max"]) / 2, prior["max"]
    mean, width = prior["loc"], prior["scale"]
    return mean - 6 * width, mean, mean + 6 * width, "gaussian", [mean, width]
