"""Intrinsic alignments in the TATT model of Blazek et al. 2019 (arXiv:1708.09247), as DES has it.

A galaxy's shape is C_1 s + C_1delta delta s + C_2 s s, for the tidal field s. With C_1 alone, it is
the non-linear alignment model of Bridle and King 2007.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.cosmology.integral import Spectra
from emulib.cosmology.observables import one_loop
from emulib.cosmology.observables.line_of_sight import growth_factor, node_by_node
from emulib.jit.namespace import xp

_ALIGNMENT, _PIVOT = 0.013877, 1.62
_KNEE = 0.1
"""In 1/Mpc. A one-loop spectrum times 1 + (k / _KNEE)^2 is nearly level, so it splines well."""


def amplitudes(c: Mapping[str, Any], z: Array, nuisance: Mapping[str, Array]) -> tuple[Array, ...]:
    """C_1, C_1delta and C_2, and the growth factor: each (n, len(z))."""
    d, _ = growth_factor(c, z)
    unit = _ALIGNMENT * (c["ommh2"] / c["h"] ** 2)[:, None] / d

    def power_law(amplitude: str, slope: str) -> Array:
        evolution = xp.exp(nuisance.get(slope, 0.0) * np.log((1 + z) / _PIVOT))
        return nuisance.get(amplitude, 0.0) * evolution * unit

    linear = -power_law("A_IA", "eta_IA")
    return linear, nuisance.get("bias_TA", 0.0) * linear, 5 * power_law("A2_IA", "eta2_IA") / d, d


def one_loop_spectra(
    spectra: Spectra, nuisance: Mapping[str, Array], z: Array, ln_size: Array, ell: Array
) -> list[Array]:
    """The one-loop P / S^2 of the shapes with matter, and with themselves in E and in B modes.

    Each is (n, z, ell), at k = (ell + 1/2) / S. `ln_size` is ln S, (n, z, 1).
    """
    _, weighted, torqued, d = amplitudes(spectra.cosmology(), z, nuisance)
    loops = one_loop.one_loop(spectra.power("linear", np.zeros(1), one_loop.Q)[:, 0])
    loops = loops * (1 + (one_loop.K / _KNEE) ** 2)
    squares = xp.stack([weighted**2, 2 * weighted * torqued, torqued**2], axis=2)
    tables = [
        xp.stack([weighted, torqued], axis=2) @ loops[:, :2],
        squares @ loops[:, 2:5],
        (weighted + torqued / 3)[:, :, None] ** 2 * loops[:, 5:],
    ]
    nodes = np.log(one_loop.K)
    ln_k = xp.clip(np.log(ell + 0.5) - ln_size, nodes[0], nodes[-1])
    envelope = d[:, :, None] ** 4 / (xp.exp(2 * ln_size) + ((ell + 0.5) / _KNEE) ** 2)
    found = node_by_node(nodes, xp.stack(tables, axis=2), ln_k)
    return [found[:, :, which] * envelope for which in range(3)]
