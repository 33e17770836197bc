"""Plain answers to a reader's questions, from the figures."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import attrs

from emulib.uncertainty.validation import percent

if TYPE_CHECKING:
    import xarray as xr

_WORTHWHILE_GAIN = 0.1
_LEAST_REACH = 0.4
"""A curve that stops at a smaller share of a model's runs says little about that model."""
_FEWEST_RUNS_FOR_COVERAGE = 5


@attrs.frozen
class Verdict:
    answer: str
    reason: str
    warning: bool = False


def coverage(figures: Mapping[str, float], runs: int) -> Verdict:
    """Do the error bars hold? `figures` is a `Validation.summary` of so many runs."""
    if "within_1_sigma" not in figures:
        return Verdict(
            "There are none.",
            "Error bars need a model whose error was measured on held-out runs.",
            True,
        )
    one, two = figures["within_1_sigma"], figures["within_2_sigma"]
    reason = f"{one:.0%} of the values lie within 1 sigma and {two:.0%} within 2 sigma; ideally, 68% and 95%."
    if runs < _FEWEST_RUNS_FOR_COVERAGE:
        return Verdict("Too few runs to tell.", reason)
    if one < 0.58 or two < 0.9:
        return Verdict("No, they are too narrow.", reason, True)
    return Verdict("Yes, and they are wider than they need be." if one > 0.85 else "Yes.", reason)


def more_runs(curve: "xr.Dataset", model_runs: int) -> Verdict:
    """Would more runs help a model that has so many? `curve` is one output's learning curve."""
    before, last = curve.isel(runs=-2), curve.isel(runs=-1)
    gain, doubt = float(last.gain), float(last.gain_error)
    reason = (
        f"From {int(before.runs)} to {int(last.runs)} training runs, the mean held-out error went "
        f"from {percent(float(before.held_out))} to {percent(float(last.held_out))}, a "
        f"{'fall' if gain >= 0 else 'rise'} of {abs(gain):.0%} ± {doubt:.0%}."
    )
    if last.runs < _LEAST_REACH * model_runs:
        advice = f"The model has {model_runs} runs, far past the curve's end; pass its training runs to find out."
        return Verdict("These runs can't tell.", f"{reason} {advice}")
    if last.held_out < 1e-6:
        return Verdict("No.", f"{reason} That is close to rounding error.")
    if gain - doubt > _WORTHWHILE_GAIN:
        return Verdict("Yes.", f"{reason} The command emulib suggest says where to put them.")
    if gain + doubt > _WORTHWHILE_GAIN:
        return Verdict("Perhaps.", f"{reason} That is too uncertain to call.")
    if last.in_sample > 0.5 * last.held_out:
        advice = "Training runs are fitted little better, so the limit is noise in the runs, or the learner."
        return Verdict("Hardly.", f"{reason} {advice}")
    return Verdict("Hardly.", f"{reason} Look for noise in the runs, or try another learner.")
