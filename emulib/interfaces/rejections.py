"""Tells the user of a sampler how a model's domain cuts their prior, before and after a run."""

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
            cause = error.name or "other limits"
            self.causes[cause] += 1
            self.examples.setdefault(cause, str(error))
            return False
        return True

    def __str__(self) -> str:
        causes = ", ".join(f"{count} for {cause}" for cause, count in self.causes.most_common())
        counts = f"{self.causes.total()} of {self.points} points"
        text = f"rejected {counts} as outside the domain of {self.label}"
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
    examples = drawn.examples | extreme.examples
    if not examples:
        return ""
    share = drawn.causes.total() / max(drawn.points, 1)
    lost = f"about {share:.0%}" if share >= 0.01 else "under 1%"
    headline = f"The prior exceeds the domain of {label}: {lost} of it will be rejected."
    return "\n  ".join([f"{headline} For example:", *examples.values()])
