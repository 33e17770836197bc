"""Observables that integrate over all k, and so lean on the spectrum's tails."""

import functools
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.calls.signature import Signature
from emulib.calls.validator import InputValidator, Values
from emulib.cosmology.observable import FIELDS, FromSpectra, Observable, by_settings
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.quantities import nonlinear_output
from emulib.cosmology.power.spectrum import Spectrum
from emulib.cosmology.theory.background import one_row
from emulib.cosmology.theory.linear_theory import cosmologies
from emulib.data.outputs import shared_axes
from emulib.errors import DomainError, UnsupportedError
from emulib.jit.dual import plain_if_still
from emulib.jit.guards import guard, with_nan_rows
from emulib.jit.namespace import is_traced, xp
from emulib.jit.tracer import value_of

TAIL_TOLERANCE = 0.005
NEIGHBOURS = np.array([1, 0.8, 1.25])
"""Multiples of a scale. Near a zero crossing, an error is compared with the largest value there."""
ALL_K = np.geomspace(1e-5, 1e4, 1081)
"""Wide enough for any integral, and dense enough for the baryon wiggles."""


class Transform(NamedTuple):
    """A linear map from a spectrum at its nodes to a statistic at the scales `centres`.

    Weights are (nodes, centres); (nodes,) where the two are the same; or (rows, nodes, centres).
    Those of `b_modes` take a second spectrum. An error is compared with the largest value that any
    weights of `references` give.
    """

    name: str
    centres: Array
    weights: Array
    references: tuple[Array, ...]
    b_modes: Array | None = None

    def __call__(self, spectrum: Array, b_modes: Array | None = None) -> Array:
        """The statistic, (n, rows, centres), of spectra (n, rows, nodes)."""
        values = _weighted(spectrum, self.weights)
        if b_modes is None or self.b_modes is None:
            return values
        return values + _weighted(b_modes, self.b_modes)

    def size(self, spectrum: Array) -> Array:
        """What an error of the statistic is compared with."""
        sizes = [abs(_weighted(spectrum, weights)) for weights in self.references]
        return functools.reduce(xp.maximum, sizes) + 1e-37


def _weighted(spectrum: Array, weights: Array) -> Array:
    if weights.ndim == 3:
        return (spectrum[:, :, None] @ weights)[:, :, 0]
    return spectrum * weights if weights.ndim == 1 else spectrum @ weights


class Spectra(NamedTuple):
    """What an integral needs at n points, from a `MatterPower` or from any other source.

    `values` has the parameters by name, and `cosmology()` those of the background in every
    spelling. `power(field, z, k)` is (n, z, k), with its tails. `allowance(ln_k)` is the fractional
    error of the tails, at ln k shaped (n or 1, ., .).
    """

    values: Values
    cosmology: Callable[[], Mapping[str, Any]]
    power: Callable[[str, Array, Array], Array]
    allowance: Callable[[Array], Any]
    has_linear: bool


class Integrator(ABC):
    """Evaluates one `formula` on the source of spectra of an `owner`.

    With a `MatterPower` it is compiled, differentiated and traced. Any other source is asked point
    by point. `own` names the parameters that the formula takes beside the cosmology.
    """

    field, h_units, workspace = "nonlinear", False, 0
    own: Collection[str] = ()

    def __init__(self, owner: FromSpectra) -> None:
        self.owner, self.model, self.token = owner, owner.model, uuid.uuid4()
        self.is_ours = isinstance(self.model, MatterPower)
        self.is_guarded = self.is_ours and not owner.extrapolate

    @abstractmethod
    def formula(self, spectra: Spectra, what: str) -> Array:
        """The "values", the "tail_error" or another result, (n, size(what))."""

    @abstractmethod
    def size(self, what: str) -> int:
        """The length of that result."""

    def check_names(self, given: Collection[str]) -> None:
        """Refuse a call with parameters of these names."""
        self.owner.check_names(given)

    def __call__(self, what: str, given: dict[str, Any]) -> Array:
        """The formula's result, after the parameters' shape. The `own` ones must come last."""
        if self.is_ours:
            return self.model._call((self.form, what), given)
        self.check_names(given)
        if any(map(is_traced, given.values())):
            raise self.no_formula("can't be traced by JAX")
        shape = (self.size(what),)
        return self.owner.each(lambda point: self.formula(self.at(point), what), given, shape)

    def no_formula(self, what: str) -> UnsupportedError:
        """The refusal of what only a `MatterPower` can do."""
        names = type(self.owner).__name__, type(self.model).__name__
        return UnsupportedError(f"{' on a '.join(names)} {what}; use a MatterPower, as 'hmcode'")

    def at(self, point: dict[str, Any]) -> Spectra:
        """The spectra at one point, with a number for each name."""
        if self.is_ours:
            form = self.form(self.model, tuple(point), "values")
            return self._emulated(point)(*form.validator.checked(form.table(point)[0]))
        self.check_names(point)
        cosmology = {name: value for name, value in point.items() if name not in self.own}

        def power(field: str, z: Array, k: Array) -> Array:
            how = {"h_units": True} if self.h_units else {}
            found = self.owner.spectrum(k, z, cosmology, field, extrapolate=True, **how)
            if (found[:, -1] >= found[:, -2]).any():
                raise DomainError(
                    f"the spectrum of the {type(self.model).__name__} must keep falling up to "
                    f"k={k[-1]:g}, and does not; CAMB's interpolator needs extrap_kmax for that"
                )
            return found[None]

        def background() -> Mapping[str, Any]:
            return one_row(self.owner.spelled_out(cosmology, ["h", "mnu", "ommh2"]))

        return Spectra(
            one_row(point), background, power, lambda _: 0.0, hasattr(self.model, "linear_power")
        )

    def spectrum(self, field: str, given: Collection[str]) -> Spectrum:
        """One of a `MatterPower`'s fields with its tails, for a call with these names."""
        name = nonlinear_output(self.model, tuple(given)) if field == "nonlinear" else FIELDS[field]
        return Spectrum(self.model, name, self.h_units, True)

    def _emulated(self, given: Collection[str]) -> Callable[[Array, Values], Spectra]:
        spectrum = functools.cache(lambda field: self.spectrum(field, given))

        def spectra(points: Array, values: Values) -> Spectra:
            def allowance(ln_k: Array) -> Array:
                own: Any = spectrum(self.field)
                to_own = own.k_power * xp.log(values["h"])[:, None, None] if own.k_power else 0.0
                return own.tails.error(ln_k + to_own)

            return Spectra(
                values,
                lambda: cosmologies(self.model.space, points),
                lambda field, z, k: spectrum(field).power(points, values, z, k),
                allowance,
                self.model.has(FIELDS["linear"]),
            )

        return spectra

    def form(self, model: Any, given: tuple[str, ...], what: str) -> Signature:
        """The call signature for a `MatterPower`, and parameters of these names."""
        self.check_names(given)
        spectra, own = self._emulated(given), [name for name in given if name in self.own]
        unused = self.spectrum(self.field, given).output.ignores
        return Signature(
            _WithOwn(model._validator(given[: len(given) - len(own)], unused), own),
            lambda points, values: self.formula(spectra(points, values), what),
            own_shape=(self.size(what),),
            workspace=self.workspace,
        )

    def unless_leaning(self, result: Array, error: Array, scales: Transform) -> Array:
        """The result, unless a fractional error (n, rows, scales) of the tails is too large."""

        def refusal(error: Array, _: Array) -> DomainError:
            if not np.isfinite(error).all():
                return DomainError("the result is not finite; check the survey's own parameters")
            return DomainError(
                f"at {scales.name}={scales.centres[error.argmax() % error.shape[-1]]:.6g} the "
                f"result leans on the tails outside {shared_axes(self.model.outputs)['k']}, "
                f"{self.model._trained_range}, and may be off by {error.max():.2%}, which is over "
                f"{TAIL_TOLERANCE:.1%}; leave such scales out, or accept that with extrapolate=True"
            )

        return with_nan_rows(result, guard(value_of(error), 0.0, TAIL_TOLERANCE, refusal))


