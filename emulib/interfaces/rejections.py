"""Tells the user of a sampler how a model's domain cuts their prior: before the run, and after it."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import attrs

from emulib.errors import DomainError

PRIOR_DRAWS = 400
EDGE = 0.00135
"""The share of a prior that lies beyond three sigma on one side."""


@attrs.define
class Rejections:
    """Counts points, and the rejected ones by the quantity that left the domain."""

    label: str
    points: int = 0
    causes: Counter[str] = attrs.field(factory=Counter)
    examples: dict[str, str] = attrs.field(factory=dict)

    def admits(self, evaluate: Callable[..., Any], *arguments: Any) -> bool:
        """Whether `evaluate(*arguments)` finds its point inside the domain."""
        self.points += 1
        try:
            evaluate(*arguments)
        except DomainError as error:
            cause = str(error).split("=")[0]
            self.causes[cause] += 1
            self.examples.setdefault(cause, str(error).split("; did you mean")[0])
            return False
        return True

    def __str__(self) -> str:
        causes = ", ".join(f"{count} for {cause}" for cause, count in self.causes.most_common())
        text = f"rejected {self.causes.total()} of {self.points} points as outside the domain of {self.label}"
        return f"{text}: {causes}" if causes else text


def prior_warning(
    label: str, evaluate: Callable[[Any], Any], draws: Iterable[Any], edges: Iterable[Any]
) -> str:
    """Where a prior exceeds the domain, or "".

    Random `draws` measure the share that is lost. `edges`, each with one parameter at an end of its
    prior, find a sliver that the draws would miss.
    """
    drawn, extreme = Rejections(label), Rejections(label)
    for tally, points in ((drawn, draws), (extreme, edges)):
        for point in points:
            tally.admits(evaluate, point)
    if not (examples := drawn.examples | extreme.examples):
        return ""
    share = drawn.causes.total() / max(drawn.points, 1)
    lost = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    return "\n  ".join(
        [
            f"The prior exceeds the domain of {label}: {lost} of it will be rejected. For example:",
            *examples.values(),
        ]
    )
