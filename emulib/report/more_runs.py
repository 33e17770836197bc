"""Whether more runs would help, from a learning curve."""

from typing import TYPE_CHECKING

from emulib.validation.result import percent
from emulib.validation.verdicts import Verdict

if TYPE_CHECKING:
    import xarray as xr

_WORTHWHILE_GAIN = 0.1
_LEAST_REACH = 0.4
"""A curve that stops at a smaller share of a model's runs says little about that model."""
_ROUNDING = 1e-6


def more_runs(curve: "xr.Dataset", model_runs: int) -> Verdict:
    """Would more runs help a model that has so many? `curve` is one output's learning curve."""
    before, last = curve.isel(runs=-2), curve.isel(runs=-1)
    gain, error = float(last.gain), float(last.gain_error)
    step = (
        f"From {int(before.runs)} to {int(last.runs)} training runs, the mean held-out error went "
        f"from {percent(float(before.held_out))} to {percent(float(last.held_out))}, a "
        f"{'fall' if gain >= 0 else 'rise'} of {abs(gain):.0%} ± {error:.0%}."
    )
    if last.runs < _LEAST_REACH * model_runs:
        answer = "These runs can't tell."
        advice = (
            f"The model has {model_runs} runs, far past the curve's end; pass its training runs "
            "to find out."
        )
    elif last.held_out < _ROUNDING:
        answer, advice = "No.", "That is close to rounding error."
    elif gain - error > _WORTHWHILE_GAIN:
        answer, advice = "Yes.", "The command at the foot of this page says where to put them."
    elif gain + error > _WORTHWHILE_GAIN:
        answer, advice = "Perhaps.", "That is too uncertain to call."
    elif last.in_sample > 0.5 * last.held_out:
        answer = "Hardly."
        advice = (
            "Training runs are fitted little better, so the limit is noise in the runs, or the "
            "learner."
        )
    else:
        answer, advice = "Hardly.", "Look for noise in the runs, or try another learner."
    return Verdict(answer, f"{step} {advice}")
