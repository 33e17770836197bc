"""From a source of spectra to all of a survey's statistics, side by side in one flat array."""

import math
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.calls.forms import Form
from emulib.calls.intake import Values
from emulib.calls.questions import Names, gradient
from emulib.cosmology.integral import NEIGHBOURS, TAIL_TOLERANCE, leaning
from emulib.cosmology.observable import FromSpectra
from emulib.cosmology.observables.limber import Limber, Term
from emulib.cosmology.observables.nuisance import Nuisance, SurveyIntake
from emulib.cosmology.observables.scales import STATISTICS, Scales
from emulib.cosmology.observables.sources import Bins
from emulib.cosmology.power.expansion_history import check_has_background
from emulib.cosmology.power.matter_power import MatterPower
from emulib.cosmology.power.questions import nonlinear_output
from emulib.cosmology.power.spectrum import Spectrum
from emulib.cosmology.theory.background import one_row
from emulib.cosmology.theory.linear_theory import cosmologies
from emulib.errors import DomainError, UnsupportedError
from emulib.numerics.arrays import Array
from emulib.numerics.dual import value_of
from emulib.numerics.guards import guard, spoiled_rows
from emulib.numerics.namespace import is_traced, xp

_NOISE = {"sources": 1.3e-6, "lenses": 1.4e-5}
"""The noise of xi+ or xi-, and of w, at 1 arcminute in a survey such as LSST.

It is 2^(1/2) sigma_e^2 / pairs^(1/2), and 1 / pairs^(1/2), for sigma_e = 0.26 in each component,
18,000 square degrees, 5 galaxies per square arcminute in each bin, and an annulus of 0.5 in
ln theta. It falls as 1 / theta.
"""
_FAR_ENOUGH = 30.0
"""A last k from which the allowance for the tails is generous, so that the noise may excuse it."""


