"""Plain answers, from the figures of a test, to what a model's user needs to know.

Each takes `Validation.figures`, or the same from a card. A card of an earlier version lacks some.
"""

import math
from collections.abc import Mapping
from typing import Any, Self

import attrs

Figures = Mapping[str, Any]

FEWEST_RUNS = 5
_LEAST_SHARES = {"within_1_sigma": 0.58, "within_2_sigma": 0.9}
_WIDE_SHARE = 0.85
_MOST_BEYOND_4_SIGMA = 0.01
LARGEST_PULL = 10.0
_LEAST_EXPLAINED = 0.1
_LUCK = 4.0
"""Among n runs of pure noise, a model seldom explains more than this over n of the variance."""
_WELL_EXPLAINED = 0.8


@attrs.frozen
class Verdict:
    """A short `answer`, the figures behind it in `reason`, and whether it is bad news."""

    answer: str
    reason: str
    warning: bool = False

    def within(self, part: str | None) -> Self:
        """This verdict, for a test that covers only `part` of the domain; None is all of it."""
        if part is None or self.warning:
            return self
        there = self.answer[0].lower() + self.answer[1:]
        reason = f"In the part tested, {there} {self.reason}"
        return type(self)("Not known for the whole domain.", reason)

    def __str__(self) -> str:
        return f"{self.answer} {self.reason}"


def error_bars(figures: Figures) -> Verdict:
    """Do the error bars hold: in the middle, in the tails, and in the domain's outer tenth?"""
    if "within_1_sigma" not in figures:
        reason = "Error bars need a model whose error was measured on held-out runs."
        return Verdict("There are none.", reason, True)
    runs = figures.get("runs", math.inf)
    outer = figures.get("outer", {"runs": 0})
    reason = _describe_bars(figures, outer)
    heavy_tails = (
        figures.get("worst_pull", 0) > LARGEST_PULL
        or figures.get("beyond_4_sigma", 0) > _MOST_BEYOND_4_SIGMA
    )
    if runs >= FEWEST_RUNS and _too_narrow(figures, runs):
        return Verdict("No, they are too narrow.", reason, True)
    if heavy_tails:
        return Verdict("No, they fail in the tails.", reason, True)
    if runs < FEWEST_RUNS:
        return Verdict("Too few runs to tell.", reason)
    if outer["runs"] >= FEWEST_RUNS and _too_narrow(outer, outer["runs"]):
        return Verdict("No, they fail near the edges.", reason, True)
    if _too_narrow(figures, math.inf):
        return Verdict("They look a little narrow, which may be chance.", reason)
    if figures["within_1_sigma"] > _WIDE_SHARE:
        return Verdict("Yes, and they are wider than they need be.", reason)
    return Verdict("Yes.", reason)


def _too_narrow(figures: Figures, runs: float) -> bool:
    """Whether a share falls short by more than its standard error among so many runs."""
    return any(
        figures[key] < least - math.sqrt(least * (1 - least) / runs)
        for key, least in _LEAST_SHARES.items()
    )


def _describe_bars(figures: Figures, outer: Figures) -> str:
    text = (
        f"{figures['within_1_sigma']:.0%} of the values lie within 1 sigma and "
        f"{figures['within_2_sigma']:.0%} within 2 sigma; ideally, 68% and 95%."
    )
    if "worst_pull" not in figures:
        return text
    text += (
        f" {figures['beyond_4_sigma']:.1%} lie beyond 4 sigma, and the largest residual is "
        f"{describe_pull(figures['worst_pull'])} sigma."
    )
    if outer["runs"] < FEWEST_RUNS:
        return f"{text} The outer tenth of the domain has too few runs to test ({outer['runs']})."
    return (
        f"{text} In the outer tenth of the domain ({outer['runs']} runs), the shares are "
        f"{outer['within_1_sigma']:.0%} and {outer['within_2_sigma']:.0%}."
    )


def describe_pull(pull: float) -> str:
    """A residual in units of its error bar, as text."""
    if pull > 1e6:
        return "over a million"
    return f"{pull:.1f}" if pull < LARGEST_PULL else f"{pull:,.0f}"


def predicts_nothing(figures: Figures) -> bool:
    """Whether the model does no better than the mean of the runs, at any node."""
    if "explained" not in figures or figures["runs"] < FEWEST_RUNS:
        return False
    least = min(max(_LEAST_EXPLAINED, _LUCK / figures["runs"]), 0.5)
    return figures["explained"] < least and figures["best_explained"] < _WELL_EXPLAINED


def describe_nothing(name: str, figures: Figures, part: str | None) -> str:
    """What to say of an output that `predicts_nothing`, by a test that covers `part`."""
    place = "" if part is None else f" where it was tested, in {part}"
    return (
        f"The model predicts nothing of {name}{place}: it explains {figures['explained']:.0%} of "
        "the variance between the runs, so their mean would do about as well. The output may be "
        "noise, depend on a parameter that is missing, or need more runs."
    )
