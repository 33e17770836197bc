"""The model card: where a model comes from, where it holds, and how wrong it was measured to be."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import attrs

from emulib.data.outputs import Output
from emulib.data.ranges import describe_range
from emulib.data.space import ParameterSpace
from emulib.parts.part import Part
from emulib.text import one_line, shown
from emulib.validation import verdicts
from emulib.validation.result import describe_worst_part, percent

_METHODS = {"Pointwise(learner=GradientBoosting": "Mohammed and Verma 2015, arXiv:1507.04622"}
"""The papers behind ways to build a model, by how a card's `emulator` writes them."""


def _settings(value: Any) -> str:
    """A model as the call that would make it: its settings, and nothing that it has learned."""
    if isinstance(value, list | tuple) and any(isinstance(item, Part) for item in value):
        return f"[{', '.join(map(_settings, value))}]"
    if not isinstance(value, Part) or "by attrs" not in str(value.__repr__.__doc__):  # its own repr
        return " ".join(repr(value).split())
    settings = [
        f"{field.name}={show(getattr(value, field.name))}"
        for field in attrs.fields(value.__class__)  # type: ignore[arg-type]
        if field.init and (show := _settings if field.repr is True else field.repr)
    ]
    return f"{type(value).__name__}({', '.join(settings)})"


def _as_text(model: Any) -> str:
    return model if isinstance(model, str) else _settings(model)


@attrs.frozen
class Card(Part):
    """What a model records of itself. Printing a card starts with how accurate the model is.

    Parameters
    ----------
    emulator : str or Emulator
        The model's settings. Of an emulator, only those are kept, as text.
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
    physics : dict
        What programs must know of the runs, from the JSON in the dataset's attribute `physics`. For
        spectra, `halofit_version` is CAMB's name for the non-linear recipe, or "none", and
        `simulator` is "camb" if that one can make such runs again.

    Examples
    --------
    >>> emulib.load_card("coyote").errors["power"]["rms"]
    """

    name = "card"
    emulator: str = attrs.field(converter=_as_text)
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
    physics: dict[str, Any] = attrs.field(factory=dict, hash=False)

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
        # Its predictions have the physics of its runs, but no simulator made them.
        physics = {
            name: v for name, v in self.physics.items() if name != "simulator" and not prefix
        }
        papers = "\n".join(self.citations)
        return {"source": source, "citations": papers, "physics": json.dumps(physics)}

    def __str__(self) -> str:
        units = {name: f" [{text}]" for name, text in self.space.units.items() if text != "1"}
        ranges = [
            f"{name}{units.get(name, '')} {describe_range(ends)}"
            for name, ends in self.space.ranges.items()
        ]
        axes = dict.fromkeys(str(axis) for output in self.outputs for axis in output.axes)
        fixed = ", ".join(
            f"{name}{units.get(name, '')} = {shown(v, 6)}" for name, v in self.space.fixed.items()
        )
        # The first check that vouches for the whole domain speaks for the model.
        checks = sorted(self.checks, key=lambda check: bool(check.get("partial")))
        sections = {
            "accuracy": _accuracy(checks[0]) if checks else ["not measured"],
            "warning": self.unpredicted().values(),
            "outputs": map(_describe_output, self.outputs),
            "domain": [*ranges, *map(str, self.space.constraints), *axes],
            "fixed": [fixed] if fixed else [],
            "source": [
                *(self.source or "not stated").splitlines(),
                f"{self.runs} runs; emulib {self.version}",
            ],
            "method": self.method,
            "assumes": self.assumptions,
            "left out": self.left_out,
            "tests": [line for c in checks for line in _describe_check(c, c is checks[0])],
            "emulator": [self.emulator],
            "cite": self.citations,
        }
        return "\n".join(
            f"{title if i == 0 else '':<10}{one_line(line)}"
            for title, lines in sections.items()
            for i, line in enumerate(lines)
        )


def _describe_output(output: Output) -> str:
    dims = f"({', '.join(output.dims)})" if output.axes else ""
    return output.name + dims + ("" if output.units in ("", "1") else f" in {output.units}")


def part_covered(check: dict[str, Any]) -> str | None:
    """What a check covers, if that is too little to vouch for the whole domain."""
    return check["cover"] if check.get("partial") else None


def check_headline(check: dict[str, Any]) -> str:
    """How a check was made, and how much of the domain it covers."""
    if "cover" not in check:
        return check["method"]
    return f"{check['method']}; the runs tested cover {check['cover']}"


def _accuracy(check: dict[str, Any]) -> Iterator[str]:
    """How good a model is, in a few sentences, by its first output."""
    (name, first), *others = check["errors"].items()
    yield (
        f"The typical error of {name} is {percent(first['rms'])} (rms). 99% of its values are "
        f"within {percent(first['p99'])}, and the worst is off by {percent(first['worst'])}."
    )
    if others:
        name, figures = max(others, key=lambda item: item[1]["rms"])
        yield f"Of the other outputs, {name} has the largest, {percent(figures['rms'])}."
    # An error that is a share of each value is huge wherever a value is near zero.
    explained = min(own.get("explained", 0) for own in check["errors"].values())
    if explained > 0.9 and max(own["rms"] for own in check["errors"].values()) > 0.1:
        yield (
            "Those are relative errors, which small values dominate. The model explains at least "
            f"{percent(explained)} of each output's variance between the runs."
        )
    part = f", which cover only {check['cover']}" if part_covered(check) else ""
    yield f"That was measured {check['method']}{part}."
    if "within_2_sigma" in first:
        share = first["within_2_sigma"]
        yield f"Its error bars, at 2 sigma, hold {share:.0%} of the true values; ideally, 95%."


def _describe_check(check: dict[str, Any], in_full: bool) -> Iterator[str]:
    """A check's figures: for each output if `in_full`, and else for the first."""
    yield f"{check_headline(check)}:"
    yield from (f"  ({note})" for note in check["notes"])
    failures = defaultdict(list)
    for place, (name, figures) in enumerate(check["errors"].items()):
        if in_full or place == 0:
            yield (
                f"  {name}: rms {percent(figures['rms'])}, 99% within {percent(figures['p99'])}, "
                f"worst {percent(figures['worst'])}{describe_worst_part(figures)}"
            )
        if "within_1_sigma" in figures and (verdict := verdicts.error_bars(figures)).warning:
            failures[verdict.answer].append(name)
    if in_full:
        name, figures = max(check["errors"].items(), key=lambda item: item[1]["worst"])
        yield f"  the worst case is {name} at {figures['worst_at']}"
    for answer, names in failures.items():
        yield f"  Do the error bars of {', '.join(names)} hold here? {answer}"
