"""Simulators. Each imports its code only when it runs.

| in a recipe | computes |
|---|---|
| `camb` | `power`, `power_linear`, `power_linear_cold`, `sigma8_z`, `fsigma8`, and others |
| `class` | the first four |
| `ccl` | the first two, from Halofit, Mira-Titan or fitting formulae |
| `program` | whatever an outside program writes |
| `table`, `emulated` | the rows of a stored `table`; the predictions of a fitted `model` |

The first three need the extras of their names. They take any of emulib's spellings, and give P in
Mpc^3 at k in 1/Mpc. They refuse NaN, a negative density and a positive `w0 + wa`. Only `camb` takes
curvature, unequal neutrino masses, or massive neutrinos with `nnu` below 3.044.

CLASS and CAMB agree within 0.5% (`pytest tests/backends/test_class.py`), but their HMcodes part by
up to 4% at `mnu = 0.6`. CCL's Halofit is within 0.5% of CAMB's in massless LambdaCDM, and 4% off at
`mnu = 0.3`, `w0 = -0.7`, `wa = -1`.
"""

from emulib_backends.simulators.camb import CAMB
from emulib_backends.simulators.ccl import CCL
from emulib_backends.simulators.classy import CLASS
from emulib_backends.simulators.dark_emulator2 import DarkEmulator2
from emulib_backends.simulators.emulated import Emulated
from emulib_backends.simulators.gokunemu import GokuNEmu
from emulib_backends.simulators.program import Program
from emulib_backends.simulators.stored_table import StoredTable
from emulib_backends.simulators.text_columns import TextColumns

__all__ = [
    "CAMB",
    "CCL",
    "CLASS",
    "DarkEmulator2",
    "Emulated",
    "GokuNEmu",
    "Program",
    "StoredTable",
    "TextColumns",
]
