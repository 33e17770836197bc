"""What the observables share: their source of spectra, batches of cosmologies, and being a `Simulator`."""

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.cosmology.parameters import NAMES, STANDARD, check_flat, convert, spellings, unmentioned
from emulib.cosmology.power.matter_power import MatterPower
from emulib.data.arguments import broadcast
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError
from emulib.numerics.arrays import Array, numbers, show
from emulib.parts.settings import setting_names
from emulib.simulator import Simulator
from emulib.storage.registry import load

SAME = attrs.cmp_using(np.array_equal)
FIELDS = {"nonlinear": "power", "linear": "power_linear", "cold": "power_linear_cold"}


def frozen_array(value: Any) -> Array:
    """A read-only copy, so that what was worked out from it stays true."""
    values = np.array(numbers("a grid", value))
    values.flags.writeable = False
    return values


def within(low: float, high: float = np.inf) -> Callable[[Any, Any, Array], None]:
    """An attrs validator for finite numbers from `low` to `high`."""

    def validate(_: Any, field: Any, values: Array) -> None:
        if not values.size:
            raise SettingError(f"{field.name} is empty")
        if (wrong := values[~((values >= low) & (values <= high) & np.isfinite(values))]).size:
            raise DomainError(
                f"{field.name}={show(wrong[0], low, high)} must be finite, and from {low:g} to "
                f"{high:g}"
            )

    return validate


def check_field(observable: "Observable", _: Any, field: str) -> None:
    """An attrs validator for the choice of spectrum."""
    if field not in FIELDS:
        raise SettingError(f"field must be one of {', '.join(map(repr, FIELDS))}, not {field!r}")
    if isinstance(observable.model, MatterPower):
        observable.model.output(FIELDS[field])


def _source(model: Any) -> Any:
    model = load(model) if isinstance(model, str | os.PathLike) else model
    if not callable(getattr(model, "power", None)):
        raise UnsupportedError(
            f"a {type(model).__name__} gives no power spectrum; pass a MatterPower, its name, or "
            "an object with the method power(k, z, **cosmology)"
        )
    if isinstance(model, MatterPower):
        model.check_fitted()
        check_flat(model.space, model.label)
    return model


@attrs.frozen
class Observable(Simulator):
    """A quantity computed from a power spectrum. Call it with a cosmology, as for `MatterPower.power`.

    `model` is a `MatterPower`, what `emulib.load` takes, or any object with `power(k, z,
    **cosmology)` that returns (z, k). `space` matters only to its use as a `Simulator`, and is the
    model's domain by default.
    """

    model: Any = attrs.field(converter=_source, metadata={"path": True})
    extrapolate: bool = attrs.field(default=False, kw_only=True)
    space: ParameterSpace = attrs.field(
        default=attrs.Factory(lambda self: self.default_space(), True), kw_only=True
    )

    def default_space(self) -> ParameterSpace:
        return self.model.space if isinstance(self.model, MatterPower) else ParameterSpace({})

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the result for one cosmology."""

    @abstractmethod
    def evaluate(self, cosmology: dict[str, float]) -> Array:
        """The result for one cosmology, in the order of `shape`."""

    def __call__(self, **cosmology: Any) -> Array:
        """An array shaped `parameters.shape + shape`."""
        return self.over(self.evaluate, cosmology)

    def over(
        self, function: Callable[[dict[str, float]], Array], cosmology: dict[str, Any]
    ) -> Array:
        """`function` for each of the cosmologies that the parameters broadcast to."""
        if settings := cosmology.keys() & {*setting_names(type(self)), "h_units"}:
            known = ", ".join(setting_names(type(self)))
            raise ParameterError(
                f"{min(settings)} is not a parameter; {type(self).__name__}(...) itself takes "
                f"{known}"
            )
        if cosmology.get("logT_AGN", 0) is None:
            del cosmology["logT_AGN"]
        arrays = broadcast(cosmology)
        shape = next(iter(arrays.values())).shape if arrays else ()
        result = np.empty(shape + self.shape)
        for index in np.ndindex(shape):
            result[index] = function(
                {name: float(array[index]) for name, array in arrays.items()}
            ).reshape(self.shape)
        return result

    def run(self, **parameters: float) -> Mapping[str, Any]:
        parts = np.split(self(**parameters).ravel(), len(self.outputs))
        return {
            output.name: part.reshape(output.shape)
            for output, part in zip(self.outputs, parts, strict=True)
        }

    def provenance(self) -> dict[str, str]:
        if not isinstance(self.model, MatterPower) or self.model.card is None:
            return {"source": f"{self.name}, from the spectra of a {type(self.model).__name__}"}
        return self.model.card.provenance(f"{self.name}, from ")

    def spectrum(
        self, k: Array, z: Array, cosmology: dict[str, float], field: str = "nonlinear", **how: bool
    ) -> Array:
        """The model's spectrum, (z, k), checked where the model is not ours."""
        if field == "nonlinear":
            power = self.model.power(k, z, **how, **cosmology)
        else:
            power = self.model.linear_power(k, z, cold=field == "cold", **how, **cosmology)
        if not isinstance(self.model, MatterPower):
            power, owner = numbers("the spectrum", power), type(self.model).__name__
            if power.shape != (len(z), len(k)):
                raise SettingError(
                    f"the {owner} gave the shape {power.shape}, and (z, k) is {(len(z), len(k))}"
                )
            if not ((power > 0) & (power < np.inf)).all():
                raise DomainError(
                    f"the {owner} gave a spectrum that is not positive and finite everywhere"
                )
        return power

    def spelled_out(self, cosmology: dict[str, float], needed: Sequence[str]) -> dict[str, float]:
        """The cosmology with what the model assumes, in all the spellings that follow, of which some are `needed`."""
        assumed = {name: value for name, value in STANDARD.items() if name != "mnu"}
        if isinstance(self.model, MatterPower):
            assumed |= self.model.space.fixed
        given = unmentioned(assumed, cosmology) | cosmology
        values = convert(**{name: value for name, value in given.items() if name in NAMES})
        if missing := [" or ".join(spellings(name)) for name in needed if name not in values]:
            raise ParameterError(f"{type(self).__name__} also needs: {'; '.join(missing)}")
        return values
