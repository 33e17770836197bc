"""The call signature of H(z) and of distances. None of them is emulated."""

from collections.abc import Callable, Mapping
from typing import Any

from emulib.arrays import Array
from emulib.calls.quantities import Names
from emulib.calls.signature import Signature
from emulib.calls.validator import Values
from emulib.cosmology.parameters import derivations, spellings
from emulib.cosmology.theory import background
from emulib.cosmology.theory.linear_theory import cosmologies
from emulib.emulator import Emulator
from emulib.errors import DomainError, UnsupportedError
from emulib.jit.guards import guard, with_nan
from emulib.jit.namespace import xp

_LAST_Z = 1e6
_IRRELEVANT = (*spellings("As"), "ns", "nrun", "logT_AGN")


def check_has_background(model: Emulator) -> None:
    """Refuse a model whose space does not set the expansion."""
    known = derivations([*model.space.ranges, *model.space.fixed])
    lacking = [name for name in background.NEEDED if name not in known]
    if lacking:
        raise UnsupportedError(
            f"{model.label} has no background, as its dataset did not state "
            f"{', '.join(lacking)}; state that (emulib import --fix NAME=VALUE) and train again"
        )


def signature(
    model: Emulator, given: Names, of: Callable[[Mapping[str, Any], Array], Array]
) -> Signature:
    """The call signature of a function of the cosmology and z, from `theory/background.py`."""
    check_has_background(model)

    def refusal(z: Array, inside: Array) -> DomainError:
        return DomainError(f"z={z[~inside][0]:.6g} is outside 0 to {_LAST_Z:g}", "z")

    def formula(points: Array, _: Values, z: Array) -> Array:
        z = guard(z, 0.0, _LAST_Z, refusal)
        values = of(cosmologies(model.space, points), z)
        return with_nan(xp.broadcast_to(values, (len(points), len(z))), z)

    return Signature(model._validator(given, _IRRELEVANT), formula, {"z": "1"})
