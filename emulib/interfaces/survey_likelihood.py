"""A survey's analysis inside a framework, which holds the cosmology and samples the rest."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.analyses.survey_analysis import SurveyAnalysis
from emulib.cosmology.analyses.survey_file import find, read_keys
from emulib.cosmology.parameters import NAMES
from emulib.errors import DomainError, SettingError
from emulib.inference.analysis_file import read_priors
from emulib.interfaces.background import Rejected
from emulib.interfaces.coverage import Coverage
from emulib.interfaces.grids import Needs
from emulib.interfaces.physics import FEEDBACK
from emulib.interfaces.points import Point

NEEDS = Needs(spectra=True)
_COSMOLOGY = set(NAMES) - set(FEEDBACK.values())


def own_priors(analysis: str) -> dict[str, dict[str, Any]]:
    """The priors of all but the cosmology: `min` and `max`, or a normal `loc` and `scale`.

    Neither framework has a correlated prior, so each of its parameters becomes a standard normal
    variable, `NAME_white`, as in KiDS's own pipeline.
    """
    found: dict[str, dict[str, Any]] = {}
    for key, prior in read_priors(read_keys(find(analysis)).get("priors", {})).items():
        if set(np.atleast_1d(key)) <= _COSMOLOGY:
            continue
        if isinstance(key, tuple) and _COSMOLOGY.isdisjoint(key):
            found |= {f"{name}_white": dict(dist="norm", loc=0.0, scale=1.0) for name in key}
        elif isinstance(prior, list):
            found[key] = dict(zip(("min", "max"), prior, strict=True))
        elif getattr(getattr(prior, "dist", None), "name", None) == "norm":
            found[key] = dict(dist="norm", loc=float(prior.mean()), scale=float(prior.std()))
        else:
            raise SettingError(
                f"the prior of {key} is neither uniform nor normal; take it out of {analysis}, and "
                "state it in the framework"
            )
    return found


class FrameworkSurvey:
    """The likelihood of an `analysis`, less what that says of the cosmology.

    `names` has the parameters that it takes beside the cosmology, and `notes` what to tell a user.
    """

    def __init__(self, analysis: SurveyAnalysis) -> None:
        fixed = {name: v for name, v in analysis.fixed.items() if name not in _COSMOLOGY}
        tied = {name: terms for name, terms in analysis.tied.items() if name not in _COSMOLOGY}
        self.analysis = attrs.evolve(analysis, fixed=fixed, tied=tied)
        self._correlated = [
            (key, [f"{name}_white" for name in key], prior.mean, np.linalg.cholesky(prior.cov))
            for key, prior in analysis.priors.items()
            if isinstance(key, tuple) and _COSMOLOGY.isdisjoint(key)
        ]
        self._white = [name for _, names, *_ in self._correlated for name in names]
        self.names = self._white + [
            prefix + name
            for part, measured in analysis.parts.items()
            for name in measured.survey._projection.nuisance.names
            for prefix in {"", part and f"{part}_"}
        ]
        held = {name: v for name, v in analysis.fixed.items() if name in _COSMOLOGY}
        note = f"The cosmology and its priors are this run's own. The analysis itself holds {held}."
        self.notes = [*analysis.notes, note]

    def __call__(
        self, coverage: Coverage, read: Callable[[], Point], own: Mapping[str, float]
    ) -> tuple[float, Mapping[str, Any]]:
        """-chi^2 / 2 at the point that `read` gives, and its cosmology in every spelling."""
        given = {name: value for name, value in own.items() if name not in self._white}
        for key, white, mean, factor in self._correlated:
            values = mean + factor @ [own[name] for name in white]
            given = dict(zip(key, values.tolist(), strict=True)) | given
        try:
            _, inputs, background = coverage.universe(read(), NEEDS)
            return float(self.analysis.log_likelihood(**inputs, **given)), background.cosmology
        except DomainError as error:
            if not isinstance(error, Rejected):  # those are counted already
                coverage.rejected[error.name or "other limits"] += 1
            return -np.inf, {}
