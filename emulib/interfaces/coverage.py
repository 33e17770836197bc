"""What answers at each point: the model inside its domain, and CAMB outside it.

By default a prior is never cut. Where CAMB can't take the model's place, that is an error, and one
at set-up if the prior shows it. Points are rejected only on request, or where CAMB rejects them.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.cosmology import MatterPower
from emulib.errors import DomainError, ParameterError, SettingError, UnsupportedError
from emulib.interfaces import background, source
from emulib.interfaces.background import Background, CambBackground, Rejected
from emulib.interfaces.grids import Needs
from emulib.interfaces.physics import FLUID, PERTURBATIONS, matches
from emulib.interfaces.points import Point

PRIOR_DRAWS = 400
EDGE = 0.00135
"""The share of a prior that lies beyond three sigma on one side."""


class Universe(NamedTuple):
    """One cosmology, and what answers for it."""

    model: MatterPower
    """The emulator, or a run of CAMB."""
    inputs: dict[str, Any]
    """The keywords for its methods."""
    background: CambBackground
    """Its `cosmology` has the parameters in every spelling that the model can work out."""


def check_outside(outside: Any) -> str:
    """The option `outside`, which every adapter has."""
    if outside not in ("compute", "reject"):
        raise SettingError(f"outside must be 'compute' or 'reject', not {outside!r:.40}")
    return str(outside)


def edges(draws: Array, ends: Array) -> list[Array]:
    """The points with one parameter at one of its two `ends`, and the rest at the draws' median."""
    middle = np.median(draws, axis=0)
    return [np.where(one, end, middle) for one in np.eye(len(middle), dtype=bool) for end in ends]


