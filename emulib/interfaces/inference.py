"""`emulib.infer`: from measurements to a posterior in one call."""

from typing import Any

from emulib.inference.analysis import Analysis
from emulib.inference.posterior import Posterior


def infer(
    source: Any, observations: Any, *, priors: Any = None, fixed: Any = None, **options: Any
) -> Posterior:
    """The posterior of a model's parameters, given observations."""
    return Analysis(source, observations, priors, fixed).posterior(**options).warn()
