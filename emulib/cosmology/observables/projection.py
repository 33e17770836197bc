"""From a source of spectra to a survey's statistics, side by side in one flat array."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.integral import Integrator, Spectra, Transform
from emulib.cosmology.observable import FromSpectra
from emulib.cosmology.observables import layout
from emulib.cosmology.observables.limber import LAST_SCATTERING, Effects, Integrand, Limber, Term
from emulib.cosmology.observables.nuisance import Nuisance
from emulib.cosmology.observables.redshifts import Bins
from emulib.cosmology.observables.transforms import STATISTICS, Transforms
from emulib.cosmology.power.expansion_history import check_has_background
from emulib.errors import DomainError
from emulib.jit.namespace import xp
from emulib.jit.tracer import value_of

_NOISE = {"sources": 1.3e-6, "lenses": 1.4e-5, "cmb": 0.0}
"""The noise of xi+ or xi-, and of w, at 1 arcminute in a survey such as LSST.

It is 2^(1/2) sigma_e^2 / pairs^(1/2), and 1 / pairs^(1/2), for sigma_e = 0.26 in each component,
18,000 square degrees, 5 galaxies per square arcminute in each bin, and an annulus of 0.5 in
ln theta. It falls as 1 / theta.
"""
_FAR_ENOUGH = 30.0
"""A last k from which the allowance for the tails is generous, so that the noise may excuse it."""


class Selection(NamedTuple):
    """How to compute some entries, and little else.

    `pairs` has the pairs of bins that are needed, by their tracers. The results of the `transforms`
    stand side by side, `size` numbers in all, and the entries are at these `places`.
    """

    entries: Array
    pairs: dict[tuple[str, str], Array]
    transforms: Transforms
    places: Array
    size: int


class Projection(Integrator):
    """The statistics of some `bins`, by kind, from the spectra of an `owner`.

    The `transforms` take C_ell at `ell`. `shapes` has each
    statistic's. `selections` has one for the "values" of all those that can be computed, to which
    the owner may add its own. `templates` has arrays by statistic, for each product of amplitudes.
    """

    def __init__(
        self,
        owner: FromSpectra,
        bins: Mapping[str, Bins],
        ell: Array,
        transforms: Transforms,
        effects: Effects,
        templates: Mapping[str, Any],
    ) -> None:
        super().__init__(owner)
        counts = {kind: len(each) for kind, each in bins.items()} | {"cmb": 1}
        self.shapes = {
            name: (*(counts[kind] for kind in STATISTICS[name][:2]), len(own.centres))
            for name, own in transforms.items()
        }
        self.transforms, self.templates = (
            transforms,
            layout.templates(templates, self.shapes, transforms),
        )
        self.nuisance = Nuisance(bins if effects.nuisance else {}, self.templates)
        last_z = self._last_z(bins, effects.cmb) if self.is_ours else np.inf
        smooth = self.is_ours and all(learner.smooth for learner in self.model._learners())
        self.limber = Limber(bins, ell, last_z, smooth, effects)
        self.own = self.nuisance.names
        self.workspace = len(self.limber.grid.nodes) * max(len(self.limber.k), len(ell))

        # A thin bin of lenses still has its lensing, and leaves only the clustering out.
        entries = layout.all_entries(self.shapes, transforms)
        if "lenses" in bins and self.limber.too_narrow["lenses"].any():
            entries = entries[~np.isin(entries["statistic"], ["galaxy", "w"])]
        if not len(entries):
            self.limber.check_resolved("lenses")
        self.selections = dict.fromkeys(["values", "tail_error"], self.select(entries))

    def _last_z(self, bins: Mapping[str, Bins], cmb: bool) -> float:
        """Where the model ends, if it suits these tracers."""
        model, z = self.model, self.model.output("power").axes[0]
        if z.values[0] > 0 or len(z) == 1 or z.values[-1] < cmb * LAST_SCATTERING:
            raise DomainError(
                f"lensing needs the spectrum from z=0 to the sources, and {model.label} has {z}"
            )
        for each in bins.values():
            each.check_reach(z.values[-1], model._trained_range)
        return z.values[-1]

    def select(self, entries: Array) -> Selection:
        """The selection for some entries."""
        statistics = {name: entries["statistic"] == name for name in self.shapes}
        statistics = {name: rows for name, rows in statistics.items() if rows.any()}
        pair = np.zeros(len(entries), int)
        pairs: dict[tuple[str, str], Array] = {}
        for name, rows in statistics.items():
            pair[rows] = entries["i"][rows] * self.shapes[name][1] + entries["j"][rows]
            tracers = STATISTICS[name][:2]
            pairs[tracers] = np.union1d(pairs.get(tracers, pair[rows]), pair[rows])

        transforms, places, size = {}, np.zeros(len(entries), int), 0
        for name, rows in statistics.items():
            chosen = pairs[STATISTICS[name][:2]]
            row = np.searchsorted(chosen, pair[rows])
            transforms[name], column = _for_rows(
                self.transforms[name], len(chosen), row, entries["index"][rows]
            )
            width = transforms[name].weights.shape[-1]
            places[rows], size = size + row * width + column, size + len(chosen) * width
        return Selection(entries, pairs, transforms, places, size)

    def size(self, what: str) -> int:
        return self.selections[what].size

    def check_names(self, given: Collection[str]) -> None:
        super().check_names(given)
        self.nuisance.check_names(given)
        if self.is_ours:
            check_has_background(self.model)
            stated = dict.fromkeys(self.model.space.ranges, np.nan) | self.model.space.fixed
            self.owner.check_background(stated | {"mass_split": "equal"}, stated)

    def formula(self, spectra: Spectra, what: str) -> Array:
        selection, nuisance = self.selections[what], self.nuisance.gathered(spectra.values)
        integrand = self.limber.integrand(spectra, nuisance, selection.pairs)
        if what == "tail_error":
            changed = integrand.only(0, integrand.powers[0] * spectra.allowance(integrand.ln_k))
            sizes = self.flat(integrand, selection, lambda own, e, _: own.size(e))
            return abs(self.flat(changed, selection)) / sizes

        result = self.flat(integrand, selection)
        for product, arrays in self.templates.items():
            template, entries = np.zeros(selection.size), selection.entries
            for name, array in arrays.items():
                rows = entries["statistic"] == name
                place = tuple(entries[field][rows] for field in ("i", "j", "index"))
                template[selection.places[rows]] = np.array(array)[place]
            for amplitude in product.split("*"):
                template = template * nuisance.get(amplitude, 0.0)
            result = result + template
        return self._unless_leaning(result, integrand, spectra) if self.is_guarded else result

    def flat(
        self, integrand: Integrand, selection: Selection, apply: Any = Transform.__call__
    ) -> Array:
        """What `apply` makes of each transform and its E and B modes, side by side."""
        integral, b_modes = self.limber.integral, None
        found = {pair: integral(integrand, *pair, own) for pair, own in selection.pairs.items()}
        if integrand.b_modes is not None and (shear := ("sources", "sources")) in found:
            b_modes = integral(integrand.only(2, integrand.b_modes), *shear, selection.pairs[shear])
        parts = [
            apply(t, found[STATISTICS[n][:2]], b_modes) for n, t in selection.transforms.items()
        ]
        return xp.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    def _unless_leaning(self, result: Array, integrand: Integrand, spectra: Spectra) -> Array:
        """The result, unless a bin with itself leans on the tails. Those bound the other pairs."""
        reaches_far = self.model.output("power").axes[1].values[-1] >= _FAR_ENOUGH
        power = value_of(integrand.powers[0])
        powers = power, power * value_of(spectra.allowance(integrand.ln_k))
        for kind, terms in integrand.windows.items():
            plain = [Term(value_of(term.window), *term[1:]) for term in terms]
            own, count = integrand._replace(windows={kind: plain}), terms[0].window.shape[1]
            diagonal = (count + 1) * np.arange(count)
            values, changes = (
                self.limber.integral(own.only(0, each), kind, kind, diagonal) for each in powers
            )
            for name, transform in self.transforms.items():
                if STATISTICS[name][:2] == (kind, kind):
                    scales = _thinned(transform)
                    noise = _NOISE[kind] / scales.centres * (reaches_far and scales.name == "theta")
                    change = abs(scales(changes))
                    error = change / scales.size(values) * (change > noise)
                    result = self.unless_leaning(result, error, scales)
        return result


def _for_rows(
    transform: Transform, count: int, row: Array, index: Array
) -> tuple[Transform, Array]:
    """A transform for the scales `index` of some of `count` rows, and the column of each in it.

    Where a file gives each pair of bins its own angles, each row gets its own few weights.
    """
    most = np.bincount(row).max()
    if transform.weights.ndim == 1 or len(transform.centres) < 4 * most:
        return transform, index
    order, column = np.argsort(row), np.empty_like(row)
    column[order] = np.arange(len(row)) - np.searchsorted(row[order], row[order])

    def stacked(weights: Any) -> Any:
        stack = np.zeros((count, len(weights), most))
        stack[row, :, column] = weights[:, index].T
        return stack

    b_modes = None if transform.b_modes is None else stacked(transform.b_modes)
    return transform._replace(weights=stacked(transform.weights), b_modes=b_modes), column


def _thinned(transform: Transform) -> Transform:
    """The transform at only one of any angles that lie within 10% of each other."""
    if transform.name != "theta":
        return transform
    order = np.argsort(transform.centres)
    steps = np.floor(10 * np.log(transform.centres[order]))
    kept = order[np.unique(steps, return_index=True)[1]]
    references = tuple(weights[:, kept] for weights in transform.references)
    return Transform("theta", transform.centres[kept], references[0], references)