@attrs.define
class Coverage:
    """Finds each point's `Universe`, and counts those outside the domain by their cause.

    `to_reject` is how the framework spells the request for rejection, if it has a prior.
    """

    model: MatterPower
    outside: str = attrs.field(converter=check_outside)
    to_reject: str | None = None
    points: int = attrs.field(default=0, init=False)
    computed: Counter[str] = attrs.field(factory=Counter, init=False)
    rejected: Counter[str] = attrs.field(factory=Counter, init=False)

    def universe(self, point: Point, needs: Needs) -> Universe:
        """The universe at a point.

        Raises
        ------
        Rejected
            If CAMB rejects the point; or if it is outside the domain, and that was asked for.
        DomainError
            If it is outside the domain, and CAMB can't take the model's place.
        UnsupportedError
            If the model lacks its physics.
        """
        self.points += 1
        try:
            universe = self._emulated_or_computed(point, needs)
            if point.needs_camb:  # so that it fails here, and not inside a likelihood
                universe.background.hubble(np.zeros(1))
        except Rejected as error:
            self.rejected[error.name or "which CAMB fails"] += 1
            raise
        return universe

    def _emulated_or_computed(self, point: Point, needs: Needs) -> Universe:
        try:
            return self._emulated(point, needs)
        except DomainError as error:
            refusal, cause = error, error.name or "other limits"
        if isinstance(refusal, Rejected) or self.outside == "reject":
            raise Rejected(str(refusal), cause)
        if self._obstacle():
            raise DomainError(f"{refusal}\n{self._obstacle()}", refusal.name)
        if self.to_reject is None and not self.computed:  # there was no set-up to say so
            warnings.warn(
                f"{refusal}\nCAMB computes such cosmologies, which takes seconds; "
                'outside="reject" raises DomainError instead',
                stacklevel=2,
            )
        try:
            model = source.run_camb(self.model, point.inputs, needs) if needs.spectra else None
        except DomainError as failure:
            raise Rejected(f"{refusal}; and {failure}") from None
        self.computed[cause] += 1
        if model is None:  # only rdrag is needed, which the background finds by itself
            return self._emulated(point, attrs.evolve(needs, rdrag=False))
        return _answered_by(model, point)

    def _emulated(self, point: Point, needs: Needs) -> Universe:
        model = self.model
        if needs.spectra and point.refusals:
            raise UnsupportedError(next(iter(point.refusals.values())))
        obstacles = [why for n, why in point.refusals.items() if not matches(n, PERTURBATIONS)]
        emulates_rdrag = needs.rdrag and model.has("rdrag") and not obstacles
        if point.needs_camb or (needs.rdrag and not emulates_rdrag):
            cause = f"With {model.label}, {'rdrag' if needs.rdrag else 'the background'}"
            background.check_camb(cause, f"note that {obstacles[0]}" if obstacles else "remove it")
        _check_fluid(point)
        if needs.spectra:
            try:
                return _answered_by(model, point)
            except DomainError:
                background.possible(model, point.cosmology)
                raise

        spelled = background.possible(model, point.cosmology)
        if not {"h", "ombh2", "omch2"} <= spelled.keys():
            raise ParameterError("the background needs H0, and the densities of baryons and matter")
        if emulates_rdrag:  # the primordial spectrum and the feedback may be anything
            ranges = model.space.ranges
            inputs = {n: sum(ranges[n]) / 2 for n in ranges if matches(n, PERTURBATIONS)}
            inputs |= {n: v for n, v in point.inputs.items() if not matches(n, PERTURBATIONS)}
            spelled["rdrag"] = model.derived(**inputs)["rdrag"]
        kind = CambBackground if point.needs_camb else Background
        return Universe(model, point.inputs, kind(spelled, point.settings))

    def _obstacle(self) -> str:
        """Why CAMB can't compute the points outside the domain, or ""."""
        if not source.is_camb(self.model):
            lack = f"The source of {self.model.label} is not a code that emulib can run there"
        elif not background.has_camb():
            lack = "CAMB would compute such points, and is not installed (`pip install camb`)"
        else:
            return ""
        way_out = f". Narrow the prior, or set {self.to_reject} to cut it to the domain."
        return lack + way_out if self.to_reject else lack

    def check_prior(
        self, draws: Sequence[Any], ends: Iterable[Any], read: Callable[[Any], Point], needs: Needs
    ) -> list[str]:
        """Warnings of where a prior exceeds the domain, and of where CAMB rejects it.

        Random `draws` measure the shares, and the points at the prior's `ends` find a sliver that
        the draws would miss. `read` makes a `Point` of each.

        Raises
        ------
        SettingError
            If it exceeds the domain, and those points can be neither computed nor rejected.
        """
        impossible: dict[int, DomainError] = {}
        outside: dict[int, DomainError] = {}
        for number, given in enumerate([*draws, *ends]):
            try:
                self._emulated(read(given), needs)
            except DomainError as error:
                (impossible if isinstance(error, Rejected) else outside)[number] = error

        def summary(errors: dict[int, DomainError], fate: str) -> str:
            share = sum(number < len(draws) for number in errors) / max(len(draws), 1)
            part = f"About {share:.0%}" if share >= 0.01 else "Under 1%"
            examples = {error.name: str(error) for error in errors.values()}
            return "\n  ".join([f"{part} of the prior {fate}. For example:", *examples.values()])

        found = [summary(impossible, "is rejected, as CAMB rejects it")] if impossible else []
        if not outside:
            return found
        text = summary(outside, f"lies outside the domain of {self.model.label}")
        if self.outside == "reject":
            return [*found, f"{text}\nThose points will be rejected."]
        if self._obstacle():
            raise SettingError(f"{text}\n{self._obstacle()}")
        return [*found, f"{text}\nCAMB will compute those points, at its own speed."]

    def __str__(self) -> str:
        inside = self.points - self.computed.total() - self.rejected.total()
        parts = [f"{self.model.label} answered {inside} of {self.points} points"]
        for fate, causes in (("computed by CAMB", self.computed), ("rejected", self.rejected)):
            if causes:
                counts = ", ".join(f"{count} for {cause}" for cause, count in causes.most_common())
                parts.append(f"outside its domain and {fate}: {counts}")
        return "; ".join(parts)


def _answered_by(model: MatterPower, point: Point) -> Universe:
    derived = model.space.fixed | model.derived(**point.inputs)
    return Universe(model, point.inputs, Background(derived, point.settings))


def _check_fluid(point: Point) -> None:
    """CAMB's default dark energy is a fluid, whose w may be below -1 only if it is constant."""
    kind = point.settings.get("dark_energy_model")
    w0, wa = point.cosmology.get("w0", -1.0), point.cosmology.get("wa", 0.0)
    if getattr(kind, "__name__", kind) in FLUID and wa and min(w0, w0 + wa) < -1 - 1e-6:
        raise Rejected(
            f"w={w0:.6g} with wa={wa:.6g} reaches below -1, which CAMB's default fluid can't; to "
            "allow that, choose PPF (dark_energy_model: ppf in Cobaya, use_ppf_w = T in CosmoSIS)",
            "w below -1 in a fluid",
        )
