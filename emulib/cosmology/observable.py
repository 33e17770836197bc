"""What the observables share: their source of spectra, batches, and being a `Simulator`."""

import os
import uuid
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from emulib.arrays import Array, numbers, show
from emulib.cosmology.other_names import may_set, renaming
from emulib.cosmology.parameters import (
    MASS_SPLITS,
    NAMES,
    STANDARD,
    UNITS,
    check_flat,
    convert,
    spellings,
    unmentioned,
)
from emulib.cosmology.power.matter_power import MatterPower
from emulib.data.arguments import check_flag, check_paired, common_shape, in_units
from emulib.data.ranges import Choice
from emulib.data.space import ParameterSpace
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError
from emulib.jit.caches import Memo
from emulib.parts.settings import setting_names
from emulib.registry import is_shipped, list_models, load, load_card
from emulib.simulator import Simulator

FIELDS = {"nonlinear": "power", "linear": "power_linear", "cold": "power_linear_cold"}
"""The output of a model for each choice of `field`."""
SAME = attrs.cmp_using(np.array_equal)
_T_CMB = 2.7255
_BUILT, _NAMES = Memo(), Memo()


def frozen(values: Array) -> Array:
    """A read-only copy, so that what was worked out from it stays true."""
    values = np.array(values)
    values.flags.writeable = False
    return values


def finite_array(
    name: str, value: Any, low: float, high: float, units: str, way_out: str = ""
) -> Array:
    """A frozen array in `units`, of at least one finite number, all from `low` to `high`."""
    values = frozen(in_units(name, value, units, way_out))
    if not values.size:
        raise SettingError(f"{name} is empty")
    wrong = values[~((values >= low) & (values <= high) & np.isfinite(values))]
    if wrong.size:
        raise DomainError(
            f"{name}={show(wrong[0], low, high)} must be finite, and from {low:g} to {high:g}"
        )
    return values


def grid(low: float, high: float = np.inf, units: str = "1", with_h: str | None = None) -> Any:
    """An attrs field for finite numbers from `low` to `high`, in `units`.

    `with_h` is the unit under `h_units`, which must then be an earlier field.
    """

    def convert_grid(value: Any, observable: Any, field: Any) -> Array:
        wanted = with_h if with_h and observable.h_units else units
        way_out = "convert it, or change h_units" if with_h else ""
        return finite_array(field.name, value, low, high, wanted, way_out)

    converter = attrs.Converter(convert_grid, takes_self=True, takes_field=True)
    return attrs.field(converter=converter, eq=SAME, hash=False)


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
        if "omk" not in model.space:  # curvature under another name would not reach the distances
            check_flat(model.space, model.label)
    return model


def by_settings(value: Any, token: Hashable) -> tuple[Any, ...]:
    """What `__reduce__` gives for a frozen object that is slow to build and to warm up.

    A pool pickles a likelihood for every task. So a shipped model goes by its name, and a process
    that has seen the `token` before takes the copy that it built then.
    """
    settings = {name: getattr(value, name) for name in setting_names(type(value))}
    if isinstance(settings.get("model"), MatterPower):
        if token not in _NAMES:
            _NAMES.keep(token, _shipped_name(value.model))
        settings["model"] = _NAMES.get(token) or value.model
    elif "model" in settings:  # another source of spectra may have changed since the last time
        token = uuid.uuid4()
    return _rebuilt, (type(value), settings, token)


def _rebuilt(cls: type, settings: dict[str, Any], token: Hashable) -> Any:
    key = (token, *(id(value) for value in settings.values() if isinstance(value, FromSpectra)))
    return _BUILT.get(key) or _BUILT.keep(key, cls(**settings))


def _shipped_name(model: MatterPower) -> str | None:
    """`name@version`, if this is a shipped model as it was loaded."""
    label = model.label.strip("'")
    named = [each for each in list_models() if label in (each, each.split("@")[0])]
    if named and is_shipped(label.split("@")[0]) and load_card(named[-1]) == model.card:
        return named[-1]
    return None


