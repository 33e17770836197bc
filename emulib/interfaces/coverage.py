"""What becomes of the points outside a model's domain, in every adapter.

By default a prior is never cut: the model's source computes them. Where it can't, that is an error,
and one at set-up if the prior shows it. Points are rejected only on request, or if CAMB fails too.
"""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import attrs

from emulib.cosmology import MatterPower
from emulib.cosmology.parameters import spellings
from emulib.errors import DomainError, SettingError
from emulib.interfaces import thermal
from emulib.interfaces.background import spelled_out
from emulib.interfaces.physics import Rejected
from emulib.interfaces.source import Source

PRIOR_DRAWS = 400
EDGE = 0.00135
"""The share of a prior that lies beyond three sigma on one side."""
_NOT_BACKGROUND = (*spellings("As"), "ns", "nrun", "logT_AGN", "A_baryon", "eta_baryon")


class Needs(NamedTuple):
    """What a run takes from the model, beside the background, which has no domain."""

    spectra: bool = True
    """Whether it takes anything that needs perturbations, such as sigma8."""
    weyl: bool = False
    rdrag: bool = False
    zmax: float = math.inf


class Universe(NamedTuple):
    """One cosmology, and the model that answers for it: the emulator, or a run of its source."""

    model: MatterPower
    cosmology: dict[str, Any]
    derived: dict[str, Any]
    """Every spelling of the parameters, and `rdrag` if that is needed."""


def _answered_by(model: MatterPower, cosmology: dict[str, Any]) -> Universe:
    return Universe(model, cosmology, model.space.fixed | model.derived(**cosmology))


def check_choice(outside: Any) -> str:
    """The option `outside`, which every adapter has."""
    if outside not in ("compute", "reject"):
        raise SettingError(f"outside must be 'compute' or 'reject', not {outside!r:.40}")
    return str(outside)


@attrs.define
class Coverage:
    """Finds each point's `Universe`, and counts those outside the domain by their cause.

    `to_reject` is how the framework spells the request for rejection, if it has a prior.
    """

    model: MatterPower
    outside: str = attrs.field(converter=check_choice)
    to_reject: str | None = None
    points: int = attrs.field(default=0, init=False)
    computed: Counter[str] = attrs.field(factory=Counter, init=False)
    rejected: Counter[str] = attrs.field(factory=Counter, init=False)

    def universe(self, cosmology: dict[str, Any], needs: Needs) -> Universe:
        """The universe at a point.

        Raises
        ------
        Rejected
            If it is outside the domain, and that was asked for or CAMB fails there.
        DomainError
            If it is outside the domain, and the source can't be run.
        """
        self.points += 1
        try:
            universe = self._emulated(cosmology, needs)
        except DomainError as error:
            return self._computed(cosmology, needs, error)
        return self._with_rdrag(universe, needs)

    def _computed(self, cosmology: dict[str, Any], needs: Needs, refusal: DomainError) -> Universe:
        cause, source = refusal.name or "other limits", self._source()
        if not all(isinstance(v, str) or math.isfinite(v) for v in cosmology.values()):
            self.rejected[cause] += 1
            raise Rejected(str(refusal), refusal.name) from None
        if source is None:
            self.rejected[cause] += 1
            if self.outside == "reject":
                raise Rejected(str(refusal), refusal.name) from None
            raise DomainError(f"{refusal}\n{self._way_out()}", refusal.name) from None
        if self.to_reject is None and not self.computed:  # there was no set-up to say so
            warnings.warn(
                f"{refusal}\nCAMB computes such cosmologies, which takes seconds; "
                'outside="reject" raises DomainError instead',
                stacklevel=2,
            )
        try:
            if needs.spectra:
                universe = _answered_by(source.run(cosmology, needs.zmax, needs.weyl), cosmology)
            else:
                universe = Universe(self.model, cosmology, spelled_out(self.model, cosmology))
            universe = self._with_rdrag(universe, needs)
        except DomainError as failure:
            self.rejected["which CAMB fails"] += 1
            raise Rejected(f"{refusal}; and {failure}", refusal.name) from None
        self.computed[cause] += 1
        return universe

    def _emulated(self, cosmology: dict[str, Any], needs: Needs) -> Universe:
        model = self.model
        if needs.spectra:
            return _answered_by(model, cosmology)
        derived = spelled_out(model, cosmology)
        if needs.rdrag and model.has("rdrag"):
            derived["rdrag"] = model.derived(**self._typical(cosmology))["rdrag"]
        return Universe(model, cosmology, derived)

    def _typical(self, cosmology: Mapping[str, Any]) -> dict[str, Any]:
        """The same background, with the rest at the middle of the domain."""
        ranges = self.model.space.ranges
        middle = {name: sum(ranges[name]) / 2 for name in _NOT_BACKGROUND if name in ranges}
        return middle | {name: v for name, v in cosmology.items() if name not in _NOT_BACKGROUND}

    def _with_rdrag(self, universe: Universe, needs: Needs) -> Universe:
        if needs.rdrag and "rdrag" not in universe.derived:
            history = thermal.ThermalHistory(spelled_out(self.model, universe.cosmology))
            universe.derived["rdrag"] = history["rdrag"]
        return universe

    def _source(self) -> Source | None:
        return Source.of(self.model) if self.outside == "compute" and thermal.has_camb() else None

    def _way_out(self) -> str:
        if Source.of(self.model) is None:
            lack = f"The source of {self.model.label} is not a code that emulib can run there"
        else:
            lack = "CAMB would compute such points, and is not installed (`pip install camb`)"
        if self.to_reject is None:
            return lack
        return f"{lack}. Narrow the prior, or set {self.to_reject} to cut it to the domain."

    def check_prior(
        self, draws: Iterable[dict[str, Any]], edges: Iterable[dict[str, Any]], needs: Needs
    ) -> str:
        """A warning of where a prior exceeds the domain, or "".

        Random `draws` of the cosmology measure the share. `edges`, each with one parameter at an
        end of its prior, find a sliver that the draws would miss.

        Raises
        ------
        SettingError
            If it does, and those points can be neither computed nor rejected.
        """
        drawn = [self._refusal(cosmology, needs) for cosmology in draws]
        refusals = [*drawn, *(self._refusal(cosmology, needs) for cosmology in edges)]
        examples = {error.name: str(error) for error in refusals if error is not None}
        if not examples:
            return ""
        share = sum(error is not None for error in drawn) / max(len(drawn), 1)
        part = f"About {share:.0%}" if share >= 0.01 else "Under 1%"
        headline = (
            f"{part} of the prior lies outside the domain of {self.model.label}. For example:"
        )
        text = "\n  ".join([headline, *examples.values()])
        if self.outside == "reject":
            return f"{text}\nThose points will be rejected."
        if self._source() is None:
            raise SettingError(f"{text}\n{self._way_out()}")
        return f"{text}\nCAMB will compute those points, at its own speed."

    def _refusal(self, cosmology: dict[str, Any], needs: Needs) -> DomainError | None:
        try:
            self._emulated(cosmology, needs)
        except DomainError as error:
            return error
        return None

    def __str__(self) -> str:
        inside = self.points - self.computed.total() - self.rejected.total()
        parts = [f"{self.model.label} answered {inside} of {self.points} points"]
        for fate, causes in (("computed by CAMB", self.computed), ("rejected", self.rejected)):
            if causes:
                counts = ", ".join(f"{count} for {cause}" for cause, count in causes.most_common())
                parts.append(f"outside its domain and {fate}: {counts}")
        return "; ".join(parts)
