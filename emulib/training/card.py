"""The model card: where a model comes from, where it holds, and how wrong it was measured to be."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import attrs

from emulib.data.outputs import Output
from emulib.data.ranges import describe_range
from emulib.data.space import ParameterSpace
from emulib.parts.part import Part
from emulib.text import one_line, shown
from emulib.uncertainty import verdicts
from emulib.uncertainty.validation import describe_worst_part, percent

_METHODS = {"Pointwise(learner=GradientBoosting": "Mohammed and Verma 2015, arXiv:1507.04622"}
"""The papers behind ways to build a model, by how a card's `emulator` writes them."""


@attrs.frozen
class Card(Part):
    """What a model records of itself. Printing a card shows all of it.

    Parameters
    ----------
    emulator : str
        The model's settings.
    space : ParameterSpace
        Its domain.
    outputs : tuple of Output
        What it predicts, with axes and units.
    runs : int
        The number of training runs. The draws of one simulation count as one.
    source, citations
        Where the runs come from, and what to cite.
    assumptions, left_out : tuple of str
        What the model takes for granted, and the runs that it could not use.
    checks : tuple of dict
        Each test of the model, with its `method`, `notes`, the part of the domain that it covers
        in `cover`, and `errors`, which is `Validation.figures`.
    version : str
        The version of emulib that trained it.
    method : tuple of str
        How it was made, beyond its settings: what was chosen from the data, and any base model.

    Examples
    --------
    >>> emulib.load_card("coyote").errors["power"]["rms"]
    """

    name = "card"
    emulator: str
    space: ParameterSpace
    outputs: tuple[Output, ...]
    runs: int
    source: str = ""
    citations: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    checks: tuple[dict[str, Any], ...] = attrs.field(default=(), hash=False)
    version: str = ""
    method: tuple[str, ...] = ()

    @property
    def errors(self) -> dict[str, dict[str, Any]]:
        """The figures of the first check, by output; empty if the error was not measured."""
        return self.checks[0]["errors"] if self.checks else {}

    def unpredicted(self) -> dict[str, str]:
        """The outputs of which the first check found that the model predicts nothing, and why."""
        return {
            name: verdicts.describe_nothing(name, figures, part_covered(self.checks[0]))
            for name, figures in self.errors.items()
            if verdicts.predicts_nothing(figures)
        }

    def credited(self) -> "Card":
        """This card, citing the paper of the model's method beside those of its runs."""
        papers = [paper for method, paper in _METHODS.items() if method in self.emulator]
        return attrs.evolve(self, citations=tuple(dict.fromkeys([*self.citations, *papers])))

    def provenance(self, prefix: str = "") -> dict[str, str]:
        """What a dataset made with this model records of its origin, after `prefix`."""
        origin = self.source or "an unstated source"
        source = f"{prefix}an emulator trained on {self.runs} runs of: {origin}"
        return {"source": source, "citations": "\n".join(self.citations)}

    def __str__(self) -> str:
        ranges = [
            f"{name} {describe_range(allowed)}" for name, allowed in self.space.ranges.items()
        ]
        axes = dict.fromkeys(str(axis) for output in self.outputs for axis in output.axes)
        fixed = [f"{name} = {shown(value, 6)}" for name, value in self.space.fixed.items()]
        errors = [line for check in self.checks for line in _describe_check(check)]
        sections = {
            "emulator": [self.emulator],
            "method": self.method,
            "warning": list(self.unpredicted().values()),
            "source": [
                *(self.source or "not stated").splitlines(),
                f"{self.runs} runs; emulib {self.version}",
            ],
            "outputs": [f"{o.name}({', '.join(o.dims)}) in {o.units or '1'}" for o in self.outputs],
            "domain": [*ranges, *map(str, self.space.constraints), *axes],
            "fixed": [", ".join(fixed)] if fixed else [],
            "assumes": self.assumptions,
            "left out": self.left_out,
            "error": errors or ["not measured"],
            "cite": self.citations,
        }
        return "\n".join(
            f"{title if i == 0 else '':<10}{one_line(line)}"
            for title, lines in sections.items()
            for i, line in enumerate(lines)
        )


def part_covered(check: dict[str, Any]) -> str | None:
    """What a check covers, if that is too little to vouch for the whole domain."""
    return check["cover"] if check.get("partial") else None


def check_headline(check: dict[str, Any]) -> str:
    """How a check was made, and how much of the domain it covers."""
    if "cover" not in check:
        return check["method"]
    return f"{check['method']}; the runs tested cover {check['cover']}"


def _describe_check(check: dict[str, Any]) -> Iterator[str]:
    yield f"{check_headline(check)}:"
    for note in check["notes"]:
        yield f"  ({note})"
    failures = defaultdict(list)
    for name, figures in check["errors"].items():
        yield (
            f"  {name}: rms {percent(figures['rms'])}, 99% within {percent(figures['p99'])}, "
            f"worst {percent(figures['worst'])}{describe_worst_part(figures)}"
        )
        verdict = verdicts.error_bars(figures)
        if verdict.warning and "within_1_sigma" in figures:
            failures[verdict.answer].append(_describe_failure(name, figures))
    name, figures = max(check["errors"].items(), key=lambda item: item[1]["worst"])
    yield f"  the worst case is {name} at {figures['worst_at']}"
    for answer, outputs in failures.items():
        yield f"  Do the error bars hold here? {answer}"
        yield from outputs


def _describe_failure(name: str, figures: verdicts.Figures) -> str:
    text = f"    {name}: {figures['within_2_sigma']:.0%} within 2 sigma"
    if figures.get("outer", {}).get("runs", 0) >= verdicts.FEWEST_RUNS:
        text += f", and {figures['outer']['within_2_sigma']:.0%} in the domain's outer tenth"
    if "worst_pull" in figures:
        text += f"; the largest miss is {verdicts.describe_pull(figures['worst_pull'])} sigma"
    return text
