"""From a caller's parameters, in any spelling, to checked points of a model's space."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.calls.validator import InputValidator, Values
from emulib.cosmology import parameters
from emulib.cosmology.parameters import (
    DEFAULTS,
    RULES,
    Rule,
    derivations,
    spellings,
    unmentioned,
    with_words,
)
from emulib.data.ranges import limits
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError, ParameterError
from emulib.jit.namespace import is_concrete, xp
from emulib.jit.recording import Recorded
from emulib.jit.tracer import value_of

_CONFUSED = {"ombh2": "Omega_b", "ommh2": "Omega_m", "h": "H0", "As": "logA"}
_CONFUSED |= {b: a for a, b in _CONFUSED.items()}


class Translation(InputValidator):
    """Validates parameters in any spelling, and converts them to those of the model's space.

    `rules` are the conversions that need the model, as from As to sigma8. `routes` has, for each
    name that follows from the given ones, the rules that lead to it.
    """

    def __init__(
        self,
        space: ParameterSpace,
        given: Collection[str],
        owner: str,
        unused: Collection[str],
        rules: Sequence[Rule],
    ) -> None:
        self.rules = rules
        super().__init__(space, given, owner, unused)

    def plan(self) -> None:
        space = self.space
        self._check_known()
        usual = {name: value for name, value in DEFAULTS.items() if name in space.ranges}
        if usual.pop("mass_split", None) in space.options("mass_split"):
            usual["mass_split"] = space.options("mass_split").index(DEFAULTS["mass_split"])
        fixed = {name: 0 if space.options(name) else value for name, value in space.fixed.items()}
        self.defaults = unmentioned(self.defaults | usual | fixed, self.given)
        self.units = {**space.units, **parameters.UNITS}
        self.held = [n for n in space.fixed if n not in self.defaults and not space.options(n)]
        self.routes = derivations([*self.given, *self.defaults], (*RULES, *self.rules))
        self._check_enough()
        self.needed = [*space.names, *self.held, *self.routes.keys() & {"h"}]  # h is for h units

    def steps_to(self, names: Collection[str]) -> list[Rule]:
        """The rules to apply, in order, to get these names."""
        return list(dict.fromkeys(step for name in names for step in self.routes[name]))

    def _check_known(self) -> None:
        parameters.check_names(self.given, [*self.space.ranges, *self.space.fixed])
        for name in self.given:
            if any(other in self.space for other in spellings(name)):
                continue
            if name == "logT_AGN":
                raise ParameterError(
                    f"{self.owner} has no baryonic feedback; leave {name} out, or use another model"
                )
            raise ParameterError(
                f"{self.owner} has no {name}, as its dataset did not state it; leave it out, or "
                f"state it in the dataset (emulib import --fix {name}=VALUE) and train again"
            )

    def _check_enough(self) -> None:
        lacking = [name for name in (*self.space.names, *self.held) if name not in self.routes]
        absent = list(unmentioned(dict.fromkeys(lacking, 0.0), self.given))
        if absent:
            wanted = "; ".join(" or ".join(self._usable(name)) for name in absent)
            if "mnu" in absent:
                wanted += (
                    " (mnu has no default: 0 and 0.06 eV are both common, and differ by several "
                    "per cent)"
                )
            raise ParameterError(f"{self.owner} also needs: {wanted}")
        for name in lacking:
            spelling = next(other for other in spellings(name) if other in self.given)
            works = " or ".join(other for other in self._usable(name) if other != spelling)
            raise ParameterError(f"{self.owner} can't convert {spelling} to {name}; give {works}")

    def _usable(self, name: str) -> list[str]:
        """The spellings of a parameter of the space that this model can convert."""
        others = [other for other in (*self.space.ranges, *self.space.fixed) if other != name]
        rules = (*RULES, *self.rules)
        return [s for s in spellings(name) if name in derivations([s, *others], rules)]

    @property
    def free(self) -> list[str]:
        """Those that can change without changing what the model holds fixed."""
        pinned = {name for step in self.steps_to(self.held) for name in step.inputs}
        return [name for name in super().free if name not in pinned]

    def tolerance(self, name: str) -> float:
        return parameters.tolerance(name, self.space.fixed[name])

    def values(self, table: Array) -> Values:
        return self.derive(super().values(table), self.needed)

    def derive(self, values: Values, names: Collection[str]) -> Values:
        """The values, with those of these names too."""
        values = dict(values)
        for step in (step for step in self.steps_to(names) if step.target not in values):
            inputs = values if step in self.rules else with_words(self.space, values)
            values[step.target] = step.formula(*(inputs[name] for name in step.inputs))
        return values

    def checked(self, table: Array) -> tuple[Array, Values]:
        try:
            return super().checked(table)
        except DomainError as error:
            if not is_concrete(value_of(table)):
                raise
            raise self._explained(error, value_of(table)) from None

    def _explained(self, error: DomainError, table: Array) -> DomainError:
        """The error for the true cause, with where its value came from and what was meant."""
        for name, column in zip(self.given, table.T, strict=True):
            if not np.isfinite(column).all():
                wrong = column[~np.isfinite(column)][0]
                return DomainError(f"{name}={wrong} is not a finite number", name)
        emulated = {step.target for step in self.steps_to(self.needed) if step in self.rules}
        if error.name in emulated:
            # An emulated amplitude is nonsense where another parameter is out of range.
            points = np.where(
                np.isin(self.space.names, [*emulated]), self.space.low, self.unchecked(table)[0]
            )
            kept = [c for c in self.space.constraints if not emulated & c.terms.keys()]
            try:
                ParameterSpace(self.space.ranges, kept, self.space.fixed).check(points, self.where)
            except DomainError as cause:
                error = cause
        return DomainError(f"{error}{self._hint(error.name, table)}", error.name)

    def _hint(self, refused: str | None, table: Array) -> str:
        """Which of the given parameters set a refused one, and a name that would have passed."""
        if refused not in self.routes:
            return ""
        used = {name for step in self.routes[refused] for name in step.inputs}
        sources = ", ".join(name for name in self.given if name in used)
        hint = f" (it follows from {sources})" if sources else ""
        for name in self.given:
            if name not in _CONFUSED or name not in (refused, *used):
                continue
            renamed = [_CONFUSED[name] if other == name else other for other in self.given]
            try:
                other = Translation(self.space, renamed, self.owner, self.unused, self.rules)
            except ParameterError:
                continue
            if other.contains(table).all():
                return f"{hint}; did you mean {_CONFUSED[name]} in place of {name}?"
        return hint


def amplitude_rules(
    space: ParameterSpace, other: str, log_other: Callable[[Array], Array]
) -> list[Rule]:
    """Rules between the amplitude that a space has and the `other`, whose logarithm is emulated.

    sigma8^2 is exactly proportional to As, so the emulator is evaluated at one reference amplitude
    alone, and the two directions are exact inverses.
    """
    native = next((name for name in spellings("As") if name in space.ranges), None)
    if native is None or (native in ("As", "logA")) == (other == "As"):
        return []
    rest = tuple(name for name in space.names if name != native)
    reference, exponent = sum(space.ranges[native]) / 2, 2.0 if other == "As" else 0.5
    low, high = np.array([limits(allowed) for allowed in space.ranges.values()]).T

    def log_at_reference(values: Sequence[Any]) -> Array:
        columns = list(values)
        columns.insert(space.names.index(native), np.array([reference]))
        points = xp.stack(list(xp.broadcast_arrays(*columns)), axis=1)
        # A point that is out of range is refused next, and must not upset the learner first. It
        # can't upset the kernels, which then share the growth and the features with the spectrum.
        is_recorded = isinstance(value_of(points), Recorded)
        return log_other(points if is_recorded else xp.clip(points, low, high))

    def forward(value: Any, *values: Any) -> Array:
        log_ratio = value - reference if native == "logA" else xp.log(value / reference)
        return xp.exp(log_at_reference(values) + exponent * log_ratio)

    def backward(value: Any, *values: Any) -> Array:
        log_ratio = (xp.log(value) - log_at_reference(values)) / exponent
        return reference + log_ratio if native == "logA" else reference * xp.exp(log_ratio)

    return [Rule(other, (native, *rest), forward), Rule(native, (other, *rest), backward)]
