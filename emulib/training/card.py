"""The model card: where a model comes from, where it holds, and how wrong it was measured to be."""

from typing import Any

import attrs

from emulib.data.outputs import Output
from emulib.data.space import ParameterSpace
from emulib.parts.part import Part
from emulib.uncertainty.validation import percent


@attrs.frozen
class Card(Part):
    """Printing a card shows all of it.

    Each of `checks` has a `method`, `notes`, and `errors`: for each output, `Validation.summary`
    and the place of the worst case, `worst_at`.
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

    @property
    def errors(self) -> dict[str, dict[str, Any]]:
        """The figures of the first check, by output; empty if the error was not measured."""
        return self.checks[0]["errors"] if self.checks else {}

    def provenance(self, prefix: str = "") -> dict[str, str]:
        """What a dataset made with this model records of its origin."""
        source = f"{prefix}an emulator trained on {self.runs} runs of: {self.source or 'an unstated source'}"
        return {"source": source, "citations": "\n".join(self.citations)}

    def __str__(self) -> str:
        axes = {str(axis): None for output in self.outputs for axis in output.axes}
        errors = []
        for check in self.checks:
            errors += [f"{check['method']}:", *(f"  ({note})" for note in check["notes"])]
            for name, e in check["errors"].items():
                errors.append(
                    f"  {name}: rms {percent(e['rms'])}, 99% within {percent(e['p99'])}, worst "
                    f"{percent(e['worst'])}"
                )
            worst = max(check["errors"].items(), key=lambda item: item[1]["worst"])
            errors.append(f"  the worst case is {worst[0]} at {worst[1]['worst_at']}")
        sections = {
            "emulator": [self.emulator],
            "source": [
                *(self.source or "not stated").splitlines(),
                f"{self.runs} runs; emulib {self.version}",
            ],
            "outputs": [f"{o.name}({', '.join(o.dims)}) in {o.units or '1'}" for o in self.outputs],
            "domain": [*str(self.space).split(", "), *axes],
            "fixed": [", ".join(f"{n} = {v:.6g}" for n, v in self.space.fixed.items())]
            * bool(self.space.fixed),
            "assumes": self.assumptions,
            "left out": self.left_out,
            "error": errors or ["not measured"],
            "cite": self.citations,
        }
        return "\n".join(
            f"{title if i == 0 else '':<10}{line}"
            for title, lines in sections.items()
            for i, line in enumerate(lines)
        )