class Projection:
    """The statistics of some `bins`, by kind, at some `scales`, from the spectra of an `owner`.

    `shapes` has each statistic's, in the order of the flat array.
    """

    def __init__(
        self, owner: FromSpectra, bins: Mapping[str, Bins], scales: Scales, nuisance: bool = True
    ) -> None:
        self.owner, self.model, self.scales = owner, owner.model, scales
        self.nuisance = Nuisance(bins if nuisance else {})
        self.shapes = {
            name: (len(bins[s.first]), len(bins[s.second]), len(scales.centres))
            for name, s in STATISTICS.items()
            if name in scales.weights and s.first in bins and s.second in bins
        }
        self._shape = (sum(map(math.prod, self.shapes.values())),)
        self.is_ours = isinstance(self.model, MatterPower)
        last_z = self._last_z(bins) if self.is_ours else np.inf
        smooth = self.is_ours and all(learner.smooth for learner in self.model.learners())
        self.limber = Limber(bins, scales.ell, last_z, smooth, nuisance)
        self.token = uuid.uuid4()
        clustering = [name for name in self.shapes if STATISTICS[name].second == "lenses"]
        self.unresolved = clustering if self.limber.too_narrow("lenses") else []
        if "sources" not in bins:
            self.limber.check_resolved("lenses")

    def check_entries(self, entries: Array) -> None:
        """Refuse the clustering of bins that are too narrow."""
        if self.unresolved and np.isin(self.unresolved, entries["statistic"]).any():
            self.limber.check_resolved("lenses")

    def _last_z(self, bins: Mapping[str, Bins]) -> float:
        """Where the model ends, if it suits these bins."""
        model, z = self.model, self.model.output("power").axes[0]
        if z.values[0] > 0 or len(z) == 1:
            raise DomainError(
                f"lensing needs the spectrum from z=0 to the sources, and {model.label} has {z}"
            )
        for each in bins.values():
            each.check_reach(z.values[-1], model.trained_range)
        return z.values[-1]

    def answer(self, what: str, parameters: Mapping[str, Any]) -> Array:
        """The "values" or the "tail_error", shaped as the parameters and then flat."""
        given = self.nuisance.spread(parameters)
        if self.is_ours:
            return self.model.ask((self._form, what), given)
        self._check_names(given)
        if any(map(is_traced, given.values())):
            raise self._no_formula("can't be traced by JAX")

        def one(point: dict[str, Any]) -> Array:
            windows, power, _ = self.limber.integrand(*self._foreign_inputs(point))
            return self.flat(windows, power) * (what == "values")

        return self.owner.each(one, given, self._shape)

    def slopes(self, parameters: Mapping[str, Any]) -> dict[str, Array]:
        """The derivatives of the values, by the name of each parameter or of each bin's."""
        if not self.is_ours:
            raise self._no_formula("has no gradient")
        given = self.nuisance.spread(parameters)
        question = (gradient, self._form, "values")
        answer = self.model.ask(question, given)
        labels = self._form(self.model, tuple(given), "values").intake.free
        return dict(zip(labels, xp.moveaxis(answer, -2, 0), strict=True))

    def inputs(self, point: dict[str, Any]) -> tuple[Mapping[str, Any], Array, dict[str, Array]]:
        """What `Limber.integrand` takes, at one point with a number for each name."""
        if not self.is_ours:
            self._check_names(point)
            return self._foreign_inputs(point)
        form = self._form(self.model, tuple(point), "values")
        points, values = form.intake.checked(form.table(point)[0])
        return self._inputs(self.spectrum(tuple(point)), points, values)

    def spectrum(self, given: Names) -> Spectrum:
        """The model's spectrum for a call with these names."""
        return Spectrum(self.model, nonlinear_output(self.model, given), False, True)

    def _no_formula(self, what: str) -> UnsupportedError:
        kind = type(self.model).__name__
        return UnsupportedError(f"a survey on a {kind} {what}; use a MatterPower, such as 'hmcode'")

    def _check_names(self, given: Any) -> None:
        self.owner.check_names(given)
        self.nuisance.check_names(given)
        if "A_IA" in given and self.nuisance.names:
            self.limber.check_resolved("sources")

    def _foreign_inputs(
        self, point: dict[str, Any]
    ) -> tuple[Mapping[str, Any], Array, dict[str, Array]]:
        cosmology = {name: v for name, v in point.items() if name not in self.nuisance.names}
        power = self.owner.falling_spectrum(self.limber.k, self.limber.z, cosmology)
        c = self.owner.spelled_out(cosmology, ["h", "mnu", "ommh2"])
        return one_row(c), np.log(power)[None], self.nuisance.gathered(one_row(point))

    def _inputs(
        self, spectrum: Spectrum, points: Array, values: Values
    ) -> tuple[Mapping[str, Any], Array, dict[str, Array]]:
        log_power = xp.log(spectrum.power(points, values, self.limber.z, self.limber.k))
        return cosmologies(self.model.space, points), log_power, self.nuisance.gathered(values)

    def _form(self, model: Any, given: Names, what: str) -> Form:
        self._check_names(given)
        space, spectrum = model.space, self.spectrum(given)
        own = [name for name in given if name in self.nuisance.names]
        intake = model.intake(given[: len(given) - len(own)], spectrum.output.ignores)
        check_has_background(model)
        stated = dict.fromkeys(space.ranges, np.nan) | space.fixed
        self.owner.check_background(stated | {"mass_split": "equal"}, stated)

        def formula(points: Array, values: Values) -> Array:
            windows, power, ln_k = self.limber.integrand(*self._inputs(spectrum, points, values))
            if what == "values" and self.owner.extrapolate:
                return self.flat(windows, power)
            doubt = power * tail_allowance(spectrum, ln_k, values)
            if what == "tail_error":
                return self._tail_error(windows, power, doubt)
            return self._unless_leaning(windows, power, doubt)

        workspace = len(self.limber.sight.nodes) * max(len(self.limber.k), len(self.scales.ell))
        return Form(SurveyIntake(intake, own), formula, own_shape=self._shape, workspace=workspace)

    def _integrals(self, windows: Mapping[str, list[Term]], power: Array) -> dict[str, Array]:
        """For each statistic, (n, pairs, ell). xi+ and xi- share theirs."""
        pairs = {name: STATISTICS[name][:2] for name in self.shapes}
        found = {
            (a, b): self.limber.integral(windows[a], windows[b], power)
            for a, b in dict.fromkeys(pairs.values())
        }
        return {name: found[pair] for name, pair in pairs.items()}

    def _measured(self, name: str, integral: Array) -> Array:
        weights = self.scales.weights[name]
        return integral * weights if weights.ndim == 1 else integral @ weights

    def _size(self, name: str, integral: Array) -> Array:
        """What an error is compared with: at an angle, the largest of the neighbouring values."""
        if name not in self.scales.neighbours:
            return abs(self._measured(name, integral))
        near = abs(integral @ self.scales.neighbours[name])
        near = near.reshape(*integral.shape[:2], len(NEIGHBOURS), -1)
        return xp.maximum(near[:, :, 0], xp.maximum(near[:, :, 1], near[:, :, 2]))

    def flat(self, windows: Mapping[str, list[Term]], power: Array) -> Array:
        """All the statistics, from what `Limber.integrand` gives."""
        integrals = self._integrals(windows, power)
        return _side_by_side([self._measured(*each) for each in integrals.items()])

    def _tail_error(self, windows: Mapping[str, list[Term]], power: Array, doubt: Array) -> Array:
        sizes = [self._size(*each) for each in self._integrals(windows, power).items()]
        return abs(self.flat(windows, doubt)) / (_side_by_side(sizes) + 1e-37)

    def _unless_leaning(
        self, windows: Mapping[str, list[Term]], power: Array, doubt: Array
    ) -> Array:
        """The values, unless those of a bin with itself lean on the tails. They bound the rest."""
        result = self.flat(windows, power)
        reaches_far = self.model.output("power").axes[1].values[-1] >= _FAR_ENOUGH
        for kind, terms in windows.items():
            terms = [Term(value_of(term.window), term.factor) for term in terms]
            values, changes = (
                self.limber.integral(terms, None, value_of(p)) for p in (power, doubt)
            )
            noise = (
                _NOISE[kind] / self.scales.centres * (reaches_far and self.scales.name == "theta")
            )
            for name in (name for name in self.shapes if STATISTICS[name][:2] == (kind, kind)):
                size, change = self._size(name, values), abs(self._measured(name, changes))
                error = change / (size + 1e-37) * (change > noise)
                result = spoiled_rows(result, guard(error, 0.0, TAIL_TOLERANCE, self._refusal))
        return result

    def _refusal(self, error: Array, _: Array) -> DomainError:
        if not np.isfinite(error).all():
            return DomainError("the result is not finite; check the survey's own parameters")
        worst = self.scales.centres[error.argmax() % error.shape[-1]]
        return leaning(self.model, self.scales.name, worst, error.max())


def tail_allowance(spectrum: Spectrum, ln_k: Array, values: Mapping[str, Any]) -> Array:
    """The fractional error of a spectrum's tails at ln k in 1/Mpc, (n, nodes, ell)."""
    assert spectrum.tails is not None
    if spectrum.k_power:
        ln_k = ln_k + spectrum.k_power * xp.log(values["h"])[:, None, None]
    return spectrum.tails.error(ln_k)


def _side_by_side(parts: list[Array]) -> Array:
    return xp.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
