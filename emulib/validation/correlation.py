"""How the errors at two places along an output's axes go together."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.jit.namespace import xp
from emulib.parts.part import Part
from emulib.validation.between_nodes import interpolate
from emulib.validation.residuals import deal

_LENGTHS = (math.inf, 1.0, 0.3, 0.1, 0.03, 0.01)
"""Of the Gaussian kernels, as shares of an axis's nodes. Stored shares refer to these."""
_USUAL_SHARES = np.array([[0.05, 0.05, 0.2, 0.3, 0.28, 0.105], [0.0] * len(_LENGTHS)])
"""For a model that holds no residuals. They suit the held-out runs of the shipped spectra."""
_LEAST_WHITE = 1e-6
_MOST_MODES = 32
_MOST_ROWS = 400
_FEW_CELLS, _MOST_CELLS, _MOST_CELLS_TO_CHECK = 6, 48, 200
_MOST_CHI_SQUARED = 1.1
_FEWEST_RUNS = 4
_FOLDS = 4
_LARGEST_PULL = 3.0


@attrs.frozen(eq=False)
class Correlation(Part):
    """R = sum over the lengths of (a + b S) K, plus white noise for the rest of the diagonal.

    S is the correlation of the held-out errors, and each K is a Gaussian kernel along the axes.
    Few runs give an S of low rank. Multiplying it by K (tapering; Furrer and Bengtsson 2007) and
    adding K and white noise (shrinkage) give the other directions their due. Every term is
    positive semi-definite.

    Parameters
    ----------
    output : Output
        With the nodes that were tested.
    modes : (modes, *output.shape) array, optional
        S = modes^T modes.
    shares : (2, lengths) array
        The a and the b of each length. Their sum is under 1.
    """

    name = "correlation"
    output: Output
    modes: Array | None = None
    shares: Array = _USUAL_SHARES

    @classmethod
    def fit(cls, output: Output, pulls: Array, groups: Array) -> Self:
        """The shares under which runs are likeliest, when S comes from the other runs alone."""
        pulls, groups = _complete_rows(pulls, groups)
        if len(np.unique(groups)) < _FEWEST_RUNS or not pulls.any():
            return cls(output)
        sizes = np.sqrt(np.mean(pulls**2, axis=1, keepdims=True))
        pulls = pulls / np.maximum(sizes / _LARGEST_PULL, 1)
        pulls = pulls / np.sqrt(np.mean(pulls**2))

        mesh = np.meshgrid(*(np.linspace(0, 1, length) for length in output.shape), indexing="ij")
        places = np.reshape(mesh, (len(mesh), -1)).T
        folds = deal(groups, _FOLDS)
        modes = [_modes(pulls[folds != fold]) for fold in range(_FOLDS)]

        def sample(subsets: list[Array]) -> tuple[Array, Array]:
            """For each fold on its own cells: the terms of R, and the unseen runs' moments."""
            terms, moments = [], []
            for fold, cells in enumerate(subsets):
                squares = _squared_distances(places[cells], places[cells])
                kernels = np.array([_kernel(squares, length) for length in _LENGTHS])
                sample = modes[fold][:, cells].T @ modes[fold][:, cells]
                terms.append([*kernels, *(sample * kernels), np.eye(len(cells))])
                unseen = pulls[folds == fold][:, cells]
                moments.append(unseen.T @ unseen / len(unseen))
            return np.array(terms), np.array(moments)

        shares = _likeliest_shares([sample(kind) for kind in _subsets(output.shape, _MOST_CELLS)])
        # Many close cells show roughness that a few can't, and too little white noise is costly.
        kinds = _subsets(output.shape, _MOST_CELLS_TO_CHECK)[1:]
        white = max(_white_needed(shares, *sample(kind)) for kind in kinds)
        shares = (1 - white) * shares[:-1].reshape(2, -1)
        return cls(output, _modes(pulls).reshape(-1, *output.shape).astype(np.float32), shares)

    def rows(self, axes: Mapping[str, Array]) -> Callable[[slice], Array]:
        """The correlation, (n or 1, cells, cells), as a function of a slice of its rows.

        The last axis may come as (n, m).
        """
        if not self.output.axes:
            return lambda _: np.ones(())
        places = self._places(axes)
        modes: Any = None
        if self.modes is not None:
            modes = self.modes[None].astype(float)
            modes = modes / np.sqrt((modes**2).sum(axis=1, keepdims=True))
            for dim, axis in enumerate(self.output.axes, 2):
                modes = interpolate(modes, dim, axis, axes[axis.name])
            modes = xp.moveaxis(modes.reshape(len(modes), len(self.modes), -1), 1, 2)
            norms = (modes * modes).sum(axis=2)[:, :, None] + 1e-300
            # Between nodes, straight lines miss a share of each mode: about the square of what
            # they lose in length. That share is left to the white noise.
            white = (1 - norms) ** 2
            modes = modes * xp.sqrt((1 - white) / norms)
        cells = np.arange(places.shape[1])

        def block(rows: slice) -> Array:
            sample = 0.0 if modes is None else modes[:, rows] @ xp.moveaxis(modes, 1, 2)
            plain, tapered = 0.0, 0.0
            squares = _squared_distances(places[:, rows], places)
            for length, a, b in zip(_LENGTHS, *self.shares.tolist(), strict=True):
                kernel = _kernel(squares, length)
                plain, tapered = plain + a * kernel, tapered + b * kernel
            identity = 1.0 * (cells[rows, None] == cells)
            return (plain + tapered * sample) * (1 - identity) + identity

        return block

    def _places(self, axes: Mapping[str, Array]) -> Array:
        """Where each cell lies along each axis, from 0 to 1 by nodes: (n or 1, cells, axes)."""
        mesh = []
        for dim, axis in enumerate(self.output.axes):
            place = interpolate(np.linspace(0, 1, len(axis))[None], 1, axis, axes[axis.name])
            lengths = [place.shape[1] if own == dim else 1 for own in range(len(self.output.axes))]
            mesh.append(place.reshape(len(place), *lengths))
        places = xp.stack(list(xp.broadcast_arrays(*mesh)), axis=-1)
        return places.reshape(len(places), -1, len(mesh))