class _WithOwn(InputValidator):
    """A model's validation for the first names, and then `own` ones, which pass through."""

    def __init__(self, model: InputValidator, own: Collection[str]) -> None:
        self.model, self.own = model, tuple(own)
        self.space, self.given = model.space, (*model.given, *own)
        self.owner, self.position = model.owner, model.position  # type: ignore[method-assign]
        self.units = {**model.units, **dict.fromkeys(own, "1")}

    @property
    def free(self) -> list[str]:
        return [*self.model.free, *self.own]

    def group(self, name: str) -> str:
        return name.rstrip("0123456789") if name in self.own else ""

    def checked(self, table: Array) -> tuple[Array, Values]:
        count = len(self.model.given)
        points, values = self.model.checked(plain_if_still(table[:, :count]))
        columns = map(plain_if_still, table[:, count:].T)
        return points, values | dict(zip(self.own, columns, strict=True))


class OverWavenumbers(Integrator):
    """A transform of P at `ALL_K`, raised to an `exponent`, at each redshift of its owner."""

    def __init__(self, owner: Any, transform: Transform, exponent: float = 1) -> None:
        super().__init__(owner)
        self.field, self.h_units, self.z = owner.field, owner.h_units, owner.z.ravel()
        self.transform, self.exponent, self.workspace = (
            transform,
            exponent,
            self.z.size * len(ALL_K),
        )

    def size(self, what: str) -> int:
        return len(self.z) * len(self.transform.centres)

    def formula(self, spectra: Spectra, what: str) -> Array:
        power = spectra.power(self.field, self.z, ALL_K)
        values = (self.transform(power) ** self.exponent).reshape(len(power), -1)
        change = self.transform(power * spectra.allowance(np.log(ALL_K)[None, None]))
        error = self.exponent * abs(change) / self.transform.size(power)
        if what == "tail_error":
            return error.reshape(len(power), -1)
        return self.unless_leaning(values, error, self.transform) if self.is_guarded else values


@attrs.frozen
class Integral(Observable):
    """An observable that is refused where its `tail_error` is over 0.5%, unless `extrapolate`.

    JAX can trace it, if its model is a `MatterPower`.
    """

    _integrator: Integrator = attrs.field(init=False, repr=False, eq=False)

    def __attrs_post_init__(self) -> None:
        object.__setattr__(self, "_integrator", self.integrator())

    def __reduce__(self) -> tuple[Any, ...]:
        return by_settings(self, self._integrator.token)

    @abstractmethod
    def integrator(self) -> Integrator:
        """What computes the result, flat, in the order of `shape`."""

    def __call__(self, **cosmology: Any) -> Array:
        flat = self._integrator("values", cosmology)
        return flat.reshape(flat.shape[:-1] + self.shape)

    def evaluate(self, cosmology: dict[str, Any]) -> Array:
        return self(**cosmology)

    def tail_error(self, **cosmology: Any) -> Array:
        """How far each value would move if the tails were off by what `power_error` allows them.

        Parameters
        ----------
        **cosmology
            As for a call.

        Returns
        -------
        ndarray
            Fractions of the result, in its shape.
        """
        flat = self._integrator("tail_error", cosmology)
        return flat.reshape(flat.shape[:-1] + self.shape)
