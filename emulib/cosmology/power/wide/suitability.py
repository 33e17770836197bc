"""What `WideSpectra` needs of a dataset, since its formulae assume some physics."""

import numpy as np

from emulib.cosmology.parameters import derivations, own_names
from emulib.cosmology.power.layout import WEYL
from emulib.cosmology.power.wide.inputs import BOOSTED, LAST_LATE_Z, PARENTS
from emulib.cosmology.theory.linear_theory import NEEDED, has_linear_theory
from emulib.data.table import Table
from emulib.errors import DatasetError

_SCALARS = ("As", "sigma8", "rdrag")


def check_suitable(table: Table) -> None:
    """Raise `DatasetError` unless the table is laid out as the simulator `camb` writes it."""
    space, outputs = table.space, {output.name: output for output in table.outputs}
    known = {*derivations([*space.ranges, *space.fixed]), *outputs}
    unknown = [name for name in outputs if name not in (*PARENTS, *PARENTS.values(), *_SCALARS)]
    _require(not unknown, f"no {', '.join(unknown)}")
    _require("power_linear" in outputs, "the output power_linear")
    _require("sigma8_z" in outputs or "fsigma8" not in outputs, "sigma8_z beside fsigma8")
    _require(has_linear_theory(space), f"a range or a value for each of {', '.join(NEEDED)}")
    _require({"As", "sigma8"} <= known, "one of As and sigma8 as a parameter, and one as an output")
    _require(space.fixed.get("nrun") == 0, "nrun = 0")
    _require(not table.noise, "no known noise")
    for name, output in outputs.items():
        dims = () if name in _SCALARS else ("z", "k") if name.startswith("power") else ("z",)
        _require(output.log and output.dims == dims, f"{name} with log=1, and the axes {dims}")
        if "k" in dims:
            units = ("1/Mpc", "1/Mpc" if name == WEYL else "Mpc^3")
            _require((output.axes[1].units, output.units) == units, f"k and {name} in {units}")
        if name not in BOOSTED:
            used = [own for own in own_names(space) if own not in output.ignores]
            _require(not used, f"a {name} that ignores {', '.join(used)}")
    z = outputs["power_linear"].grid["z"]
    has_joint = z[-1] < LAST_LATE_Z or np.isclose(z, LAST_LATE_Z, rtol=1e-9).any()
    _require(z[0] == 0 and any(z[1:] < LAST_LATE_Z), f"z = 0, and another z below {LAST_LATE_Z:g}")
    _require(has_joint, f"no z past {LAST_LATE_Z:g}, or else a node there")


def _require(holds: object, what: str) -> None:
    if not holds:
        raise DatasetError(f"WideSpectra needs {what}; ReducedBasis takes any dataset")