@attrs.frozen
class FromSpectra(Simulator):
    """A simulator that draws on a source of spectra. `Observable` describes the settings."""

    model: Any = attrs.field(converter=_source, metadata={"path": True})
    extrapolate: bool = attrs.field(default=False, validator=check_flag, kw_only=True)
    space: ParameterSpace = attrs.field(
        default=attrs.Factory(lambda self: self.default_space(), takes_self=True), kw_only=True
    )

    def default_space(self) -> ParameterSpace:
        """The model's domain, to which a subclass may add parameters of its own."""
        return self.model.space if isinstance(self.model, MatterPower) else ParameterSpace({})

    @property
    def parameter_units(self) -> Mapping[str, str]:
        """The unit that each parameter is needed in, where it is known."""
        space = self.model.space if isinstance(self.model, MatterPower) else self.space
        return {**space.units, **UNITS}

    def check_names(self, names: Iterable[str]) -> None:
        """Refuse a setting among a call's parameters."""
        known = setting_names(type(self))
        for name in names:
            if name in (*known, "h_units", "cold"):
                raise ParameterError(
                    f"{name} is not a parameter; {type(self).__name__}(...) itself takes "
                    f"{', '.join(known)}"
                )

    def each(
        self,
        function: Callable[[dict[str, Any]], Array],
        cosmology: dict[str, Any],
        own_shape: tuple[int, ...],
    ) -> Array:
        """`function`, in `own_shape`, for each cosmology that the parameters broadcast to."""
        self.check_names(cosmology)
        if cosmology.get("logT_AGN", 0) is None:
            del cosmology["logT_AGN"]
        check_paired(cosmology)
        arrays = {name: self._as_array(name, value) for name, value in cosmology.items()}
        shape = common_shape(arrays)
        arrays = {name: np.broadcast_to(array, shape) for name, array in arrays.items()}

        result = np.empty(shape + own_shape)
        for index in np.ndindex(shape):
            one = {name: array[index].item() for name, array in arrays.items()}
            result[index] = function(one).reshape(own_shape)
        return result

    def _as_array(self, name: str, value: Any) -> Array:
        """Numbers in their unit, or the words of a choice."""
        space = self.model.space if isinstance(self.model, MatterPower) else self.space
        is_choice = isinstance(space.ranges.get(name), Choice)
        if name == "mass_split" or is_choice or isinstance(space.fixed.get(name), str):
            return np.asarray(value, str)
        return in_units(name, value, self.parameter_units.get(name))

    def provenance(self) -> dict[str, str]:
        if not isinstance(self.model, MatterPower) or self.model.card is None:
            return {"source": f"{self.name}, from the spectra of a {type(self.model).__name__}"}
        return self.model.card.provenance(f"{self.name}, from ")

    def spectrum(
        self, k: Array, z: Array, cosmology: dict[str, Any], field: str = "nonlinear", **how: bool
    ) -> Array:
        """The model's spectrum, (z, k), checked where the model is not ours."""
        if field == "nonlinear":
            power = self.model.power(k, z, **how, **cosmology)
        elif not hasattr(self.model, "linear_power"):
            raise UnsupportedError(f"a {type(self.model).__name__} needs the method linear_power")
        else:
            power = self.model.linear_power(k, z, cold=field == "cold", **how, **cosmology)
        if isinstance(self.model, MatterPower):
            return power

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

    def spelled_out(self, cosmology: dict[str, Any], needed: Sequence[str]) -> dict[str, Any]:
        """The cosmology in every spelling, of which some are `needed`."""
        assumed: dict[str, Any] = {name: STANDARD[name] for name in ("w0", "wa", "nnu")}
        assumed |= {"omk": 0.0, "mass_split": "equal"}
        if isinstance(self.model, MatterPower):
            assumed |= self.model.space.fixed
        given = unmentioned(assumed, cosmology) | cosmology
        self.check_background(given, cosmology)
        values = convert(**{name: value for name, value in given.items() if name in NAMES})
        missing = [" or ".join(spellings(name)) for name in needed if name not in values]
        if missing:
            raise ParameterError(f"{type(self).__name__} also needs: {'; '.join(missing)}")
        return values

    def check_background(self, given: Mapping[str, Any], stated: Mapping[str, Any]) -> None:
        """Refuse what the spectrum may have used, and the background would miss."""
        owner = type(self).__name__
        for name, value in given.items():
            if name != "omk" and "omk" in may_set(name) and value != 0:
                raise ParameterError(f"the distances of {owner} would ignore {name}; give omk")
            if name.upper() in ("TCMB", "T_CMB") and not abs(value - _T_CMB) <= 0.001:
                raise UnsupportedError(f"{owner} has photons at {_T_CMB} K, and not {name}={value}")
            ours = renaming(name)
            if ours in ("w0", "wa", "nnu") and ours != name and ours not in stated:
                raise ParameterError(f"the distances of {owner} would ignore {name}; give {ours}")
        if given["mass_split"] not in MASS_SPLITS:
            raise DomainError(
                f"mass_split={given['mass_split']!r} is not one of {', '.join(MASS_SPLITS)}"
            )


@attrs.frozen
class Observable(FromSpectra):
    """A quantity computed from a power spectrum. Make it once, and call it with a cosmology.

    A subclass gives `shape`, `outputs` and `evaluate`.

    Parameters
    ----------
    model : str, path, MatterPower or object
        What `emulib.load` takes, a loaded model, or any object whose method
        ``power(k, z, **cosmology)`` returns (z, k) in Mpc^3.
    extrapolate : bool
        Accept a result that leans on the spectrum's tails.
    space : ParameterSpace, optional
        Its parameters as a `Simulator`. By default, the model's domain.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the result for one cosmology."""

    @abstractmethod
    def evaluate(self, cosmology: dict[str, Any]) -> Array:
        """The result for one cosmology, in the order of `shape`."""

    def __call__(self, **cosmology: Any) -> Array:
        """Compute the observable.

        Parameters
        ----------
        **cosmology
            As for `MatterPower.power`. Arrays broadcast together.

        Returns
        -------
        ndarray
            Shaped `parameters.shape + shape`.
        """
        return self.each(self.evaluate, cosmology, self.shape)

    def run(self, **parameters: Any) -> Mapping[str, Any]:
        parts = np.split(self(**parameters).ravel(), len(self.outputs))
        pairs = zip(self.outputs, parts, strict=True)
        return {output.name: part.reshape(output.shape) for output, part in pairs}