def _squared_distances(a: Array, b: Array) -> Array:
    """Between the rows of two sets of places, (..., cells, axes)."""
    total: Any = sum((a[..., i, None] - b[..., None, :, i]) ** 2 for i in range(a.shape[-1]))
    return total


def _kernel(squares: Array, length: float) -> Array:
    return xp.exp(xp.maximum(squares * (-0.5 / length**2), -60.0))


def _complete_rows(pulls: Array, groups: Array) -> tuple[Array, Array]:
    """Flat rows without NaN. If too few runs are whole, a gap takes its nearest value."""
    from scipy.ndimage import distance_transform_edt

    whole = np.isnan(pulls).reshape(len(pulls), -1).sum(axis=1) == 0
    enough = len(np.unique(groups[whole])) >= 2 * _FEWEST_RUNS
    rows = np.flatnonzero(whole | (not enough))
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    pulls = pulls[rows]
    for row in np.flatnonzero(~whole[rows]):
        _, nearest = distance_transform_edt(np.isnan(pulls[row]), return_indices=True)
        pulls[row] = pulls[row][tuple(nearest)]
    return np.nan_to_num(pulls).reshape(len(rows), -1), groups[rows]


def _modes(pulls: Array) -> Array:
    """The leading principal components, scaled so that each cell's squares add up to 1."""
    if len(pulls) <= pulls.shape[1]:
        modes = np.linalg.eigh(pulls @ pulls.T)[1][:, -_MOST_MODES:].T @ pulls
    else:
        variances, vectors = np.linalg.eigh(pulls.T @ pulls)
        modes = (vectors * np.sqrt(np.abs(variances))).T[-_MOST_MODES:]
    modes = modes + 1e-30  # for a cell at which no run erred
    return modes / np.sqrt((modes**2).sum(axis=0))


def _subsets(shape: tuple[int, ...], most: int) -> list[list[Array]]:
    """Kinds of cells that a likelihood may ask for, with a draw of each kind for each fold.

    They are a few anywhere, many anywhere, a row along the last axis, and a block of neighbours.
    """
    rng, cells = np.random.default_rng(0), np.arange(math.prod(shape)).reshape(shape)
    draws = []
    for _ in range(_FOLDS):
        mixed = rng.permutation(cells.size)
        row = rng.choice(cells.reshape(-1, shape[-1]))[:: math.ceil(shape[-1] / most)]
        block = cells
        while block.size > most:
            dim = int(np.argmax(block.shape))
            kept = block.shape[dim] * 3 // 4
            block = block.take(np.arange(kept), dim) if rng.random() < 0.5 else block
            block = block.take(np.arange(-kept, 0), dim)
        kinds = [mixed[:_FEW_CELLS], mixed[:most], row, block.ravel()]
        draws.append(kinds if cells.size > most else kinds[:2])
    return [list(kind) for kind in zip(*draws, strict=True)]


def _likeliest_shares(samples: list[tuple[Array, Array]]) -> Array:
    """From terms (folds, terms, cells, cells), the last white, and the unseen runs' moments."""
    from scipy.optimize import minimize
    from scipy.special import softmax

    count = samples[0][0].shape[1]

    def shares_of(logs: Array) -> Array:
        return (1 - _LEAST_WHITE) * softmax(logs) + _LEAST_WHITE * np.eye(count)[-1]

    def cost(logs: Array) -> tuple[float, Array]:
        """Minus twice the log likelihood of a value, and its gradient."""
        total, gradient = 0.0, np.zeros(count)
        for terms, moments in samples:
            folds, _, cells, _ = terms.shape
            flat = terms.reshape(folds, count, -1)
            matrices = (shares_of(logs) @ flat).reshape(moments.shape)
            inverses = np.linalg.inv(matrices)
            total += (np.linalg.slogdet(matrices)[1].sum() + np.vdot(inverses, moments)) / cells
            changes = (inverses - inverses @ moments @ inverses).reshape(folds, -1, 1)
            gradient += (flat @ changes).sum(axis=(0, 2)) / cells
        shares = softmax(logs)
        return total, shares * (gradient - shares @ gradient)

    bounds = [(-20, 5)] * count
    options = {"maxfun": 50, "ftol": 1e-4}
    start = np.zeros(count)
    return shares_of(minimize(cost, start, jac=True, bounds=bounds, options=options).x)


def _white_needed(shares: Array, terms: Array, moments: Array) -> float:
    """The least share of white noise to add, for a chi-squared near 1 for each value."""
    variances, vectors = np.linalg.eigh(np.tensordot(shares, terms, (0, 1)))
    squares = (vectors * (moments @ vectors)).sum(axis=1)
    for white in (0.0, *np.geomspace(_LEAST_WHITE, 0.3, 40)):
        if np.mean(squares / ((1 - white) * variances + white)) < _MOST_CHI_SQUARED:
            return float(white)
    return 0.0
